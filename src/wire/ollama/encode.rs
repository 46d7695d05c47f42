//! Writes Ollama's lines. An unstreamed reply is its last line, with everything in it.

use super::{Ollama, USAGE, done_reason};
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::event::write_line;
use crate::wire::{Call, Delta, Encoder, Event, Framing, Search, Setup, Whole, Wire};

pub struct OllamaEncoder {
    setup: Setup,
    native_calls: usize,
}

impl OllamaEncoder {
    pub fn new(setup: Setup) -> Self {
        Self { setup, native_calls: 0 }
    }

    fn line(&self, message: Object, out: &mut Vec<u8>) {
        write_line(out, line(Json::NULL, message, &self.setup).with("done", false));
    }
}

impl Encoder for OllamaEncoder {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        let nothing = Delta::default();
        let delta = event.deltas.first().unwrap_or(&nothing);
        let drops_calls = self.setup.withholds_calls && !delta.fragments.is_empty();
        self.native_calls += if drops_calls { 0 } else { delta.fragments.len() };
        if let Some(bytes) = event.original().filter(|_| !drops_calls) {
            return out.extend_from_slice(bytes);
        }
        if event.token.is_some() && delta.text.is_empty() {
            return;
        }
        let source = event.find_data(Framing::Lines);
        let mut message = message(source, &delta.text, &delta.reasoning, &self.setup);
        // Some clients read nothing but the counts from the last line.
        if event.is_last {
            if !message.clone().without(&["role"]).is_blank() {
                self.line(message, out);
            }
            for (position, call) in delta.calls.iter().enumerate() {
                self.line(
                    object! { "tool_calls": array([tool_call(call, self.native_calls + position)]) },
                    out,
                );
            }
            message = Object::default();
        }
        let line = line(source, message, &self.setup).with("done", event.is_last);
        if event.is_last {
            let line = line.with("done_reason", done_reason(delta.finish, source.get("done_reason")));
            write_line(out, event.usage.unwrap_or_default().write(line, USAGE));
        } else if source.get("done").is_true() {
            // A round has ended but the reply has not, so its counts and durations are left out.
            self.line(Object::of(line.get("message")), out);
        } else {
            write_line(out, line);
        }
    }

    fn next_round(&mut self) {}

    /// This wire has no place for searches.
    fn search(&mut self, _: &Search, _: &mut Vec<u8>) {}

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        self.line(Object::default(), out);
    }

    fn error(&mut self, message: &str, _: Json, out: &mut Vec<u8>) {
        write_line(out, Ollama.error(502, message));
    }
}

pub fn whole(reply: &Whole, setup: &Setup) -> String {
    let (source, answer) = (reply.source(), reply.answer());
    let mut message = message(source, &answer.text, &answer.reasoning, setup);
    if !answer.calls.is_empty() {
        let mut calls: Vec<Raw> = message.get("tool_calls").items().map(Raw::from).collect();
        for call in &answer.calls {
            calls.push(tool_call(call, calls.len()).into());
        }
        let calls = array(calls);
        message.set("tool_calls", calls);
    }
    let line = line(source, message, setup).with("done", true);
    let line = line.with("done_reason", done_reason(answer.finish, source.get("done_reason")));
    reply.usage.unwrap_or_default().write(line, USAGE).to_string()
}

fn message<'a>(source: Json<'a>, text: &str, reasoning: &str, setup: &Setup) -> Object<'a> {
    let message =
        Object::of(source.get("message")).without(if setup.withholds_calls { &["tool_calls"] } else { &[] });
    let message = message.with_text("content", text);
    if reasoning.is_empty() { message } else { message.with_text("thinking", reasoning) }
}

fn line<'a>(source: Json<'a>, message: Object, setup: &Setup) -> Object<'a> {
    let base = match Object::parse(source) {
        Some(base) => base,
        None => object! { "model": &*setup.model, "created_at": &*now() },
    };
    base.with("message", message.or("role", "assistant").or("content", ""))
}

fn now() -> String {
    humantime::format_rfc3339_micros(std::time::SystemTime::now().max(std::time::UNIX_EPOCH)).to_string()
}

fn tool_call(call: &Call, index: usize) -> Object<'_> {
    let function = object! { "index": index, "name": &*call.name, "arguments": call.object() };
    call.base().with("id", &*call.id).with("function", function)
}
