//! OpenAI's chat completions.

pub(super) mod common;
mod decode;
mod encode;
mod pieces;
mod reply;
pub(super) mod request_in;
pub(super) mod request_out;

use serde_json::Value;

use super::protocol::{BackendWire, Capabilities, ClientWire, Decoder, Encoder, ReplyInfo, WireId, Written};
use super::sample::{self, Sample};
use super::stream::framing::Framing;
use crate::conversation::{Dialect, Error, Reply, Request, RequestSummary, Unsupported};
use crate::json::{Json, Object};

pub struct Chat;

impl BackendWire for Chat {
    fn id(&self) -> WireId {
        WireId::Chat
    }

    fn path(&self) -> &'static str {
        "/v1/chat/completions"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
        Ok(request_out::write(request, dialect))
    }

    fn respell<'a>(&self, name: &'a str, value: Json<'a>) -> Option<Object<'a>> {
        let mut fields = Object::default();
        if common::LIMIT_KEYS.contains(&name) {
            // Either key is the limit, and a request must not have both.
            fields = common::LIMIT_KEYS.iter().fold(fields, |fields, key| fields.with(key, Json::NULL));
        }
        Some(fields.with(name, value))
    }

    fn decoder(&self, _: Option<u64>) -> Box<dyn Decoder> {
        Box::<decode::ChatDecoder>::default()
    }
}

impl ClientWire for Chat {
    fn id(&self) -> WireId {
        WireId::Chat
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            framing: Framing::Events,
            path_prefix: None,
            history_field: Some("messages"),
            reasoning_switches: &["reasoning_effort", "reasoning"],
            overflow_message: common::OVERFLOW,
            streams_overflow: false,
            takes_any_arguments: true,
            streams_arguments: true,
            needs_lone_error: false,
            needs_call_ids: true,
            counts_on_request: true,
            echoes_request: false,
            stores_replies: false,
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
        Box::new(encode::ChatEncoder::new(info))
    }

    fn write_reply(&self, reply: &Reply, info: &mut ReplyInfo) -> String {
        reply::write(reply, info)
    }

    fn write_error(&self, error: &Error) -> String {
        common::error(error)
    }

    fn sample_request(&self, sample: &Sample) -> (String, Value) {
        let mut request = sample.chat_request(|call| call.arguments.clone().into());
        request["max_tokens"] = sample::MAX_TOKENS.into();
        request["temperature"] = 0.into();
        (self.path().into(), request)
    }

    fn reply_decoder(&self) -> Box<dyn Decoder> {
        self.decoder(None)
    }
}
