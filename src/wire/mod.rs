//! The protocols. Each has a client side, which reads a request and encodes events, and a backend side,
//! which writes a request and decodes frames. Between them lies only [`conversation`](crate::conversation).
//!
//! Decoders repair what is off-spec. Encoders only write: they know nothing of rounds or of held calls,
//! and are right with no frame at all.

mod chat;
mod collector;
mod errors;
mod fields;
mod framing;
mod messages;
mod ollama;
mod protocol;
mod raw;
mod reader;
mod responses;
mod surrogates;
mod template;
mod write;

pub use chat::Chat;
pub use collector::Collector;
pub use errors::{error_code, error_status, error_text};
pub use fields::read_tool;
pub use messages::Messages;
pub use ollama::window::{sets_window, with_window};
pub use ollama::{Ollama, discovery};
pub use protocol::{BackendWire, Decoded, Encoder, ReplyInfo, Wire};
pub use raw::{Completions, Generate};
pub use reader::{Read, StreamDecoder};
pub use responses::Responses;

use crate::json::Json;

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

#[cfg(test)]
mod tests;
