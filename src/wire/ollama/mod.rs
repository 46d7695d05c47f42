//! Ollama's own `/api/chat`.

pub(super) mod common;
mod decode;
pub mod discovery;
mod encode;
mod request;
pub mod window;

use super::framing::Framing;
use super::protocol::{BackendWire, Decoder, Encoder, ReplyInfo, Wire, Written};
use crate::conversation::{Dialect, Error, Reply, Request, RequestSummary, Unsupported};
use crate::json::Object;

pub struct Ollama;

impl BackendWire for Ollama {
    fn name(&self) -> &'static str {
        "ollama"
    }

    fn path(&self) -> &'static str {
        "/api/chat"
    }

    fn framing(&self) -> Framing {
        Framing::Lines
    }

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
        request::write(request, dialect)
    }

    fn decoder(&self, max_tokens: Option<u64>) -> Box<dyn Decoder> {
        Box::new(decode::OllamaDecoder { max_tokens, ..Default::default() })
    }
}

impl Wire for Ollama {
    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a> {
        request::summary(body)
    }

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a> {
        request::read(body)
    }

    fn reasoning_switches(&self) -> &'static [&'static str] {
        &["think"]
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

    fn overflow_words(&self) -> &'static str {
        common::OVERFLOW
    }

    fn takes_any_arguments(&self) -> bool {
        false
    }

    fn needs_call_ids(&self) -> bool {
        false
    }

    fn streams_arguments(&self) -> bool {
        false
    }
}
