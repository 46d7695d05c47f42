//! Writes replies. A stream's events have the shape of a whole reply, and only the last has a finish reason.

use crate::conversation::{Call, Choice, Delta, Error, Event, Finish, Overflow, Reply, Search, Usage};
use crate::json::{Json, Object, array, object};
use crate::wire::protocol::{Encoder, ReplyInfo};
use crate::wire::stream::write;

pub const OVERFLOW: &str = "exceeds the maximum number of tokens allowed";

pub struct GeminiEncoder {
    model: String,
    id: String,
    /// The stream is a JSON list, and not server-sent events.
    is_list: bool,
    has_begun: bool,
    /// What waits for the last event. Gemini CLI runs any call that it is sent, however the reply ends.
    ending: Reply,
}

impl GeminiEncoder {
    pub fn new(mut info: ReplyInfo, is_list: bool) -> Self {
        Self {
            id: info.ids.prefixed(""),
            model: info.model,
            is_list,
            has_begun: false,
            ending: Reply::default(),
        }
    }

    fn send(&mut self, data: impl std::fmt::Display, out: &mut Vec<u8>) {
        if self.is_list {
            out.push(if self.has_begun { b',' } else { b'[' });
            write::line(out, data);
        } else {
            write::event(out, "", data);
        }
        self.has_begun = true;
    }

    fn send_parts(&mut self, parts: Vec<Object>, out: &mut Vec<u8>) {
        self.send(response(candidate(parts), &self.model, &self.id), out);
    }
}

impl Encoder for GeminiEncoder {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        let mut held = Event { usage: event.usage, ..Event::default() };
        if let Some(delta) = event.deltas.first() {
            let parts = text_parts(&delta.reasoning, &[&*delta.text, &delta.refusal].concat());
            if !parts.is_empty() {
                self.send_parts(parts, out);
            }
            held.deltas.push(Delta { text: "".into(), reasoning: "".into(), ..delta.clone() });
        }
        self.ending.add(&held);
        if event.is_last {
            self.send(last_response(&self.ending, &self.model, &self.id).into_text(), out);
            out.extend(self.is_list.then_some(b']'));
        }
    }

    /// A comment breaks this wire's clients.
    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        self.send_parts(Vec::new(), out);
    }

    /// Gemini CLI misses an error in a `data:` event, so it goes as bare JSON.
    fn fail(&mut self, failure: &Error, _: Json, out: &mut Vec<u8>) {
        if self.is_list {
            self.send(error(failure), out);
            out.push(b']');
        } else {
            write::line(out, error(failure));
        }
    }

    fn kept_bytes(&self) -> usize {
        self.ending.first_choice().calls.iter().map(|call| call.arguments.len()).sum()
    }
}

pub fn write_reply(reply: &Reply, info: &mut ReplyInfo) -> String {
    last_response(reply, &info.model, &info.ids.prefixed("")).into_text()
}

fn last_response(reply: &Reply, model: &str, id: &str) -> Object<'static> {
    let Choice { reasoning, text, calls, finish, .. } = reply.first_choice();
    let mut parts = text_parts(reasoning, text);
    parts.extend(calls.iter().filter(|call| is_whole(call)).map(function_call));
    let reason = match finish {
        Some(Finish::Length) => "MAX_TOKENS",
        Some(Finish::Filtered) => "SAFETY",
        Some(Finish::Aborted) => "OTHER",
        _ if !calls.iter().all(is_whole) => "MALFORMED_FUNCTION_CALL",
        Some(Finish::Stop | Finish::Calls) | None => "STOP",
    };
    let candidate =
        candidate(parts).with("finishReason", reason).maybe("groundingMetadata", grounding(&reply.searches));
    response(candidate, model, id).maybe("usageMetadata", reply.usage.map(usage))
}

fn response(candidate: Object, model: &str, id: &str) -> Object<'static> {
    object! { "candidates": array([candidate]), "modelVersion": model, "responseId": id }
}

fn candidate(mut parts: Vec<Object>) -> Object<'static> {
    if parts.is_empty() {
        parts.push(object! { "text": "" });
    }
    object! { "index": 0_u64, "content": object! { "role": "model", "parts": array(parts) } }
}

fn text_parts(reasoning: &str, text: &str) -> Vec<Object<'static>> {
    let thought = (!reasoning.is_empty()).then(|| object! { "text": reasoning, "thought": true });
    thought.into_iter().chain((!text.is_empty()).then(|| object! { "text": text })).collect()
}

fn is_whole(call: &Call) -> bool {
    Object::parse(Json::new(&call.arguments)).is_some()
}

fn function_call(call: &Call) -> Object<'static> {
    let call =
        object! { "id": &*call.header.id, "name": &*call.header.name, "args": Json::new(&call.arguments) };
    object! { "functionCall": call }
}

fn grounding(searches: &[Search]) -> Option<Object<'static>> {
    let sources = searches.iter().flat_map(Search::sources);
    let chunks =
        sources.map(|source| object! { "web": object! { "uri": &*source.url, "title": &*source.title } });
    (!searches.is_empty()).then(|| object! { "groundingChunks": array(chunks) })
}

/// Thoughts are counted beside the candidates, not within them.
fn usage(counts: Usage) -> Object<'static> {
    let candidates = counts.output.map(|output| output.saturating_sub(counts.reasoning.unwrap_or(0)));
    Object::default()
        .maybe("promptTokenCount", counts.input)
        .maybe("cachedContentTokenCount", counts.cached)
        .maybe("candidatesTokenCount", candidates)
        .maybe("thoughtsTokenCount", counts.reasoning)
        .with("totalTokenCount", counts.total())
}

pub fn error(error: &Error) -> String {
    let status = match error.status {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        408 | 504 => "DEADLINE_EXCEEDED",
        429 => "RESOURCE_EXHAUSTED",
        ..500 => "INVALID_ARGUMENT",
        502 | 503 => "UNAVAILABLE",
        _ => "INTERNAL",
    };
    let message = match error.overflow() {
        Some(Overflow { tokens, window, .. }) => {
            let [tokens, window] =
                [tokens, window].map(|count| count.map(|count| format!(" ({count})")).unwrap_or_default());
            format!("The input token count{tokens} {OVERFLOW}{window}: {}", error.message)
        }
        None => error.message.clone(),
    };
    object! { "error": object! { "code": u64::from(error.status), "message": &*message, "status": status } }
        .into_text()
}
