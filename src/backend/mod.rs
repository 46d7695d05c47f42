//! Which server the backend is, what its quirks are, and what its errors mean.
//!
//! Everything particular to one server is data in its own file. A new server is such a file, and its
//! line in [`SERVERS`].

mod errors;
mod groq;
mod llama_cpp_python;
mod llama_server;
mod lm_studio;
mod memory;
mod mlx_lm;
mod models;
mod ollama;
mod registry;
mod server;
mod sglang;
mod tgi;
mod vllm;

pub use errors::classify;
pub use memory::{Expiring, Lesson, Memory, Recall};
pub use models::{listed_models, model_in};
pub use ollama::loaded_window;
pub use registry::{SERVERS, quirks_on};
pub use server::{Evidence, Fault, Probe, Profile, Quirks, Recognition};
