//! Ollama.

use crate::backend::error_class::ErrorClass;
use crate::backend::fallback::Fallback;
use crate::backend::models::is_same_model;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Detection, Loaded, Probe, ProbeResponse, Profile, Server};
use crate::conversation::{Dialect, ThinkingControl};
use crate::json::Json;

pub static SERVER: Server = Server {
    name: "ollama",
    fingerprints: &[(Probe::Show, detect)],
    quirks: Quirks {
        dialect: Dialect {
            reasoning_keys: &["reasoning"],
            thinking: ThinkingControl::Switch,
            ..Dialect::LOCAL
        },
        ignores_choice_none: true,
        lacks_stored_history: true,
        swallows_calls: true,
        // Its parsers pass on the errors of Go's own libraries.
        parser_errors: Some(&[
            "invalid character",
            "unexpected end of json",
            "expected element",
            "function name",
            "tool call",
            "tool '",
            "arg_key",
            "eof",
        ]),
        context_route: Some("/api/chat"),
        ..Quirks::SELF_HOSTED
    },
    errors: &[
        ("does not support tools", ErrorClass::Needs(Fallback::Prompt)),
        ("invalid message content type", ErrorClass::Needs(Fallback::SimpleMessages)),
        ("returned invalid tool call", ErrorClass::Parser),
        ("invalid tool call arguments", ErrorClass::Needs(Fallback::SimpleMessages)),
        ("error parsing tool call", ErrorClass::Parser),
        ("xml syntax error", ErrorClass::Parser),
        ("failed to parse json:", ErrorClass::Parser),
        ("failed to parse xml", ErrorClass::Parser),
        ("requires more system memory", ErrorClass::ModelLoadFailed),
        ("out of memory", ErrorClass::ModelLoadFailed),
        ("failed to load", ErrorClass::ModelLoadFailed),
        ("unable to allocate", ErrorClass::ModelLoadFailed),
        ("memory layout cannot be allocated", ErrorClass::ModelLoadFailed),
        ("process has terminated", ErrorClass::ModelLoadFailed),
        ("while running the model", ErrorClass::Final),
        ("runner has unexpectedly stopped", ErrorClass::Final),
        ("context canceled", ErrorClass::Final),
    ],
    own_routes: Some("/api/"),
    window_setting: "OLLAMA_CONTEXT_LENGTH=32768",
    default_penalty,
    ..Server::GENERIC
};

fn detect(response: &ProbeResponse) -> Option<Detection> {
    let keys = ["capabilities", "template", "modelfile", "system", "parameters", "details", "remote_host"];
    let [capabilities, template, modelfile, system, parameters, details, remote_host] =
        response.body.pick(keys);
    capabilities.or(template).or(modelfile).present()?;
    let has = |name| capabilities.items().any(|capability| capability.is(name));
    let (parameters, info) = (parameters.text(), response.body.get("model_info"));
    let parameter = |name: &str| parameters.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let is_gpt_oss = matches!(details.get("family").word(), "gptoss" | "gpt-oss");
    let thinking = match has("thinking") {
        true if is_gpt_oss => ThinkingControl::Levels,
        true => ThinkingControl::Switch,
        false => ThinkingControl::None,
    };
    Profile {
        lacks_tools: capabilities.is_array() && !has("tools"),
        system: Some(system.text()).filter(|system| !system.is_empty()).map(Into::into),
        window: parameter("num_ctx").and_then(|size| size.parse().ok()),
        model_length: info
            .get(&format!("{}.context_length", info.get("general.architecture").word()))
            .number(),
        has_own_parser: modelfile.text().lines().any(|line| line.starts_with("PARSER ")) || is_gpt_oss,
        thinking: Some(thinking),
        has_vision: has("vision"),
        is_remote: !remote_host.word().is_empty()
            || [":cloud", "-cloud"].iter().any(|end| response.model.ends_with(end)),
        quantisation: details.get("quantization_level").present().map(|level| level.text().into()),
        repeat_penalty: parameter("repeat_penalty").and_then(|penalty| penalty.parse().ok()),
        ..Profile::of(&SERVER)
    }
    .known()
}

/// It is 1.0 from version 0.33 on.
fn default_penalty(version: &str) -> Option<f64> {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0_u32));
    Some(if (numbers.next(), numbers.next()) >= (Some(0), Some(33)) { 1.0 } else { 1.1 })
}

/// What the answer to [`RUNNING_MODELS`](crate::backend::RUNNING_MODELS) says of a model.
pub fn loaded(running: Json, model: &str) -> Loaded {
    let models = running.get("models");
    match models.items().find(|entry| is_same_model(&entry.get("name").text(), model)) {
        // An old version, which gives no window, cannot be told not to cut either.
        Some(entry) => entry.get("context_length").number().map_or(Loaded::Unknown, Loaded::Window),
        None if models.is_array() => Loaded::Unlisted,
        None => Loaded::Unknown,
    }
}

/// Whether a prompt of `bytes`, of which `tokens` were read, shows the fingerprints of a cut. Ollama cuts to the
/// window, and since 0.30.11 to a few tokens more than half of it.
pub fn looks_truncated(bytes: usize, tokens: u64, window: u64) -> bool {
    let just_over_half = window / 2..=window / 2 + (window / 64).min(16);
    tokens >= window || bytes as u64 / 2 > window && just_over_half.contains(&tokens)
}
