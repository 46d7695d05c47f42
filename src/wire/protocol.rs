//! What a wire must provide.

use std::sync::Arc;

use super::framing::Framing;
use super::template::Token;
use crate::conversation::{Dialect, Error, Event, Ids, Reply, Request, RequestSummary, Unsupported, Usage};
use crate::json::{Json, Object};

/// A protocol that a backend can be asked in.
pub trait BackendWire: Sync {
    /// The name in logs and metrics.
    fn name(&self) -> &'static str;

    fn path(&self) -> &'static str;

    fn framing(&self) -> Framing;

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported>;

    /// `max_tokens` is the request's, for the backends that do not say when they have reached it.
    fn decoder(&self, max_tokens: Option<u64>) -> Box<dyn Decoder>;

    /// Whether it takes a text to complete, and not a conversation.
    fn is_raw(&self) -> bool {
        false
    }

    /// The size of the prompt as this wire counts it.
    fn input_tokens(&self, usage: Usage) -> Option<u64> {
        usage.input
    }
}

/// A protocol that a client speaks too.
pub trait Wire: BackendWire {
    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a>;

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a>;

    /// The fields by which a request asks for reasoning.
    fn reasoning_switches(&self) -> &'static [&'static str];

    fn encoder(&self, info: ReplyInfo) -> Box<dyn Encoder>;

    /// Writes an unstreamed reply.
    fn write_reply(&self, reply: &Reply, info: &mut ReplyInfo) -> String;

    /// The body of an error reply.
    fn write_error(&self, error: &Error) -> String;

    /// Whether a backend's error body on this route is known to be in another wire's shape.
    fn is_foreign_error(&self, _body: Json) -> bool {
        false
    }

    /// What this wire's clients look for in an error, to know that the window is full.
    fn overflow_words(&self) -> &'static str;

    /// Whether a streaming client is to get that error as an event.
    fn streams_overflow(&self) -> bool {
        false
    }

    /// Whether a call's arguments are text here, so that even broken ones can be delivered.
    fn takes_any_arguments(&self) -> bool;

    fn needs_call_ids(&self) -> bool {
        true
    }

    /// Whether a reply repeats parts of the request.
    fn echoes_request(&self) -> bool {
        false
    }

    /// Whether a stream can give a call's arguments in pieces.
    fn streams_arguments(&self) -> bool {
        true
    }
}

pub struct Written {
    pub body: String,
    /// The settings that this wire has no place for.
    pub left_out: Vec<String>,
}

/// Reads one answer of a backend. What it cannot read gives `None`.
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
