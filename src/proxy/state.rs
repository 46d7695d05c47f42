//! What all requests share. It holds nothing that cannot be rebuilt, so replicas need no common state.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::client::Client;
use super::metrics::Metrics;
use super::probe::Probes;
use crate::backend::Memory;
use crate::config::Config;
use crate::model::Ids;
use crate::turn::Seed;
use crate::web::Web;

pub struct Proxy {
    pub config: Config,
    pub client: Client,
    pub probes: Probes,
    pub web: Option<Web>,
    pub(super) metrics: Metrics,
    pub(super) in_flight: Arc<Semaphore>,
    pub(super) asking_ready: tokio::sync::Mutex<()>,
    pub(super) host_name: String,
    memory: Mutex<Memory>,
}

/// A request's name in the log, and its place among those in flight until its reply has ended.
pub struct Ticket {
    pub id: String,
    pub _place: OwnedSemaphorePermit,
}

impl Proxy {
    pub fn new(config: Config) -> Result<Arc<Self>, String> {
        let client = Client::new(&config, &fresh_id())?;
        Ok(Arc::new(Self {
            probes: Probes::new(client.clone()),
            client,
            web: config.web.as_ref().map(Web::new).transpose()?,
            metrics: Metrics::new(),
            in_flight: Semaphore::new(config.limits.in_flight).into(),
            asking_ready: Default::default(),
            host_name: gethostname::gethostname().to_string_lossy().to_lowercase(),
            memory: Mutex::default(),
            config,
        }))
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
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
