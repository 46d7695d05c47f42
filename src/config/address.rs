//! Where the proxy listens, where the backend is, and which of its paths a client's path means.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use url::{Host, Position, Url};

use super::placeholder;
use crate::secret::Secret;

pub const DEFAULT_PORT: u16 = 11435;

/// Routes that people paste along with a base URL.
const PASTED: [&str; 11] = [
    "/chat/completions",
    "/completions",
    "/messages",
    "/responses",
    "/v1/models",
    "/api/chat",
    "/api/generate",
    "/api/tags",
    "/api/ps",
    "/api/show",
    "/api/version",
];

/// Routes and parts of routes. Only after a version are they sure not to be a gateway's prefix.
const AFTER_VERSION: [&str; 5] = ["/chat", "/chat/completion", "/completion", "/embeddings", "/models"];

#[derive(Clone, Debug, PartialEq)]
pub struct Upstream {
    /// The scheme, host and port.
    origin: String,
    /// The path of the OpenAI routes.
    base: String,
    /// The URL's query, which some gateways want on every request, and the keys among its values.
    query: Option<Secret>,
    query_keys: Vec<Secret>,
    /// The URL's user and password, as an `Authorization` value.
    pub login: Option<Secret>,
    /// The address, if it is known without a lookup.
    address: Option<SocketAddr>,
}

impl Upstream {
    pub fn local(port: u16) -> Self {
        let address = (Ipv4Addr::LOCALHOST, port).into();
        Self {
            origin: format!("http://{address}"),
            base: "/v1".into(),
            query: None,
            query_keys: Vec::new(),
            login: None,
            address: Some(address),
        }
    }

    /// An error never repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = checked_url(text)?;
        if let Ok(port) = text.trim_start_matches(':').parse() {
            return Ok(Self::local(port));
        }
        let mut url = crate::web::parse_url(text)?;
        if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
            _ = url.set_ip_host(Ipv4Addr::LOCALHOST.into());
        }
        let path = without_route(url.path().trim_end_matches('/'));
        // Ollama documents this as its base URL. On other hosts it is a prefix like any other.
        let path = if url.port() == Some(11434) { path.trim_end_matches("/api") } else { path };
        let ip = match url.host() {
            Some(Host::Ipv4(ip)) => Some(ip.into()),
            Some(Host::Ipv6(ip)) => Some(ip.into()),
            host => (host == Some(Host::Domain("localhost"))).then_some(IpAddr::from(Ipv4Addr::LOCALHOST)),
        };
        let upstream = Self {
            origin: [&url[..Position::BeforeUsername], &url[Position::BeforeHost..Position::AfterPort]]
                .concat(),
            base: if path.split('/').any(is_version) { path.into() } else { format!("{path}/v1") },
            query: url.query().filter(|query| !query.is_empty()).map(Secret::new).transpose()?,
            query_keys: query_keys(&url),
            login: login(&url)?,
            address: ip.zip(url.port_or_known_default()).map(Into::into),
        };
        upstream.uri("/", None).map_err(|error| format!("not a usable URL: {error}"))?;
        Ok(upstream)
    }

    /// The credentials that the URL holds.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.login.iter().chain(&self.query_keys)
    }

    /// Whether it is on this machine or a private network, as far as its address or name shows.
    pub fn is_local(&self) -> bool {
        match self.address.map(|address| address.ip().to_canonical()) {
            // Tailscale and other private networks use 100.64.0.0/10.
            Some(IpAddr::V4(ip)) => {
                ip.is_loopback() || ip.is_private() || matches!(ip.octets(), [100, 64..128, ..])
            }
            Some(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unique_local(),
            None => {
                let host = self.origin.split([':', '/']).nth(3).unwrap_or_default();
                !host.contains('.')
                    || [".local", ".internal", ".lan", ".svc"].iter().any(|end| host.ends_with(end))
            }
        }
    }

    pub fn is_https(&self) -> bool {
        self.origin.starts_with("https:")
    }

    pub fn is_at(&self, listen: SocketAddr) -> bool {
        let is_same = |ip: IpAddr| ip == listen.ip() || ip.is_loopback() && listen.ip().is_unspecified();
        self.address.is_some_and(|address| address.port() == listen.port() && is_same(address.ip()))
    }

    fn root(&self) -> &str {
        self.base.strip_suffix("/v1").unwrap_or(&self.base)
    }

    /// Whether the host serves more than this backend, so that a path must not climb out of it.
    pub fn has_prefix(&self) -> bool {
        !self.root().is_empty()
    }

    pub fn uri(&self, path: &str, query: Option<&str>) -> Result<http::Uri, http::uri::InvalidUri> {
        let (prefix, rest) =
            match path.strip_prefix("/v1").filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                Some(rest) => (&*self.base, rest),
                None => (self.root(), path),
            };
        let mut uri = [&self.origin, prefix, rest].concat();
        for (mark, query) in
            ["?", "&"].into_iter().zip(query.into_iter().chain(self.query.as_ref().map(Secret::expose)))
        {
            uri.extend([mark, query]);
        }
        uri.try_into()
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.origin, if self.has_prefix() { &self.base } else { "" })
    }
}

