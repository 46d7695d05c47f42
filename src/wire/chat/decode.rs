//! Reads chat chunks and completions.

use super::{DONE, USAGE};
use crate::json::Json;
use crate::wire::event::Token;
use crate::wire::{Decoder, Delta, Event, Finish, Fragment, Usage};

pub struct ChatDecoder;

impl Decoder for ChatDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Event<'a>> {
        if data.raw() == DONE { Some(Event::last()) } else { read(data, "delta") }
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Event<'a>> {
        read(body, "message").filter(|event| !event.deltas.is_empty())
    }
}

fn read<'a>(data: Json<'a>, key: &str) -> Option<Event<'a>> {
    let [choices, usage, error] = data.pick_whole(["choices", "usage", "error"])?;
    if !error.is_null() {
        return Some(Event::failure(data));
    }
    let mut event = Event { usage: Usage::read(usage, USAGE), ..Event::default() };
    for (position, choice) in choices.items().enumerate() {
        let [index, message, reason, logprobs] = choice.pick(["index", key, "finish_reason", "logprobs"]);
        let choice = index.number().and_then(|index| index.try_into().ok()).unwrap_or(position);
        let mut delta = Delta { choice, finish: finish(reason), ..Delta::default() };
        let (mut text, mut parts, mut has_more) = (Json::NULL, Json::NULL, false);
        for (key, value) in message.members().filter(|(_, value)| !matches!(value.raw(), "null" | "[]")) {
            match key {
                "content" if value.is_string() => text = value,
                "content" if is_text(value) => parts = value,
                "reasoning_content" | "reasoning" => delta.reasoning = value.text(),
                "tool_calls" => delta.fragments = value.items().map(fragment).collect(),
                // llama-cpp-python sends a forced call both ways.
                "function_call" if delta.fragments.is_empty() => {
                    delta.fragments.push(Fragment { index: Some(0), source: Json::NULL, ..fragment(value) });
                }
                _ => {}
            }
            has_more |= key != "content" && key != "role";
        }
        delta.text = text.exact_text()?;
        for part in parts.items() {
            delta.text += part.get("text").exact_text()?;
        }
        let is_plain =
            !has_more && logprobs.or(usage).is_null() && delta.finish.is_none() && choice + position == 0;
        event.token = (is_plain && text.is_string()).then_some(Token { text, counter: Json::NULL });
        event.deltas.push(delta);
    }
    Some(event)
}

/// Whether content is a string, or a list of nothing but text. Any other passes unread.
pub fn is_text(content: Json) -> bool {
    content.is_string() || content.is_array() && content.items().all(|part| part.get("type").is("text"))
}

pub fn finish(reason: Json) -> Option<Finish> {
    match reason.word() {
        "" => None,
        "tool_calls" | "function_call" => Some(Finish::Calls),
        // The last two answer Ollama's requests that only load or unload a model.
        "length" | "load" | "unload" => Some(Finish::Length),
        "content_filter" | "abort" | "error" => Some(Finish::Broken),
        _ => Some(Finish::Stop),
    }
}

pub fn fragment(call: Json) -> Fragment {
    let [index, id, function, custom] = call.pick(["index", "id", "function", "custom"]);
    let [name, arguments, input] = function.or(custom).or(call).pick(["name", "arguments", "input"]);
    Fragment {
        index: index.number(),
        id: id.text(),
        name: name.text(),
        arguments: arguments.or(input).text_or_raw(),
        is_custom: !custom.is_null(),
        source: call,
    }
}
