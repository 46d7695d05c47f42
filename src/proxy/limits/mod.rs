//! What keeps one request from taking all of the memory or the time.

pub mod blocking;
pub mod body;
mod in_flight;
pub mod memory;
pub mod request_body;
mod unpack;

pub use in_flight::{InFlight, Places};
