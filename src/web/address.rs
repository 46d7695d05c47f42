//! Which URLs a model may have the proxy read.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use super::error::Error;
use crate::secret::Secret;

pub const LONGEST_URL: usize = 2048;

/// Reads an http or https URL. Without a scheme, a public name is https and anything else http.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let not_a_url = |cause: url::ParseError| format!("not a URL: {cause}");
    let mut url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") })
        .map_err(not_a_url)?;
    let is_public = |name: &str| {
        name.contains('.')
            && ![".local", ".localhost", ".internal", ".lan"].iter().any(|end| name.ends_with(end))
    };
    if !text.contains("://")
        && url.domain().is_some_and(is_public)
        && text.split('/').next().and_then(|host| host.rsplit_once(':')).is_none_or(|(_, port)| port == "443")
    {
        _ = url.set_scheme("https");
    }
    url.set_fragment(None);
    if matches!(url.scheme(), "http" | "https") {
        Ok(url)
    } else {
        Err("only http and https URLs are supported".into())
    }
}

/// A provider's base URL, which is kept as a secret since it may hold a password.
pub fn base_url(text: &str) -> Result<Secret, String> {
    let mut url = parse_url(text)?;
    url.set_query(None);
    let path = url.path().trim_end_matches('/').trim_end_matches("/search").to_owned();
    url.set_path(&path);
    Secret::new(url.as_str().trim_end_matches('/'))
}

/// The domain filters of a request. A domain covers its subdomains, and may have a path.
#[derive(Clone, Debug, Default)]
pub struct Domains {
    pub allowed: Vec<String>,
    pub blocked: Vec<String>,
}

impl Domains {
    pub fn is_empty(&self) -> bool {
        self.allowed.is_empty() && self.blocked.is_empty()
    }

    pub fn admit(&self, url: &Url) -> bool {
        let covers = |domain: &String| {
            let Ok(domain) = parse_url(domain.trim_start_matches("*.")) else { return false };
            let rest = host(url).strip_suffix(host(&domain));
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
                && path(url).starts_with(path(&domain).trim_end_matches('*'))
        };
        (self.allowed.is_empty() || self.allowed.iter().any(covers)) && !self.blocked.iter().any(covers)
    }
}

