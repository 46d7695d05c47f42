//! The proxy's own refusals and failures.

use std::time::Duration;

use crate::conversation::{Error, ErrorKind};

pub fn no_key() -> Error {
    Error::client(
        401,
        "this proxy needs one of its access.api_keys, as a Bearer token, or in x-api-key or x-goog-api-key",
    )
}

pub fn busy(limit: usize) -> Error {
    let message = format!(
        "{limit} requests are already in flight (limits.in_flight, limits.connections or the file limit)"
    );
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

pub fn root_cause<'a>(
    mut error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
