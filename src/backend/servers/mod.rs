//! The servers that the proxy knows. A new one is a file here, and its line in [`SERVERS`].

mod groq;
mod llama_cpp_python;
mod llama_server;
mod lm_studio;
mod mlx_lm;
pub mod ollama;
mod sglang;
mod tgi;
mod vllm;

use crate::backend::quirks::Quirks;
use crate::backend::server::{Profile, Server};

/// Of two that show the same fingerprint the first wins, so a server stands before one that it imitates.
pub static SERVERS: &[&Server] = &[
    &llama_server::SERVER,
    &sglang::SERVER,
    &ollama::SERVER,
    &llama_cpp_python::SERVER,
    &vllm::SERVER,
    &lm_studio::SERVER,
    &groq::SERVER,
    &tgi::SERVER,
    &mlx_lm::SERVER,
];

/// The quirks to expect on a route. An unknown server that serves another's own route imitates it.
pub fn quirks_on(profile: &Profile, path: &str) -> &'static Quirks {
    let is_owner = |server: &&&Server| server.own_routes.is_some_and(|prefix| path.starts_with(prefix));
    match SERVERS.iter().find(is_owner) {
        Some(owner) if !profile.is_recognised() => &owner.quirks,
        _ => &profile.server.quirks,
    }
}
