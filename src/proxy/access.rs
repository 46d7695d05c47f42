//! Who may use the proxy. It must not open a backend that was closed.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::{self, AUTHORIZATION, HOST, ORIGIN};
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::error::Error;
use super::headers::API_KEY;
use super::routes::Ticket;
use super::{Proxy, forward};
use crate::config::Access;

/// The schemes of desktop apps, which no web page can claim.
const APP_SCHEMES: [&str; 5] = ["app", "file", "tauri", "vscode-webview", "vscode-file"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Full,
    /// A browser's question before its request, which never carries a key.
    Preflight,
    /// Only health and ready are open to it.
    Keyless,
}

/// Judges a request, and takes our own keys out of it.
pub fn admit(proxy: &Proxy, request: &mut Request) -> Result<Admission, Error> {
    let (access, headers) = (&proxy.config.access, request.headers());
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).to_lowercase();
    let forbidden = |message| Err(Error::new(StatusCode::FORBIDDEN, message));

    // The backend's guard against DNS rebinding never sees the client's Host, so it is kept here.
    let hosts: Vec<_> =
        headers.get_all(HOST).iter().map(text).chain(request.uri().host().map(str::to_lowercase)).collect();
    let foreign_host = hosts.iter().find(|host| !is_own_host(proxy, host));
    if let Some(host) =
        foreign_host.filter(|_| proxy.config.listen.ip().is_loopback() || !access.allowed_hosts.is_empty())
    {
        return forbidden(format!(
            "the host {:?} is not allowed; add it to access.allowed_hosts",
            clipped(name_of(host))
        ));
    }
    let is_known = |origin: &String| {
        let (scheme, host) = origin.split_once("://").unwrap_or_default();
        let is_local =
            name_of(host).parse().map_or(is_localhost(name_of(host)), |ip: IpAddr| ip.is_loopback());
        let is_same = foreign_host.is_none() && hosts.iter().any(|own| own == host);
        is_local || is_same || APP_SCHEMES.contains(&scheme) || is_listed_origin(access, origin)
    };
    if let Some(origin) = headers
        .get_all(ORIGIN)
        .iter()
        .map(text)
        .find(|origin| proxy.config.spends_own_key() && !is_known(origin))
    {
        return forbidden(format!(
            "the origin {:?} is not allowed; add it to access.allowed_origins",
            clipped(&origin)
        ));
    }
    if proxy.config.upstream.has_prefix() && climbs(request.uri().path()) {
        return Err(Error::new(StatusCode::BAD_REQUEST, "a path with .. could leave the backend's base URL"));
    }

    let is_preflight =
        request.method() == Method::OPTIONS && headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    let has_key = take_keys(access, request.headers_mut());
    Ok(match request.headers().get(ORIGIN).filter(|_| is_preflight) {
        Some(origin) if !has_key || is_listed_origin(access, &text(origin)) => Admission::Preflight,
        _ if has_key => Admission::Full,
        _ => Admission::Keyless,
    })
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

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(256)]
}

fn is_listed_origin(access: &Access, origin: &str) -> bool {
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

/// Answers for an origin that the settings list, and asks the backend about any other.
pub async fn preflight(proxy: &Arc<Proxy>, request: Request, ticket: Ticket) -> Result<Response, Error> {
    let (mut head, _) = request.into_parts();
    if !head.headers.get(ORIGIN).is_some_and(|origin| is_listed(&proxy.config.access, origin)) {
        head.headers.remove(header::CONTENT_LENGTH);
        return forward::forward(proxy, head.uri.path(), &head, Body::empty(), ticket).await;
    }
    let mut response = StatusCode::NO_CONTENT.into_response();
    for (asked, allowed) in [
        (header::ACCESS_CONTROL_REQUEST_METHOD, header::ACCESS_CONTROL_ALLOW_METHODS),
        (header::ACCESS_CONTROL_REQUEST_HEADERS, header::ACCESS_CONTROL_ALLOW_HEADERS),
    ] {
        response.headers_mut().extend(head.headers.remove(asked).map(|value| (allowed, value)));
    }
    Ok(response)
}

fn is_listed(access: &Access, origin: &HeaderValue) -> bool {
    origin.to_str().is_ok_and(|origin| is_listed_origin(access, &origin.to_lowercase()))
}

/// Lets a listed origin read a reply about which the backend has said nothing.
pub fn share_with(origin: Option<HeaderValue>, access: &Access, headers: &mut HeaderMap) {
    if let Some(origin) = origin.filter(|origin| is_listed(access, origin)) {
        headers.entry(header::ACCESS_CONTROL_ALLOW_ORIGIN).or_insert(origin);
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
}
