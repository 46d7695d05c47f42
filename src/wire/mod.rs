//! The client protocols: where each keeps tools, text, calls, endings and errors.
//!
//! A [`Wire`] has three parts. Its *view* reads a request and rewrites it. Its *decoder* turns a
//! backend's frames into neutral [`Event`]s, which keep their original bytes. Its *encoder* lives
//! for the whole client reply, however many backend rounds that takes, and writes those events out:
//! as they came if nothing changed, and otherwise with every other field kept.

mod chat;
mod event;
mod frame;
mod history;
mod messages;
mod ollama;
pub mod raw;
mod reader;
mod request;
mod responses;
mod search;
mod shape;
mod whole;

use std::sync::Arc;

pub use chat::Chat;
use event::error_message;
pub use event::{Call, Delta, Event, Finish, Fragment, Usage};
pub use frame::Framing;
pub use history::{Message, Part, PastCall, PastResult, Role};
pub use messages::Messages;
pub use ollama::Ollama;
pub use reader::{Read, Reader};
pub use request::{Choice, Declaration, Edit, Format, Need, Offer, View};
pub use responses::Responses;
pub use search::{Action, Failure, Search, SearchRequest, Source, Terms};
pub use whole::Collector;
use whole::Whole;

use crate::json::{Json, Object};

/// OpenAI's limit on `n`. Choices past it pass unread.
pub const MOST_CHOICES: usize = 128;

/// How much blank text may wait for real text to give it a block.
const MOST_BLANK: usize = 64 << 10;

pub static WIRES: [&dyn Wire; 4] = [&Chat, &Ollama, &Messages, &Responses];

/// The wire whose route this is. The `/v1` routes are also known without that prefix.
pub fn for_path(path: &str) -> Option<&'static dyn Wire> {
    WIRES.into_iter().find(|wire| wire.path() == path || wire.path().strip_prefix("/v1") == Some(path))
}

/// The wire in whose shape an error on this path is expected.
pub fn for_errors(path: &str) -> &'static dyn Wire {
    match path.trim_start_matches("/v1") {
        path if path.starts_with("/api/") => &Ollama,
        path if path.starts_with("/messages") => &Messages,
        _ => &Chat,
    }
}

/// The wire that a request of unknown origin is written in.
pub fn for_request(request: Json) -> &'static dyn Wire {
    let [messages, functions, system, tools] = request.pick(["messages", "functions", "system", "tools"]);
    match messages.or(functions).present() {
        // This wire reads a list of tools in any spelling.
        None => &Responses,
        Some(_) if !system.is_null() || tools.items().any(|tool| tool.get("input_schema").is_object()) => {
            &Messages
        }
        Some(_) => &Chat,
    }
}

/// The message in an error body, cut to a length fit for a log line.
pub fn error_text(body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let message = error_message(Json::new(&body));
    message[..message.floor_char_boundary(1000)].to_owned()
}

/// A backend's error body in the client's wire, unless it can pass as it is.
pub fn mend_error(wire: &dyn Wire, status: u16, body: &[u8], is_foreign: bool) -> Option<String> {
    let is_foreign =
        is_foreign || str::from_utf8(body).is_ok_and(|body| wire.is_foreign_error(Json::new(body)));
    (is_foreign && status >= 400).then(|| wire.error(status, &error_text(body)))
}

/// A protocol that a backend answers in.
pub trait Protocol: Sync {
    fn path(&self) -> &'static str;

    fn framing(&self) -> Framing;

    fn decoder(&self, setup: &Setup) -> Box<dyn Decoder>;
}

/// A protocol that a client speaks too.
pub trait Wire: Protocol {
    /// The name in logs and metrics.
    fn name(&self) -> &'static str;

    fn view<'a>(&self, request: &'a Object) -> View<'a>;

    /// The conversation, with the system text as its first message.
    fn history<'a>(&self, request: &'a Object) -> Vec<Message<'a>>;

    fn rewrite(&self, request: &Object, edit: &Edit) -> String;

    /// The sampling settings, under the names of OpenAI's text completions, or else the name of a
    /// field that a raw prompt cannot honour.
    fn sampling<'a>(&self, request: &'a Object) -> Result<Object<'a>, &'static str>;

    fn encoder(&self, setup: Setup) -> Box<dyn Encoder>;

    /// Writes an unstreamed reply.
    fn whole(&self, reply: &Whole, setup: &Setup) -> String;

    /// The body of an error reply.
    fn error(&self, status: u16, message: &str) -> String;

    /// Whether a backend's error body on this route is known to be in another wire's shape.
    fn is_foreign_error(&self, _body: Json) -> bool {
        false
    }
}

/// Reads one backend round. What it cannot read gives `None`.
pub trait Decoder: Send {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Event<'a>>;

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Event<'a>>;

    /// What the decoder had kept back, when the stream ends.
    fn end(&mut self) -> Option<Event<'static>> {
        None
    }
}

/// Writes one client reply.
pub trait Encoder: Send {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>);

    /// The events from here on are another backend round's.
    fn next_round(&mut self);

    /// Shows a search that the proxy ran.
    fn search(&mut self, search: &Search, out: &mut Vec<u8>);

    /// Writes something that resets a client's idle timer and says nothing.
    fn heartbeat(&mut self, out: &mut Vec<u8>);

    /// Ends the reply with an error. `source` is the backend's own report of it.
    fn error(&mut self, message: &str, source: Json, out: &mut Vec<u8>);

    /// How much the encoder keeps in order to repeat it at the end.
    fn kept_bytes(&self) -> usize {
        0
    }
}

/// What decoders and encoders need to know of the request.
#[derive(Clone, Default)]
pub struct Setup {
    pub request: Arc<String>,
    pub model: String,
    pub max_tokens: Option<u64>,
    pub is_legacy: bool,
    pub wants_usage: bool,
    /// The backend did not get the request as the client wrote it.
    pub is_rewritten: bool,
    /// Native calls are left out where they come, since the turn will add those that it keeps.
    pub withholds_calls: bool,
}

/// Nine letters and digits: the only form that Mistral's validators take back in a history.
pub fn fresh_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
}

fn prefixed_id(prefix: &str) -> String {
    [prefix, &fresh_id(), &fresh_id()].concat()
}

fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
