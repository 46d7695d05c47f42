//! What web pages of other origins may ask and read.

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, StatusCode, header};

use super::host::lowercase;
use crate::config::Access;
use crate::wildcard;

pub fn is_listed(access: &Access, origin: &HeaderValue) -> bool {
    let origin = &*lowercase(origin);
    let host = origin.rsplit("://").next().unwrap_or_default();
    access
        .allowed_origins
        .iter()
        .any(|listed| wildcard::matches(listed, if listed.contains("://") { origin } else { host }))
}

/// The backend's answer to a preflight, less all but its verdict, for a caller that has shown no key.
pub fn verdict_of(response: &Response) -> Response {
    let mut verdict = response.status().into_response();
    for (name, value) in response.headers() {
        if name.as_str().starts_with("access-control-") || name == header::VARY {
            verdict.headers_mut().append(name, value.clone());
        }
    }
    verdict
}

pub fn grant_preflight(asked: &HeaderMap) -> Response {
    let mut response = StatusCode::NO_CONTENT.into_response();
    for (question, answer) in [
        (header::ACCESS_CONTROL_REQUEST_METHOD, header::ACCESS_CONTROL_ALLOW_METHODS),
        (header::ACCESS_CONTROL_REQUEST_HEADERS, header::ACCESS_CONTROL_ALLOW_HEADERS),
    ] {
        response.headers_mut().extend(asked.get(question).map(|value| (answer, value.clone())));
    }
    response
}

/// Lets a listed origin read a reply about which the backend has said nothing.
pub fn share_with(origin: Option<HeaderValue>, access: &Access, headers: &mut HeaderMap) {
    if let Some(origin) = origin.filter(|origin| is_listed(access, origin)) {
        headers.entry(header::ACCESS_CONTROL_ALLOW_ORIGIN).or_insert(origin);
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
}
