//! Built-in web search, as a client asks for it and is shown it.

use serde::{Deserialize, Serialize};

/// The built-in web tools that a request asks for.
#[derive(Clone, Debug, Default)]
pub struct SearchRequest {
    pub search: Option<SearchOptions>,
    /// Set on the wire where reading pages is a tool of its own.
    pub fetch: Option<SearchOptions>,
}

#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    pub allowed_domains: Vec<String>,
    pub blocked_domains: Vec<String>,
    pub max_uses: Option<u64>,
    /// The client allows searching, but no reading of live pages.
    pub is_offline: bool,
}

/// One search, or the reading of one page.
#[derive(Clone, Debug)]
pub struct Search {
    pub action: SearchAction,
    pub outcome: Result<Vec<Source>, SearchFailure>,
}

#[derive(Clone, Debug)]
pub enum SearchAction {
    Query(String),
    Open(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    pub url: String,
    pub title: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SearchFailure {
    Unavailable,
    TooManyRequests,
    TooManyUses,
    BadInput,
}

impl Search {
    pub fn sources(&self) -> &[Source] {
        self.outcome.as_deref().unwrap_or_default()
    }
}
