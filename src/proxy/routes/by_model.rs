//! The routes that are read only where there are several backends: those that name a model, and those that list them.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;

use super::passthrough;
use crate::backend::{self, ModelInfo};
use crate::conversation::Error;
use crate::json::{Json, Object, array, object};
use crate::proxy::backend::{Backend, ListError};
use crate::proxy::limits::InFlight;
use crate::proxy::limits::blocking::run_if_large;
use crate::proxy::limits::request_body::read_request;
use crate::proxy::state::Proxy;
use crate::proxy::{catalogue, headers};
use crate::wire::discovery;

/// The forwarded routes whose JSON names a model, less `/v1`.
const NAMING_A_MODEL: [&str; 20] = [
    "/embeddings",
    "/completions",
    "/rerank",
    "/reranking",
    "/moderations",
    "/audio/speech",
    "/images/generations",
    "/responses/input_tokens",
    "/responses/compact",
    "/tokenize",
    "/detokenize",
    "/infill",
    "/completion",
    "/embedding",
    "/apply-template",
    "/score",
    "/api/generate",
    "/api/embed",
    "/api/embeddings",
    "/api/pull",
];

/// A backend that takes longer is left out of a list.
const LIST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    NamesModel,
    /// `/v1/models/NAME`.
    OneModel,
    List(List),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    OpenAi,
    Ollama,
    Running,
}

impl Route {
    pub fn of(request: &Request) -> Option<Self> {
        let path = request.uri().path();
        match (request.method(), path.strip_prefix("/v1").unwrap_or(path)) {
            (&Method::POST, path) if NAMING_A_MODEL.contains(&path.trim_end_matches('/')) => {
                Some(Self::NamesModel)
            }
            (&Method::GET, "/models" | "/models/") => Some(Self::List(List::OpenAi)),
            (&Method::GET, "/api/tags") => Some(Self::List(List::Ollama)),
            (&Method::GET, "/api/ps") => Some(Self::List(List::Running)),
            (&Method::GET, path) if path.starts_with("/models/") => Some(Self::OneModel),
            _ => None,
        }
    }
}

pub async fn serve(proxy: &Arc<Proxy>, route: Route, request: Request, id: &str) -> Result<Response, Error> {
    let (parts, body, room) = read_request(&proxy.config.limits, &proxy.shared.budget, request).await?;
    let in_flight = proxy.shared.in_flight.admit(id)?;
    let json = |text: String| ([(CONTENT_TYPE, headers::JSON)], text).into_response();
    match route {
        Route::List(List::OpenAi) => {
            let entries = merged(proxy, List::OpenAi, &parts.headers).await?;
            Ok(json(
                object! { "object": "list", "data": array(entries.iter().map(|entry| Json::new(entry))) }
                    .into_text(),
            ))
        }
        Route::List(list) => {
            let entries = merged(proxy, list, &parts.headers).await?;
            Ok(json(object! { "models": array(entries.iter().map(|entry| Json::new(entry))) }.into_text()))
        }
        Route::OneModel => {
            let name = percent_decode_str(parts.uri.path().split_once("/models/").unwrap_or_default().1)
                .decode_utf8_lossy();
            let entries = merged(proxy, List::OpenAi, &parts.headers).await?;
            match entries
                .into_iter()
                .find(|entry| backend::is_same_model(&Json::new(entry).get("id").text(), &name))
            {
                Some(entry) => Ok(json(entry)),
                None => passthrough::forward(proxy, proxy.upstream(), parts, body.into(), in_flight).await,
            }
        }
        Route::NamesModel => {
            let response = forward(proxy, parts, body, in_flight).await;
            drop(room);
            response
        }
    }
}

/// Only an entry with a backend of its own renames a model here. Other renamings are meant for an agent's chat.
pub async fn forward(
    proxy: &Arc<Proxy>,
    parts: Parts,
    body: String,
    in_flight: InFlight,
) -> Result<Response, Error> {
    let shared = proxy.clone();
    let route = move |body: String| {
        let fields = Object::of(Json::new(&body));
        // Ollama still takes the older key.
        let key = if fields.get("model").is_null() { "name" } else { "model" };
        let entry = shared.config.models.backend_entry(&fields.get(key).text());
        let backend =
            shared.backend(shared.config.own_or_upstream(entry.and_then(|entry| entry.backend.as_ref())));
        let renamed = entry
            .and_then(|entry| entry.overrides.model.as_deref())
            .map(|name| fields.with(key, name).into_text());
        (backend.clone(), renamed.unwrap_or(body))
    };
    let (backend, body) = run_if_large(body.len(), move || route(body)).await?;
    passthrough::forward(proxy, &backend, parts, body.into(), in_flight).await
}

/// Every backend's entries. It fails only if none of them answers.
async fn merged(proxy: &Proxy, list: List, headers: &HeaderMap) -> Result<Vec<String>, Error> {
    let ask = |backend| async move {
        let late = || Error::backend(504, "no backend has listed its models in time");
        tokio::time::timeout(LIST_WAIT, entries(backend, list, headers)).await.map_err(|_| late())?
    };
    let lists = join_all(proxy.backends.iter().map(|backend| ask(backend))).await;
    if let Some(Err(error)) = lists.first().filter(|_| lists.iter().all(Result::is_err)) {
        return Err(error.clone());
    }
    let keys: &[&str] = if list == List::OpenAi { &["id"] } else { &["name", "model"] };
    let mut merged = Vec::new();
    for (backend, entries) in proxy.backends.iter().zip(lists) {
        let entries = entries.unwrap_or_default();
        let names: Vec<_> =
            entries.iter().map(|entry| Json::new(entry).get(keys[0]).text().into_owned()).collect();
        for offer in catalogue::offers(proxy, backend, &names) {
            let entry = Object::of(Json::new(&entries[offer.position]));
            merged.push(keys.iter().fold(entry, |entry, key| entry.with_text(key, &offer.name)).into_text());
        }
    }
    Ok(merged)
}

/// A backend's own entries in this form, or else ones that are made from whichever list it has.
async fn entries(backend: &Backend, list: List, client_headers: &HeaderMap) -> Result<Vec<String>, Error> {
    let mut headers = backend.headers_for(client_headers);
    headers.remove(ACCEPT_ENCODING);
    let (path, key) = match list {
        List::OpenAi => ("/v1/models", "data"),
        List::Ollama => ("/api/tags", "models"),
        List::Running => (backend::RUNNING_MODELS, "models"),
    };
    let (status, body) = backend.client.fetch(path, headers.clone(), None, LIST_WAIT).await?;
    let own = Json::new(&body).get(key);
    if status.is_success() && own.is_array() || list == List::Running {
        return Ok(own.items().map(|entry| entry.raw().to_owned()).collect());
    }
    let entry = |ModelInfo { name, created, .. }: ModelInfo| match list {
        List::OpenAi => {
            object! { "id": &*name, "object": "model", "created": created, "owned_by": "unknown" }.into_text()
        }
        _ => discovery::tag(&name, created).into_text(),
    };
    match backend.models(&headers, LIST_WAIT).await {
        Ok(models) => Ok(models.into_iter().map(entry).collect()),
        Err(error) => Err(ListError::into_error(error)),
    }
}
