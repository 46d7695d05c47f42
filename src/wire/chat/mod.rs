//! OpenAI's chat completions.

pub(super) mod common;
mod decode;
mod encode;
mod pieces;
pub(super) mod read_request;
mod reply;
pub(super) mod write_request;

use super::framing::Framing;
use super::protocol::{BackendWire, Decoder, Encoder, ReplyInfo, Wire, Written};
use crate::conversation::{Dialect, Error, Reply, Request, RequestSummary, Unsupported};
use crate::json::Object;

pub struct Chat;

impl BackendWire for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn path(&self) -> &'static str {
        "/v1/chat/completions"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
        Ok(write_request::write(request, dialect))
    }

    fn decoder(&self, _: Option<u64>) -> Box<dyn Decoder> {
        Box::<decode::ChatDecoder>::default()
    }
}

impl Wire for Chat {
    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a> {
        read_request::summary(body)
    }

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a> {
        read_request::read(body)
    }

    fn reasoning_switches(&self) -> &'static [&'static str] {
        &["reasoning_effort", "reasoning"]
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

    fn overflow_words(&self) -> &'static str {
        common::OVERFLOW
    }

    fn takes_any_arguments(&self) -> bool {
        true
    }
}
