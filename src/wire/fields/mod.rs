//! The fields that several wires have in the same form.

mod read;
mod write;

pub use read::*;
pub use write::*;
