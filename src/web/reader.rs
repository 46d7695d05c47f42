//! The built-in page reader. Its URLs come from a model, so every hop is guarded.

use std::net::SocketAddr;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use url::Url;

use super::address::Domains;
use super::address::Guard;
use super::blocking::off_thread;
use super::error::Error;
use super::error::root_cause;
use super::page::Page;
use super::settings::Settings;
use super::{html, http};

const MAX_REDIRECTS: usize = 5;

pub struct Reader {
    pub guard: Guard,
    client: reqwest::Client,
    timeout: Duration,
}

/// Judges the very addresses that are then connected to, so a name cannot change in between.
impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            guard.admit_resolved(name.as_str(), addresses.iter().map(SocketAddr::ip))?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

impl Reader {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        let guard = Guard::new(&settings.allow_hosts)?;
        let client = http::client(|builder| builder.dns_resolver(guard.clone()).pool_max_idle_per_host(0))?;
        Ok(Self { guard, client, timeout: settings.timeout })
    }

    pub async fn read(&self, url: Url, domains: &Domains) -> Result<Page, Error> {
        let fetching = tokio::time::timeout(self.timeout, self.fetch(url, domains));
        let (url, kind, body) = fetching.await.map_err(|_| Error::page("it timed out"))??;
        off_thread(move || page(&url, &kind, body.bytes())).await?
    }

    async fn fetch(&self, mut url: Url, domains: &Domains) -> Result<(Url, String, http::Download), Error> {
        let failed = |error| Error::page(root_cause(error));
        for _ in 0..=MAX_REDIRECTS {
            self.guard.admit(&url, domains)?;
            let request = self.client.get(url.clone()).header(ACCEPT, "text/html, text/*;q=0.9, */*;q=0.1");
            let response = request.send().await.map_err(failed)?;
            let header =
                |name| response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
            match header(LOCATION).filter(|_| response.status().is_redirection()) {
                Some(location) => {
                    url = url.join(&location).map_err(|_| Error::page("it redirects to no URL"))?
                }
                None if !response.status().is_success() => {
                    return Err(Error::page(format!("status {}", response.status())));
                }
                None => {
                    let kind = header(CONTENT_TYPE).unwrap_or_default().to_lowercase();
                    if !kind.is_empty()
                        && !["text/", "xml", "json", "javascript", "yaml"]
                            .iter()
                            .any(|word| kind.contains(word))
                    {
                        return Err(Error::page(format!(
                            "it is {}, not text",
                            super::budget::head(&kind, 80)
                        )));
                    }
                    let body = http::download(response).await.map_err(failed)?;
                    return if body.is_cut() {
                        Err(Error::page("it is larger than 10 MiB"))
                    } else {
                        Ok((url, kind, body))
                    };
                }
            }
        }
        Err(Error::page("it redirects too often"))
    }
}

fn page(url: &Url, kind: &str, bytes: &[u8]) -> Result<Page, Error> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).to_lowercase();
    let is_html = kind.contains("html") || kind.is_empty() && start.trim_start().starts_with('<');
    let declared =
        charset(kind).or_else(|| charset(&start).filter(|_| is_html).map(Encoding::output_encoding));
    let guessed = || if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (text, ..) = declared.unwrap_or_else(guessed).decode(bytes);
    if super::budget::head(&text, 1024).contains('\0') {
        return Err(Error::page("it is not text"));
    }
    let (title, text) =
        if is_html { html::to_markdown(&text, url.as_str()) } else { (String::new(), text.into()) };
    if text.trim().is_empty() {
        return Err(Error::page("it has no text, and may need JavaScript"));
    }
    Ok(Page { url: url.to_string(), title, text })
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'', ' ']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}
