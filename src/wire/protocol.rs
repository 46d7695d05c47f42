//! What a wire must provide.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sample::Sample;
use super::stream::framing::Framing;
use super::stream::template::Token;
use crate::conversation::{Dialect, Error, Event, Ids, Reply, Request, RequestSummary, Unsupported, Usage};
use crate::json::{Json, Object, object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WireId {
    Chat,
    Ollama,
    Messages,
    Responses,
    Gemini,
    Completions,
    Generate,
}

impl WireId {
    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Ollama => "ollama",
            Self::Messages => "messages",
            Self::Responses => "responses",
            Self::Gemini => "gemini",
            Self::Completions => "completions",
            Self::Generate => "ollama-raw",
        }
    }
}

/// A protocol that a backend can be asked in.
pub trait BackendWire: Sync {
    fn id(&self) -> WireId;

    fn path(&self) -> &'static str;

    fn framing(&self) -> Framing;

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported>;

    /// `max_tokens` is the request's, for the backends that do not say when they have reached it.
    fn decoder(&self, max_tokens: Option<u64>) -> Box<dyn Decoder>;

    /// The fields by which this wire says what chat says with `name`, or `None` if it has no way to.
    /// A null `value` takes a field out, as in a JSON merge patch.
    fn respell<'a>(&self, name: &'a str, value: Json<'a>) -> Option<Object<'a>>;

    /// Whether it takes a text to complete, and not a conversation.
    fn is_raw(&self) -> bool {
        false
    }

    /// Whether a request must have a limit on its reply.
    fn needs_limit(&self) -> bool {
        false
    }

    /// Whether servers may end a reply on this route after a few tokens, unless they are given a limit.
    fn has_small_default_limit(&self) -> bool {
        false
    }

    /// The size of the prompt as this wire counts it.
    fn input_tokens(&self, usage: Usage) -> Option<u64> {
        usage.input
    }
}

/// A protocol that a client can ask in.
pub trait ClientWire: Sync {
    fn id(&self) -> WireId;

    fn capabilities(&self) -> &'static Capabilities;

    /// The same protocol as backends serve it, if they do.
    fn backend_side(&self) -> Option<&'static dyn BackendWire>;

    /// Whether this is the path of its route. The `/v1` routes are also known without that prefix.
    fn serves(&self, path: &str) -> bool {
        let own = self.backend_side().map(|wire| wire.path());
        own.is_some_and(|own| own == path || own.strip_prefix("/v1") == Some(path))
    }

    /// Whether this is the path at which its clients ask for a request's size in tokens.
    fn counts_tokens_at(&self, _path: &str) -> bool {
        false
    }

    /// The reply on that route.
    fn write_token_count(&self, tokens: usize) -> String {
        object! { "input_tokens": tokens }.into_text()
    }

    /// The content type of a streamed reply.
    fn stream_type(&self, _target: Target) -> &'static str {
        self.capabilities().framing.content_type()
    }

    /// Makes the one JSON object that [`summary`](Self::summary) and [`read_request`](Self::read_request) take,
    /// on a wire whose body is not that already.
    fn normalise(&self, _target: Target, body: String) -> Result<String, Error> {
        Ok(body)
    }

    /// Reads everything of a request but its conversation.
    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a>;

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a>;

    fn encoder(&self, info: ReplyInfo) -> Box<dyn Encoder>;

    /// Writes an unstreamed reply.
    fn write_reply(&self, reply: &Reply, info: &mut ReplyInfo) -> String;

    /// The body of an error reply.
    fn write_error(&self, error: &Error) -> String;

    /// Whether a backend's error body on this route is known to be in another wire's shape.
    fn is_foreign_error(&self, _body: Json) -> bool {
        false
    }

    /// A streamed request as a client of this wire would send it: its path, and its body.
    fn sample_request(&self, sample: &Sample) -> (String, serde_json::Value);

    /// Reads the reply to that, as a client would.
    fn reply_decoder(&self) -> Box<dyn Decoder>;
}

/// Where a client has sent its request.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub path: &'a str,
    pub query: Option<&'a str>,
}

impl<'a> From<&'a http::Uri> for Target<'a> {
    fn from(uri: &'a http::Uri) -> Self {
        Self { path: uri.path(), query: uri.query() }
    }
}

/// How the client wires differ, as far as a turn must know.
pub struct Capabilities {
    pub framing: Framing,
    /// An error on any path with this prefix, less `/v1`, is expected in this wire's shape.
    pub path_prefix: Option<&'static str>,
    /// The field that holds the conversation once a request is normalised, unless [`ClientWire::summary`] reads it.
    pub history_field: Option<&'static str>,
    /// The fields by which a request asks for reasoning.
    pub reasoning_switches: &'static [&'static str],
    /// What its clients look for in an error message, to know that the context window is full.
    pub overflow_message: &'static str,
    /// A streaming client is to get that error as an event.
    pub streams_overflow: bool,
    /// A call's arguments are text here, so that even broken ones can be delivered.
    pub takes_any_arguments: bool,
    /// A stream can give a call's arguments in pieces.
    pub streams_arguments: bool,
    /// Its clients see an error in a stream only if that arrives by itself.
    pub needs_lone_error: bool,
    pub needs_call_ids: bool,
    /// A stream has token counts only if its request asks for them.
    pub counts_on_request: bool,
    /// A reply repeats parts of the request.
    pub echoes_request: bool,
    /// A later request may name a reply by its id, in place of the history.
    pub stores_replies: bool,
}

pub struct Written {
    pub body: String,
    /// The settings that this wire has no place for.
    pub left_out: Vec<String>,
}

/// Reads one response of a backend. What it cannot read gives `None`.
pub trait Decoder: Send {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>>;

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Decoded<'a>>;
}

#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every event")]
pub enum Decoded<'a> {
    Event(Event<'a>),
    /// A frame with nothing in it but a piece of the first choice's text or reasoning.
    Token(Token<'a>),
    /// The backend's report of an error.
    Error(Json<'a>),
}

/// Writes one streamed reply. Its events have calls counted from 0, one after another, and one ending.
pub trait Encoder: Send {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>);

    /// Writes something that resets a client's idle timer and says nothing.
    fn heartbeat(&mut self, out: &mut Vec<u8>);

    /// Ends the reply with an error. `source` is the backend's own report of it on this wire, or null.
    fn fail(&mut self, error: &Error, source: Json, out: &mut Vec<u8>);

    /// How much the encoder keeps in order to repeat it at the end.
    fn kept_bytes(&self) -> usize {
        0
    }
}

/// What an encoder needs beside the events.
#[derive(Clone)]
pub struct ReplyInfo {
    /// The client's request, parts of which one wire echoes.
    pub request: Arc<String>,
    pub model: String,
    pub is_legacy: bool,
    pub wants_usage: bool,
    pub max_tokens: Option<u64>,
    /// The backend did not get the request as the client wrote it.
    pub is_rewritten: bool,
    pub ids: Ids,
    /// Seconds since 1970.
    pub created: u64,
}
