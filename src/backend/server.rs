//! What a server's file says, and what a probe finds out.

use std::sync::Arc;

use super::fallback::Fallback;
use crate::conversation::{Dialect, Overflow, ThinkingControl};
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
    /// The setting that gives it a window large enough for an agent.
    pub window_setting: &'static str,
    /// Its repeat penalty where none is set, by its version.
    pub default_penalty: fn(&str) -> Option<f64>,
}

/// What a server does otherwise than OpenAI's and Anthropic's own services.
#[derive(Clone, Copy, Debug)]
pub struct Quirks {
    pub dialect: Dialect,
    /// It runs the model itself, so a prefix that changes costs it its cache.
    pub is_self_hosted: bool,
    /// It skips or refuses namespaced, custom and legacy tools.
    pub takes_only_functions: bool,
    /// It shows the model its tools under `tool_choice: none`.
    pub ignores_choice_none: bool,
    pub ignores_named_choice: bool,
    pub ignores_parallel_off: bool,
    /// It answers as if `previous_response_id` had not been given.
    pub ignores_stored_history: bool,
    /// Its parser gives an empty reply for a call that it cannot read.
    pub swallows_calls: bool,
    /// Its parser reads calls even in the reply to a request without tools.
    pub always_parses: bool,
    /// It cuts a long prompt to its window without a word.
    pub cuts_prompts: bool,
    /// It does not read a past turn's reasoning under the key that most clients use.
    pub renames_reasoning: bool,
    /// Its `/v1/completions` stops after a few tokens unless it is given a number.
    pub needs_max_tokens: bool,
    /// A route that it serves too poorly to be used.
    pub unsupported_route: Option<&'static str>,
}

/// The routes that tell servers apart, in the order in which they are asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Props,
    Show,
    Models,
}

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

/// What a backend's error means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    MissingRoute,
    /// It refuses something that this fallback takes away.
    Needs(Fallback),
    /// It may be the schema that the reply was to fit that it does not take.
    ReplySchema,
    /// Its parser could not read what the model wrote.
    Parser,
    Overflow(Overflow),
    /// It could not load the model.
    ModelLoadFailed,
    /// It has nothing to do with the request's shape, so no other shape is tried.
    Final,
    Other,
}

/// What a server that loads models on demand says of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loaded {
    /// It has no such list.
    Unknown,
    Unlisted,
    Window(u64),
}

/// What is known of the backend, for one model.
#[derive(Clone)]
pub struct Profile {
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
        window_setting: "see the server's manual",
        default_penalty: |_| None,
    };
}

impl Quirks {
    pub const NONE: Self = Self {
        dialect: Dialect::OPENAI,
        is_self_hosted: false,
        takes_only_functions: false,
        ignores_choice_none: false,
        ignores_named_choice: false,
        ignores_parallel_off: false,
        ignores_stored_history: false,
        swallows_calls: false,
        always_parses: false,
        cuts_prompts: false,
        renames_reasoning: false,
        needs_max_tokens: false,
        unsupported_route: None,
    };
    /// What the servers that people run themselves have in common.
    pub const SELF_HOSTED: Self =
        Self { dialect: Dialect::LOCAL, is_self_hosted: true, takes_only_functions: true, ..Self::NONE };
}

impl ErrorClass {
    /// The class of error, for a log that must not quote the backend.
    pub fn description(self) -> &'static str {
        match self {
            Self::MissingRoute => "it lacks the route",
            Self::Needs(Fallback::SimpleMessages | Fallback::Alternating) => {
                "it does not take this sequence of messages"
            }
            Self::Needs(Fallback::SimpleTools) => "it does not take these tool schemas",
            Self::Needs(Fallback::Prompt) => "it does not take tools",
            Self::Needs(Fallback::NoSystem) => "it does not take a system message",
            Self::ReplySchema => "it does not take a schema",
            Self::Parser => "its parser could not read the model's reply",
            Self::Overflow(_) => "the prompt does not fit the context window",
            Self::ModelLoadFailed => "it could not load the model",
            Self::Final => "an error that no other form of the request would cure",
            Self::Other => "an error that the proxy does not detect",
        }
    }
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
