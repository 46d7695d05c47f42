//! LM Studio, which answers an unknown route with 200 and an error.

use crate::backend::error_class::ErrorClass;
use crate::backend::fallback::Fallback;
use crate::backend::models::by_entry;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Probe, Server};
use crate::json::Json;

pub static SERVER: Server = Server {
    name: "lm-studio",
    fingerprints: &[(Probe::Models, |response| {
        by_entry(&SERVER, response, |entry| entry.get("owned_by").is("organization_owner"))
    })],
    quirks: Quirks::SELF_HOSTED,
    errors: &[
        ("unexpected endpoint", ErrorClass::MissingRoute),
        ("only text tool_result", ErrorClass::Needs(Fallback::SimpleMessages)),
        ("invalid tool_choice type", ErrorClass::Needs(Fallback::SimpleTools)),
    ],
    window_probe: Some(("/api/v1/models", loaded_window)),
    window_setting: "lms load --context-length 32768",
    ..Server::GENERIC
};

/// A request may name a model, or one loaded instance of it.
fn loaded_window(list: Json, model: &str) -> Option<u64> {
    list.get("models").items().find_map(|entry| {
        let is_asked_for = |instance: &Json| entry.get("key").is(model) || instance.get("id").is(model);
        entry.get("loaded_instances").items().find(is_asked_for)?.get("config").get("context_length").number()
    })
}
