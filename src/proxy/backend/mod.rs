//! All that belongs to one backend: its settings, the connection to it, and what is known of it.

mod client;
mod models;
mod probe;
mod readiness;
mod redact;

use std::time::Instant;

pub use client::{Client, ReplyBody};
use http::HeaderMap;
pub use models::{ListError, ModelInfo};
use parking_lot::Mutex;
use probe::Probes;
use readiness::Readiness;

use crate::backend::{BackendCache, Cached, Observation};
use crate::config::{BackendConfig, Limits};
use crate::wire::ClientWire;

pub struct Backend {
    pub config: BackendConfig,
    pub client: Client,
    pub probes: Probes,
    pub readiness: Readiness,
    cache: Mutex<BackendCache>,
}

impl Backend {
    /// `proxy_name` tells this proxy from any other that a request may pass.
    pub fn new(config: BackendConfig, limits: &Limits, proxy_name: &str) -> Result<Self, String> {
        let client = Client::new(&config, limits, proxy_name)?;
        let (probes, readiness) = (Probes::new(client.clone()), Readiness::new(client.clone()));
        Ok(Self { config, client, probes, readiness, cache: Mutex::default() })
    }

    /// What earlier turns have shown, for this wire's route and this model.
    pub fn cached(&self, wire: &dyn ClientWire, model: &str) -> Cached {
        let route = wire.backend_side().map_or("", |wire| wire.path());
        self.cache.lock().cached(route, model, Instant::now())
    }

    pub fn record(&self, observation: Observation, model: &str) {
        self.cache.lock().record(observation, model, Instant::now());
    }

    /// The headers of a request that the proxy makes for itself.
    pub fn own_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        self.client.set_credentials(&mut headers, "");
        headers
    }

    pub async fn models(&self, headers: &HeaderMap) -> Result<Vec<ModelInfo>, ListError> {
        models::list(&self.client, headers).await
    }

    /// The models that a backend which loads them on demand has in memory.
    pub async fn loaded_models(&self) -> Vec<String> {
        models::loaded(&self.client, &self.own_headers()).await
    }
}
