//! Connections from clients, from the first accept to shutdown.

mod listener;
mod signals;
mod write_timeout;

pub use listener::{bind, serve};
pub use signals::{ReloadSignal, shutdown_signal};
