//! What keeps one request from taking all of the memory or the time.

pub mod blocking;
pub mod body;
pub mod memory;
pub mod request_body;
mod unpack;

use tokio::sync::OwnedSemaphorePermit;

/// A request's name in the log, and its place among those in flight until its reply has ended.
pub struct InFlight {
    pub id: String,
    pub _permit: OwnedSemaphorePermit,
}
