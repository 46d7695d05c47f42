//! The one way in which providers are described and called, and their failures told apart.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;

use super::blocking::off_thread;
use super::error::{Cause, Error, root_cause};
use super::page::{Page, Query};
use super::reply::{Reply, parse_json};
use super::{budget, http};
use crate::secret::{Redactor, Secret};

pub struct Provider {
    pub name: &'static str,
    /// The hosted service, if there is one.
    pub(super) url: Option<&'static str>,
    /// Set for a provider that can be self-hosted, and then needs no key.
    pub(super) url_variable: Option<&'static str>,
    pub key_variable: Option<&'static str>,
    pub(super) key_header: &'static str,
    /// `auto` picks it once it is set up.
    pub(super) is_detected: bool,
    /// The fix for each status that means something else here than elsewhere.
    pub(super) statuses: &'static [(u16, &'static str)],
    pub(super) search: Search,
    pub(super) extract: Option<Extract>,
}

pub struct Search {
    pub request: fn(&Api, &Query) -> RequestBuilder,
    pub reply: fn(&Reply) -> Result<Vec<Page>, Error>,
}

pub struct Extract {
    pub request: fn(&Api, &str) -> RequestBuilder,
    pub reply: fn(&Reply, &str) -> Result<Page, Error>,
}

impl Provider {
    pub(super) fn reads_pages(&self) -> bool {
        self.extract.is_some()
    }

    /// A hosted search service that takes a Bearer key. Each provider states how it differs.
    pub(super) const fn hosted(
        name: &'static str,
        url: &'static str,
        key_variable: &'static str,
        search: Search,
    ) -> Self {
        Self {
            name,
            url: Some(url),
            url_variable: None,
            key_variable: Some(key_variable),
            key_header: "authorization",
            is_detected: true,
            statuses: &[],
            search,
            extract: None,
        }
    }
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    pub url: Option<Secret>,
    pub key: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Xai {
    pub model: String,
    pub allowed_domains: Vec<String>,
    pub excluded_domains: Vec<String>,
    pub timeout: Duration,
}

/// A provider with its address and key.
pub struct Api {
    pub provider: &'static Provider,
    pub xai: Xai,
    client: Client,
    base: String,
    key: Option<Secret>,
    timeout: Duration,
}

impl Api {
    pub fn new(
        provider: &'static Provider,
        account: Account,
        xai: Xai,
        timeout: Duration,
        client: Client,
    ) -> Self {
        let base = account.url.as_ref().map(Secret::expose).or(provider.url).unwrap_or_default().to_owned();
        Self { provider, xai, client, base, key: account.key, timeout }
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.signed(self.client.get([&self.base, path].concat()))
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.signed(self.client.post([&self.base, path].concat()))
    }

    fn signed(&self, request: RequestBuilder) -> RequestBuilder {
        let request = request.timeout(self.timeout);
        match (&self.key, self.provider.key_header) {
            (None, _) => request,
            (Some(key), "authorization") => request.header("authorization", key.header("Bearer ")),
            (Some(key), header) => request.header(header, key.header("")),
        }
    }

    pub async fn search(&self, query: &Query<'_>) -> Result<Vec<Page>, Error> {
        let mapping = &self.provider.search;
        self.call((mapping.request)(self, query), mapping.reply).await
    }

    pub async fn extract(&self, url: &str) -> Result<Page, Error> {
        let mapping =
            self.provider.extract.as_ref().ok_or_else(|| Error::page("the provider only searches"))?;
        let (wanted, reply) = (url.to_owned(), mapping.reply);
        let page = self.call((mapping.request)(self, url), move |body| reply(body, &wanted)).await?;
        Some(page).filter(|page| !page.text.trim().is_empty()).ok_or_else(|| Error::page("it has no text"))
    }

    async fn call<T: Send + 'static>(
        &self,
        request: RequestBuilder,
        read: impl FnOnce(&Reply) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let provider = self.provider;
        let name = provider.name;
        let unreachable = |error| {
            Error::provider(
                format!("it did not answer: {}", root_cause(error)),
                format!("check web.{name}_url and web.timeout"),
            )
        };
        let outcome = async {
            let response = request.send().await.map_err(unreachable)?;
            let status = response.status();
            let body = http::download(response).await.map_err(unreachable)?;
            off_thread(move || {
                let text = String::from_utf8_lossy(body.bytes());
                let reply = Reply { json: parse_json(&text).unwrap_or_default(), text: &text };
                failure(provider, status, &reply.json).map_or_else(|| read(&reply), Err)
            })
            .await?
        };
        outcome.await.map_err(|error| {
            let message = Redactor::new(&self.key).redact_text(&error.message);
            let message = budget::one_line(&message, 300);
            Error {
                message: if error.fix.is_some() { format!("{name} failed: {message}") } else { message },
                ..error
            }
        })
    }
}

/// The failure that a status or a body reports. Several providers report errors under 200.
fn failure(provider: &Provider, status: StatusCode, body: &Value) -> Option<Error> {
    let places = ["/error/message", "/error/detail", "/detail/error", "/error", "/detail", "/message"];
    let detail = places.iter().find_map(|place| body.pointer(place)?.as_str()).unwrap_or_default();
    let has_error = |error: &Value| error.is_object() || error.as_str().is_some_and(|text| !text.is_empty());
    if status == StatusCode::OK
        && !has_error(&body["error"])
        && !has_error(&body["detail"]["error"])
        && body["success"] != false
    {
        return None;
    }
    let name = provider.name;
    let is_bad_key = body["error"]["code"] == "SUBSCRIPTION_TOKEN_INVALID";
    let special = provider.statuses.iter().find(|(code, _)| *code == status.as_u16());
    let fix = match (special, status.as_u16()) {
        (Some((_, fix)), _) => (*fix).to_owned(),
        (_, code) if is_bad_key || matches!(code, 401 | 403) => format!("check web.{name}_api_key"),
        (_, 402 | 432 | 433) => format!("the {name} account is out of credit or over its plan"),
        (_, 429) => format!("{name} is limiting the rate; wait, or raise the plan's limit"),
        (_, 300..400 | 404 | 405) => format!("check web.{name}_url"),
        _ => format!("see the status of {name}, or choose another provider"),
    };
    let cause = if matches!(status.as_u16(), 202 | 429) { Cause::RateLimit } else { Cause::Unavailable };
    let message = format!("status {}{}{detail}", status.as_u16(), if detail.is_empty() { "" } else { ", " });
    Some(Error { cause, ..Error::provider(message, fix) })
}
