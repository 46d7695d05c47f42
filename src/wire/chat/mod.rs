//! OpenAI's chat completions.

mod decode;
mod encode;
pub(super) mod request;

pub(super) use decode::{finish, fragment};

use super::request::subset;
use super::{Decoder, Edit, Encoder, Framing, Message, Protocol, Setup, View, Whole, Wire};
use crate::json::{Json, Object, object};

pub(super) const DONE: &str = "[DONE]";
pub(super) const USAGE: [&str; 2] = ["prompt_tokens", "completion_tokens"];

pub struct Chat;

impl Protocol for Chat {
    fn path(&self) -> &'static str {
        "/v1/chat/completions"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn decoder(&self, _: &Setup) -> Box<dyn Decoder> {
        Box::new(decode::ChatDecoder)
    }
}

impl Wire for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn view<'a>(&self, request: &'a Object) -> View<'a> {
        request::view(request)
    }

    fn history<'a>(&self, request: &'a Object) -> Vec<Message<'a>> {
        request.get("messages").items().map(request::message).collect()
    }

    fn rewrite(&self, request: &Object, edit: &Edit) -> String {
        request::rewrite(request, edit)
    }

    fn sampling<'a>(&self, request: &'a Object) -> Result<Object<'a>, &'static str> {
        if request.get("n").number().is_some_and(|n| n > 1) {
            return Err("n");
        }
        if let Some(field) = ["logprobs", "audio"]
            .into_iter()
            .find(|key| request.get(key).present().is_some_and(|v| !v.is_false()))
        {
            return Err(field);
        }
        let samplers = ["temperature", "top_p", "top_k", "min_p", "seed", "stop", "logit_bias"];
        let penalties = ["presence_penalty", "frequency_penalty", "repeat_penalty", "repetition_penalty"];
        let sampling = subset(request, &[&samplers[..], &penalties].concat());
        Ok(sampling.maybe("max_tokens", request::max_tokens(request)))
    }

    fn encoder(&self, setup: Setup) -> Box<dyn Encoder> {
        Box::new(encode::ChatEncoder::new(setup))
    }

    fn whole(&self, reply: &Whole, setup: &Setup) -> String {
        encode::whole(reply, setup)
    }

    fn error(&self, status: u16, message: &str) -> String {
        let kind = match status {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            ..500 => "invalid_request_error",
            _ => "server_error",
        };
        let error = object! { "message": message, "type": kind, "param": Json::NULL, "code": Json::NULL };
        object! { "error": error }.to_string()
    }
}
