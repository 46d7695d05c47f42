//! Anthropic's Messages.

mod common;
mod decode;
mod encode;
mod reply;
mod request_in;
mod request_out;
mod search;

use serde_json::{Value, json};

use super::protocol::{BackendWire, Capabilities, ClientWire, Decoder, Encoder, ReplyInfo, WireId, Written};
use super::sample::{self, Sample};
use super::stream::framing::Framing;
use crate::conversation::{CallHeader, Dialect, Error, Reply, Request, RequestSummary, Unsupported, Usage};
use crate::json::{Json, Object, array, object};

pub struct Messages;

impl BackendWire for Messages {
    fn id(&self) -> WireId {
        WireId::Messages
    }

    fn path(&self) -> &'static str {
        "/v1/messages"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn write_request(&self, request: &Request, _: &Dialect) -> Result<Written, Unsupported> {
        request_out::write(request)
    }

    fn respell<'a>(&self, name: &'a str, value: Json<'a>) -> Option<Object<'a>> {
        Some(match name {
            // This wire requires a limit.
            "max_tokens" | "max_completion_tokens" => object! { "max_tokens": value.present()? },
            "stop" if value.is_string() => object! { "stop_sequences": array([value]) },
            "stop" => object! { "stop_sequences": value },
            "reasoning_effort" if value.is("none") => {
                object! { "thinking": object! { "type": "disabled", "budget_tokens": Json::NULL, "display": Json::NULL } }
            }
            "reasoning_effort" => object! { "output_config": object! { "effort": value } },
            _ => Object::default().with(name, value),
        })
    }

    fn decoder(&self, _: Option<u64>) -> Box<dyn Decoder> {
        Box::<decode::MessagesDecoder>::default()
    }

    fn needs_limit(&self) -> bool {
        true
    }

    fn input_tokens(&self, usage: Usage) -> Option<u64> {
        usage.uncached()
    }
}

impl ClientWire for Messages {
    fn id(&self) -> WireId {
        WireId::Messages
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            framing: Framing::Events,
            path_prefix: Some("/messages"),
            history_field: Some("messages"),
            reasoning_switches: &["thinking"],
            overflow_message: common::OVERFLOW,
            streams_overflow: false,
            takes_any_arguments: false,
            streams_arguments: true,
            needs_lone_error: false,
            needs_call_ids: true,
            counts_on_request: false,
            echoes_request: false,
            stores_replies: false,
        }
    }

    fn backend_side(&self) -> Option<&'static dyn BackendWire> {
        Some(&Self)
    }

    fn counts_tokens_at(&self, path: &str) -> bool {
        path.strip_suffix("/count_tokens").is_some_and(|path| self.serves(path))
    }

    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a> {
        request_in::summary(body)
    }

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a> {
        request_in::read(body)
    }

    fn encoder(&self, info: ReplyInfo) -> Box<dyn Encoder> {
        Box::new(encode::MessagesEncoder::new(info))
    }

    fn write_reply(&self, reply: &Reply, info: &mut ReplyInfo) -> String {
        reply::write(reply, info)
    }

    fn write_error(&self, error: &Error) -> String {
        common::error(error)
    }

    /// llama.cpp answers this route in the chat wire's shape, which its numeric code gives away.
    fn is_foreign_error(&self, body: Json) -> bool {
        let [kind, error] = body.pick(["type", "error"]);
        kind.is_null() && error.get("code").number().is_some()
    }

    fn sample_request(&self, sample: &Sample) -> (String, Value) {
        let messages = sample.messages(|call, result| {
            let CallHeader { id, name, .. } = &call.header;
            let call =
                json!({"type": "tool_use", "id": id, "name": name, "input": sample::parsed_arguments(call)});
            let result = json!({"type": "tool_result", "tool_use_id": id, "content": result});
            [json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]
        });
        let request = json!({
            "model": sample.model, "stream": true, "max_tokens": sample::MAX_TOKENS, "temperature": 0,
            "messages": messages, "tools": [sample.function("input_schema")],
        });
        (self.path().into(), request)
    }

    fn reply_decoder(&self) -> Box<dyn Decoder> {
        self.decoder(None)
    }
}
