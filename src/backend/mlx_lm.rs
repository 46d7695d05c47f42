//! mlx-lm's server: Python's own HTTP server, with a list of models that have no owner.

use super::models::by_entry;
use super::server::{Evidence, Probe, Quirks, Recognition, Server};

pub static SERVER: Server = Server {
    name: "mlx-lm",
    signs: &[(Probe::Models, recognise)],
    quirks: Quirks { needs_max_tokens: true, always_parses: true, ..Quirks::SELF_HOSTED },
    ..Server::GENERIC
};

fn recognise(evidence: &Evidence) -> Option<Recognition> {
    if evidence.not_found != "Not Found" {
        return None;
    }
    by_entry(&SERVER, evidence, |entry| entry.get("owned_by").is_null())
}
