//! What an agent needs, on each wire: a streamed call, its result, and an answer.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::OwnProxy;
use super::trial::{DESCRIPTION, NAME, PATIENCE, QUESTION, SCHEMA, with_progress};
use crate::conversation::{Call, Choice, Reply};
use crate::wire::{Read, StreamDecoder, Wire, error_text};

const RESULT: &str = "19 degrees and sunny";

#[derive(Serialize)]
pub struct WireTrial {
    wire: &'static str,
    /// The wire that the backend was asked in, if that is another.
    translated_to: Option<&'static str>,
    call: bool,
    answer: bool,
    pub error: Option<String>,
}

impl WireTrial {
    pub async fn run(proxy: &OwnProxy, wire: &'static dyn Wire, model: &str) -> Self {
        let mut trial =
            Self { wire: wire.name(), translated_to: None, call: false, answer: false, error: None };
        let label = format!("Trying a streamed call and an answer on {}", wire.path());
        trial.error = with_progress(&label, trial.play(proxy, wire, model)).await.err();
        let mut turns = proxy.proxy.recent_turns.recent().into_iter();
        trial.translated_to =
            turns.find(|turn| turn.record.wire == wire.name()).and_then(|turn| turn.record.backend_wire);
        trial
    }

    async fn play(&mut self, proxy: &OwnProxy, wire: &dyn Wire, model: &str) -> Result<(), String> {
        let first = ask(proxy, wire, request(wire, model, None)).await?;
        let Some(call) = first.calls.first() else { return Ok(()) };
        self.call = true;
        let second = ask(proxy, wire, request(wire, model, Some(call))).await?;
        self.answer = second.calls.is_empty() && !second.text.trim().is_empty();
        Ok(())
    }
}

async fn ask(proxy: &OwnProxy, wire: &dyn Wire, request: Value) -> Result<Choice, String> {
    let asking = proxy.client.fetch(wire.path(), proxy.headers.clone(), Some(request.to_string()), PATIENCE);
    let (status, body) = asking.await.map_err(|error| error.message)?;
    if !status.is_success() {
        return Err(format!("status {}: {}", status.as_u16(), error_text(body.as_bytes())));
    }
    let (mut reply, mut error) = (Reply::default(), None);
    _ = StreamDecoder::new(wire, None, body.len()).feed(body.as_bytes(), |read| match read {
        Read::Event(event) => reply.add(&event),
        Read::Error(report) => error = Some(error_text(report.raw().as_bytes())),
        _ => {}
    });
    error.map_or(Ok(reply.choices.into_iter().next().unwrap_or_default()), Err)
}

/// The question as a client of this wire writes it, and then the `call` with its result.
fn request(wire: &dyn Wire, model: &str, call: Option<&Call>) -> Value {
    let parsed = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let (id, name, arguments) =
        call.map_or(("", "", ""), |call| (&call.header.id, &call.header.name, &call.arguments));
    let function = json!({"name": NAME, "description": DESCRIPTION, "parameters": parsed(SCHEMA)});
    let chat_history = |arguments: Value| {
        let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        [
            json!({"role": "assistant", "content": "", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": id, "content": RESULT}),
        ]
    };
    let (mut request, key, history) = match wire.name() {
        "messages" => (
            json!({"max_tokens": 1024, "temperature": 0, "tools": [{"name": NAME, "description": DESCRIPTION, "input_schema": parsed(SCHEMA)}]}),
            "messages",
            [
                json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": parsed(arguments)}]}),
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": RESULT}]}),
            ],
        ),
        "responses" => (
            json!({"max_output_tokens": 1024, "temperature": 0, "tools": [{"type": "function", "name": NAME, "description": DESCRIPTION, "parameters": parsed(SCHEMA)}]}),
            "input",
            [
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
                json!({"type": "function_call_output", "call_id": id, "output": RESULT}),
            ],
        ),
        "ollama" => (
            json!({"options": {"num_predict": 1024, "temperature": 0}, "tools": [{"type": "function", "function": function}]}),
            "messages",
            chat_history(parsed(arguments)),
        ),
        _ => (
            json!({"max_tokens": 1024, "temperature": 0, "tools": [{"type": "function", "function": function}]}),
            "messages",
            chat_history(arguments.into()),
        ),
    };
    let question = json!({"role": "user", "content": QUESTION});
    request[key] = [question].into_iter().chain(history.into_iter().filter(|_| call.is_some())).collect();
    (request["model"], request["stream"]) = (model.into(), true.into());
    request
}

impl fmt::Display for WireTrial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match (&self.error, self.call, self.answer) {
            (Some(error), true, _) => &format!("a call, and then {error}"),
            (Some(error), false, _) => error,
            (None, false, _) => "no call",
            (None, true, false) => "a call, but no answer after its result",
            (None, true, true) => "a call, a result and an answer",
        };
        let translated =
            self.translated_to.map(|wire| format!(" (translated to {wire})")).unwrap_or_default();
        write!(formatter, "{:<18}{outcome}{translated}", format!("{}:", self.wire))
    }
}
