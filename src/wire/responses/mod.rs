//! OpenAI's Responses.

mod common;
mod decode;
mod encode;
mod items;
mod message;
mod output;
mod relay;
mod reply;
mod request;
mod sequence;

use super::chat;
use super::framing::Framing;
use super::protocol::{BackendWire, Decoder, Encoder, ReplyInfo, Wire, Written};
use crate::conversation::{Dialect, Error, Reply, Request, RequestSummary, Unsupported};
use crate::json::Object;

pub struct Responses;

impl BackendWire for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn path(&self) -> &'static str {
        "/v1/responses"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
        request::write(request, dialect)
    }

    fn decoder(&self, max_tokens: Option<u64>) -> Box<dyn Decoder> {
        Box::new(decode::ResponsesDecoder::new(max_tokens))
    }
}

impl Wire for Responses {
    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a> {
        request::summary(body)
    }

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a> {
        request::read(body)
    }

    fn reasoning_switches(&self) -> &'static [&'static str] {
        &["reasoning"]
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

    fn echoes_request(&self) -> bool {
        true
    }

    fn overflow_words(&self) -> &'static str {
        chat::common::OVERFLOW
    }

    /// Codex compacts only on a `response.failed` event.
    fn streams_overflow(&self) -> bool {
        true
    }

    fn takes_any_arguments(&self) -> bool {
        true
    }
}
