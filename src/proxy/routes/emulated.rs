//! The small routes that the proxy answers in the place of a backend that lacks them: Ollama's for finding
//! a model, and Anthropic's for counting tokens. The backend's own response always comes first.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method};

use crate::backend::{self, ErrorClass};
use crate::conversation::Error;
use crate::json::{Json, Object, object};
use crate::proxy::backend::{ListError, ModelInfo};
use crate::proxy::limits::InFlight;
use crate::proxy::limits::blocking::run_if_large;
use crate::proxy::limits::request_body::read_request;
use crate::proxy::state::Proxy;
use crate::proxy::{error, headers};
use crate::text::truncate;
use crate::turn::{Api, Mode};
use crate::wire::{ClientWire, Messages, discovery};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Version,
    Tags,
    Show,
    Running,
    CountTokens,
}

impl Route {
    pub fn of(proxy: &Proxy, request: &Request) -> Option<Self> {
        match (request.method(), request.uri().path()) {
            _ if proxy.backend.config.api == Api::Same => None,
            (&Method::GET | &Method::HEAD, "/api/version") => Some(Self::Version),
            (&Method::GET | &Method::HEAD, "/api/tags") => Some(Self::Tags),
            (&Method::GET, "/api/ps") => Some(Self::Running),
            (&Method::POST, "/api/show") => Some(Self::Show),
            (&Method::POST, "/v1/messages/count_tokens" | "/messages/count_tokens") => {
                Some(Self::CountTokens)
            }
            _ => None,
        }
    }
}

pub async fn serve(
    proxy: &Arc<Proxy>,
    route: Route,
    request: Request,
    _in_flight: InFlight,
) -> Result<Response, Error> {
    let (mut parts, body, _room) = read_request(&proxy.config.limits, &proxy.budget, request).await?;
    proxy.backend.client.set_credentials(&mut parts.headers, parts.uri.path());
    parts.headers.remove(CONTENT_LENGTH);
    parts.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let size = body.len();
    let shared = proxy.clone();
    let (body, model, mode) = run_if_large(size, move || for_backend(&shared, body)).await?;

    let response = ask(proxy, &parts, body.clone()).await?;
    if backend::classify(response.status().as_u16(), response.body()) != ErrorClass::MissingRoute {
        return Ok(if route == Route::Show && mode != Mode::Native {
            with_tools(response)
        } else {
            response.map(Body::from)
        });
    }
    let own = match route {
        Route::CountTokens => run_if_large(size, move || count_tokens(&body)).await??,
        Route::Version => discovery::VERSION.into(),
        // Which models are loaded is unknown, and clients take an empty list for an idle server.
        Route::Running => discovery::tags(std::iter::empty()),
        Route::Tags | Route::Show => match from_model_list(proxy, route, &parts, &model).await? {
            Some(own) => own,
            None => return Ok(response.map(Body::from)),
        },
    };
    Ok(([(CONTENT_TYPE, headers::JSON)], own).into_response())
}

/// The body with the model that the settings name in it, that model, and its mode.
fn for_backend(proxy: &Proxy, body: Vec<u8>) -> (Bytes, String, Mode) {
    let fields = Object::of(Json::new(str::from_utf8(&body).unwrap_or_default()));
    // Older Ollama clients call it `name`.
    let asked = fields.get("model").or(fields.get("name")).text().into_owned();
    let policy = proxy.config.settings_for(&asked).tools;
    match policy.model.filter(|_| !asked.is_empty()) {
        Some(model) => (fields.with("model", &*model).to_string().into(), model.to_string(), policy.mode),
        None => (body.into(), asked, policy.mode),
    }
}

async fn ask(proxy: &Proxy, parts: &Parts, body: Bytes) -> Result<http::Response<Vec<u8>>, Error> {
    let limits = &proxy.config.limits;
    let sending = proxy.backend.client.send(
        parts.method.clone(),
        parts.uri.path(),
        parts.uri.query(),
        parts.headers.clone(),
        body.into(),
    );
    let sent = tokio::time::timeout(limits.silence_timeout, sending).await;
    proxy.backend.client.read_whole(sent.map_err(|_| error::silent(limits.silence_timeout))??, limits).await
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

fn count_tokens(body: &[u8]) -> Result<String, Error> {
    let fields = Object::parse(Json::new(str::from_utf8(body).unwrap_or_default()))
        .ok_or_else(|| Error::client(400, "the request is not a JSON object"))?;
    Ok(object! { "input_tokens": Messages.read_request(&fields).estimated_tokens() }.to_string())
}

/// `None` if the backend has no list of models either.
async fn from_model_list(
    proxy: &Proxy,
    route: Route,
    parts: &Parts,
    model: &str,
) -> Result<Option<String>, Error> {
    let fixed = proxy.config.settings_for("").tools.model;
    let mut models = match proxy.backend.models(&parts.headers).await {
        Ok(models) => models,
        Err(ListError::Unreachable(error)) => return Err(error),
        Err(_) if fixed.is_some() => Vec::new(),
        Err(ListError::Missing) => return Ok(None),
        Err(ListError::Refused { status, .. }) => {
            return Err(Error::backend(
                status.as_u16(),
                format!("the backend answered {status} for its list of models"),
            ));
        }
    };
    if let Some(name) = fixed.as_deref().filter(|name| backend::model_in(&models, name).is_none()) {
        models.insert(0, ModelInfo { name: name.into(), ..ModelInfo::default() });
    }
    if route == Route::Tags {
        return Ok(Some(discovery::tags(models.iter().map(|model| (&*model.name, model.created)))));
    }
    let listed = backend::model_in(&models, model);
    if listed.is_none() && fixed.is_none() {
        return Err(Error::client(404, format!("model {:?} not found", truncate(model, 256))));
    }
    let profile =
        proxy.backend.probes.profile(listed.map_or(model, |listed| &listed.name), &parts.headers).await;
    let window = profile.window.or(listed.and_then(|listed| listed.window));
    Ok(Some(discovery::show(model, window, profile.has_vision)))
}
