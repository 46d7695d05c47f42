//! Keys, and cutting them out of text.

mod key;
mod redactor;

pub use key::Secret;
pub use redactor::{Match, Redactor};
