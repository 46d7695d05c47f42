//! What all requests share. It holds nothing that cannot be rebuilt, so replicas need no common state.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prometheus_client::metrics::counter::Counter;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::budget::Budget;
use super::client::Client;
use super::metrics::Metrics;
use super::probe::Probes;
use super::readiness::Readiness;
use super::status::RecentTurns;
use crate::backend::BackendCache;
use crate::config::Config;
use crate::conversation::Ids;
use crate::turn::Seed;
use crate::web::Web;

pub struct Proxy {
    pub config: Config,
    pub client: Client,
    pub probes: Probes,
    pub web: Option<Web>,
    pub(super) metrics: Metrics,
    pub(super) in_flight: Arc<Semaphore>,
    pub(super) budget: Budget,
    pub(super) readiness: Readiness,
    pub recent_turns: RecentTurns,
    /// Whether a client has asked anything of a model, and not only about one.
    pub was_asked: AtomicBool,
    /// Tells this run of the proxy from any other.
    pub(super) name: String,
    pub(super) host_name: String,
    memory: Mutex<BackendCache>,
}

/// A request's name in the log, and its place among those in flight until its reply has ended.
pub struct Ticket {
    pub id: String,
    pub _permit: OwnedSemaphorePermit,
}

impl Proxy {
    pub fn new(config: Config) -> Result<Arc<Self>, String> {
        let name = fresh_id();
        let client = Client::new(&config, &name)?;
        Ok(Arc::new(Self {
            probes: Probes::new(client.clone()),
            client,
            web: config.web.as_ref().map(Web::new).transpose()?,
            metrics: Metrics::new(),
            in_flight: Semaphore::new(config.limits.in_flight).into(),
            budget: Budget::new(config.limits.memory_bytes),
            readiness: Readiness::default(),
            recent_turns: RecentTurns::default(),
            was_asked: AtomicBool::new(false),
            name,
            host_name: gethostname::gethostname().to_string_lossy().to_lowercase(),
            memory: Mutex::default(),
            config,
        }))
    }

    /// Has every turn in progress end now, with what it holds and an error.
    pub fn stop_turns(&self) {
        self.budget.close();
        self.recent_turns.live().iter().for_each(|exchange| exchange.stop());
    }

    pub fn dropped_log_lines(&self) -> Counter {
        self.metrics.dropped_log_lines.clone()
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, BackendCache> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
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
