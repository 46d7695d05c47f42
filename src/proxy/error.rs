//! The proxy's own refusals and failures, and their replies in the shape of whichever wire was asked.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};

use super::metrics::Metrics;
use crate::conversation::{Error, ErrorKind};
use crate::wire::Wire;

pub fn no_key() -> Error {
    Error::client(401, "this proxy needs one of its access.api_keys, as a Bearer token or in x-api-key")
}

pub fn busy(limit: usize) -> Error {
    let message = format!("{limit} requests are already in flight (limits.in_flight)");
    Error::proxy(503, message).of_kind(ErrorKind::Unavailable)
}

pub fn stopping() -> Error {
    Error::proxy(503, "the proxy is shutting down (limits.shutdown_timeout)")
}

pub fn silent(limit: Duration) -> Error {
    let limit = humantime::format_duration(limit);
    Error::backend(504, format!("the backend sent nothing for {limit} (limits.silence_timeout)"))
}

pub fn slow_body(limit: Duration) -> Error {
    let limit = humantime::format_duration(limit);
    Error::client(408, format!("the request's body stalled for {limit} (limits.body_timeout)"))
}

pub fn broken(cause: &(dyn std::error::Error + 'static)) -> Error {
    Error::backend(502, format!("the backend's connection broke mid-reply: {}", root_cause(cause)))
}

pub fn respond(error: &Error, wire: &dyn Wire, metrics: &Metrics) -> Response {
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

pub fn root_cause<'a>(
    mut error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
