//! The server: routes, the backend, the driver of turns, access, limits, logs, metrics and the status page.

mod access;
mod backend;
pub mod catalogue;
mod driver;
mod error;
mod headers;
mod limits;
mod routes;
mod server;
mod state;
mod status;
mod telemetry;

pub use backend::{Backend, Client, LIST_TIMEOUT, ListError, State, Survey};
pub use limits::memory::Queue;
pub use routes::{HEALTHY, handle};
pub use server::{ReloadSignal, bind, serve, shutdown_signal};
pub use state::{Proxy, fresh_id, seed};
