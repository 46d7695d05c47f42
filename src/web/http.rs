//! The one way in which providers are called, and their failures told apart.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode};
use serde_json::Value;

use super::error::root_cause;
use super::providers::{Provider, Reply, parse_json};
use super::settings::Xai;
use super::{Cause, Error, Page, Query, Settings, budget, off_thread};
use crate::secret::Secret;

/// The most that is read of a page or a provider's reply, after decompression.
pub const MAX_BYTES: usize = 10 << 20;

/// A client that follows no redirect, since one could carry a key or reach a private address.
pub fn client(customise: impl Fn(ClientBuilder) -> ClientBuilder) -> Result<Client, String> {
    let agent = concat!("Mozilla/5.0 (compatible; toolcall-proxy/", env!("CARGO_PKG_VERSION"), ")");
    let builder = || {
        customise(Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).user_agent(agent))
    };
    // With no CA roots on the machine, plain HTTP must still work.
    builder()
        .build()
        .or_else(|_| builder().tls_certs_only([]).build())
        .map_err(|error| format!("web: {}", root_cause(error)))
}

/// The body, and whether it was cut at [`MAX_BYTES`].
pub async fn body(mut response: Response) -> Result<(Vec<u8>, bool), reqwest::Error> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk[..chunk.len().min(MAX_BYTES - bytes.len())]);
        if bytes.len() == MAX_BYTES {
            return Ok((bytes, true));
        }
    }
    Ok((bytes, false))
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
    pub fn new(provider: &'static Provider, settings: &Settings, client: Client) -> Self {
        let account = settings.account(provider);
        let base = account.url.as_ref().map(Secret::expose).or(provider.url).unwrap_or_default().to_owned();
        Self {
            provider,
            xai: settings.xai.clone(),
            client,
            base,
            key: account.key,
            timeout: settings.timeout,
        }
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
            let (bytes, _) = body(response).await.map_err(unreachable)?;
            off_thread(move || {
                let text = String::from_utf8_lossy(&bytes);
                let reply = Reply { json: parse_json(&text).unwrap_or_default(), text: &text };
                failure(provider, status, &reply.json).map_or_else(|| read(&reply), Err)
            })
            .await?
        };
        outcome.await.map_err(|error| {
            let message = self.key.as_ref().map_or(error.message.clone(), |key| key.redact(&error.message));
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
