//! A request's way in: the guards, the proxy's own routes, and then rewriting or forwarding.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use http::header::{CONTENT_TYPE, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::access::{self, Admission};
use super::error;
use super::state::{Proxy, Ticket, fresh_id};
use super::{forward, rewrite, stand_in, status};
use crate::conversation::{Error, ErrorKind};
use crate::wire;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const HEALTHY: &str = r#"{"status":"ok"}"#;

/// One handler sees every path, so that no spelling of one can get round the guards.
pub async fn handle(proxy: Arc<Proxy>, request: Request) -> Response {
    let (id, wire) = (request_id(request.headers()), wire::for_errors(request.uri().path()));
    // Pages that may call the proxy still may not see what others have asked of it.
    let origin = request.headers().get(ORIGIN).filter(|_| request.uri().path() != "/_proxy/turns").cloned();
    let mut response = route(&proxy, request, &id).await.unwrap_or_else(|error| {
        tracing::warn!(
            id,
            status = error.status,
            side = error.side.name(),
            error = error.for_log(proxy.config.log.content),
            "request failed"
        );
        error::respond(&error, wire, &proxy.metrics)
    });
    access::share_with(origin, &proxy.config.access, response.headers_mut());
    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().entry(REQUEST_ID).or_insert(id);
    }
    response
}

async fn route(proxy: &Arc<Proxy>, mut request: Request, id: &str) -> Result<Response, Error> {
    proxy.client.refuse_loop(request.headers())?;
    let admission = access::admit(proxy, &mut request)?;
    if request.uri().path().starts_with("/_proxy/") || request.uri().path() == "/_proxy" {
        return Box::pin(own(proxy, request, admission)).await;
    }
    if request.method() == Method::POST && request.uri().path() != "/api/show" {
        proxy.was_asked.store(true, Ordering::Relaxed);
    }
    let place = proxy
        .in_flight
        .clone()
        .try_acquire_owned()
        .map_err(|_| error::busy(proxy.config.limits.in_flight))?;
    let ticket = Ticket { id: id.to_owned(), _permit: place };
    match (admission, wire::for_path(request.uri().path())) {
        (Admission::ListedPreflight, _) => Ok(access::grant_preflight(request.headers())),
        (Admission::KeylessPreflight, _) => Box::pin(access::relay_preflight(proxy, request, ticket)).await,
        (Admission::Keyless, _) => Err(error::no_key()),
        (Admission::Full, Some(wire)) if request.method() == Method::POST => {
            rewrite::serve(proxy, wire, request, ticket).await
        }
        (Admission::Full, _) => {
            if let Some(route) = stand_in::Route::of(proxy, &request) {
                return Box::pin(stand_in::serve(proxy, route, request, ticket)).await;
            }
            let (mut head, body) = request.into_parts();
            proxy.client.set_credentials(&mut head.headers, head.uri.path());
            Box::pin(forward::forward(proxy, head.uri.path(), &head, body, ticket)).await
        }
    }
}

async fn own(proxy: &Arc<Proxy>, request: Request, admission: Admission) -> Result<Response, Error> {
    let json = |text| ([(CONTENT_TYPE, "application/json")], text).into_response();
    let (head, _) = request.into_parts();
    let Some(name) = head.uri.path().strip_prefix("/_proxy/") else {
        return Ok(Redirect::temporary("_proxy/").into_response());
    };
    if let Some(file) = status::file(name) {
        return Ok(file);
    }
    match name {
        "health" => Ok(json(HEALTHY)),
        "ready" if proxy.readiness.now(&proxy.client).await => Ok(json(r#"{"status":"ready"}"#)),
        "ready" => Err(Error::backend(503, "the backend is unreachable or still starting")
            .of_kind(ErrorKind::Unavailable)),
        _ if admission != Admission::Full => Err(error::no_key()),
        "metrics" => Ok(proxy.metrics.respond()),
        "turns" => status::turns(proxy, &head).await,
        _ => Err(Error::client(
            404,
            "the proxy's own routes are /_proxy/ and, under it, turns, health, ready and metrics",
        )),
    }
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
