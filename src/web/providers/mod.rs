//! Each provider is a request to build and a reply to read. Sending and errors are [`Api`]'s.

mod brave;
mod duckduckgo;
mod exa;
mod firecrawl;
mod parallel;
mod scavio;
mod searxng;
mod tavily;
mod xai;

use reqwest::RequestBuilder;
use serde_json::Value;

use super::http::Api;
use super::{Error, Page, Query};

/// Far more than a hundred results with every field that a provider gives.
const MAX_VALUES: usize = 50_000;

/// In the order in which `auto` tries them.
pub static PROVIDERS: &[&Provider] = &[
    &tavily::PROVIDER,
    &exa::PROVIDER,
    &parallel::PROVIDER,
    &firecrawl::PROVIDER,
    &searxng::PROVIDER,
    &brave::PROVIDER,
    &scavio::PROVIDER,
    &duckduckgo::PROVIDER,
    &xai::PROVIDER,
];

/// The one that needs no set-up.
pub static FALLBACK: &Provider = &duckduckgo::PROVIDER;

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

pub struct Reply<'a> {
    pub text: &'a str,
    /// Null if the text is not JSON.
    pub json: Value,
}

impl Provider {
    pub(super) fn reads_pages(&self) -> bool {
        self.extract.is_some()
    }

    /// A hosted search service that takes a Bearer key. Each provider states how it differs.
    const fn hosted(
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

impl Reply<'_> {
    /// The list at `pointer`, which may be absent. A reply that is no JSON object is an error.
    fn list(&self, pointer: &str) -> Result<&[Value], Error> {
        if !self.json.is_object() {
            return Err(unexpected());
        }
        Ok(self.json.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice))
    }

    /// As [`list`](Self::list), but a reply that has a complaint instead is never "no results".
    fn results(&self, pointer: &str) -> Result<&[Value], Error> {
        let complaint = ["detail", "message", "errors"]
            .iter()
            .find_map(|key| self.json.get(key).filter(|said| !said.is_null()));
        match complaint.filter(|_| self.json.pointer(pointer).is_none()) {
            Some(said) => {
                Err(Error::provider(said.to_string(), "check the provider's key, credit and status"))
            }
            None => self.list(pointer),
        }
    }

    fn pages(&self, pointer: &str, keys: [&str; 2]) -> Result<Vec<Page>, Error> {
        Ok(self.results(pointer)?.iter().map(|entry| page(entry, keys)).collect())
    }

    /// The entry for `url`, or the only one, since a provider may respell the URL or follow a redirect.
    fn entry(&self, pointer: &str, url: &str) -> Result<Option<&Value>, Error> {
        let entries = self.list(pointer)?;
        let is_it = |entry: &&Value| {
            ["url", "id"]
                .iter()
                .any(|key| text(&entry[key]).trim_end_matches('/') == url.trim_end_matches('/'))
        };
        Ok(entries.iter().find(is_it).or(entries.first().filter(|_| entries.len() == 1)))
    }
}

/// The text's value, unless it has too many parts: as a tree, each takes up to 200 times its bytes.
pub fn parse_json(text: &str) -> Option<Value> {
    let (mut values, mut in_string, mut bytes) = (0, false, text.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    if values > MAX_VALUES { None } else { serde_json::from_str(text).ok() }
}

fn unexpected() -> Error {
    Error::provider(
        "its reply is not in the form of its API",
        "check that its URL setting is the API's base URL",
    )
}

fn page(entry: &Value, [url, content]: [&str; 2]) -> Page {
    Page { url: text(&entry[url]), title: text(&entry["title"]), text: text(&entry[content]) }
}

/// A string, or a list of strings joined. Titles and snippets may be null.
fn text(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// Adds the domain filters to a request body, under the provider's names for them.
fn with_domains(mut body: Value, query: &Query, keys: [&str; 2]) -> Value {
    for (key, domains) in keys.into_iter().zip([&query.domains.allowed, &query.domains.blocked]) {
        if !domains.is_empty() {
            body[key] = domains.clone().into();
        }
    }
    body
}

/// The query with `site:` operators, for a provider that has no field for domains.
fn with_sites(query: &Query) -> String {
    let site = |domain: &String| Some(format!("site:{}", super::parse_url(domain).ok()?.domain()?));
    let sites: Vec<_> = query.domains.allowed.iter().filter_map(site).collect();
    if (1..=5).contains(&sites.len()) {
        format!("{} {}", query.text, sites.join(" OR "))
    } else {
        query.text.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_limited_by_its_values_and_not_by_its_text() {
        assert!(parse_json(&format!("[{}0]", "[0],".repeat(MAX_VALUES))).is_none());
        assert!(parse_json(&format!(r#"["\"{}"]"#, "[0],".repeat(MAX_VALUES))).is_some());
    }
}
