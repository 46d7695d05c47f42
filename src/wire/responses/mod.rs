//! OpenAI's Responses.

mod decode;
mod encode;
mod items;
mod message;
mod request;
mod sequence;

use super::request::subset;
use super::{Chat, Decoder, Edit, Encoder, Framing, Message, Protocol, Setup, View, Whole, Wire};
use crate::json::Object;

const USAGE: [&str; 2] = ["input_tokens", "output_tokens"];

pub struct Responses;

impl Protocol for Responses {
    fn path(&self) -> &'static str {
        "/v1/responses"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn decoder(&self, setup: &Setup) -> Box<dyn Decoder> {
        Box::new(decode::ResponsesDecoder::new(setup.max_tokens))
    }
}

impl Wire for Responses {
    fn name(&self) -> &'static str {
        "responses"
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
        if let Some(field) =
            ["previous_response_id", "conversation"].into_iter().find(|key| !request.get(key).is_null())
        {
            return Err(field);
        }
        Ok(subset(request, &["temperature", "top_p"])
            .maybe("max_tokens", request.get("max_output_tokens").present()))
    }

    fn encoder(&self, setup: Setup) -> Box<dyn Encoder> {
        Box::new(encode::ResponsesEncoder::new(setup))
    }

    fn whole(&self, reply: &Whole, setup: &Setup) -> String {
        items::whole(reply, setup)
    }

    fn error(&self, status: u16, message: &str) -> String {
        Chat.error(status, message)
    }
}
