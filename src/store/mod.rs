//! Stored responses: what a Responses client may name by id in place of its history.
//!
//! [`history`] puts that history back into a request, and [`recording`] keeps a reply as the client gets it.

mod history;
mod memory;
mod record;
mod recording;
mod redis;
mod storage;

pub use history::History;
pub use record::Owner;
pub use recording::Recording;
pub use redis::RedisUrl;
pub use storage::{Settings, Store};

#[cfg(test)]
mod tests;
