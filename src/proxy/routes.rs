//! A request's way in: the guards, the proxy's own routes, and then rewriting or forwarding.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::access::{self, Admission};
use super::error;
use super::state::{Proxy, Ticket, fresh_id};
use super::{forward, rewrite, stand_in};
use crate::model::{Error, ErrorKind};
use crate::wire;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const HEALTHY: &str = r#"{"status":"ok"}"#;
const READY_TIMEOUT: Duration = Duration::from_secs(2);

pub fn router(proxy: Arc<Proxy>) -> Router {
    // One handler sees every path, so that no spelling of one can get round the guards.
    Router::new().fallback(handle).with_state(proxy)
}

async fn handle(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (id, wire) = (request_id(request.headers()), wire::for_errors(request.uri().path()));
    let origin = request.headers().get(ORIGIN).cloned();
    let mut response = route(&proxy, request, &id).await.unwrap_or_else(|error| {
        tracing::warn!(
            id,
            status = error.status,
            side = error.side.name(),
            error = error.message,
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
    if let Some(name) = request.uri().path().strip_prefix("/_proxy/") {
        return Box::pin(own(proxy, name, admission)).await;
    }
    let place = proxy
        .in_flight
        .clone()
        .try_acquire_owned()
        .map_err(|_| error::busy(proxy.config.limits.in_flight))?;
    let ticket = Ticket { id: id.to_owned(), _place: place };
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
            proxy.client.sign(&mut head.headers, head.uri.path());
            Box::pin(forward::forward(proxy, head.uri.path(), &head, body, ticket)).await
        }
    }
}

async fn own(proxy: &Proxy, name: &str, admission: Admission) -> Result<Response, Error> {
    let json = |text| ([(CONTENT_TYPE, "application/json")], text).into_response();
    match name {
        "health" => Ok(json(HEALTHY)),
        "ready" if is_ready(proxy).await => Ok(json(r#"{"status":"ready"}"#)),
        "ready" => Err(Error::backend(503, "the backend is unreachable or still starting")
            .of_kind(ErrorKind::Unavailable)),
        _ if admission != Admission::Full => Err(error::no_key()),
        "metrics" => Ok(proxy.metrics.respond()),
        _ => Err(Error::client(404, "the proxy's own routes are /_proxy/health, ready and metrics")),
    }
}

/// Any answer short of a server error shows that the backend is there, so no key is spent.
async fn is_ready(proxy: &Proxy) -> bool {
    let ask = async {
        // This route needs no key, so it may put only one request at a time to the backend.
        let _turn = proxy.asking_ready.lock().await;
        proxy.client.fetch("/v1/models", HeaderMap::new(), None, READY_TIMEOUT).await
    };
    let answer = tokio::time::timeout(READY_TIMEOUT, ask).await;
    matches!(answer, Ok(Ok((status, _))) if !status.is_server_error() || status == StatusCode::NOT_IMPLEMENTED)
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
