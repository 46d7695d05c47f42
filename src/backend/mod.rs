//! Which server the backend is, what its quirks are, and what its errors mean.
//!
//! Everything particular to one server is data in its own file, under `servers`.

mod cache;
mod error;
mod error_class;
mod fallback;
mod models;
mod overflow;
mod quirks;
mod reply_limit;
mod server;
mod servers;
mod templates;

pub use cache::{BackendCache, Cached, Expiring, Observation};
pub use error::{BackendError, classify};
pub use error_class::ErrorClass;
pub use fallback::{Fallback, Fallbacks};
pub use models::{
    LOADED_MODEL_LISTS, MODEL_LISTS, ModelInfo, RUNNING_MODELS, is_same_model, listed_models, loaded_models,
    model_in,
};
pub use quirks::Quirks;
pub use reply_limit::{MIN_ROOM, Room};
pub use server::{Detection, Loaded, Probe, ProbeResponse, Profile};
pub use servers::ollama::{loaded, looks_truncated};
pub use servers::{SERVERS, quirks_on};
