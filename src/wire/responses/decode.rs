//! Reads Responses events and replies.

use super::{USAGE, items};
use crate::json::Json;
use crate::wire::event::Token;
use crate::wire::request::full_name;
use crate::wire::{Decoder, Delta, Event, Finish, Fragment, Usage};

/// The wire repeats everything several times. Each thing is read from its first copy.
pub struct ResponsesDecoder {
    max_tokens: Option<u64>,
    has_text: bool,
    has_calls: bool,
    has_reasoning: bool,
}

impl Decoder for ResponsesDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Event<'a>> {
        let keys = ["type", "delta", "sequence_number", "logprobs", "item", "response", "error", "text"];
        let [kind, text, counter, logprobs, item, response, error, all_text] = data.pick_whole(keys)?;
        let mut delta = Delta::default();
        match kind.word() {
            "response.output_text.delta" => {
                self.has_text = true;
                let is_plain = text.is_string() && logprobs.items().next().is_none();
                return Some(Event {
                    token: is_plain.then_some(Token { text, counter }),
                    ..Event::text(text.exact_text()?)
                });
            }
            "response.output_text.done" if !self.has_text => delta.text = all_text.exact_text()?,
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
                delta.reasoning = text.text()
            }
            "response.output_item.done" if items::is_call(item) || !self.has_text => {
                read_item(item, &mut delta)?
            }
            "response.completed" | "response.incomplete" => return self.whole(response),
            "response.failed" => return Some(Event::failure(response)),
            "error" => return Some(Event::failure(data)),
            "" => return error.present().map(|_| Event::failure(data)),
            _ => {}
        }
        self.has_text |= !delta.text.is_empty();
        self.has_reasoning |= !delta.reasoning.is_empty();
        self.has_calls |= !delta.fragments.is_empty();
        Some(Event::of(delta))
    }

    fn whole<'a>(&mut self, response: Json<'a>) -> Option<Event<'a>> {
        let [status, output, usage] = response.pick_whole(["status", "output", "usage"])?;
        let has_ended =
            matches!(status.word(), "completed" | "incomplete") || status.is_null() && output.is_array();
        if !has_ended {
            return None;
        }
        let mut delta = Delta { finish: Some(finish(response, self.max_tokens)), ..Delta::default() };
        let was_streamed = |item: Json| if items::is_call(item) { self.has_calls } else { self.has_text };
        for item in output.items().filter(|item| !was_streamed(*item)) {
            read_item(item, &mut delta)?;
        }
        if !self.has_reasoning {
            delta.reasoning = output
                .items()
                .filter(|item| item.get("type").is("reasoning"))
                .flat_map(thoughts)
                .collect::<String>()
                .into();
        }
        Some(Event { usage: Usage::read(usage, USAGE), is_last: true, ..Event::of(delta) })
    }
}

impl ResponsesDecoder {
    pub fn new(max_tokens: Option<u64>) -> Self {
        Self { max_tokens, has_text: false, has_calls: false, has_reasoning: false }
    }
}

/// Ollama and llama.cpp report a reply that ran out of tokens as completed, so the count is checked.
pub fn finish(response: Json, max_tokens: Option<u64>) -> Finish {
    let [status, usage] = response.pick(["status", "usage"]);
    let is_spent = max_tokens.is_some_and(|limit| usage.get("output_tokens").number() >= Some(limit));
    if status.is("incomplete") || is_spent { Finish::Length } else { Finish::Stop }
}

/// llama.cpp puts reasoning in an item's content, and Ollama in its summary.
fn thoughts(item: Json<'_>) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    let [content, summary] = item.pick(["content", "summary"]);
    let parts = if content.items().next().is_some() { content } else { summary };
    parts.items().map(|part| part.get("text").text())
}

fn read_item<'a>(item: Json<'a>, delta: &mut Delta<'a>) -> Option<()> {
    let keys = ["type", "content", "call_id", "name", "namespace", "arguments", "input"];
    let [kind, content, id, name, namespace, arguments, input] = item.pick(keys);
    if items::is_call(item) {
        delta.fragments.push(Fragment {
            index: None,
            id: id.text(),
            name: full_name(&namespace.text(), name.text()),
            arguments: arguments.or(input).text_or_raw(),
            is_custom: kind.is("custom_tool_call"),
            source: item,
        });
    } else if kind.is("message") {
        for part in content.items().filter(|part| items::is_text(*part)) {
            delta.text += part.get("text").exact_text()?;
        }
    }
    Some(())
}
