//! Built-in web search, as a client asks for it and is shown it.

use crate::json::{Json, Object, object};

/// The built-in web tools that a request asks for.
#[derive(Clone, Debug, Default)]
pub struct SearchRequest {
    pub search: Option<Terms>,
    /// Set on the wire where reading pages is a tool of its own.
    pub fetch: Option<Terms>,
}

#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub allowed_domains: Vec<String>,
    pub blocked_domains: Vec<String>,
    pub max_uses: Option<u64>,
    /// The client allows searching, but no reading of live pages.
    pub is_offline: bool,
}

/// One search, or the reading of one page.
#[derive(Clone, Debug)]
pub struct Search {
    pub action: Action,
    pub outcome: Result<Vec<Source>, Failure>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Query(String),
    Open(String),
}

#[derive(Clone, Debug, Default)]
pub struct Source {
    pub url: String,
    pub title: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Unavailable,
    TooManyRequests,
    TooManyUses,
    BadInput,
}

impl SearchRequest {
    /// Whether this entry of `tools` is the built-in search, under any of its dated names.
    pub(super) fn is_tool(tool: Json) -> bool {
        tool.get("type").word().starts_with("web_search")
    }

    pub(super) fn read(tool: Json) -> Self {
        Self { search: Some(Terms::read(tool)), fetch: None }
    }
}

impl Terms {
    pub(super) fn read(tool: Json) -> Self {
        let keys = ["allowed_domains", "blocked_domains", "excluded_domains"];
        let [allowed, blocked, excluded] = tool.get("filters").or(tool).pick(keys);
        Self {
            allowed_domains: allowed.texts(),
            blocked_domains: blocked.or(excluded).texts(),
            max_uses: tool.get("max_uses").number(),
            is_offline: tool.get("external_web_access").is_false(),
        }
    }
}

impl Search {
    pub fn sources(&self) -> &[Source] {
        self.outcome.as_deref().unwrap_or_default()
    }
}

/// OpenAI's citation of each source, once. Which words rest on it is unknown, so its span is empty.
pub(super) fn citations(searches: &[Search]) -> impl Iterator<Item = Object<'static>> {
    let mut seen = std::collections::HashSet::new();
    let sources = searches.iter().flat_map(Search::sources).filter(move |source| seen.insert(&source.url));
    let span = object! { "start_index": 0_u64, "end_index": 0_u64 };
    sources.map(move |source| span.clone().with("url", &*source.url).with("title", &*source.title))
}
