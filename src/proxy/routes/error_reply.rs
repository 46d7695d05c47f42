//! An error of the proxy's own, in the shape of whichever wire was asked.

use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};

use crate::conversation::Error;
use crate::proxy::telemetry::metrics::Metrics;
use crate::wire::ClientWire;

pub fn respond(error: &Error, wire: &dyn ClientWire, metrics: &Metrics) -> Response {
    let status = StatusCode::from_u16(error.status).unwrap_or(StatusCode::BAD_GATEWAY);
    metrics.count_error(status);
    let speaker = if error.overflow().is_some() { "" } else { "toolcall-proxy: " };
    let body = wire.write_error(&Error { message: [speaker, &error.message].concat(), ..error.clone() });
    let mut response = (status, [(CONTENT_TYPE, "application/json")], body).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if error.is_safe_to_retry() {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
