//! The small routes that the proxy answers in the place of a backend that lacks them: Ollama's for finding and
//! loading a model, and those for counting tokens. The backend's own response always comes first.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Uri};
use hyper::body::Body as _;

use super::by_model;

use crate::backend::{self, ErrorClass};
use crate::conversation::Error;
use crate::json::{Json, Object};
use crate::proxy::backend::{Backend, LIST_TIMEOUT, ListError, ModelInfo};
use crate::proxy::limits::blocking::run_if_large;
use crate::proxy::limits::request_body::read_request;
use crate::proxy::state::{Proxy, seed};
use crate::proxy::{error, headers};
use crate::text::truncate;
use crate::turn::{Api, Mode, Settings};
use crate::wire::{CLIENT_WIRES, ClientWire, discovery};

/// A request that only loads a model is smaller than this.
const MAX_LOAD_REQUEST: usize = 4096;

#[derive(Clone, Copy)]
pub enum Route {
    /// Ollama's command line starts with `HEAD /`.
    Root,
    Version,
    Tags,
    Show,
    Running,
    Load,
    CountTokens(&'static dyn ClientWire),
}

impl Route {
    pub fn of(proxy: &Proxy, request: &Request) -> Option<Self> {
        let is_small =
            || request.body().size_hint().exact().is_some_and(|size| size <= MAX_LOAD_REQUEST as u64);
        match (request.method(), request.uri().path()) {
            _ if proxy.config.api == Api::Same && !proxy.has_several_backends() => None,
            (&Method::HEAD, "/") => Some(Self::Root),
            (&Method::GET | &Method::HEAD, "/api/version") => Some(Self::Version),
            (&Method::GET | &Method::HEAD, "/api/tags") => Some(Self::Tags),
            (&Method::GET, "/api/ps") => Some(Self::Running),
            (&Method::POST, "/api/show") => Some(Self::Show),
            (&Method::POST, "/api/generate") if is_small() => Some(Self::Load),
            (&Method::POST, path) => CLIENT_WIRES
                .iter()
                .find(|wire| wire.counts_tokens_at(path))
                .map(|wire| Self::CountTokens(*wire)),
            _ => None,
        }
    }
}

pub async fn serve(proxy: &Arc<Proxy>, route: Route, request: Request, id: &str) -> Result<Response, Error> {
    let (parts, body, _room) = read_request(&proxy.config.limits, &proxy.shared.budget, request).await?;
    let in_flight = proxy.shared.in_flight.admit(id)?;
    if matches!(route, Route::Load) && load_reply(&parts, &body).is_none() {
        return by_model::forward(proxy, parts, body, in_flight).await;
    }
    answer(proxy, route, parts, body).await
}

/// On Ollama itself such a request is a turn, so that the model is loaded with the window that it will need.
pub async fn is_load_for_another_server(proxy: &Proxy, parts: &Parts, body: &str) -> bool {
    if parts.uri.path() != "/api/chat" || load_reply(parts, body).is_none() {
        return false;
    }
    let Routed { backend, model, settings, .. } = route_by_model(proxy, body.into());
    if settings.tools.mode == Mode::Native {
        return true;
    }
    let headers = backend.headers_for(&parts.headers);
    !Box::pin(backend.probes.profile(&model, &headers)).await.server.quirks.truncates_prompts()
}

fn load_reply(parts: &Parts, body: &str) -> Option<String> {
    let is_chat = parts.uri.path() == "/api/chat";
    (body.len() <= MAX_LOAD_REQUEST).then(|| discovery::load_reply(Json::new(body), is_chat, seed().time))?
}

pub async fn answer(
    proxy: &Arc<Proxy>,
    route: Route,
    mut parts: Parts,
    body: String,
) -> Result<Response, Error> {
    let json = |own: String| ([(CONTENT_TYPE, headers::JSON)], own).into_response();
    let (size, shared, uri) = (body.len(), proxy.clone(), parts.uri.clone());
    if let Route::CountTokens(wire) = route
        && wire.backend_side().is_none()
    {
        return run_if_large(size, move || count_tokens(wire, &uri, body)).await?.map(json);
    }
    let routed = run_if_large(size, move || route_by_model(&shared, body)).await?;
    let (body, mode) = (routed.body.clone(), routed.settings.tools.mode);
    routed.backend.client.set_credentials(&mut parts.headers, parts.uri.path());
    parts.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let response = match ask(proxy, &routed.backend, &parts, body.clone()).await {
        // These two only ask whether a server is there, and another backend may well be.
        Err(_) if proxy.has_several_backends() && matches!(route, Route::Root | Route::Version) => {
            return Ok(json(discovery::VERSION.into()));
        }
        response if routed.settings.api == Api::Same => return Ok(response?.map(Body::from)),
        response => response?,
    };
    let is_missing = match route {
        // A server may refuse this in any way, as llama-server does to a client that takes no gzip.
        Route::Root => response.status().is_client_error() && response.status() != StatusCode::UNAUTHORIZED,
        _ => false,
    };
    if !is_missing
        && backend::classify(response.status().as_u16(), response.body()) != ErrorClass::MissingRoute
    {
        return Ok(if matches!(route, Route::Show) && mode != Mode::Native {
            with_tools(response)
        } else {
            response.map(Body::from)
        });
    }

    let own = match route {
        Route::Root => Some(String::new()),
        Route::CountTokens(wire) => Some(run_if_large(size, move || count_tokens(wire, &uri, body)).await??),
        Route::Version => Some(discovery::VERSION.into()),
        // Which models are loaded is unknown, and clients take an empty list for an idle server.
        Route::Running => Some(discovery::tags(std::iter::empty())),
        Route::Load => load_reply(&parts, &body),
        Route::Tags | Route::Show => from_model_list(route, &parts, &routed).await?,
    };
    Ok(own.map_or_else(|| response.map(Body::from), json))
}

/// A request on its way to the backend of the model that it names, if it names one.
struct Routed {
    backend: Arc<Backend>,
    settings: Settings,
    /// These two have the name that the backend is to get.
    model: String,
    body: String,
}

fn route_by_model(proxy: &Proxy, body: String) -> Routed {
    let fields = Object::of(Json::new(&body));
    // Older Ollama clients call it `name`.
    let asked =
        fields.get(if fields.get("model").word().is_empty() { "name" } else { "model" }).text().into_owned();
    let backend = if asked.is_empty() { proxy.upstream() } else { proxy.backend_for(&asked) }.clone();
    let settings = proxy.config.settings_for(&asked);
    match settings.tools.model.clone().filter(|_| !asked.is_empty()) {
        Some(model) => Routed {
            backend,
            settings,
            model: model.to_string(),
            body: fields.with("model", &*model).into_text(),
        },
        None => Routed { backend, settings, model: asked, body },
    }
}

async fn ask(
    proxy: &Proxy,
    backend: &Backend,
    parts: &Parts,
    body: String,
) -> Result<http::Response<Vec<u8>>, Error> {
    let limits = &proxy.config.limits;
    let sending = backend.client.send(
        parts.method.clone(),
        parts.uri.path(),
        parts.uri.query(),
        parts.headers.clone(),
        body.into(),
    );
    let sent = tokio::time::timeout(limits.silence_timeout, sending).await;
    backend.client.read_whole(sent.map_err(|_| error::silent(limits.silence_timeout))??, limits).await
}

/// Prompt mode gives any model tools, and some clients offer only the models that list them.
fn with_tools(response: http::Response<Vec<u8>>) -> Response {
    let (mut parts, body) = response.into_parts();
    let Some(amended) = str::from_utf8(&body).ok().and_then(|show| discovery::with_tools(Json::new(show)))
    else {
        return Response::from_parts(parts, body.into());
    };
    parts.headers.remove(CONTENT_LENGTH);
    Response::from_parts(parts, amended.into())
}

fn count_tokens(wire: &dyn ClientWire, uri: &Uri, body: String) -> Result<String, Error> {
    let body = wire.normalise(uri.into(), body)?;
    let fields = Object::parse(Json::new(&body))
        .ok_or_else(|| Error::client(400, "the request is not a JSON object"))?;
    Ok(wire.write_token_count(wire.read_request(&fields).estimated_tokens()))
}

/// `None` if the backend has no list of models either.
async fn from_model_list(
    route: Route,
    parts: &Parts,
    Routed { backend, model, settings, .. }: &Routed,
) -> Result<Option<String>, Error> {
    let fixed = settings.tools.model.clone();
    let mut models = match backend.models(&parts.headers, LIST_TIMEOUT).await {
        Ok(models) => models,
        Err(ListError::Unreachable(error)) => return Err(error),
        Err(_) if fixed.is_some() => Vec::new(),
        Err(ListError::Missing) => return Ok(None),
        Err(error) => return Err(error.into_error()),
    };
    if let Some(name) = fixed.as_deref().filter(|name| backend::model_in(&models, name).is_none()) {
        models.insert(0, ModelInfo { name: name.into(), ..ModelInfo::default() });
    }
    if matches!(route, Route::Tags) {
        return Ok(Some(discovery::tags(models.iter().map(|model| (&*model.name, model.created)))));
    }
    let listed = backend::model_in(&models, model);
    // A server of one model takes any name for it, and a `url` in the settings says that this one is meant.
    if listed.is_none() && fixed.is_none() && (models.len() != 1 || backend.client.section() == "upstream") {
        return Err(Error::client(404, format!("model {:?} not found", truncate(model, 256))));
    }
    let profile =
        backend.probes.profile(listed.map_or(&**model, |listed| &listed.name), &parts.headers).await;
    let window = profile.window.or(listed.and_then(|listed| listed.window));
    Ok(Some(discovery::show(model, window, profile.has_vision)))
}
