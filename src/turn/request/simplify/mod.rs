//! The fallbacks: a request in its simplest form, which strict templates and grammars take.
//!
//! Nothing that a user or a tool said is lost. The same history gives the same bytes, and a longer one
//! starts with them, so that the backend's prefix cache holds.

mod images;
mod messages;
mod schema;
mod tools;

pub use images::remove_images;
pub use messages::{alternate, remove_system_role, simple_messages};
pub use tools::{replace_tools, simple_functions};

#[cfg(test)]
mod tests;
