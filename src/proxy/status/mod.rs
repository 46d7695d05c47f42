//! The status page, and the JSON that it shows.

mod explain;
mod view;

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;

use super::limits::blocking::run_if_large;
use super::state::Proxy;
use crate::conversation::Error;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The page's own files. They hold no data, so they need no key.
pub fn file(name: &str) -> Option<Response> {
    Some(match name {
        "" => respond("text/html; charset=utf-8", include_str!("page.html")),
        "page.css" => respond("text/css; charset=utf-8", include_str!("page.css")),
        "page.js" => respond("text/javascript; charset=utf-8", include_str!("page.js")),
        _ => return None,
    })
}

/// `?after=N` leaves out the turns up to that number, which the page has already.
pub async fn turns(proxy: &Arc<Proxy>, request: &Parts) -> Result<Response, Error> {
    if !proxy.guard.may_see_turns(&request.headers)? {
        return Ok(respond("application/json", view::hidden().to_string()));
    }
    let after = request.uri.query().and_then(|query| query.strip_prefix("after=")?.parse().ok());
    let (recent, live) = (proxy.shared.recent_turns.recent(), proxy.shared.recent_turns.live());
    // Some backends break off a reply to answer another request.
    let is_up = !live.is_empty() || proxy.upstream().readiness.lately().await;
    let size = recent.iter().filter(|turn| Some(turn.number) > after).map(|turn| turn.size()).sum();
    let proxy = proxy.clone();
    let json =
        run_if_large(size, move || view::status(&proxy, is_up, &live, &recent, after).to_string()).await?;
    Ok(respond("application/json", json))
}

fn respond(kind: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, [("cross-origin-resource-policy", "same-origin")], body).into_response()
}
