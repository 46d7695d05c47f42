//! Connections from clients, from the first accept to shutdown.

mod connections;
mod exchange;
mod listener;
mod signals;
mod socket;

pub use connections::most_connections;
pub use listener::{bind, serve};
pub use signals::{ReloadSignal, shutdown_signal};
