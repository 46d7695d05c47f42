//! The list at `/v1/models`.

use std::borrow::Cow;

use super::server::{Detection, ProbeResponse, Profile, Server};
use crate::json::Json;

pub struct ListedModel<'a> {
    pub name: Cow<'a, str>,
    /// Seconds since 1970.
    pub created: u64,
    pub window: Option<u64>,
}

pub fn listed_models(list: Json<'_>) -> impl Iterator<Item = ListedModel<'_>> {
    entries(list).filter(|entry| entry.get("id").is_string()).map(|entry| {
        let keys =
            ["id", "created", "max_model_len", "context_length", "context_window", "max_context_length"];
        let [id, created, windows @ ..] = entry.pick(keys);
        let window = windows.into_iter().find_map(Json::number);
        ListedModel { name: id.text(), created: created.number().unwrap_or(0), window }
    })
}

/// Where Ollama, llama-server's router and LM Studio say which models are in memory.
pub const LOADED_MODEL_LISTS: [&str; 3] = [super::ollama::RUNNING_MODELS, "/v1/models", "/api/v0/models"];

pub fn loaded_models(list: Json) -> Vec<String> {
    let is_loaded = |entry: &Json| entry.get("state").or(entry.get("status").get("value")).is("loaded");
    // llama-server lists all of its models under this key too, beside `data`.
    let running = list.get("models").items().filter(|_| list.get("data").is_null());
    let names = running
        .map(|entry| entry.get("name"))
        .chain(entries(list).filter(is_loaded).map(|entry| entry.get("id")));
    names.map(|name| name.text().into()).collect()
}

/// As in Ollama, `:latest` may be left out of a name.
pub fn model_in<'a>(list: Json<'a>, name: &str) -> Option<ListedModel<'a>> {
    listed_models(list).find(|model| is_same_model(&model.name, name))
}

pub fn is_same_model(one: &str, other: &str) -> bool {
    one.trim_end_matches(":latest") == other.trim_end_matches(":latest")
}

/// Recognises `server` if an entry of the list has its mark.
pub fn by_entry(
    server: &'static Server,
    response: &ProbeResponse,
    has_mark: fn(Json) -> bool,
) -> Option<Detection> {
    entries(response.body).find(|entry| has_mark(*entry))?;
    let window = model_in(response.body, response.model).and_then(|model| model.window);
    Profile { window, ..Profile::of(server) }.known()
}

fn entries(list: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    list.get("data").or(list).items()
}
