//! Anthropic's Messages.

mod common;
mod decode;
mod encode;
mod reply;
mod request;
mod search;

use super::framing::Framing;
use super::protocol::{BackendWire, Decoder, Encoder, ReplyInfo, Wire, Written};
use crate::conversation::{Dialect, Error, Reply, Request, RequestSummary, Unsupported, Usage};
use crate::json::{Json, Object};

pub struct Messages;

impl BackendWire for Messages {
    fn name(&self) -> &'static str {
        "messages"
    }

    fn path(&self) -> &'static str {
        "/v1/messages"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn write_request(&self, request: &Request, _: &Dialect) -> Result<Written, Unsupported> {
        request::write(request)
    }

    fn decoder(&self, _: Option<u64>) -> Box<dyn Decoder> {
        Box::<decode::MessagesDecoder>::default()
    }

    fn input_tokens(&self, usage: Usage) -> Option<u64> {
        usage.uncached()
    }
}

impl Wire for Messages {
    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a> {
        request::summary(body)
    }

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a> {
        request::read(body)
    }

    fn reasoning_switches(&self) -> &'static [&'static str] {
        &["thinking"]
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

    fn overflow_words(&self) -> &'static str {
        common::OVERFLOW
    }

    fn takes_any_arguments(&self) -> bool {
        false
    }
}
