//! Writes Ollama's lines. An unstreamed reply is its last line, with everything in it.

use super::common;
use crate::conversation::{Call, Delta, Error, Event, Finish, Reply, Usage};
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::chat::common::read_finish;
use crate::wire::protocol::{Encoder, ReplyInfo};
use crate::wire::stream::write;

pub struct OllamaEncoder {
    /// The fields that every line of our own starts with.
    envelope: String,
    /// A line holds whole calls, so this one waits until no more of it can come.
    call: Option<(usize, Call)>,
    finish: Option<Finish>,
    usage: Usage,
}

impl Encoder for OllamaEncoder {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        if let Some(bytes) = event.original() {
            self.write_call(out);
            return out.extend_from_slice(bytes);
        }
        let (nothing, source) = (Delta::default(), event.data());
        let delta = event.deltas.first().unwrap_or(&nothing);
        let message = message(source, &delta.text, &delta.reasoning);
        if !message.clone().without(&["role"]).is_blank() || !source.get("logprobs").is_null() {
            // Some clients read nothing but the counts from the last line, and only it may have them.
            self.line(if source.get("done").is_true() { Json::NULL } else { source }, message, out);
        }
        for piece in &delta.calls {
            if let Some(header) = &piece.header {
                self.write_call(out);
                self.call = Some((piece.index, Call { header: header.clone(), arguments: String::new() }));
            }
            self.call.iter_mut().for_each(|(_, call)| call.arguments.push_str(&piece.arguments));
        }
        self.finish = delta.finish.or(self.finish);
        self.usage = event.usage.unwrap_or_default().or(self.usage);
        if event.is_last {
            self.write_call(out);
            let line = line(source, &self.envelope, Object::default());
            write::line(out, last_line(line, self.finish, self.usage));
        }
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        self.line(Json::NULL, Object::default(), out);
    }

    fn fail(&mut self, error: &Error, _: Json, out: &mut Vec<u8>) {
        write::line(out, common::error(error));
    }
}

impl OllamaEncoder {
    pub fn new(info: ReplyInfo) -> Self {
        Self { envelope: envelope(&info), call: None, finish: None, usage: Usage::default() }
    }

    fn line(&self, source: Json, message: Object, out: &mut Vec<u8>) {
        write::line(out, line(source, &self.envelope, message).with("done", false));
    }

    fn write_call(&mut self, out: &mut Vec<u8>) {
        if let Some((index, call)) = self.call.take() {
            self.line(Json::NULL, object! { "tool_calls": array([tool_call(index, &call)]) }, out);
        }
    }
}

pub fn write_reply(reply: &Reply, info: &ReplyInfo) -> String {
    let (source, choice, envelope) = (reply.source(), reply.first_choice(), envelope(info));
    let calls = choice.calls.iter().enumerate().map(|(index, call)| tool_call(index, call));
    let message = message(source, &choice.text, &choice.reasoning)
        .maybe("tool_calls", choice.calls.first().map(|_| array(calls)));
    last_line(line(source, &envelope, message), choice.finish, reply.usage.unwrap_or_default()).to_string()
}

fn envelope(info: &ReplyInfo) -> String {
    object! { "model": &*info.model, "created_at": &*common::timestamp(info.created) }.to_string()
}

fn message<'a>(source: Json<'a>, text: &str, reasoning: &str) -> Object<'a> {
    let message = Object::of(source.get("message")).without(&["tool_calls"]).or("role", "assistant");
    let message = message.with_text("content", text);
    if reasoning.is_empty() { message } else { message.with_text("thinking", reasoning) }
}

fn line<'a>(source: Json<'a>, envelope: &'a str, message: Object) -> Object<'a> {
    let base = Object::parse(source).unwrap_or_else(|| Object::of(Json::new(envelope)));
    base.with("message", message.or("role", "assistant").or("content", ""))
}

fn last_line(line: Object, finish: Option<Finish>, usage: Usage) -> Object {
    let given = read_finish(line.get("done_reason"));
    let reason: Option<Raw> = match finish {
        _ if given.is_some() && given == finish => None,
        Some(Finish::Length) => Some("length".into()),
        Some(Finish::Filtered) => Some("content_filter".into()),
        Some(Finish::Aborted) => Some("abort".into()),
        Some(Finish::Stop | Finish::Calls) | None => Some("stop".into()),
    };
    let line = line.with("done", true).maybe("done_reason", reason);
    line.maybe("prompt_eval_count", usage.input).maybe("eval_count", usage.output)
}

fn tool_call(index: usize, call: &Call) -> Object<'_> {
    let function =
        object! { "index": index, "name": &*call.header.name, "arguments": Json::new(&call.arguments) };
    Object::of(Json::new(&call.header.source)).with("id", &*call.header.id).with("function", function)
}
