//! What requests share. All but the stored responses can be rebuilt, so replicas need share only those.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use prometheus_client::metrics::counter::Counter;
use tokio_util::sync::CancellationToken;

use super::access::Guard;
use super::backend::Backend;
use super::limits::Places;
use super::limits::memory::{Budget, Queue};
use super::server::most_connections;
use super::telemetry::metrics::Metrics;
use super::telemetry::other_requests::OtherRequests;
use super::telemetry::recent_turns::RecentTurns;
use crate::config::{BackendConfig, Config};
use crate::conversation::Ids;
use crate::store::Store;
use crate::turn::Seed;
use crate::web::Web;

/// The proxy under one version of its settings. A request keeps the one that it began with.
pub struct Proxy {
    pub config: Config,
    /// The upstream comes first.
    pub backends: Vec<Arc<Backend>>,
    pub web: Option<Arc<Web>>,
    pub(super) guard: Guard,
    pub shared: Arc<Shared>,
}

/// What outlasts a reload of the settings.
pub struct Shared {
    pub recent_turns: RecentTurns,
    /// Whether a client has asked anything of a model, and not only about one.
    pub was_asked: AtomicBool,
    pub(super) other_requests: OtherRequests,
    pub(super) store: Option<Store>,
    pub(super) metrics: Metrics,
    pub(super) in_flight: Places,
    pub(super) budget: Budget,
    /// Cancelled when every turn in progress is to end.
    pub(super) shutdown: CancellationToken,
    /// Tells this run of the proxy from any other.
    pub(super) name: String,
}

impl Proxy {
    pub fn new(config: Config) -> Result<Arc<Self>, String> {
        let shared = Shared {
            recent_turns: RecentTurns::default(),
            was_asked: AtomicBool::new(false),
            other_requests: OtherRequests::default(),
            store: Store::new(&config.store)?,
            metrics: Metrics::new(),
            // Requests must not take the spare connections, on which health checks and refusals get through.
            in_flight: Places::new(config.limits.in_flight.min(most_connections(&config.limits))),
            budget: Budget::new(config.limits.memory_bytes),
            shutdown: CancellationToken::new(),
            name: fresh_id(),
        };
        Self::build(config, shared.into(), None)
    }

    /// The same proxy under other settings. What it has learnt of a backend stays, if that backend does.
    pub fn reloaded(&self, config: Config) -> Result<Arc<Self>, String> {
        Self::build(config, self.shared.clone(), Some(self))
    }

    fn build(config: Config, shared: Arc<Shared>, old: Option<&Self>) -> Result<Arc<Self>, String> {
        let mut backends = Vec::new();
        for (position, wanted) in config.backends().into_iter().enumerate() {
            let same_limits = old.filter(|old| old.config.limits == config.limits);
            let known = same_limits.into_iter().flat_map(|old| old.backends.iter().enumerate());
            let mut same =
                known.filter(|(was, known)| known.config == *wanted && (*was == 0) == (position == 0));
            backends.push(match same.next() {
                Some((_, known)) => known.clone(),
                None => Backend::new(wanted.clone(), &config.limits, &shared.name, position == 0)?.into(),
            });
        }
        let web = match old.filter(|old| old.config.web == config.web) {
            Some(old) => old.web.clone(),
            None => config.web.as_ref().map(Web::new).transpose()?.map(Arc::new),
        };
        Ok(Arc::new(Self { backends, web, guard: Guard::new(&config), config, shared }))
    }

    /// Where a request goes that names no model.
    pub fn upstream(&self) -> &Arc<Backend> {
        &self.backends[0]
    }

    pub fn has_several_backends(&self) -> bool {
        self.backends.len() > 1
    }

    /// The backend for the model that a client names.
    pub fn backend_for(&self, model: &str) -> &Arc<Backend> {
        if self.has_several_backends() {
            self.backend(self.config.backend_for(model))
        } else {
            self.upstream()
        }
    }

    pub fn backend(&self, config: &BackendConfig) -> &Arc<Backend> {
        self.backends.iter().find(|backend| backend.config == *config).unwrap_or(self.upstream())
    }

    /// `text` without any backend's credentials.
    pub fn redact(&self, text: &str) -> String {
        self.backends.iter().fold(text.to_owned(), |text, backend| backend.client.redact(&text))
    }

    /// Has every turn in progress end now, with what it holds and an error.
    pub fn stop_turns(&self) {
        self.shared.budget.close();
        self.shared.shutdown.cancel();
    }

    /// Those who wait for memory or a connection.
    pub fn queue(&self) -> Arc<Queue> {
        self.shared.budget.queue()
    }

    pub fn dropped_log_lines(&self) -> Counter {
        self.shared.metrics.dropped_log_lines.clone()
    }
}

/// The present time and fresh randomness, which the core takes from its caller.
pub fn seed() -> Seed {
    Seed {
        random: fastrand::u64(..),
        time: std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs()),
    }
}

pub fn fresh_id() -> String {
    Ids::from_seed(fastrand::u64(..)).short()
}
