//! Reads Messages events and replies.

use std::collections::VecDeque;

use super::common::{read_finish, read_usage};
use crate::conversation::{CallDelta, CallHeader, Delta, Event};
use crate::json::Json;
use crate::wire::protocol::{Decoded, Decoder};
use crate::wire::stream::template::Token;

/// How many calls back a piece is still matched to its call.
const REMEMBERED_CALLS: usize = 256;

#[derive(Default)]
pub struct MessagesDecoder {
    /// The blocks of the latest calls, newest first. A server's own tools stream input too.
    call_blocks: VecDeque<Option<u64>>,
    calls: usize,
}

impl Decoder for MessagesDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>> {
        let keys = ["type", "index", "delta", "content_block", "usage", "message", "error", "code"];
        let [kind, index, change, block, usage, message, error, code] = data.pick_whole(keys)?;
        // llama-server's error has no `error` member.
        if !error.is_null() || kind.is("error") || code.number().is_some() && message.is_string() {
            return Some(Decoded::Error(data));
        }
        let mut delta = Delta::default();
        let event = match kind.word() {
            "" => return None,
            "message_start" => Event { usage: read_usage(message.get("usage")), ..Event::default() },
            "message_stop" => Event::last(),
            "message_delta" => {
                read_stop(change, &mut delta);
                Event { usage: read_usage(usage), ..Event::of(delta) }
            }
            "content_block_start" => {
                self.read_block(block, index.number(), &mut delta);
                Event::of(delta)
            }
            "content_block_delta" => return Some(self.read_change(change, index.number())),
            "content_block_stop" if self.call_blocks.front() == Some(&index.number()) => {
                Event::of(Delta { ends_call: true, ..delta })
            }
            _ => Event::default(),
        };
        Some(Decoded::Event(event))
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Decoded<'a>> {
        let [content, reason, usage, error] =
            body.pick_whole(["content", "stop_reason", "usage", "error"])?;
        if !error.is_null() {
            return Some(Decoded::Error(body));
        }
        if !(content.is_array() || content.is_null() && reason.is_string()) {
            return None;
        }
        let mut delta = Delta::default();
        read_stop(body, &mut delta);
        content.items().for_each(|block| self.read_block(block, None, &mut delta));
        // This wire's clients take only an object.
        let is_edited = body.get("content").items().any(|block| block.get("input").is_string());
        Some(Decoded::Event(Event { is_edited, usage: read_usage(usage), ..Event::of(delta) }))
    }
}

impl MessagesDecoder {
    fn read_change<'a>(&self, change: Json<'a>, block: Option<u64>) -> Decoded<'a> {
        let [text, thinking, piece] = change.pick(["text", "thinking", "partial_json"]);
        if text.or(thinking).is_string() {
            return Decoded::Token(Token {
                text: text.or(thinking),
                is_reasoning: text.is_null(),
                ..Token::default()
            });
        }
        let mut delta = Delta::default();
        if let Some(back) =
            self.call_blocks.iter().position(|known| *known == block).filter(|_| piece.is_string())
        {
            delta.calls.push(CallDelta {
                index: self.calls - 1 - back,
                header: None,
                arguments: piece.text(),
            });
        }
        Decoded::Event(Event::of(delta))
    }

    fn read_block<'a>(&mut self, block: Json<'a>, index: Option<u64>, delta: &mut Delta<'a>) {
        let [kind, text, thinking, id, name, input] =
            block.pick(["type", "text", "thinking", "id", "name", "input"]);
        match kind.word() {
            "text" => delta.text += text.text(),
            "thinking" => delta.reasoning += thinking.text(),
            "tool_use" => {
                // A streamed block starts with empty input, and its pieces follow.
                let is_to_follow = index.is_some() && input.members().next().is_none();
                let arguments = if is_to_follow { "".into() } else { input.text_or_raw() };
                let (id, name, source) = (id.text().into(), name.text().into(), block.raw().into());
                let header = CallHeader { id, name, source, ..CallHeader::default() };
                delta.calls.push(CallDelta { index: self.calls, header: Some(header), arguments });
                self.calls += 1;
                self.call_blocks.truncate(REMEMBERED_CALLS);
                self.call_blocks.push_front(index);
            }
            _ => {}
        }
    }
}

fn read_stop(fields: Json, delta: &mut Delta) {
    let [reason, sequence] = fields.pick(["stop_reason", "stop_sequence"]);
    delta.finish = read_finish(reason);
    delta.stop_sequence = sequence.present().map(|sequence| sequence.text().into());
}
