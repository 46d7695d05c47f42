//! Ollama.

use super::models::is_same_model;
use super::server::{Evidence, Fault, Probe, Profile, Quirks, Recognition, Server};
use crate::json::Json;
use crate::model::{Dialect, ThinkingControl};

pub static SERVER: Server = Server {
    name: "ollama",
    signs: &[(Probe::Show, recognise)],
    quirks: Quirks {
        dialect: Dialect {
            reasoning_keys: &["reasoning"],
            thinking: ThinkingControl::Switch,
            ..Dialect::LOCAL
        },
        ignores_choice_none: true,
        ignores_named_choice: true,
        ignores_parallel_off: true,
        ignores_stored_history: true,
        swallows_calls: true,
        cuts_prompts: true,
        ..Quirks::SELF_HOSTED
    },
    errors: &[("does not support tools", Fault::NoTools)],
    own_routes: Some("/api/"),
    window_setting: "OLLAMA_CONTEXT_LENGTH=32768",
    default_penalty,
    ..Server::GENERIC
};

fn recognise(evidence: &Evidence) -> Option<Recognition> {
    let keys = ["capabilities", "template", "modelfile", "system", "parameters", "details", "remote_host"];
    let [capabilities, template, modelfile, system, parameters, details, remote_host] =
        evidence.body.pick(keys);
    capabilities.or(template).or(modelfile).present()?;
    let has = |name| capabilities.items().any(|capability| capability.is(name));
    let parameters = parameters.text();
    let parameter = |name: &str| parameters.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let thinking = match has("thinking") {
        true if details.get("family").is("gptoss") => ThinkingControl::Levels,
        true => ThinkingControl::Switch,
        false => ThinkingControl::None,
    };
    Profile {
        lacks_tools: capabilities.is_array() && !has("tools"),
        system: Some(system.text()).filter(|system| !system.is_empty()).map(Into::into),
        window: parameter("num_ctx").and_then(|size| size.parse().ok()),
        thinking: Some(thinking),
        has_vision: has("vision"),
        is_remote: !remote_host.word().is_empty()
            || [":cloud", "-cloud"].iter().any(|end| evidence.model.ends_with(end)),
        quantisation: details.get("quantization_level").present().map(|level| level.text().into()),
        repeat_penalty: parameter("repeat_penalty").and_then(|penalty| penalty.parse().ok()),
        ..Profile::of(&SERVER)
    }
    .known()
}

/// It became 1.0 in August 2026.
fn default_penalty(version: &str) -> Option<f64> {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0_u32));
    Some(if (numbers.next(), numbers.next()) >= (Some(0), Some(33)) { 1.0 } else { 1.1 })
}

/// The window that the model is loaded with, from the answer to `/api/ps`.
pub fn loaded_window(running: Json, model: &str) -> Option<u64> {
    let entry =
        running.get("models").items().find(|entry| is_same_model(&entry.get("name").text(), model))?;
    entry.get("context_length").number()
}
