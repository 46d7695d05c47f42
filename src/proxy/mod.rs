//! The server: routes, forwarding, the driver of turns, backend probes, access, limits and metrics.

mod access;
mod body;
mod budget;
mod client;
mod driver;
mod error;
mod exchange;
mod forward;
mod headers;
mod heavy;
mod intake;
mod log;
mod metrics;
mod probe;
mod readiness;
mod redact;
mod rewrite;
mod routes;
mod searches;
mod server;
mod socket;
mod stand_in;
mod state;
mod status;

pub use client::Client;
pub use routes::{HEALTHY, handle};
pub use server::{bind, serve, shutdown_signal};
pub use state::{Proxy, fresh_id, seed};
