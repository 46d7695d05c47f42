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

pub use client::{Client, Connection, ReplyBody};
use http::{HeaderMap, StatusCode};
pub use models::{LIST_TIMEOUT, ListError, ModelInfo};
use parking_lot::Mutex;
use probe::Probes;
use readiness::Readiness;
pub use state::{State, Survey};

use crate::backend::{BackendCache, Cached, Observation};
use crate::config::{BackendConfig, Limits};
use crate::wire::ClientWire;

const WATCH_INTERVAL: Duration = Duration::from_secs(3);
const WATCH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Backend {
    pub config: BackendConfig,
    /// Its URL, without any credentials.
    pub name: Arc<str>,
    pub client: Client,
    pub probes: Probes,
    pub readiness: Readiness,
    cache: Mutex<BackendCache>,
    /// What the status page was last told, and when. The lock lets only one of its readers ask at a time.
    watched: tokio::sync::Mutex<Option<(Instant, Survey)>>,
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
            watched: Default::default(),
        })
    }

    /// Whether a turn's copy of a name is this backend's. Two with different keys may have equal names.
    pub fn owns(&self, name: &Arc<str>) -> bool {
        Arc::ptr_eq(&self.name, name)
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

    /// A survey that is at most a few seconds old.
    pub async fn watch(&self, has_turn_in_progress: bool) -> Survey {
        let mut watched = self.watched.lock().await;
        let last = match &*watched {
            Some((asked, survey)) if asked.elapsed() < WATCH_INTERVAL => return survey.clone(),
            other => other.clone().map(|(_, survey)| survey),
        };
        let survey = if has_turn_in_progress {
            // llama-cpp-python breaks off a reply in order to list its models, but not to refuse this.
            match self.client.fetch("/", HeaderMap::new(), None, WATCH_TIMEOUT).await {
                Ok((status @ StatusCode::SERVICE_UNAVAILABLE, _)) => {
                    self.survey_of(Err(ListError::Refused { status, is_api_error: false }))
                }
                Ok(_) => last.unwrap_or_else(|| self.survey_of(Ok(Vec::new()))).answering(),
                Err(error) => self.survey_of(Err(ListError::Unreachable(error))),
            }
        } else {
            self.survey(WATCH_TIMEOUT).await
        };
        watched.insert((Instant::now(), survey)).1.clone()
    }

    pub fn survey_of(&self, listed: Result<Vec<ModelInfo>, ListError>) -> Survey {
        Survey::of(listed, self.client.section(), self.config.secrets().next().is_some())
    }

    /// The models that a backend which loads them on demand has in memory.
    pub async fn loaded_models(&self) -> Vec<String> {
        models::loaded(&self.client, &self.own_headers()).await
    }
}