fn path(url: &Url) -> String {
    percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().replace("//", "/")
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

/// Keeps a model away from this machine and its networks, but for the hosts that are named.
#[derive(Clone)]
pub struct Guard {
    /// Each with its port, if only that one is allowed.
    allowed: Vec<(String, Option<u16>)>,
}

impl Guard {
    pub fn new(allow_hosts: &[String]) -> Result<Self, String> {
        let entry = |text: &String| {
            let text = if text.parse::<Ipv6Addr>().is_ok() { format!("[{text}]") } else { text.clone() };
            let url = parse_url(&text).map_err(|cause| format!("web.allow_hosts: {text:?} is {cause}"))?;
            if text.contains('*') || url.path() != "/" {
                return Err(format!(
                    "web.allow_hosts: {text:?} is not one host; ranges and patterns are not supported"
                ));
            }
            let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            Ok((host(&url).to_owned(), url.port_or_known_default().filter(|_| has_port)))
        };
        allow_hosts.iter().map(entry).collect::<Result<_, String>>().map(|allowed| Self { allowed })
    }

    /// Judges a URL before its name is resolved. The parser has already undone every spelling of an address.
    pub fn admit(&self, url: &Url, domains: &Domains) -> Result<(), Error> {
        let port = url.port_or_known_default();
        let is_allowed = self
            .allowed
            .iter()
            .any(|(name, only)| name == host(url) && only.is_none_or(|only| Some(only) == port));
        let is_special = match url.host() {
            Some(Host::Ipv4(ip)) => !is_public(ip.into()),
            Some(Host::Ipv6(ip)) => !is_public(ip.into()),
            // A name that is allowed on another port resolves freely, so it is stopped here.
            _ => self.names(host(url)) || host(url).rsplit('.').next() == Some("localhost"),
        };
        let refusal = if !matches!(url.scheme(), "http" | "https") {
            "only http and https URLs can be read"
        } else if url.as_str().len() > LONGEST_URL {
            "the URL is too long"
        } else if !url.username().is_empty() || url.password().is_some() {
            "a URL with a user or password is not read"
        } else if !domains.admit(url) {
            "the URL is outside the domains that the request allows"
        } else if is_special && !is_allowed {
            NOT_PUBLIC
        } else {
            return Ok(());
        };
        Err(Error::bad_input(refusal))
    }

    /// Judges what a name resolved to. One special address among public ones refuses them all.
    pub fn admit_resolved(
        &self,
        name: &str,
        mut addresses: impl Iterator<Item = IpAddr>,
    ) -> Result<(), Error> {
        if self.names(name.trim_end_matches('.')) || addresses.all(is_public) {
            Ok(())
        } else {
            Err(Error::bad_input(NOT_PUBLIC))
        }
    }

    fn names(&self, host: &str) -> bool {
        self.allowed.iter().any(|(name, _)| name == host)
    }
}

const NOT_PUBLIC: &str = "the address is private or reserved, and web.allow_hosts does not name it";

/// Whether an address is outside every range in IANA's special-purpose registries.
pub fn is_public(address: IpAddr) -> bool {
    const SPECIAL: [([u8; 4], u32); 15] = [
        ([0, 0, 0, 0], 8),
        ([10, 0, 0, 0], 8),
        ([100, 64, 0, 0], 10),
        ([127, 0, 0, 0], 8),
        // Azure's host agent, which is a public address only in name.
        ([168, 63, 129, 16], 32),
        ([169, 254, 0, 0], 16),
        ([172, 16, 0, 0], 12),
        ([192, 0, 0, 0], 24),
        ([192, 0, 2, 0], 24),
        ([192, 88, 99, 0], 24),
        ([192, 168, 0, 0], 16),
        ([198, 18, 0, 0], 15),
        ([198, 51, 100, 0], 24),
        ([203, 0, 113, 0], 24),
        ([224, 0, 0, 0], 3),
    ];
    match address {
        IpAddr::V4(ip) => !SPECIAL
            .iter()
            .any(|(start, bits)| (ip.to_bits() ^ u32::from_be_bytes(*start)) >> (32 - bits) == 0),
        IpAddr::V6(ip) => match ip.segments() {
            // Mapped and NAT64 addresses lead to the IPv4 address in their last bits.
            [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                is_public(Ipv4Addr::from_bits(ip.to_bits() as u32).into())
            }
            [0x2001, ..0x200 | 0xdb8, ..] | [0x2002, ..] | [0x3fff, ..0x1000, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(allowed: &[&str], url: &str) -> bool {
        let guard = Guard::new(&allowed.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        parse_url(url).is_ok_and(|url| guard.admit(&url, &Domains::default()).is_ok())
    }

    #[test]
    fn special_addresses_are_refused_in_every_spelling() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 %31%32%37.0.0.1 １２７.0.0.1 0 localhost LOCALHOST. a.localhost \
            10.1.2.3 172.31.255.255 192.168.0.1 169.254.169.254 100.100.100.200 198.19.0.1 224.0.0.1 255.255.255.255 [::1] [::] \
            [::ffff:10.0.0.1] [::127.0.0.1] [64:ff9b::7f00:1] [fe80::1] [fd00:ec2::254] [ff02::1] [2002:7f00:1::] [2001::1] \
            user@example.com";
        for host in hosts.split_whitespace() {
            assert!(!admits(&[], &format!("http://{host}/")), "{host}");
        }
        for url in ["file:///etc/hosts", "ftp://example.com/", "javascript:alert(1)", "data:text/html,x"] {
            assert!(!admits(&[], url), "{url}");
        }
        for url in [
            "example.com/a",
            "https://172.32.0.1/",
            "http://100.128.0.1",
            "http://[2606:4700::1]/",
            "http://[::ffff:8.8.8.8]",
        ] {
            assert!(admits(&[], url), "{url}");
        }
    }

    #[test]
    fn a_named_host_is_allowed_and_no_other() {
        assert!(admits(&["127.0.0.1"], "http://127.0.0.1:81/") && admits(&["::1"], "http://[::1]/"));
        assert!(!admits(&["127.0.0.1"], "http://127.0.0.2/") && !admits(&["127.0.0.1"], "http://localhost/"));
        assert!(
            admits(&["wiki.lan:80"], "http://wiki.lan/") && !admits(&["wiki.lan:80"], "http://wiki.lan:22/")
        );
    }

    #[test]
    fn a_name_is_judged_by_all_that_it_resolves_to() {
        let guard = Guard::new(&["wiki.lan".into()]).unwrap();
        let judge = |name, found: &[&str]| {
            guard.admit_resolved(name, found.iter().map(|ip| ip.parse().unwrap())).is_ok()
        };
        assert!(judge("example.com", &["8.8.8.8"]) && judge("wiki.lan", &["10.0.0.1"]));
        assert!(!judge("example.com", &["8.8.8.8", "10.0.0.1"]));
    }

    #[test]
    fn a_domain_covers_its_subdomains_only() {
        let domains =
            Domains { allowed: vec!["example.com".into()], blocked: vec!["example.com/private".into()] };
        let admits = |url| domains.admit(&parse_url(url).unwrap());
        assert!(admits("https://docs.Example.com./a"));
        assert!(
            !admits("https://notexample.com")
                && !admits("https://example.com.evil.test")
                && !admits("example.com/%70rivate/1")
        );
    }
}
