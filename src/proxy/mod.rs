//! The server: routes, forwarding, backend probes, access, limits and metrics.

mod access;
mod body;
mod client;
mod error;
mod exchange;
mod forward;
mod headers;
mod log;
mod metrics;
mod probe;
mod redact;
mod relay;
mod rewrite;
mod routes;
mod searches;
mod server;

use std::sync::Arc;

pub use client::Client;
pub use probe::Probes;
pub use routes::HEALTHY;
pub use server::{bind, serve, shutdown_signal};
use tokio::sync::Semaphore;

use crate::config::Config;
use crate::web::Web;

/// What all requests share. It holds nothing that cannot be rebuilt, so replicas need no common state.
pub struct Proxy {
    pub config: Config,
    pub client: Client,
    pub probes: Probes,
    pub web: Option<Web>,
    metrics: metrics::Metrics,
    in_flight: Arc<Semaphore>,
    asking_ready: tokio::sync::Mutex<()>,
    host_name: String,
}

impl Proxy {
    pub fn new(config: Config) -> Result<Arc<Self>, String> {
        let client = Client::new(&config)?;
        Ok(Arc::new(Self {
            probes: Probes::new(client.clone()),
            client,
            web: config.web.as_ref().map(Web::new).transpose()?,
            metrics: metrics::Metrics::new(),
            in_flight: Semaphore::new(config.limits.in_flight).into(),
            asking_ready: Default::default(),
            host_name: gethostname::gethostname().to_string_lossy().to_lowercase(),
            config,
        }))
    }

    pub fn router(self: &Arc<Self>) -> axum::Router {
        routes::router(self.clone())
    }
}
