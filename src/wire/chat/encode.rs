//! Writes chat chunks and completions.

use std::collections::BTreeMap;

use super::decode::is_text;
use super::{Chat, DONE, USAGE, finish};
use crate::json::{self, Json, Object, Raw, array, object};
use crate::wire::event::write_event;
use crate::wire::search::citations;
use crate::wire::whole::Answer;
use crate::wire::{
    Call, Delta, Encoder, Event, Finish, Framing, MOST_CHOICES, Search, Setup, Usage, Whole, Wire,
    prefixed_id, unix_time,
};

const NATIVE_CALLS: &[&str] = &["tool_calls", "function_call"];

pub struct ChatEncoder {
    setup: Setup,
    /// The fields that every chunk repeats. Empty until the first chunk.
    envelope: String,
    choices: BTreeMap<usize, Progress>,
    searches: Vec<Search>,
    is_later_round: bool,
}

#[derive(Default)]
struct Progress {
    has_role: bool,
    next_call: u64,
    is_finished: bool,
}

impl Encoder for ChatEncoder {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        let is_new = event.deltas.iter().any(|delta| !self.choices.contains_key(&delta.choice));
        if is_new {
            self.begin(event);
        }
        let mut needs_edit = self.is_later_round;
        for delta in event.deltas.iter().filter(|delta| !delta.fragments.is_empty() || delta.finish.is_some())
        {
            needs_edit |= self.setup.withholds_calls && !delta.fragments.is_empty();
            self.note(delta);
        }
        match event.original() {
            Some(bytes) if !needs_edit || event.is_last => out.extend_from_slice(bytes),
            _ if event.token.is_some()
                && !is_new
                && event.deltas.iter().all(|delta| delta.text.is_empty()) => {}
            _ => self.write(event, out),
        }
    }

    fn next_round(&mut self) {
        self.is_later_round = true;
    }

    fn search(&mut self, search: &Search, _: &mut Vec<u8>) {
        self.searches.push(search.clone());
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        if let Some((index, _)) = self.choices.iter().find(|(_, progress)| !progress.is_finished) {
            self.chunk(*index, Object::default(), out);
        }
    }

    fn error(&mut self, message: &str, source: Json, out: &mut Vec<u8>) {
        if source.get("error").is_object() {
            write_event(out, "", source.raw());
        } else {
            write_event(out, "", Chat.error(502, message));
        }
    }
}

impl ChatEncoder {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            envelope: String::new(),
            choices: BTreeMap::new(),
            searches: Vec::new(),
            is_later_round: false,
        }
    }

    /// Takes the envelope, and whether the role is given, from the first chunk of a choice.
    fn begin(&mut self, event: &Event) {
        let data = event.find_data(Framing::Events);
        if self.envelope.is_empty() {
            let [id, created, model] = data.pick(["id", "created", "model"]);
            let given = object! { "id": id, "created": created, "model": model };
            self.envelope = envelope(given, "chat.completion.chunk", &self.setup).to_string();
        }
        let mut sources = data.get("choices").items();
        for delta in event.deltas.iter().filter(|delta| delta.choice < MOST_CHOICES) {
            let has_role = sources.next().is_some_and(|choice| choice.get("delta").get("role").is_string());
            // An edited chunk gets its role as it is written.
            let has_role = has_role && !event.is_edited && delta.fragments.is_empty();
            self.choices.entry(delta.choice).or_insert(Progress { has_role, ..Progress::default() });
        }
    }

    fn note(&mut self, delta: &Delta) {
        let Some(progress) = self.choices.get_mut(&delta.choice) else { return };
        progress.is_finished |= delta.finish.is_some();
        for fragment in delta.fragments.iter().filter(|_| !self.setup.withholds_calls) {
            progress.has_role |= !self.is_later_round;
            progress.next_call = match fragment.index {
                Some(index) => progress.next_call.max(index.saturating_add(1)),
                None => progress.next_call.saturating_add((!fragment.name.is_empty()).into()),
            };
        }
    }

    fn chunk(&self, index: usize, delta: Object, out: &mut Vec<u8>) {
        let choice = object! { "index": index, "delta": delta, "finish_reason": Json::NULL };
        write_event(out, "", Object::of(Json::new(&self.envelope)).with("choices", array([choice])));
    }

    /// Writes an edited chunk. Calls split it in two, since they go after text and before the finish.
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        let data = event.find_data(Framing::Events);
        let envelope = self.envelope.clone();
        let mut base = Object::parse(data).unwrap_or_else(|| Object::of(Json::new(&envelope)));
        if self.is_later_round {
            base = base.maybe("id", Json::new(&envelope).get("id").present());
        }
        let (mut sources, mut choices) = (data.get("choices").items(), Vec::new());
        for delta in &event.deltas {
            let source = sources.next().unwrap_or_default();
            let message = self.message(source.get("delta"), delta);
            let mut choice = Object::of(source).or("index", delta.choice).with("finish_reason", Json::NULL);
            if delta.calls.is_empty() {
                choice.set("delta", message);
            } else {
                if !message.is_blank() || !choice.get("logprobs").is_null() {
                    let before = choice.clone().with("delta", message);
                    write_event(out, "", base.clone().without(&["usage"]).with("choices", array([before])));
                }
                self.calls(delta, out);
                choice = choice.without(&["logprobs"]).with("delta", json::EMPTY_OBJECT);
            }
            choices.push(choice.with("finish_reason", reason(delta.finish, source, &self.setup)));
        }
        let usage = event.usage.map(|counts| usage(counts, data));
        if event.source.is_some() && !event.is_last {
            write_event(out, "", base.with("choices", array(choices)).maybe("usage", usage));
            return;
        }
        if !choices.is_empty() {
            write_event(out, "", base.clone().with("choices", array(choices)));
        }
        if let Some(usage) = usage.filter(|_| self.setup.wants_usage && event.source.is_none()) {
            write_event(out, "", base.with("choices", json::EMPTY_ARRAY).with("usage", usage));
        }
        if event.is_last {
            write_event(out, "", DONE);
        }
    }

    fn message<'a>(&mut self, source: Json<'a>, delta: &Delta) -> Object<'a> {
        let mut message =
            Object::of(source).without(if self.setup.withholds_calls { NATIVE_CALLS } else { &[] });
        if !delta.text.is_empty() || is_text(message.get("content")) {
            message = message.with_text("content", &delta.text);
        }
        if source.is_null() && !delta.reasoning.is_empty() {
            message.set("reasoning_content", &*delta.reasoning);
        }
        if delta.finish.is_some() {
            message = message.maybe("annotations", annotations(&std::mem::take(&mut self.searches)));
        }
        // Clients join a repeated role as they join text.
        match self
            .choices
            .get_mut(&delta.choice)
            .map(|progress| std::mem::replace(&mut progress.has_role, true))
        {
            Some(false) => message.with("role", "assistant"),
            Some(true) if delta.fragments.is_empty() || self.is_later_round => message.without(&["role"]),
            _ => message,
        }
    }

    fn calls(&mut self, delta: &Delta, out: &mut Vec<u8>) {
        let first = self.choices.get(&delta.choice).map_or(0, |progress| progress.next_call);
        for (position, call) in (0..).zip(&delta.calls) {
            let message = if self.setup.is_legacy {
                object! { "function_call": function(call) }
            } else {
                object! { "tool_calls": array([tool_call(call).with("index", first.saturating_add(position))]) }
            };
            self.chunk(delta.choice, message, out);
        }
    }
}

