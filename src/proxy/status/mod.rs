//! The status page, and the JSON that it shows.

mod backends;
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
use super::telemetry::recent_turns::Finished;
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
    let backends = backends::all(proxy, &live, &recent).await;
    let size = recent.iter().filter(|turn| Some(turn.number) > after).map(|turn| turn.report.size()).sum();
    let proxy = proxy.clone();
    let json =
        run_if_large(size, move || view::status(&proxy, backends, &live, &recent, after).to_string()).await?;
    Ok(respond("application/json", json))
}

/// The file that `parse` replays.
pub async fn saved_turn(proxy: &Arc<Proxy>, request: &Parts, number: &str) -> Result<Response, Error> {
    let is_wanted = |turn: &Arc<Finished>| number.parse() == Ok(turn.number) && turn.saved.is_some();
    let may_see = proxy.guard.may_see_turns(&request.headers)?;
    let turn = proxy.shared.recent_turns.recent().into_iter().find(is_wanted).filter(|_| may_see);
    let turn = turn
        .ok_or_else(|| Error::client(404, "no such turn is kept; only recent ones are, with log.content"))?;
    let (size, proxy) = (turn.size(), proxy.clone());
    let write = move || proxy.redact(&serde_json::to_string_pretty(&turn.saved).unwrap_or_default());
    Ok(respond("application/json", run_if_large(size, write).await?))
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
