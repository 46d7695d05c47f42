//! A backend's lists of models.

use super::server::{Detection, ProbeResponse, Profile, Server};
use crate::json::Json;

/// Where OpenAI's protocol and Ollama's list a backend's models.
pub const MODEL_LISTS: [&str; 2] = ["/v1/models", "/api/tags"];

#[derive(Clone, Default)]
pub struct ModelInfo {
    pub name: String,
    /// Seconds since 1970.
    pub created: u64,
    pub window: Option<u64>,
}

/// Reads OpenAI's list, Ollama's, or a bare array. `None` if it is no list.
pub fn listed_models(list: Json) -> Option<Vec<ModelInfo>> {
    let entries = list.get("data").or(list.get("models")).or(list);
    let model = |entry: Json| {
        let keys = [
            "id",
            "name",
            "created",
            "max_model_len",
            "context_length",
            "context_window",
            "max_context_length",
        ];
        let [id, name, created, windows @ ..] = entry.pick(keys);
        let window = windows.into_iter().find_map(Json::number);
        let name = id.or(name);
        name.is_string().then(|| ModelInfo {
            name: name.text().into(),
            created: created.number().unwrap_or(0),
            window,
        })
    };
    // With no models, Ollama's `data` is null.
    (entries.is_array() || list.get("object").is("list")).then(|| entries.items().filter_map(model).collect())
}

/// Where Ollama lists the models that are loaded.
pub const RUNNING_MODELS: &str = "/api/ps";

/// Where Ollama, llama-server's router and LM Studio say which models are in memory.
pub const LOADED_MODEL_LISTS: [&str; 3] = [RUNNING_MODELS, "/v1/models", "/api/v0/models"];

pub fn loaded_models(list: Json) -> Vec<String> {
    let is_loaded = |entry: &Json| entry.get("state").or(entry.get("status").get("value")).is("loaded");
    // llama-server lists all of its models under this key too, beside `data`.
    let running = list.get("models").items().filter(|_| list.get("data").is_null());
    let names = running
        .map(|entry| entry.get("name"))
        .chain(entries(list).filter(is_loaded).map(|entry| entry.get("id")));
    names.map(|name| name.text().into()).collect()
}

pub fn model_in<'a>(models: &'a [ModelInfo], name: &str) -> Option<&'a ModelInfo> {
    models.iter().find(|model| is_same_model(&model.name, name))
}

/// As in Ollama, `:latest` may be left out of a name.
pub fn is_same_model(one: &str, other: &str) -> bool {
    without_default_tag(one) == without_default_tag(other)
}

/// Ollama serves one model with this tag and without it.
pub(super) fn without_default_tag(model: &str) -> &str {
    model.strip_suffix(":latest").unwrap_or(model)
}

/// Recognises `server` if an entry of the list has its mark.
pub fn by_entry(
    server: &'static Server,
    response: &ProbeResponse,
    has_mark: fn(Json) -> bool,
) -> Option<Detection> {
    entries(response.body).find(|entry| has_mark(*entry))?;
    let window = model_in(&listed_models(response.body)?, response.model).and_then(|model| model.window);
    Profile { window, ..Profile::of(server) }.known()
}

fn entries(list: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    list.get("data").or(list).items()
}
