//! The fallbacks of the ladder: a request in the plainest shape, which strict templates and grammars take.
//!
//! Nothing that a user or a tool said is lost. The same history gives the same bytes, and a longer one
//! starts with them, so that the backend's prefix cache holds.

mod messages;
mod schema;
mod tools;

pub use messages::{alternate, plain_messages, remove_system_role};
pub use tools::{plain_functions, replace_tools};

#[cfg(test)]
mod tests;
