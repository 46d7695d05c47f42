//! What the settings allow a turn to do.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::extract::{Options, Split};
use crate::prompt::Wording;
use crate::wire::WireId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub tools: ToolSettings,
    pub api: Api,
    /// What `set` and `remove` change in each request: a JSON merge patch, in chat's names.
    pub overrides: Option<String>,
    /// The largest window that Ollama may be asked for, or 0.
    pub max_context: u64,
    /// The backend is on this machine or its network.
    pub is_local: bool,
    pub web: Option<WebSettings>,
    /// What is said is kept for the status page.
    pub keeps_content: bool,
    pub frame_bytes: usize,
    pub reply_bytes: usize,
}

/// The settings that can differ from model to model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolSettings {
    /// The model to ask for, in place of the one that the request names.
    pub model: Option<Arc<str>>,
    pub mode: Mode,
    pub options: Options,
    pub without_tools: WithoutTools,
    pub retries: Retries,
    pub budget: ToolBudget,
    /// Which reasoning is split off the text, unless that is left to the request.
    pub reasoning: Option<Split>,
    pub wording: Wording,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Send the request as it is, unless the backend cannot take it.
    #[default]
    Auto,
    Native,
    /// Write the tools into the prompt.
    Prompt,
}

/// What becomes of the tagged calls that end the reply to a request without tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WithoutTools {
    /// They are made if something shows that the client wants calls.
    #[default]
    Auto,
    Convert,
    /// The reply passes unread, for a client that parses the tags itself.
    Pass,
}

/// How often a model may be asked again for a call that could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Retries {
    /// Once, where that is known to cost no money.
    #[default]
    Auto,
    Count(usize),
}

/// How many tokens the tools may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToolBudget {
    /// All that they need, until that overflows the context window.
    #[default]
    Auto,
    Tokens(usize),
    /// They are never shortened.
    Off,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WebSettings {
    /// Offer the web tools also to a request that does not ask for search.
    pub is_always_offered: bool,
    pub max_rounds: usize,
}

/// Which of the backend's routes is asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Api {
    /// The client's own, or else chat completions.
    #[default]
    Auto,
    /// The client's own, whatever comes of it.
    Same,
    Fixed(WireId),
}
