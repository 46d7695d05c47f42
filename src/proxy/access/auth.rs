//! The keys that clients show to the proxy.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};

use crate::config::Access;
use crate::proxy::headers::API_KEY;

const CREDENTIALS: [&str; 6] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key", "chatgpt-account-id", "cookie"];

/// Removes the headers that hold one of our keys, and says whether the request has all that it needs.
pub fn take_keys(access: &Access, headers: &mut HeaderMap) -> bool {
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

pub fn remove_credentials(headers: &mut HeaderMap) {
    for name in CREDENTIALS {
        headers.remove(name);
    }
}
