//! A request's way in: the guards, the proxy's own routes, and then a turn or forwarding.

mod admin;
mod by_model;
mod completions;
mod emulated;
mod error_reply;
mod passthrough;
mod stored;

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use admin::HEALTHY;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use http::header::{CONTENT_LENGTH, ORIGIN, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::access::{Admission, cors};
use super::error;
use super::state::{Proxy, fresh_id};
use crate::conversation::Error;
use crate::turn::Api;
use crate::wire::{self, ClientWire};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// One handler sees every path, so that no spelling of one can get round the guards.
pub async fn handle(proxy: Arc<Proxy>, request: Request) -> Response {
    // A copy of the path lets the connection reuse its read buffer.
    let (id, method, path) =
        (request_id(request.headers()), request.method().clone(), request.uri().path().to_owned());
    // Pages that may call the proxy still may not see what others have asked of it.
    let is_for_page = path.starts_with("/_proxy/turns");
    let origin = request.headers().get(ORIGIN).filter(|_| !is_for_page).cloned();
    let outcome = route(&proxy, request, &id).await;

    let keeps_content = proxy.config.log.content;
    let is_turn = outcome.is_ok() && method == Method::POST && wire::for_path(&path).is_some();
    if !is_turn && !path.starts_with("/_proxy") && path != "/favicon.ico" {
        let status =
            outcome.as_ref().map_or_else(|error| error.status, |response| response.status().as_u16());
        let error = outcome.as_ref().err().map(|error| error.for_log(keeps_content));
        proxy.shared.other_requests.add(&method, &path, keeps_content, status, error);
    }
    let mut response = outcome.unwrap_or_else(|error| {
        // The status page goes on asking while it waits for a key.
        if !(is_for_page && error.status == 401) {
            let (status, side) = (error.status, error.side.name());
            tracing::warn!(id, status, side, error = error.for_log(keeps_content), "request failed");
        }
        error_reply::respond(&error, wire::for_errors(&path), &proxy.shared.metrics)
    });
    cors::share_with(origin, &proxy.config.access, response.headers_mut());
    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().entry(REQUEST_ID).or_insert(id);
    }
    response
}

async fn route(proxy: &Arc<Proxy>, mut request: Request, id: &str) -> Result<Response, Error> {
    proxy.upstream().client.refuse_loop(request.headers())?;
    let admission = proxy.guard.admit(&mut request)?;
    if request.uri().path().starts_with("/_proxy/") || request.uri().path() == "/_proxy" {
        return Box::pin(admin::serve(proxy, request, admission)).await;
    }
    if request.method() == Method::POST && request.uri().path() != "/api/show" {
        proxy.shared.was_asked.store(true, Ordering::Relaxed);
    }
    let may_be_asked = |wire: &&dyn ClientWire| {
        wire.backend_side().is_some() || proxy.config.api != Api::Same || proxy.has_several_backends()
    };
    match (admission, wire::for_path(request.uri().path()).filter(may_be_asked)) {
        (Admission::ListedPreflight, _) => Ok(cors::grant_preflight(request.headers())),
        (Admission::KeylessPreflight, _) => Box::pin(relay_preflight(proxy, request, id)).await,
        (Admission::Keyless, _) => Err(error::no_key()),
        (Admission::Full, Some(wire)) if request.method() == Method::POST => {
            completions::serve(proxy, wire, request, id).await
        }
        // Codex falls back to HTTP at once on this status, and on any other only after seven tries.
        (Admission::Full, Some(_)) if wants_websocket(request.headers()) => {
            Err(Error::client(426, "this route is served over HTTP, and not over a WebSocket"))
        }
        (Admission::Full, _) => {
            if let Some(response_id) = stored::response_id(&request) {
                let (request, in_flight) = proxy.shared.in_flight.admit_unread(id, request)?;
                return Box::pin(stored::serve(proxy, &response_id, request, in_flight)).await;
            }
            let by_model = by_model::Route::of(&request).filter(|_| proxy.has_several_backends());
            let is_list = matches!(by_model, Some(by_model::Route::List(_)));
            if let Some(route) = emulated::Route::of(proxy, &request).filter(|_| !is_list) {
                return Box::pin(emulated::serve(proxy, route, request, id)).await;
            }
            if let Some(route) = by_model {
                return Box::pin(by_model::serve(proxy, route, request, id)).await;
            }
            let (request, in_flight) = proxy.shared.in_flight.admit_unread(id, request)?;
            let (parts, body) = request.into_parts();
            Box::pin(passthrough::forward(proxy, proxy.upstream(), parts, body, in_flight)).await
        }
    }
}

fn wants_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Asks the backend, and passes on only its verdict, since this caller has shown no key.
async fn relay_preflight(proxy: &Proxy, request: Request, id: &str) -> Result<Response, Error> {
    let in_flight = proxy.shared.in_flight.admit(id)?;
    let (mut parts, _) = request.into_parts();
    parts.headers.remove(CONTENT_LENGTH);
    let response =
        passthrough::forward_as_it_is(proxy, proxy.upstream(), &parts, Body::empty(), in_flight).await?;
    Ok(cors::verdict_of(&response))
}

/// The client's own id, if it is plain enough for a log line.
fn request_id(headers: &HeaderMap) -> String {
    let is_plain = |id: &&str| {
        (1..=64).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    headers
        .get(REQUEST_ID)
        .and_then(|id| id.to_str().ok())
        .filter(is_plain)
        .map_or_else(fresh_id, str::to_owned)
}
