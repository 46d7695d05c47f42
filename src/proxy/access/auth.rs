//! The keys that clients show to the proxy.

use axum::extract::Request;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;

use crate::config::Access;
use crate::proxy::headers::{API_KEY, GOOGLE_KEY};
use crate::store::Owner;
use crate::wire;

const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
const KEY_PARAMETERS: [&str; 3] = ["key", "api-key", "api_key"];

/// Google's clients may give their key as `?key=`. Moving it to their header leaves one place to guard.
pub fn lift_query_key(access: &Access, request: &mut Request) {
    let Some(query) = request.uri().query() else { return };
    let path = request.uri().path();
    let is_key = |value: &[u8]| is_ours(access, value) || wire::for_errors(path).backend_side().is_none();
    let (mut key, mut kept) = (None, Vec::new());
    for pair in query.split('&') {
        match pair.strip_prefix("key=").map(|value| Vec::from_iter(percent_decode_str(value))) {
            Some(value) if is_key(&value) => key = Some(value),
            _ => kept.push(pair),
        }
    }
    let Some(key) = key else { return };
    let target = if kept.is_empty() { path.to_owned() } else { format!("{path}?{}", kept.join("&")) };
    *request.uri_mut() = target.parse().unwrap_or_default();
    request.headers_mut().extend(HeaderValue::from_bytes(&key).ok().map(|key| (GOOGLE_KEY, key)));
}

/// Whose request this is, by every key that it has.
pub fn owner(request: &Request) -> Owner {
    let in_headers = KEY_HEADERS.iter().flat_map(|name| request.headers().get_all(*name)).map(token);
    let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let in_query: Vec<_> = query.filter(|(name, _)| KEY_PARAMETERS.contains(&&**name)).collect();
    Owner::of(in_headers.chain(in_query.iter().map(|(_, key)| key.as_bytes())))
}

/// Removes the headers that hold one of our keys, and says whether the request has all that it needs.
pub fn take_keys(access: &Access, headers: &mut HeaderMap) -> bool {
    let mut has_key = access.api_keys.is_empty();
    for name in [AUTHORIZATION, API_KEY, GOOGLE_KEY] {
        if headers.get_all(&name).iter().any(|value| is_ours(access, token(value))) {
            headers.remove(name);
            has_key = true;
        }
    }
    has_key
}

fn token(value: &HeaderValue) -> &[u8] {
    let bytes = value.as_bytes();
    let token = bytes.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
    token.map_or(bytes, |(_, token)| token).trim_ascii()
}

fn is_ours(access: &Access, offered: &[u8]) -> bool {
    access.api_keys.iter().fold(false, |found, key| found | key.is(offered))
}
