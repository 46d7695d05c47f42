//! What all requests share. All but the stored responses can be rebuilt, so replicas need share only those.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use prometheus_client::metrics::counter::Counter;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::access::Guard;
use super::backend::Backend;
use super::limits::memory::Budget;
use super::telemetry::metrics::Metrics;
use super::telemetry::recent_turns::RecentTurns;
use crate::config::Config;
use crate::conversation::Ids;
use crate::store::Store;
use crate::turn::Seed;
use crate::web::Web;

pub struct Proxy {
    pub config: Config,
    pub backend: Arc<Backend>,
    pub web: Option<Web>,
    pub recent_turns: RecentTurns,
    /// Whether a client has asked anything of a model, and not only about one.
    pub was_asked: AtomicBool,
    pub(super) store: Option<Store>,
    pub(super) guard: Guard,
    pub(super) metrics: Metrics,
    pub(super) in_flight: Arc<Semaphore>,
    pub(super) budget: Budget,
    /// Cancelled when every turn in progress is to end.
    pub(super) shutdown: CancellationToken,
    /// Tells this run of the proxy from any other.
    pub(super) name: String,
}

impl Proxy {
    pub fn new(config: Config) -> Result<Arc<Self>, String> {
        let name = fresh_id();
        Ok(Arc::new(Self {
            backend: Backend::new(config.upstream.clone(), &config.limits, &name)?.into(),
            web: config.web.as_ref().map(Web::new).transpose()?,
            recent_turns: RecentTurns::default(),
            was_asked: AtomicBool::new(false),
            store: Store::new(&config.store)?,
            guard: Guard::new(&config),
            metrics: Metrics::new(),
            in_flight: Semaphore::new(config.limits.in_flight).into(),
            budget: Budget::new(config.limits.memory_bytes),
            shutdown: CancellationToken::new(),
            name,
            config,
        }))
    }

    /// Has every turn in progress end now, with what it holds and an error.
    pub fn stop_turns(&self) {
        self.budget.close();
        self.shutdown.cancel();
    }

    pub fn dropped_log_lines(&self) -> Counter {
        self.metrics.dropped_log_lines.clone()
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
