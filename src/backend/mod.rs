//! Which server the backend is, what its quirks are, and what its errors mean.
//!
//! Everything particular to one server is data in its own file. A new server is such a file, and its
//! line in [`SERVERS`].

mod cache;
mod errors;
mod fallback;
mod groq;
mod llama_cpp_python;
mod llama_server;
mod lm_studio;
mod mlx_lm;
mod models;
mod ollama;
mod overflow;
mod registry;
mod server;
mod sglang;
mod templates;
mod tgi;
mod vllm;

pub use cache::{BackendCache, Cached, Expiring, Observation};
pub use errors::{classify, quoted_reply};
pub use fallback::{Fallback, Fallbacks};
pub use models::{LOADED_MODEL_LISTS, is_same_model, listed_models, loaded_models, model_in};
pub use ollama::{RUNNING_MODELS, loaded, looks_cut};
pub use registry::{SERVERS, quirks_on};
pub use server::{Detection, ErrorClass, Loaded, Probe, ProbeResponse, Profile, Quirks};
