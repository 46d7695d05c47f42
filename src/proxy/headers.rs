//! Which headers cross the proxy.

use http::header::{self, HeaderName};
use http::{HeaderMap, HeaderValue};

pub const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
pub const GOOGLE_KEY: HeaderName = HeaderName::from_static("x-goog-api-key");
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// Removes the headers that speak of one connection only.
pub fn drop_hop_by_hop(headers: &mut HeaderMap) {
    const FIXED: [&str; 10] = [
        "connection",
        "keep-alive",
        "proxy-connection",
        "proxy-authenticate",
        "proxy-authorization",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "expect",
    ];
    if !headers.keys().any(|name| FIXED.contains(&name.as_str())) {
        return;
    }
    let connection = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> = connection.flat_map(|names| names.split(',')).map(str::trim).collect();
    let is_hop =
        |name: &str| FIXED.contains(&name) || listed.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    let dropped: Vec<_> = headers.keys().filter(|name| is_hop(name.as_str())).cloned().collect();
    for name in dropped {
        headers.remove(name);
    }
}

pub fn is_compressed(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity")
}

/// Offers a key given in Anthropic's or Google's header as a Bearer token too, which is all that other routes read.
pub fn use_bearer(headers: &mut HeaderMap) {
    let key = headers.get(API_KEY).or(headers.get(GOOGLE_KEY));
    let Some(key) = key.filter(|_| headers.get(header::AUTHORIZATION).is_none_or(HeaderValue::is_empty))
    else {
        return;
    };
    if let Ok(mut token) = HeaderValue::from_bytes(&[b"Bearer ", key.as_bytes()].concat()) {
        token.set_sensitive(true);
        headers.insert(header::AUTHORIZATION, token);
    }
}

/// Removes whatever may be a client's credentials. Services name theirs in many ways.
pub fn remove_secrets(headers: &mut HeaderMap) {
    for name in Vec::from_iter(headers.keys().filter(|name| may_be_secret(name.as_str())).cloned()) {
        headers.remove(name);
    }
}

pub fn query_without_secrets(query: &str) -> String {
    let is_harmless =
        |pair: &&str| !may_be_secret(&pair.split('=').next().unwrap_or_default().to_lowercase());
    query.split('&').filter(is_harmless).collect::<Vec<_>>().join("&")
}

fn may_be_secret(name: &str) -> bool {
    ["auth", "key", "token", "secret", "cookie", "account", "password", "signature"]
        .iter()
        .any(|word| name.contains(word))
}
