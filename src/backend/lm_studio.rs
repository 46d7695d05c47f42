//! LM Studio, which answers an unknown route with 200 and an error.

use super::models::by_entry;
use super::rung::Rung;
use super::server::{Fault, Probe, Quirks, Server};

pub static SERVER: Server = Server {
    name: "lm-studio",
    signs: &[(Probe::Models, |evidence| {
        by_entry(&SERVER, evidence, |entry| entry.get("owned_by").is("organization_owner"))
    })],
    quirks: Quirks::SELF_HOSTED,
    errors: &[
        ("unexpected endpoint", Fault::MissingRoute),
        ("invalid tool_choice type", Fault::Needs(Rung::PlainTools)),
    ],
    window_setting: "lms load --context-length 32768",
    ..Server::GENERIC
};
