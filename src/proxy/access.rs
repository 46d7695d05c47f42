//! Who may use the proxy. It must not open a backend that was closed.

use std::net::IpAddr;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::{self, AUTHORIZATION, HOST, ORIGIN};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::forward;
use super::headers::API_KEY;
use super::state::{Proxy, Ticket};
use crate::config::Access;
use crate::conversation::Error;

/// The schemes of desktop apps, which no web page can claim.
const APP_SCHEMES: [&str; 5] = ["app", "file", "tauri", "vscode-webview", "vscode-file"];
const CREDENTIALS: [&str; 6] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key", "chatgpt-account-id", "cookie"];
/// What a reverse proxy adds to a request that has come from elsewhere.
const FORWARDED: [&str; 4] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Full,
    /// A browser's question before its request, from an origin in the settings.
    ListedPreflight,
    /// The same from another origin, where a key is needed. Browsers send none with it.
    KeylessPreflight,
    /// Only health and ready are open to it.
    Keyless,
}

/// Judges a request, and takes our own keys out of it.
pub fn admit(proxy: &Proxy, request: &mut Request) -> Result<Admission, Error> {
    check_site(proxy, request)?;
    if proxy.config.upstream.has_prefix() && climbs(request.uri().path()) {
        return Err(Error::client(400, "a path with .. could leave the backend's base URL"));
    }
    let access = &proxy.config.access;
    let has_key = take_keys(access, request.headers_mut());
    if access.drops_client_keys {
        CREDENTIALS.iter().for_each(|name| drop(request.headers_mut().remove(*name)));
    }
    let is_preflight = request.method() == Method::OPTIONS
        && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    Ok(match request.headers().get(ORIGIN).filter(|_| is_preflight) {
        Some(origin) if lists(access, origin) => Admission::ListedPreflight,
        _ if has_key => Admission::Full,
        Some(_) => Admission::KeylessPreflight,
        None => Admission::Keyless,
    })
}

/// Keeps out web pages: those that have rebound their name to us, and foreign ones that would spend our key.
fn check_site(proxy: &Proxy, request: &Request) -> Result<(), Error> {
    let (config, headers) = (&proxy.config, request.headers());
    // The backend's guard against DNS rebinding never sees the client's Host, so it is kept here.
    let hosts: Vec<_> = headers
        .get_all(HOST)
        .iter()
        .map(lowercase)
        .chain(request.uri().host().map(str::to_lowercase))
        .collect();
    let foreign_host = hosts.iter().find(|host| !is_own_host(proxy, host));
    let guards_host = config.listen.ip().is_loopback() || !config.access.allowed_hosts.is_empty();
    if let Some(host) = foreign_host.filter(|_| guards_host) {
        return Err(forbidden("host", name_of(host)));
    }
    for value in headers.get_all(ORIGIN).iter().filter(|_| config.spends_own_key()) {
        let origin = lowercase(value);
        let (scheme, host) = origin.split_once("://").unwrap_or_default();
        let is_local =
            name_of(host).parse().map_or(is_localhost(name_of(host)), |ip: IpAddr| ip.is_loopback());
        let is_same_site = foreign_host.is_none() && hosts.iter().any(|own| own == host);
        if !(is_local || is_same_site || APP_SCHEMES.contains(&scheme) || lists(&config.access, value)) {
            return Err(forbidden("origin", &origin));
        }
    }
    Ok(())
}

/// Whether an admitted request may see the status page's data. Without keys, only this machine may.
pub fn may_see_turns(proxy: &Proxy, request: &Parts) -> Result<bool, Error> {
    let (config, headers) = (&proxy.config, &request.headers);
    if !config.access.api_keys.is_empty() {
        return Ok(true);
    }
    let is_local =
        config.listen.ip().is_loopback() && !FORWARDED.iter().any(|name| headers.contains_key(*name));
    if !is_local && !config.access.show_turns {
        return Ok(false);
    }
    // A page that has rebound its name to us would be of our own origin.
    match headers.get_all(HOST).iter().map(lowercase).find(|host| !is_own_host(proxy, host)) {
        Some(host) => Err(forbidden("host", name_of(&host))),
        None => Ok(true),
    }
}

fn forbidden(what: &str, name: &str) -> Error {
    let name = &name[..name.floor_char_boundary(256)];
    Error::client(403, format!("the {what} {name:?} is not allowed; add it to access.allowed_{what}s"))
}

fn lowercase(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).to_lowercase()
}

/// Removes the headers that hold one of our keys, and says whether the request has all that it needs.
fn take_keys(access: &Access, headers: &mut HeaderMap) -> bool {
    let is_ours = |value: &HeaderValue| {
        let bytes = value.as_bytes();
        let token = bytes.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        let offered = token.map_or(bytes, |(_, token)| token).trim_ascii();
        access.api_keys.iter().fold(false, |found, key| found | key.is(offered))
    };
    let mut has_key = access.api_keys.is_empty();
    for name in [AUTHORIZATION, API_KEY] {
        if headers.get_all(&name).iter().any(is_ours) {
            headers.remove(name);
            has_key = true;
        }
    }
    has_key
}

fn is_own_host(proxy: &Proxy, host: &str) -> bool {
    let name = name_of(host);
    let is_listed = |listed: &String| {
        let listed = name_of(listed.rsplit("://").next().unwrap_or_default());
        listed.strip_prefix('*').map_or(listed == name, |end| name.ends_with(end))
    };
    name.parse::<IpAddr>().is_ok()
        || name.is_empty()
        || is_localhost(name)
        || name == proxy.host_name
        || [".local", ".internal"].iter().any(|end| name.ends_with(end))
        || proxy.config.access.allowed_hosts.iter().any(is_listed)
}

fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

/// A host without its port, brackets or final dot.
fn name_of(host: &str) -> &str {
    let portless = host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    portless.map_or(host, |(name, _)| name).trim_matches(['[', ']']).trim_end_matches('.')
}

fn lists(access: &Access, origin: &HeaderValue) -> bool {
    let origin = &*lowercase(origin);
    access.allowed_origins.iter().any(|listed| {
        let origin =
            if listed.contains("://") { origin } else { origin.rsplit("://").next().unwrap_or_default() };
        match listed.split_once('*') {
            Some((start, end)) => origin.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => listed == origin,
        }
    })
}

fn climbs(path: &str) -> bool {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    path.split(['/', '\\', ';']).any(|segment| segment == "..")
}

/// Asks the backend, and passes on only its verdict, since this caller has shown no key.
pub async fn relay_preflight(proxy: &Proxy, request: Request, ticket: Ticket) -> Result<Response, Error> {
    let (mut head, _) = request.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    let answer = forward::forward(proxy, head.uri.path(), &head, Body::empty(), ticket).await?;
    let verdict = answer
        .headers()
        .iter()
        .filter(|(name, _)| name.as_str().starts_with("access-control-") || *name == header::VARY);
    Ok((answer.status(), verdict.map(|(name, value)| (name.clone(), value.clone())).collect::<HeaderMap>())
        .into_response())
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
    if let Some(origin) = origin.filter(|origin| lists(access, origin)) {
        headers.entry(header::ACCESS_CONTROL_ALLOW_ORIGIN).or_insert(origin);
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
}
