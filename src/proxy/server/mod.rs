//! Connections from clients, from the first accept to shutdown.

mod listener;
mod shutdown;
mod write_timeout;

pub use listener::{bind, serve};
pub use shutdown::shutdown_signal;
