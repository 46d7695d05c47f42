//! The proxy's own refusals and failures, written in the shape of whichever wire was asked.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};

use super::Proxy;
use crate::wire::Wire;

#[derive(Clone, Debug)]
pub struct Error {
    pub status: StatusCode,
    pub message: String,
    /// The turn's own log line reports it.
    pub is_logged: bool,
}

impl Error {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), is_logged: false }
    }

    pub fn no_key() -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "this proxy needs one of its access.api_keys, as a Bearer token or in x-api-key",
        )
    }

    pub fn busy(limit: usize) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{limit} requests are already in flight (limits.in_flight)"),
        )
    }

    pub fn silent(limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self::new(
            StatusCode::GATEWAY_TIMEOUT,
            format!("the backend sent nothing for {limit} (limits.silence_timeout)"),
        )
    }

    pub fn slow_body(limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the request's body stalled for {limit} (limits.body_timeout)"),
        )
    }

    pub fn broken(cause: &(dyn std::error::Error + 'static)) -> Self {
        Self::new(
            StatusCode::BAD_GATEWAY,
            format!("the backend's connection broke mid-reply: {}", root_cause(cause)),
        )
    }

    pub fn respond(self, wire: &dyn Wire, proxy: &Proxy, id: &str) -> Response {
        if !self.is_logged {
            tracing::warn!(id, status = self.status.as_u16(), error = self.message, "request failed");
        }
        proxy.metrics.count_error(self.status);
        let body = wire.error(self.status.as_u16(), &format!("toolcall-proxy: {}", self.message));
        let mut response = (self.status, [(CONTENT_TYPE, "application/json")], body).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub fn root_cause<'a>(
    mut error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
