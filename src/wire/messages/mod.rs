//! Anthropic's Messages.

mod blocks;
mod decode;
mod encode;
mod request;

use super::request::subset;
use super::{Decoder, Edit, Encoder, Framing, Message, Protocol, Setup, View, Whole, Wire};
use crate::json::{Json, Object, object};

const USAGE: [&str; 2] = ["input_tokens", "output_tokens"];

pub struct Messages;

impl Protocol for Messages {
    fn path(&self) -> &'static str {
        "/v1/messages"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn decoder(&self, _: &Setup) -> Box<dyn Decoder> {
        Box::<decode::MessagesDecoder>::default()
    }
}

impl Wire for Messages {
    fn name(&self) -> &'static str {
        "messages"
    }

    fn view<'a>(&self, request: &'a Object) -> View<'a> {
        request::view(request)
    }

    fn history<'a>(&self, request: &'a Object) -> Vec<Message<'a>> {
        request::history(request)
    }

    fn rewrite(&self, request: &Object, edit: &Edit) -> String {
        request::rewrite(request, edit)
    }

    fn sampling<'a>(&self, request: &'a Object) -> Result<Object<'a>, &'static str> {
        let sampling = subset(request, &["max_tokens", "temperature", "top_p", "top_k"]);
        Ok(sampling.maybe("stop", request.get("stop_sequences").present()))
    }

    fn encoder(&self, setup: Setup) -> Box<dyn Encoder> {
        Box::new(encode::MessagesEncoder::new(setup))
    }

    fn whole(&self, reply: &Whole, setup: &Setup) -> String {
        blocks::whole(reply, setup)
    }

    fn error(&self, status: u16, message: &str) -> String {
        let kind = match status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            503 => "overloaded_error",
            ..500 => "invalid_request_error",
            _ => "api_error",
        };
        object! { "type": "error", "error": object! { "type": kind, "message": message } }.to_string()
    }

    /// llama.cpp answers this route in the chat wire's shape, which its numeric code gives away.
    fn is_foreign_error(&self, body: Json) -> bool {
        let [kind, error] = body.pick(["type", "error"]);
        kind.is_null() && error.get("code").number().is_some()
    }
}
