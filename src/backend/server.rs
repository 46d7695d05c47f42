//! What a server's file says, and what a probe finds out.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error_class::ErrorClass;
use super::quirks::Quirks;
use crate::conversation::ThinkingControl;
use crate::json::Json;

pub struct Server {
    /// The name that `doctor` prints.
    pub name: &'static str,
    /// How it answers the routes that tell servers apart.
    pub fingerprints: &'static [(Probe, Fingerprint)],
    pub quirks: Quirks,
    /// Words in its errors, in lower case, and what they mean.
    pub errors: &'static [(&'static str, ErrorClass)],
    /// The prefix of the routes that are its own invention.
    pub own_routes: Option<&'static str>,
    /// The `Server` header of one that closes a connection after a stream without saying so.
    pub closes_after_stream: Option<&'static str>,
    /// A route that gives its context window, if its fingerprint does not, and how to read that for a model.
    pub window_probe: Option<(&'static str, ReadWindow)>,
    /// The setting that gives it a window large enough for an agent.
    pub window_setting: &'static str,
    /// Its repeat penalty where none is set, by its version.
    pub default_penalty: fn(&str) -> Option<f64>,
}

/// The routes that tell servers apart, in the order in which they are asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Props,
    Show,
    Models,
}

pub type ReadWindow = fn(Json, &str) -> Option<u64>;
pub type Fingerprint = fn(&ProbeResponse) -> Option<Detection>;

/// A probe's successful answer.
pub struct ProbeResponse<'a> {
    pub body: Json<'a>,
    pub model: &'a str,
    /// What the server said of a route that it lacks, if it has been asked for one.
    pub not_found: &'a str,
}

pub enum Detection {
    Known(Profile),
    /// The server must load the model before it can say more, which it does at this target.
    AskAgain(String),
}

/// What a server that loads models on demand says of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loaded {
    /// It has no such list.
    Unknown,
    Unlisted,
    Window(u64),
}

/// What is known of the backend, for one model.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// A saved turn has its name beside this.
    #[serde(skip)]
    pub server: &'static Server,
    /// It refuses or ignores `tools`.
    pub lacks_tools: bool,
    /// The model's own system text, which a request's replaces.
    pub system: Option<Arc<str>>,
    /// The tokens that a prompt and its reply may take.
    pub window: Option<u64>,
    pub loaded: Loaded,
    /// The largest window that the model was made for.
    pub model_length: Option<u64>,
    /// The server has a parser of its own for this model, which runs with or without tools.
    pub has_own_parser: bool,
    /// How this model's reasoning is switched, where that differs from model to model.
    pub thinking: Option<ThinkingControl>,
    pub has_vision: bool,
    /// The model runs elsewhere, and each request may cost money.
    pub is_remote: bool,
    pub quantisation: Option<Arc<str>>,
    pub repeat_penalty: Option<f64>,
}

impl Server {
    /// A server with no fingerprint and no quirk, for the others to start from.
    pub const GENERIC: Self = Self {
        name: "openai-compatible",
        fingerprints: &[],
        quirks: Quirks::NONE,
        errors: &[],
        own_routes: None,
        closes_after_stream: None,
        window_probe: None,
        window_setting: "see the server's manual",
        default_penalty: |_| None,
    };
}

impl Probe {
    pub const ALL: [Self; 3] = [Self::Props, Self::Show, Self::Models];

    pub fn path(self) -> &'static str {
        match self {
            Self::Props => "/props",
            Self::Show => "/api/show",
            Self::Models => "/v1/models",
        }
    }
}

impl Loaded {
    pub fn window(self) -> Option<u64> {
        if let Self::Window(tokens) = self { Some(tokens) } else { None }
    }
}

impl Profile {
    pub fn of(server: &'static Server) -> Self {
        Self {
            server,
            lacks_tools: false,
            system: None,
            window: None,
            loaded: Loaded::Unknown,
            model_length: None,
            has_own_parser: false,
            thinking: None,
            has_vision: false,
            is_remote: false,
            quantisation: None,
            repeat_penalty: None,
        }
    }

    pub fn is_recognised(&self) -> bool {
        !self.server.fingerprints.is_empty()
    }

    /// Whether prompt mode leaves the backend's parser on.
    pub fn always_parses(&self) -> bool {
        self.has_own_parser || self.server.quirks.always_parses
    }

    pub fn known(self) -> Option<Detection> {
        Some(Detection::Known(self))
    }
}

impl Default for Profile {
    fn default() -> Self {
        static UNKNOWN: Server = Server::GENERIC;
        Self::of(&UNKNOWN)
    }
}
