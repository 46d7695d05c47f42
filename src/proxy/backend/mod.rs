//! All that belongs to one backend: its settings, the connection to it, and what is known of it.

mod addresses;
mod client;
mod models;
mod probe;
mod readiness;
mod redact;
mod state;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use client::{Client, ReplyBody};
use http::HeaderMap;
pub use models::{LIST_TIMEOUT, ListError, ModelInfo};
use parking_lot::Mutex;
use probe::Probes;
use readiness::Readiness;
pub use state::{State, Survey};

use crate::backend::{BackendCache, Cached, Observation};
use crate::config::{BackendConfig, Limits};
use crate::wire::ClientWire;

pub struct Backend {
    pub config: BackendConfig,
    /// Its URL, without any credentials.
    pub name: Arc<str>,
    pub client: Client,
    pub probes: Probes,
    pub readiness: Readiness,
    cache: Mutex<BackendCache>,
}

impl Backend {
    /// `proxy_name` tells this proxy from any other that a request may pass.
    pub fn new(
        config: BackendConfig,
        limits: &Limits,
        proxy_name: &str,
        is_upstream: bool,
    ) -> Result<Self, String> {
        let client = Client::new(&config, limits, proxy_name, is_upstream)?;
        let (probes, readiness) = (Probes::new(client.clone()), Readiness::new(client.clone()));
        Ok(Self {
            name: config.url.to_string().into(),
            config,
            client,
            probes,
            readiness,
            cache: Mutex::default(),
        })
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
        self.headers_for(&HeaderMap::new())
    }

    /// A client's headers, with the credentials that this backend is to get.
    pub fn headers_for(&self, client: &HeaderMap) -> HeaderMap {
        let mut headers = client.clone();
        self.client.set_credentials(&mut headers, "");
        headers
    }

    pub async fn models(&self, headers: &HeaderMap, limit: Duration) -> Result<Vec<ModelInfo>, ListError> {
        models::list(&self.client, headers, limit).await
    }

    pub async fn survey(&self, limit: Duration) -> Survey {
        self.survey_of(self.models(&self.own_headers(), limit).await)
    }

    pub fn survey_of(&self, listed: Result<Vec<ModelInfo>, ListError>) -> Survey {
        Survey::of(listed, self.client.section(), self.config.secrets().next().is_some())
    }

    /// The models that a backend which loads them on demand has in memory.
    pub async fn loaded_models(&self) -> Vec<String> {
        models::loaded(&self.client, &self.own_headers()).await
    }
}
