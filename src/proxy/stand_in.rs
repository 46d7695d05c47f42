//! The small routes that the proxy answers in the place of a backend that lacks them: Ollama's for finding
//! a model, and Anthropic's for counting tokens. The backend's own answer always comes first.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};

use super::heavy::offload;
use super::intake::read_request;
use super::state::{Proxy, Ticket};
use super::{error, headers};
use crate::backend::{self, ErrorClass, Probe};
use crate::conversation::Error;
use crate::json::{Json, Object, object};
use crate::turn::{Api, Mode};
use crate::wire::{Messages, Wire, discovery};

const LIST_TIMEOUT: Duration = Duration::from_secs(30);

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
            _ if proxy.config.api == Api::Same => None,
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
    _ticket: Ticket,
) -> Result<Response, Error> {
    let (mut head, body, _share) = read_request(proxy, request).await?;
    proxy.client.set_credentials(&mut head.headers, head.uri.path());
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let size = body.len();
    let shared = proxy.clone();
    let (body, model, mode) = offload(size, move || for_backend(&shared, body)).await?;

    let answer = ask(proxy, &head, body.clone()).await?;
    if backend::classify(answer.status().as_u16(), answer.body()) != ErrorClass::MissingRoute {
        return Ok(if route == Route::Show && mode != Mode::Native {
            with_tools(answer)
        } else {
            answer.map(Body::from)
        });
    }
    let own = match route {
        Route::CountTokens => offload(size, move || count_tokens(&body)).await??,
        Route::Version => discovery::VERSION.into(),
        // Which models are loaded is unknown, and clients take an empty list for an idle server.
        Route::Running => discovery::tags(std::iter::empty()),
        Route::Tags | Route::Show => match from_model_list(proxy, route, &head, &model).await? {
            Some(own) => own,
            None => return Ok(answer.map(Body::from)),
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

async fn ask(proxy: &Proxy, head: &Parts, body: Bytes) -> Result<http::Response<Vec<u8>>, Error> {
    let (limits, target) = (&proxy.config.limits, (head.uri.path(), head.uri.query()));
    let sending = proxy.client.send(head.method.clone(), target, head.headers.clone(), body.into());
    let sent = tokio::time::timeout(limits.silence_timeout, sending).await;
    proxy.client.read_whole(sent.map_err(|_| error::silent(limits.silence_timeout))??, limits).await
}

/// Prompt mode gives any model tools, and some clients offer only the models that list them.
fn with_tools(answer: http::Response<Vec<u8>>) -> Response {
    let (mut head, body) = answer.into_parts();
    let Some(amended) = str::from_utf8(&body).ok().and_then(|show| discovery::with_tools(Json::new(show)))
    else {
        return Response::from_parts(head, body.into());
    };
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(head, amended.into())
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
    head: &Parts,
    model: &str,
) -> Result<Option<String>, Error> {
    let (status, list) =
        proxy.client.fetch(Probe::Models.path(), head.headers.clone(), None, LIST_TIMEOUT).await?;
    let mut models: Vec<_> =
        backend::listed_models(Json::new(&list)).map(|one| (one.name, one.created)).collect();
    let fixed = proxy.config.settings_for("").tools.model;
    if let Some(name) = fixed.as_deref().filter(|name| backend::model_in(Json::new(&list), name).is_none()) {
        models.insert(0, (name.to_owned().into(), 0));
    }
    if models.is_empty() && status != StatusCode::OK {
        return match backend::classify(status.as_u16(), list.as_bytes()) {
            ErrorClass::MissingRoute => Ok(None),
            _ => Err(Error::backend(
                status.as_u16(),
                format!("the backend answered {status} for its list of models"),
            )),
        };
    }
    if route == Route::Tags {
        return Ok(Some(discovery::tags(models.iter().map(|(name, created)| (&**name, *created)))));
    }
    let listed = backend::model_in(Json::new(&list), model);
    if listed.is_none() && fixed.is_none() {
        return Err(Error::client(
            404,
            format!("model {:?} not found", &model[..model.floor_char_boundary(256)]),
        ));
    }
    let profile =
        proxy.probes.profile(listed.as_ref().map_or(model, |listed| &listed.name), &head.headers).await;
    let window = profile.window.or(listed.and_then(|listed| listed.window));
    Ok(Some(discovery::show(model, window, profile.has_vision)))
}
