//! Writes chat chunks.

use std::collections::BTreeMap;

use super::common::{self, CALL_KEYS, DONE};
use crate::conversation::{CallDelta, Delta, Error, Event, MAX_CHOICES, Search, Usage};
use crate::json::{self, Json, Object, array, object};
use crate::wire::protocol::{Encoder, ReplyInfo};
use crate::wire::stream::write;

pub struct ChatEncoder {
    info: ReplyInfo,
    /// The fields that every chunk repeats. Empty until the first chunk.
    envelope: String,
    choices: BTreeMap<usize, Progress>,
    searches: Vec<Search>,
    /// Counts that have come with no chunk to carry them.
    usage: Option<Usage>,
}

#[derive(Default)]
struct Progress {
    has_role: bool,
    is_finished: bool,
}

impl Encoder for ChatEncoder {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        if self.envelope.is_empty() {
            self.begin(event.data());
        }
        match event.original() {
            Some(bytes) if event.repeats_frame() => out.extend_from_slice(bytes),
            Some(bytes) => {
                self.note_original(event);
                out.extend_from_slice(bytes);
            }
            None => self.write_edited(event, out),
        }
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        if self.choices.is_empty() {
            self.write(&Event::of(Delta::default()), out);
        } else if let Some((index, _)) = self.choices.iter().find(|(_, progress)| !progress.is_finished) {
            self.chunk(*index, Object::default(), out);
        }
    }

    fn fail(&mut self, error: &Error, source: Json, out: &mut Vec<u8>) {
        if source.get("error").is_object() {
            write::event(out, "", source.raw());
        } else {
            write::event(out, "", common::error(error));
        }
    }
}

impl ChatEncoder {
    pub fn new(info: ReplyInfo) -> Self {
        Self { info, envelope: String::new(), choices: BTreeMap::new(), searches: Vec::new(), usage: None }
    }

    fn begin(&mut self, first: Json) {
        self.envelope = common::envelope(first, "chat.completion.chunk", &mut self.info).to_string();
    }

    fn progress(&mut self, choice: usize) -> &mut Progress {
        self.choices.entry(choice.min(MAX_CHOICES)).or_default()
    }

    fn note_original(&mut self, event: &Event) {
        for (position, delta) in event.deltas.iter().enumerate() {
            let progress = self.progress(delta.choice);
            let source = || event.data().get("choices").items().nth(position).unwrap_or_default();
            progress.has_role = progress.has_role || source().get("delta").get("role").is_string();
            progress.is_finished |= delta.finish.is_some();
        }
    }

    fn chunk(&self, index: usize, delta: Object, out: &mut Vec<u8>) {
        let choice = object! { "index": index, "delta": delta, "finish_reason": Json::NULL };
        write::event(out, "", Object::of(Json::new(&self.envelope)).with("choices", array([choice])));
    }

    /// Calls split a chunk in two, since they go after text and before the finish.
    fn write_edited(&mut self, event: &Event, out: &mut Vec<u8>) {
        let (data, envelope) = (event.data(), self.envelope.clone());
        let envelope = Json::new(&envelope);
        let base = Object::parse(data).unwrap_or_else(|| Object::of(envelope));
        let base = base.without(&["usage"]).with("id", envelope.get("id"));
        let (mut sources, mut choices) = (data.get("choices").items(), Vec::new());
        for delta in &event.deltas {
            let source = sources.next().unwrap_or_default();
            let message = self.message(source.get("delta"), delta);
            let says_something = !message.is_blank() || !source.get("logprobs").is_null();
            let mut choice = Object::of(source).or("index", delta.choice).with("delta", message);
            choice.set("finish_reason", Json::NULL);
            if !delta.calls.is_empty() {
                if says_something {
                    write::event(out, "", base.clone().with("choices", array([choice.clone()])));
                }
                delta.calls.iter().for_each(|call| self.call(delta.choice, call, out));
                choice = choice.without(&["logprobs"]).with("delta", json::EMPTY_OBJECT);
            }
            if delta.finish.is_some() || says_something && delta.calls.is_empty() {
                choices.push(choice.with(
                    "finish_reason",
                    common::finish(delta.finish, source.get("finish_reason"), &self.info),
                ));
            }
        }
        let mut usage = None;
        if data.get("usage").is_null() {
            self.usage = event.usage.or(self.usage);
        } else {
            (usage, self.usage) = (event.usage.map(|counts| common::usage(counts, data.get("usage"))), None);
        }
        if !choices.is_empty() || usage.is_some() {
            write::event(out, "", base.clone().with("choices", array(choices)).maybe("usage", usage));
        }
        if event.is_last {
            if let Some(counts) = self.usage.filter(|_| self.info.wants_usage) {
                let usage = common::usage(counts, Json::NULL);
                write::event(out, "", base.with("choices", json::EMPTY_ARRAY).with("usage", usage));
            }
            write::event(out, "", DONE);
        }
    }

    fn message<'a>(&mut self, source: Json<'a>, delta: &Delta) -> Object<'a> {
        let mut message = common::with_reasoning(Object::of(source).without(CALL_KEYS), &delta.reasoning);
        if !delta.text.is_empty() || common::is_text(message.get("content")) {
            message = message.with_text("content", &delta.text);
        }
        self.searches.extend_from_slice(&delta.searches);
        if delta.finish.is_some() {
            message = message.maybe("annotations", common::annotations(&std::mem::take(&mut self.searches)));
        }
        let progress = self.progress(delta.choice);
        progress.is_finished |= delta.finish.is_some();
        // Clients join a repeated role as they join text.
        if std::mem::replace(&mut progress.has_role, true) {
            message.without(&["role"])
        } else {
            message.with("role", "assistant")
        }
    }

    fn call(&self, choice: usize, call: &CallDelta, out: &mut Vec<u8>) {
        let more = || object! { "arguments": &*call.arguments };
        let message = match &call.header {
            Some(header) if self.info.is_legacy => {
                object! { "function_call": common::function(header, &call.arguments) }
            }
            None if self.info.is_legacy => object! { "function_call": more() },
            Some(header) => {
                object! { "tool_calls": array([common::call(header, &call.arguments).with("index", call.index)]) }
            }
            None => object! { "tool_calls": array([object! { "index": call.index, "function": more() }]) },
        };
        self.chunk(choice, message, out);
    }
}
