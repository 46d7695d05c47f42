//! The client's side of a turn: what it asks, and what it reads in the reply.

use serde_json::{Value, json};

use crate::conversation::{Finish, Reply};
use crate::wire::{self, Chat, ClientWire, Messages, Ollama, Read, Responses, StreamDecoder};

pub const TOOL: &str = "save";
pub const LIMIT: u64 = 8000;
/// The one property of the response format.
pub const FORMAT_KEY: &str = "verdict";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Chat,
    Ollama,
    Messages,
    Responses,
    Gemini,
}

#[derive(Debug, Default, PartialEq)]
pub struct Received {
    pub text: String,
    pub reasoning: String,
    /// Each call's name and arguments.
    pub calls: Vec<(String, String)>,
    pub finishes: Vec<Finish>,
    pub endings: Vec<Ending>,
    pub goes_on_after_ending: bool,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Terminator,
    ErrorEvent,
    /// An error status and its words, in place of a reply.
    Refusal(u16, String),
}

impl Client {
    pub const ALL: &[Self] = &[Self::Chat, Self::Ollama, Self::Messages, Self::Responses, Self::Gemini];

    pub fn wire(self) -> &'static dyn ClientWire {
        match self {
            Self::Chat => &Chat,
            Self::Ollama => &Ollama,
            Self::Messages => &Messages,
            Self::Responses => &Responses,
            Self::Gemini => wire::for_path("/v1/models/m:generateContent").unwrap(),
        }
    }

    /// One question, and one tool.
    pub fn request(self, is_streamed: bool) -> Value {
        let properties =
            json!({"count": {"type": "integer"}, "mark": {"type": "string"}, "body": {"type": "string"}});
        let schema = json!({"type": "object", "properties": properties, "required": ["count"], "additionalProperties": false});
        let (key, tool) = match self {
            Self::Chat | Self::Ollama => {
                ("messages", json!({"type": "function", "function": {"name": TOOL, "parameters": schema}}))
            }
            Self::Messages => ("messages", json!({"name": TOOL, "input_schema": schema})),
            Self::Responses => ("input", json!({"type": "function", "name": TOOL, "parameters": schema})),
            Self::Gemini => {
                let tools =
                    json!([{"functionDeclarations": [{"name": TOOL, "parametersJsonSchema": schema}]}]);
                return json!({"contents": [{"role": "user", "parts": [{"text": "Go."}]}], "tools": tools});
            }
        };
        json!({"model": "m", "stream": is_streamed, key: [{"role": "user", "content": "Go."}], "tools": [tool]})
    }

    /// The request as the route gives it to a turn.
    pub fn normalise(self, request: &str, is_streamed: bool) -> String {
        let path = if is_streamed {
            "/v1/models/m:streamGenerateContent?alt=sse"
        } else {
            "/v1/models/m:generateContent"
        };
        self.wire().normalise((&http::Uri::from_static(path)).into(), request.into()).unwrap()
    }

    pub fn add_limit(self, request: &mut Value) {
        match self {
            Self::Chat | Self::Messages => request["max_tokens"] = LIMIT.into(),
            Self::Ollama => request["options"] = json!({"num_predict": LIMIT}),
            Self::Responses => request["max_output_tokens"] = LIMIT.into(),
            Self::Gemini => request["generationConfig"]["maxOutputTokens"] = LIMIT.into(),
        }
    }

    pub fn add_format(self, request: &mut Value) {
        let schema = json!({"type": "object", "properties": {FORMAT_KEY: {"type": "string"}}});
        let (key, format) = match self {
            Self::Chat => (
                "response_format",
                json!({"type": "json_schema", "json_schema": {"name": "f", "schema": schema}}),
            ),
            Self::Ollama => ("format", schema),
            Self::Gemini => return request["generationConfig"]["responseJsonSchema"] = schema,
            Self::Messages => ("output_config", json!({"format": {"type": "json_schema", "schema": schema}})),
            Self::Responses => {
                ("text", json!({"format": {"type": "json_schema", "name": "f", "schema": schema}}))
            }
        };
        request[key] = format;
    }

    pub fn read(self, bytes: &[u8], is_streamed: bool) -> Received {
        let (mut received, mut reply) = (Received::default(), Reply::default());
        let mut add = |read: Read| match read {
            Read::Event(event) => {
                received.goes_on_after_ending |= !received.endings.is_empty();
                received.finishes.extend(event.deltas.iter().filter_map(|delta| delta.finish));
                received.endings.extend(event.is_last.then_some(Ending::Terminator));
                reply.add(&event);
            }
            // Responses says one error twice: in an `error` event, and then in the failed response.
            Read::Error(report) if self == Self::Responses && report.get("type").is("error") => {}
            Read::Error(_) => received.endings.push(Ending::ErrorEvent),
            Read::Comment(_) => {}
            Read::Unreadable(_) | Read::Damaged => panic!("unreadable: {}", String::from_utf8_lossy(bytes)),
        };
        let mut decoder = StreamDecoder::for_client(self.wire(), usize::MAX);
        if is_streamed {
            decoder.feed(bytes, &mut add).unwrap();
            // Gemini's error is no event, and has no blank line after it.
            if self == Self::Gemini {
                assert!(decoder.end(add).is_empty());
            }
            assert_eq!(decoder.held_bytes(), 0, "the reply ends inside a frame");
        } else {
            add(decoder.whole(bytes));
        }
        let choice = reply.first_choice().clone();
        let calls = choice.calls.into_iter().map(|call| (call.header.name, call.arguments)).collect();
        Received { text: choice.text, reasoning: choice.reasoning, calls, ..received }
    }
}

impl Received {
    pub fn refusal(status: u16, words: &str) -> Self {
        Self { endings: vec![Ending::Refusal(status, words.into())], ..Self::default() }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.endings[..], [Ending::Refusal(..)])
    }

    pub fn ends_well(&self) -> bool {
        self.endings == [Ending::Terminator]
            && matches!(self.finishes.last(), Some(Finish::Stop | Finish::Calls))
    }

    pub fn has_call(&self, mark: &str) -> bool {
        self.calls.iter().any(|(_, arguments)| arguments.contains(mark))
    }
}
