//! Ollama's own `/api/chat`.

pub(super) mod common;
mod decode;
pub mod discovery;
mod encode;
mod request_in;
mod request_out;

use serde_json::{Value, json};

use super::protocol::{BackendWire, Capabilities, ClientWire, Decoder, Encoder, ReplyInfo, WireId, Written};
use super::sample::{self, Sample};
use super::stream::framing::Framing;
use crate::conversation::{Dialect, Error, Reply, Request, RequestSummary, Unsupported};
use crate::json::{Json, Object};

pub struct Ollama;

impl BackendWire for Ollama {
    fn id(&self) -> WireId {
        WireId::Ollama
    }

    fn path(&self) -> &'static str {
        "/api/chat"
    }

    fn framing(&self) -> Framing {
        Framing::Lines
    }

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
        request_out::write(request, dialect)
    }

    fn respell<'a>(&self, name: &'a str, value: Json<'a>) -> Option<Object<'a>> {
        common::respell(name, value)
    }

    fn decoder(&self, max_tokens: Option<u64>) -> Box<dyn Decoder> {
        Box::new(decode::OllamaDecoder { max_tokens, ..Default::default() })
    }
}

impl ClientWire for Ollama {
    fn id(&self) -> WireId {
        WireId::Ollama
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            framing: Framing::Lines,
            path_prefix: Some("/api/"),
            history_field: Some("messages"),
            reasoning_switches: &["think"],
            overflow_message: common::OVERFLOW,
            streams_overflow: false,
            takes_any_arguments: false,
            streams_arguments: false,
            needs_lone_error: false,
            needs_call_ids: false,
            counts_on_request: false,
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
        Box::new(encode::OllamaEncoder::new(info))
    }

    fn write_reply(&self, reply: &Reply, info: &mut ReplyInfo) -> String {
        encode::write_reply(reply, info)
    }

    fn write_error(&self, error: &Error) -> String {
        common::error(error)
    }

    fn sample_request(&self, sample: &Sample) -> (String, Value) {
        let mut request = sample.chat_request(sample::parsed_arguments);
        request["options"] = json!({"num_predict": sample::MAX_TOKENS, "temperature": 0});
        (self.path().into(), request)
    }

    fn reply_decoder(&self) -> Box<dyn Decoder> {
        self.decoder(None)
    }
}
