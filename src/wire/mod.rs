//! The protocols. Each has a client side, which reads a request and encodes events, and a backend side,
//! which writes a request and decodes frames. Between them lies only [`conversation`](crate::conversation).
//!
//! Decoders repair what is off-spec. Encoders only write: they know nothing of rounds or of held calls,
//! and are right with no frame at all.

mod chat;
mod collector;
mod decoder;
mod fields;
mod gemini;
mod lost_fields;
mod messages;
mod ollama;
mod protocol;
mod raw;
mod responses;
mod sample;
mod stream;

pub use chat::Chat;
pub use collector::Collector;
pub use decoder::{Read, StreamDecoder};
pub use fields::read_tool;
pub use lost_fields::lost_fields;
pub use messages::Messages;
pub use ollama::{Ollama, discovery};
pub use protocol::{BackendWire, ClientWire, Decoded, Encoder, ReplyInfo, WireId};
pub use raw::{Completions, Generate};
pub use responses::{Responses, referenced_item};
pub use sample::Sample;
pub use stream::framing::{Framer, Framing};
pub use stream::write::event as write_event;

use crate::json::Json;

pub static CLIENT_WIRES: &[&dyn ClientWire] = &[&Chat, &Ollama, &Messages, &Responses, &gemini::Gemini];
static BACKEND_WIRES: &[&dyn BackendWire] = &[&Chat, &Ollama, &Messages, &Responses, &Completions, &Generate];

/// Every backend serves chat completions.
pub static COMMON_WIRE: &dyn BackendWire = &Chat;

pub fn backend_wire(id: WireId) -> Option<&'static dyn BackendWire> {
    BACKEND_WIRES.iter().copied().find(|wire| wire.id() == id)
}

pub fn backend_wire_at(path: &str) -> Option<&'static dyn BackendWire> {
    BACKEND_WIRES.iter().copied().find(|wire| wire.path() == path)
}

/// The client wire whose route this is.
pub fn for_path(path: &str) -> Option<&'static dyn ClientWire> {
    CLIENT_WIRES.iter().copied().find(|wire| wire.serves(path))
}

/// The wire in whose shape an error on this path is expected.
pub fn for_errors(path: &str) -> &'static dyn ClientWire {
    let owns = |wire: &&dyn ClientWire| {
        let has_prefix = |prefix| path.trim_start_matches("/v1").starts_with(prefix);
        wire.capabilities().path_prefix.is_some_and(has_prefix)
            || wire.serves(path)
            || wire.counts_tokens_at(path)
    };
    CLIENT_WIRES.iter().copied().find(owns).unwrap_or(&Chat)
}

/// The wire that a request of unknown origin is written in.
pub fn for_request(request: Json) -> &'static dyn ClientWire {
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

#[cfg(test)]
mod tests;
