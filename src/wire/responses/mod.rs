//! OpenAI's Responses.

mod common;
mod decode;
mod encode;
mod items;
mod message;
mod output;
mod relay;
mod reply;
mod request_in;
mod request_out;
mod sequence;

pub use request_in::referenced_item;
use serde_json::{Value, json};

use super::chat;
use super::protocol::{BackendWire, Capabilities, ClientWire, Decoder, Encoder, ReplyInfo, WireId, Written};
use super::sample::{self, Sample};
use super::stream::framing::Framing;
use crate::conversation::{CallHeader, Dialect, Error, Reply, Request, RequestSummary, Unsupported};
use crate::json::{Json, Object, object};

pub struct Responses;

impl BackendWire for Responses {
    fn id(&self) -> WireId {
        WireId::Responses
    }

    fn path(&self) -> &'static str {
        "/v1/responses"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
        request_out::write(request, dialect)
    }

    fn respell<'a>(&self, name: &'a str, value: Json<'a>) -> Option<Object<'a>> {
        Some(match name {
            "max_tokens" | "max_completion_tokens" => object! { "max_output_tokens": value },
            "reasoning_effort" => object! { "reasoning": object! { "effort": value } },
            "verbosity" => object! { "text": object! { "verbosity": value } },
            _ => Object::default().with(name, value),
        })
    }

    fn decoder(&self, max_tokens: Option<u64>) -> Box<dyn Decoder> {
        Box::new(decode::ResponsesDecoder::new(max_tokens))
    }
}

impl ClientWire for Responses {
    fn id(&self) -> WireId {
        WireId::Responses
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            framing: Framing::Events,
            path_prefix: None,
            history_field: None,
            reasoning_switches: &["reasoning"],
            overflow_message: chat::common::OVERFLOW,
            // Codex compacts only on a `response.failed` event.
            streams_overflow: true,
            takes_any_arguments: true,
            streams_arguments: true,
            needs_lone_error: false,
            needs_call_ids: true,
            counts_on_request: false,
            echoes_request: true,
            stores_replies: true,
        }
    }

    fn backend_side(&self) -> Option<&'static dyn BackendWire> {
        Some(&Self)
    }

    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a> {
        request_in::summary(body)
    }

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a> {
        request_in::read(body)
    }

    fn encoder(&self, info: ReplyInfo) -> Box<dyn Encoder> {
        Box::new(encode::ResponsesEncoder::new(info))
    }

    fn write_reply(&self, reply: &Reply, info: &mut ReplyInfo) -> String {
        reply::write(reply, info)
    }

    fn write_error(&self, error: &Error) -> String {
        chat::common::error(error)
    }

    fn sample_request(&self, sample: &Sample) -> (String, Value) {
        let input = sample.messages(|call, result| {
            let CallHeader { id, name, .. } = &call.header;
            [
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": call.arguments}),
                json!({"type": "function_call_output", "call_id": id, "output": result}),
            ]
        });
        let mut tool = sample.function("parameters");
        tool["type"] = "function".into();
        let request = json!({
            "model": sample.model, "stream": true, "max_output_tokens": sample::MAX_TOKENS, "temperature": 0,
            "input": input, "tools": [tool],
        });
        (self.path().into(), request)
    }

    fn reply_decoder(&self) -> Box<dyn Decoder> {
        self.decoder(None)
    }
}
