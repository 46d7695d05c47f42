//! Reads Messages events and replies.

use super::USAGE;
use crate::json::Json;
use crate::wire::event::Token;
use crate::wire::{Decoder, Delta, Event, Finish, Fragment, Usage};

#[derive(Default)]
pub struct MessagesDecoder {
    /// The latest block that is a call for the client, as a server's own tools stream input too.
    last_call: Option<u64>,
    in_server_tool: bool,
}

impl Decoder for MessagesDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Event<'a>> {
        let keys = ["type", "index", "delta", "content_block", "usage", "message", "error"];
        let [kind, index, change, block, usage, message, error] = data.pick_whole(keys)?;
        let mut delta = Delta::default();
        match kind.word() {
            _ if !error.is_null() => return Some(Event::failure(data)),
            "message_start" => {
                return Some(Event { usage: Usage::read(message.get("usage"), USAGE), ..Event::default() });
            }
            "message_stop" => return Some(Event::last()),
            "message_delta" => {
                delta.finish = finish(change.get("stop_reason"));
                return Some(Event { usage: Usage::read(usage, USAGE), ..Event::of(delta) });
            }
            "content_block_start" => {
                read_block(block, index.number(), &mut delta)?;
                self.in_server_tool = delta.fragments.is_empty();
                self.last_call = if self.in_server_tool { self.last_call } else { index.number() };
            }
            "content_block_delta" => match change.pick(["text", "thinking", "partial_json"]) {
                [text, ..] if text.is_string() => {
                    let token = Some(Token { text, counter: Json::NULL });
                    return Some(Event { token, ..Event::text(text.exact_text()?) });
                }
                [_, _, piece]
                    if piece.is_string() && (!self.in_server_tool || index.number() <= self.last_call) =>
                {
                    delta.fragments.push(Fragment {
                        index: index.number(),
                        arguments: piece.text(),
                        ..Fragment::default()
                    });
                }
                [_, thinking, _] => delta.reasoning = thinking.text(),
            },
            "" => return None,
            _ => return Some(Event::default()),
        }
        Some(Event::of(delta))
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Event<'a>> {
        let [content, reason, usage] = body.pick_whole(["content", "stop_reason", "usage"])?;
        Some(content).filter(|content| content.is_array() || content.is_null() && reason.is_string())?;
        let mut delta = Delta { finish: finish(reason), ..Delta::default() };
        for block in content.items() {
            read_block(block, None, &mut delta)?;
        }
        Some(Event { usage: Usage::read(usage, USAGE), ..Event::of(delta) })
    }
}

fn read_block<'a>(block: Json<'a>, index: Option<u64>, delta: &mut Delta<'a>) -> Option<()> {
    let [kind, text, thinking, id, name, input] =
        block.pick(["type", "text", "thinking", "id", "name", "input"]);
    match kind.word() {
        "text" => delta.text += text.exact_text()?,
        "thinking" => delta.reasoning += thinking.text(),
        "tool_use" => {
            // A streamed block starts with empty input, and its pieces follow.
            let arguments = if input.members().next().is_some() { input.raw() } else { "" }.into();
            delta.fragments.push(Fragment {
                index,
                id: id.text(),
                name: name.text(),
                arguments,
                is_custom: false,
                source: block,
            });
        }
        _ => {}
    }
    Some(())
}

pub fn finish(reason: Json) -> Option<Finish> {
    match reason.word() {
        "" => None,
        "tool_use" => Some(Finish::Calls),
        "max_tokens" | "model_context_window_exceeded" => Some(Finish::Length),
        "refusal" => Some(Finish::Broken),
        _ => Some(Finish::Stop),
    }
}
