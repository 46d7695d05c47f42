//! Ollama's own `/api/chat`.

mod encode;

use super::event::{Token, arguments_object};
use super::{
    Declaration, Decoder, Delta, Edit, Encoder, Event, Finish, Format, Framing, Message, Part, PastCall,
    Protocol, Setup, Usage, View, Whole, Wire, chat,
};
use crate::json::{self, Json, Object, Raw, array, object};

pub(super) const USAGE: [&str; 2] = ["prompt_eval_count", "eval_count"];

pub struct Ollama;

impl Protocol for Ollama {
    fn path(&self) -> &'static str {
        "/api/chat"
    }

    fn framing(&self) -> Framing {
        Framing::Lines
    }

    fn decoder(&self, _: &Setup) -> Box<dyn Decoder> {
        Box::new(Self)
    }
}

impl Wire for Ollama {
    fn name(&self) -> &'static str {
        "ollama"
    }

    fn view<'a>(&self, request: &'a Object) -> View<'a> {
        let [max_tokens, context_tokens] =
            request.get("options").pick(["num_predict", "num_ctx"]).map(Json::number);
        let format = request.get("format");
        View {
            model: request.get("model").text(),
            is_streamed: !request.get("stream").is_false(),
            tools: request.get("tools").items().filter_map(Declaration::read).collect(),
            format: if format.is_object() {
                Some(Format::Schema(format))
            } else {
                format.is("json").then_some(Format::Json)
            },
            max_tokens,
            context_tokens,
            ..View::default()
        }
    }

    fn history<'a>(&self, request: &'a Object) -> Vec<Message<'a>> {
        request.get("messages").items().map(chat::request::message).collect()
    }

    fn rewrite(&self, request: &Object, edit: &Edit) -> String {
        let request = edit.tools(request.clone(), |_| false, chat::request::function);
        request
            .with("messages", array(edit.history.iter().map(write)))
            .maybe("format", edit.format.map(format))
            .to_string()
    }

    fn sampling<'a>(&self, request: &'a Object) -> Result<Object<'a>, &'static str> {
        if request.get("logprobs").is_true() {
            return Err("logprobs");
        }
        let options = request.get("options");
        let sampling = Object::of(options).without(&["num_predict"]);
        let sampling = sampling.maybe("max_tokens", options.get("num_predict").number());
        Ok(sampling.maybe("keep_alive", request.get("keep_alive").present()))
    }

    fn encoder(&self, setup: Setup) -> Box<dyn Encoder> {
        Box::new(encode::OllamaEncoder::new(setup))
    }

    fn whole(&self, reply: &Whole, setup: &Setup) -> String {
        encode::whole(reply, setup)
    }

    fn error(&self, _: u16, message: &str) -> String {
        object! { "error": message }.to_string()
    }
}

impl Decoder for Ollama {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Event<'a>> {
        let keys = ["message", "done", "done_reason", "error", "created_at", "logprobs"];
        let [message, done, reason, error, counter, logprobs] = data.pick_whole(keys)?;
        if !error.is_null() {
            return Some(Event::failure(data));
        }
        message.or(done).present()?;
        let [text, thinking, calls, images] = message.pick(["content", "thinking", "tool_calls", "images"]);
        let is_last = done.is_true();
        let delta = Delta {
            text: text.exact_text()?,
            reasoning: thinking.text(),
            fragments: calls.items().map(chat::fragment).collect(),
            finish: chat::finish(reason).filter(|_| is_last),
            ..Delta::default()
        };
        let is_plain = !is_last && text.is_string() && thinking.or(calls).or(images).or(logprobs).is_null();
        let usage = if is_last { Usage::read(data, USAGE) } else { None };
        Some(Event { is_last, usage, token: is_plain.then_some(Token { text, counter }), ..Event::of(delta) })
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Event<'a>> {
        self.frame(body).filter(|event| event.error.is_none())
    }
}

pub(super) fn format(format: Format) -> Raw {
    format.schema().map_or("json".into(), Raw::from)
}

fn done_reason(finish: Option<Finish>, given: Json) -> Raw {
    match finish {
        _ if finish == chat::finish(given) && !given.is_null() => given.into(),
        Some(Finish::Length | Finish::Broken) => "length".into(),
        _ => "stop".into(),
    }
}

fn write<'a>(message: &Message<'a>) -> Raw<'a> {
    if message.is_intact {
        return message.source.into();
    }
    if let Some(result) = message.results().next() {
        let labels = object! { "role": "tool", "tool_name": &*result.name, "tool_call_id": &*result.id };
        return labels.with("content", &*result.text()).into();
    }
    let call = |call: &PastCall| -> Raw {
        let function = object! { "name": &*call.name, "arguments": arguments_object(&call.arguments) };
        object! { "id": &*call.id, "function": function }.into()
    };
    let images = message
        .parts
        .iter()
        .filter_map(|part| if let Part::Other(image) = part { Some(*image) } else { None });
    let [calls, images] = [array(message.calls().map(call)), array(images)]
        .map(|list| Some(list).filter(|list| *list != json::EMPTY_ARRAY.into()));
    message.base().with("content", &*message.text()).maybe("tool_calls", calls).maybe("images", images).into()
}
