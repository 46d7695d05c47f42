//! The names by which this proxy may be called.

use std::net::IpAddr;

use http::HeaderValue;

use crate::wildcard;

/// `machine` is this machine's name, and `allowed` the names in the settings.
pub fn is_own_host(host: &str, machine: &str, allowed: &[String]) -> bool {
    let name = name_of(host);
    let is_listed =
        |listed: &String| wildcard::matches(name_of(listed.rsplit("://").next().unwrap_or_default()), name);
    name.parse::<IpAddr>().is_ok()
        || name.is_empty()
        || is_localhost(name)
        || name == machine
        || [".local", ".internal"].iter().any(|end| name.ends_with(end))
        || allowed.iter().any(is_listed)
}

/// Whether a request for `host` may come from a web page that was loaded under that same public name.
/// Such a page can hide its origin, but not leave it out of a POST.
pub fn may_be_rebound_page(host: &str, origin: Option<&HeaderValue>) -> bool {
    let is_own_origin = |origin: String| origin == "null" || origin.strip_prefix("http://") == Some(host);
    name_of(host).contains('.') && origin.map(lowercase).is_some_and(is_own_origin)
}

pub fn is_loopback(host: &str) -> bool {
    let name = name_of(host);
    name.parse().map_or(is_localhost(name), |ip: IpAddr| ip.is_loopback())
}

fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

/// A host without its port, brackets or final dot.
pub fn name_of(host: &str) -> &str {
    let portless = host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    portless.map_or(host, |(name, _)| name).trim_matches(['[', ']']).trim_end_matches('.')
}

pub fn lowercase(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).to_lowercase()
}