pub fn whole(reply: &Whole, setup: &Setup) -> String {
    let body = reply.source();
    let mut sources = body.get("choices").items();
    let choices = reply.choices.iter().map(|answer| {
        let source = sources.next().unwrap_or_default();
        let message = whole_message(source.get("message"), answer, setup)
            .maybe("annotations", annotations(&reply.searches));
        let choice = Object::of(source).or("index", answer.index).with("message", message);
        choice.with("finish_reason", reason(answer.finish, source, setup))
    });
    let body_usage = reply.usage.map(|counts| usage(counts, body));
    let base =
        if body.is_null() { envelope(Object::default(), "chat.completion", setup) } else { Object::of(body) };
    base.with("choices", array(choices)).maybe("usage", body_usage).to_string()
}

fn whole_message<'a>(source: Json<'a>, answer: &'a Answer, setup: &Setup) -> Object<'a> {
    let mut message = Object::of(source).without(if setup.withholds_calls { NATIVE_CALLS } else { &[] });
    let native = message.get("tool_calls").items().map(Raw::from);
    let calls =
        array(native.chain(answer.calls.iter().map(|call| tool_call(call).without(&["index"]).into())));
    match answer.calls.first() {
        Some(call) if setup.is_legacy => message.set("function_call", function(call)),
        Some(_) => message.set("tool_calls", calls),
        None => {}
    }
    let is_opaque = source.get("content").is_array() && !is_text(source.get("content"));
    let has_calls = !answer.calls.is_empty()
        || source.get("content").is_null() && NATIVE_CALLS.iter().any(|key| message.has(key));
    match (&*answer.text, has_calls) {
        ("", _) if is_opaque => {}
        ("", true) => message.set("content", Json::NULL),
        (text, _) => message = message.with_text("content", text),
    }
    if !answer.reasoning.is_empty() {
        let key = if message.get("reasoning").is_string() { "reasoning" } else { "reasoning_content" };
        message = message.with_text(key, &answer.reasoning);
    }
    message.or("role", "assistant")
}

fn envelope<'a>(given: Object<'a>, kind: &str, setup: &Setup) -> Object<'a> {
    let named = given.or("id", &*prefixed_id("chatcmpl-")).with("object", kind);
    named.or("created", unix_time()).or("model", &*setup.model)
}

fn function(call: &Call) -> Object<'static> {
    object! { "name": &*call.name }.with(if call.is_custom { "input" } else { "arguments" }, &*call.arguments)
}

fn tool_call(call: &Call) -> Object<'_> {
    let kind = if call.is_custom { "custom" } else { "function" };
    call.base().with("id", &*call.id).with("type", kind).with(kind, function(call))
}

/// The finish reason, in the backend's own word if that still fits.
fn reason<'a>(wanted: Option<Finish>, choice: Json<'a>, setup: &Setup) -> Raw<'a> {
    let given = choice.get("finish_reason");
    match wanted {
        _ if wanted == finish(given) => given.into(),
        None => Json::NULL.into(),
        Some(Finish::Stop) => "stop".into(),
        Some(Finish::Length | Finish::Broken) => "length".into(),
        Some(Finish::Calls) => if setup.is_legacy { "function_call" } else { "tool_calls" }.into(),
    }
}

fn usage(counts: Usage, body: Json) -> Object {
    let given = body.get("usage");
    if Usage::read(given, USAGE) == Some(counts) {
        return Object::of(given);
    }
    counts.or_zero().write(Object::of(given), USAGE).with("total_tokens", counts.total())
}

fn annotations(searches: &[Search]) -> Option<Raw<'static>> {
    let annotation = |citation| object! { "type": "url_citation", "url_citation": citation };
    (!searches.is_empty()).then(|| array(citations(searches).map(annotation)))
}