/// A URL less the punctuation of the sentence that it was copied from. It may hold no placeholder.
pub fn checked_url(text: &str) -> Result<&str, String> {
    placeholder::refuse(text)?;
    for part in text.split([':', '@', '?', '&', '=', '/']) {
        placeholder::refuse(part)?;
    }
    let trimmed = text.trim_end_matches(['.', ',', ';']);
    let after_scheme = trimmed.split_once("://").map_or(trimmed, |(_, rest)| rest);
    let ends_in_name = !after_scheme.contains([':', '/']) && trimmed.parse::<u16>().is_err();
    // A dot may end a full host name, and anything may end a key in the query.
    if text.contains('?') || ends_in_name && text.strip_suffix('.') == Some(trimmed) {
        return Ok(text);
    }
    Ok(trimmed)
}

fn without_route(path: &str) -> &str {
    if let Some(base) = PASTED.iter().find_map(|route| path.strip_suffix(route)) {
        return base;
    }
    let ends_in_version =
        |base: &&str| base.trim_end_matches("/openai").rsplit('/').next().is_some_and(is_version);
    AFTER_VERSION.iter().filter_map(|route| path.strip_suffix(route)).find(ends_in_version).unwrap_or(path)
}

fn is_version(segment: &str) -> bool {
    segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn query_keys(url: &Url) -> Vec<Secret> {
    let is_key = |name: &str| {
        ["key", "token", "secret", "sig", "code"].iter().any(|word| name.to_lowercase().contains(word))
    };
    url.query_pairs()
        .filter(|(name, _)| is_key(name))
        .filter_map(|(_, value)| Secret::new(&value).ok())
        .collect()
}

fn login(url: &Url) -> Result<Option<Secret>, String> {
    use base64::Engine;
    if url.username().is_empty() && url.password().is_none() {
        return Ok(None);
    }
    let pair = [url.username(), ":", url.password().unwrap_or_default()].concat();
    let pair: Vec<_> = percent_encoding::percent_decode_str(&pair).collect();
    Secret::new(&format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair))).map(Some)
}

/// A bare port is on loopback, and `:port` on every interface, as in Go programs.
pub fn listen(given: &str) -> Result<SocketAddr, String> {
    let text = given.trim_start_matches("http://").trim_end_matches('/').to_lowercase();
    let full = match text.split_once(':') {
        _ if text.parse::<u16>().is_ok() => format!("127.0.0.1:{text}"),
        _ if text.contains(':') && text.parse::<IpAddr>().is_ok() => format!("[{text}]:{DEFAULT_PORT}"),
        Some(("", port)) => format!("0.0.0.0:{port}"),
        None if text.contains(['.']) || text == "localhost" => format!("{text}:{DEFAULT_PORT}"),
        _ => text,
    };
    let address =
        full.replace("localhost:", "127.0.0.1:").to_socket_addrs().ok().and_then(|mut found| found.next());
    address.ok_or_else(|| format!("{given:?} is not an address, such as \"127.0.0.1:11435\" or \"11435\""))
}
