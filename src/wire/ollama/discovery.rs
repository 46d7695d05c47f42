//! Ollama's routes for finding a model, answered in the place of a backend that lacks them.

use super::common::timestamp;
use crate::hash::stable_hash;
use crate::json::{Json, Object, Raw, array, object};

/// Clients refuse an old Ollama. This is the release whose routes the proxy is tested against.
pub const VERSION: &str = r#"{"version":"0.24.0"}"#;
/// Clients look the window up under the name of the model's architecture, which we do not know.
const ARCHITECTURE: &str = "general";

/// `models` are names, each with the time at which it was made.
pub fn tags<'a>(models: impl Iterator<Item = (&'a str, u64)>) -> String {
    object! { "models": array(models.map(|(name, created)| tag(name, created))) }.to_string()
}

pub fn tag(name: &str, created: u64) -> Object<'static> {
    // Ollama's own command line slices the digest, so it must have the usual length.
    let digest = format!("{:016x}", stable_hash(&[name.as_bytes()])).repeat(4);
    object! {
        "name": name, "model": name, "modified_at": &*timestamp(created), "size": 0_u64, "digest": &*digest,
        "details": details(),
    }
}

pub fn show(name: &str, window: Option<u64>, has_vision: bool) -> String {
    let info = object! { "general.architecture": ARCHITECTURE, "general.basename": name };
    let capabilities = ["completion", "tools"].into_iter().chain(has_vision.then_some("vision"));
    object! {
        "modelfile": "", "parameters": "", "template": "", "details": details(),
        "model_info": info.maybe("general.context_length", window), "capabilities": array(capabilities),
    }
    .to_string()
}

/// A backend's own answer to `/api/show` with `tools` among its capabilities, if that was missing.
pub fn with_tools(show: Json) -> Option<String> {
    let capabilities = show.get("capabilities");
    let has = |name| capabilities.items().any(|capability| capability.is(name));
    if has("tools") || !has("completion") {
        return None;
    }
    let capabilities = array(capabilities.items().map(Raw::from).chain(["tools".into()]));
    Some(Object::parse(show)?.with("capabilities", capabilities).to_string())
}

/// Ollama's reply to a request that only loads or unloads a model, if this is one.
pub fn load_reply(request: Json, is_chat: bool, time: u64) -> Option<String> {
    let [model, messages, prompt, keep_alive] =
        request.pick_whole(["model", "messages", "prompt", "keep_alive"])?;
    if !model.is_string() || messages.items().next().is_some() || !prompt.word().is_empty() {
        return None;
    }
    let is_zero = keep_alive.text_or_raw().trim_end_matches(char::is_alphabetic).parse() == Ok(0.0);
    let reply = object! { "model": model, "created_at": &*timestamp(time) };
    let reply = match is_chat {
        true => reply.with("message", object! { "role": "assistant", "content": "" }),
        false => reply.with("response", ""),
    };
    Some(reply.with("done", true).with("done_reason", if is_zero { "unload" } else { "load" }).into_text())
}

fn details() -> Object<'static> {
    object! {
        "parent_model": "", "format": "", "family": "", "families": Json::NULL, "parameter_size": "",
        "quantization_level": "",
    }
}
