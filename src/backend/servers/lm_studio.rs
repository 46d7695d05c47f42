//! LM Studio, which answers an unknown route with 200 and an error.

use crate::backend::error_class::ErrorClass;
use crate::backend::fallback::Fallback;
use crate::backend::models::by_entry;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Probe, Server};

pub static SERVER: Server = Server {
    name: "lm-studio",
    fingerprints: &[(Probe::Models, |response| {
        by_entry(&SERVER, response, |entry| entry.get("owned_by").is("organization_owner"))
    })],
    quirks: Quirks::SELF_HOSTED,
    errors: &[
        ("unexpected endpoint", ErrorClass::MissingRoute),
        ("invalid tool_choice type", ErrorClass::Needs(Fallback::SimpleTools)),
    ],
    window_setting: "lms load --context-length 32768",
    ..Server::GENERIC
};
