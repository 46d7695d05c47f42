//! mlx-lm's server: Python's own HTTP server, with a list of models that have no owner.

use crate::backend::models::by_entry;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Detection, Probe, ProbeResponse, Server};

pub static SERVER: Server = Server {
    name: "mlx-lm",
    fingerprints: &[(Probe::Models, detect)],
    quirks: Quirks { needs_max_tokens: true, always_parses: true, ..Quirks::SELF_HOSTED },
    ..Server::GENERIC
};

fn detect(response: &ProbeResponse) -> Option<Detection> {
    if response.not_found != "Not Found" {
        return None;
    }
    by_entry(&SERVER, response, |entry| entry.get("owned_by").is_null())
}
