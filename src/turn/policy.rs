//! What the settings and the backend allow a turn to do.

use std::sync::Arc;

use crate::extract::Options;
use crate::prompt::Wording;
use crate::wire::raw::RawApi;

#[derive(Clone, Debug)]
pub struct Policy {
    pub tools: ToolPolicy,
    pub raw: Option<RawApi>,
    pub web: Option<WebPolicy>,
    pub frame_bytes: usize,
    pub reply_bytes: usize,
}

/// The settings that can differ from model to model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolPolicy {
    pub mode: Mode,
    pub options: Options,
    /// A request without tools gets its reply unread, for clients that parse the tags themselves.
    pub passes_without_tools: bool,
    pub retries: usize,
    pub wording: Wording,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Send the request as it is, unless the backend cannot take it.
    #[default]
    Auto,
    Native,
    /// Write the tools into the prompt.
    Prompt,
}

#[derive(Clone, Copy, Debug)]
pub struct WebPolicy {
    /// Offer the web tools also to a request that does not ask for search.
    pub is_always_offered: bool,
    pub max_rounds: usize,
}

/// What is known of the backend, for one model.
#[derive(Clone, Debug, Default)]
pub struct Backend {
    pub kind: Kind,
    /// It refuses or ignores `tools`.
    pub lacks_tools: bool,
    /// The Modelfile's system text, which a request's own replaces.
    pub system: Option<Arc<str>>,
    pub context_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Ollama,
    LlamaServer,
    LlamaCppPython,
    #[default]
    Unknown,
}
