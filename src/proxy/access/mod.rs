//! Who may use the proxy. It must not open a backend that was closed.

mod auth;
pub mod cors;
mod host;

use axum::extract::Request;
use host::{is_loopback, lowercase, name_of};
use http::header::{ACCESS_CONTROL_REQUEST_METHOD, HOST, ORIGIN};
use http::{HeaderMap, Method};

use crate::config::{Access, Config, Upstream};
use crate::conversation::Error;
use crate::text::truncate;

/// The schemes of desktop apps, which no web page can claim.
const APP_SCHEMES: [&str; 5] = ["app", "file", "tauri", "vscode-webview", "vscode-file"];
/// What a reverse proxy adds to a request that has come from elsewhere.
const FORWARDED: [&str; 4] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

/// The settings that decide who is let in.
pub struct Guard {
    access: Access,
    machine: String,
    listens_on_loopback: bool,
    spends_own_key: bool,
    has_path_prefix: bool,
}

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

impl Guard {
    pub fn new(config: &Config) -> Self {
        Self {
            access: config.access.clone(),
            machine: gethostname::gethostname().to_string_lossy().to_lowercase(),
            listens_on_loopback: config.listen.ip().is_loopback(),
            spends_own_key: config.spends_own_key(),
            has_path_prefix: config
                .backends()
                .iter()
                .flat_map(|backend| backend.url.iter())
                .any(Upstream::has_prefix),
        }
    }

    /// Decides on a request, and takes our own keys out of it. One for the store is marked with its owner.
    pub fn admit(&self, request: &mut Request) -> Result<Admission, Error> {
        self.check_site(request)?;
        if self.has_path_prefix && climbs(request.uri().path()) {
            return Err(Error::client(400, "a path with .. could leave the backend's base URL"));
        }
        auth::lift_query_key(&self.access, request);
        if request.uri().path().contains("/responses") {
            let owner = auth::owner(request);
            request.extensions_mut().insert(owner);
        }
        let has_key = auth::take_keys(&self.access, request.headers_mut());
        if self.access.drops_client_keys {
            crate::proxy::headers::remove_secrets(request.headers_mut());
        }
        let headers = request.headers();
        let is_preflight =
            request.method() == Method::OPTIONS && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        Ok(match headers.get(ORIGIN) {
            Some(origin) if is_preflight && cors::is_listed(&self.access, origin) => {
                Admission::ListedPreflight
            }
            _ if has_key => Admission::Full,
            Some(_) if is_preflight => Admission::KeylessPreflight,
            _ => Admission::Keyless,
        })
    }

    /// Keeps out web pages: those that have rebound their name to us, and foreign ones that would spend our key.
    fn check_site(&self, request: &Request) -> Result<(), Error> {
        // The backend's guard against DNS rebinding never sees the client's Host, so it is kept here.
        let in_headers = request.headers().get_all(HOST).iter().map(lowercase);
        let hosts: Vec<_> = in_headers.chain(request.uri().host().map(str::to_lowercase)).collect();
        let foreign_host = hosts.iter().find(|host| !self.is_own_host(host));
        let knows_its_names = self.listens_on_loopback || !self.access.allowed_hosts.is_empty();
        if let Some(host) = foreign_host
            && (knows_its_names || host::may_be_rebound_page(host, request.headers().get(ORIGIN)))
        {
            return Err(forbidden("host", name_of(host)));
        }
        if !self.spends_own_key {
            return Ok(());
        }
        for value in request.headers().get_all(ORIGIN) {
            let origin = lowercase(value);
            let (scheme, host) = origin.split_once("://").unwrap_or_default();
            let is_same_site = foreign_host.is_none() && hosts.iter().any(|own| own == host);
            if !(is_loopback(host)
                || is_same_site
                || APP_SCHEMES.contains(&scheme)
                || cors::is_listed(&self.access, value))
            {
                return Err(forbidden("origin", &origin));
            }
        }
        Ok(())
    }

    /// Whether an admitted request may see the status page's data. Without keys, only this machine may.
    pub fn may_see_turns(&self, headers: &HeaderMap) -> Result<bool, Error> {
        if !self.access.api_keys.is_empty() {
            return Ok(true);
        }
        let is_local = self.listens_on_loopback && !FORWARDED.iter().any(|name| headers.contains_key(*name));
        if !is_local && !self.access.show_turns {
            return Ok(false);
        }
        // A page that has rebound its name to us would be of our own origin.
        match headers.get_all(HOST).iter().map(lowercase).find(|host| !self.is_own_host(host)) {
            Some(host) => Err(forbidden("host", name_of(&host))),
            None => Ok(true),
        }
    }

    fn is_own_host(&self, host: &str) -> bool {
        host::is_own_host(host, &self.machine, &self.access.allowed_hosts)
    }
}

fn forbidden(what: &str, name: &str) -> Error {
    Error::client(
        403,
        format!("the {what} {:?} is not allowed; add it to access.allowed_{what}s", truncate(name, 256)),
    )
}

fn climbs(path: &str) -> bool {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    path.split(['/', '\\', ';']).any(|segment| segment == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_only_a_page_under_the_foreign_name_is_refused() {
        let guard = Guard::new(&Config { listen: ([0; 4], 1).into(), ..Config::default() });
        let is_admitted = |(host, origin): (&str, &str)| {
            let mut request = Request::post("/api/chat").header(HOST, host);
            if !origin.is_empty() {
                request = request.header(ORIGIN, origin);
            }
            guard.admit(&mut request.body(Default::default()).unwrap()).is_ok()
        };
        assert_eq!(
            [("Site.test:1", "http://site.test:1"), ("site.test", "null")].map(is_admitted),
            [false; 2]
        );
        let harmless = [
            ("site.test", ""),
            ("site.test", "https://site.test"),
            ("site.test:1", "http://site.test:3000"),
            ("box:1", "http://box:1"),
            ("10.0.0.1", "http://10.0.0.1"),
        ];
        assert_eq!(harmless.map(is_admitted), [true; 5]);
    }
}
