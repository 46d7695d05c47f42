//! Reads chat chunks and completions.

use std::collections::BTreeMap;

use super::common::{DONE, is_text, read_finish, read_usage};
use super::pieces::{Piece, Pieces};
use crate::conversation::{Delta, Event, MAX_CHOICES};
use crate::json::Json;
use crate::wire::protocol::{Decoded, Decoder};
use crate::wire::stream::template::Token;

#[derive(Default)]
pub struct ChatDecoder {
    calls: BTreeMap<usize, Pieces>,
    /// A piece of the frame that is being read is not as a client expects it.
    has_repaired: bool,
}

impl Decoder for ChatDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>> {
        if data.raw() == DONE { Some(Decoded::Event(Event::last())) } else { self.read(data, "delta") }
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Decoded<'a>> {
        match self.read(body, "message")? {
            Decoded::Event(event) if event.deltas.is_empty() => None,
            decoded => Some(decoded),
        }
    }
}

impl ChatDecoder {
    fn read<'a>(&mut self, data: Json<'a>, key: &str) -> Option<Decoded<'a>> {
        let [choices, usage, error, object] = data.pick_whole(["choices", "usage", "error", "object"])?;
        if !error.is_null() || object.is("error") {
            return Some(Decoded::Error(data));
        }
        let mut event = Event { usage: read_usage(usage), ..Event::default() };
        let mut token = None;
        for (position, choice) in choices.items().take(MAX_CHOICES).enumerate() {
            let [index, message, reason, logprobs, stop, other_stop] =
                choice.pick(["index", key, "finish_reason", "logprobs", "stop_reason", "matched_stop"]);
            let choice = index.number().and_then(|index| index.try_into().ok()).unwrap_or(position);
            let mut delta = Delta { choice, finish: read_finish(reason), ..Delta::default() };
            // vLLM and SGLang name the stop sequence.
            delta.stop_sequence =
                Some(stop.or(other_stop)).filter(|stop| stop.is_string()).map(|stop| stop.text().into());
            let only_token = self.read_message(message, key == "message", &mut delta);
            let is_plain = logprobs.or(usage).is_null() && delta.finish.is_none() && choice + position == 0;
            token = if is_plain { only_token } else { None };
            if delta.finish.is_some() {
                self.calls.entry(choice.min(MAX_CHOICES)).or_default().has_finished = true;
            }
            event.deltas.push(delta);
        }
        event.is_edited = std::mem::take(&mut self.has_repaired);
        Some(token.map_or(Decoded::Event(event), Decoded::Token))
    }

    /// Fills in `delta`, and returns the message's token if it has nothing else.
    fn read_message<'a>(
        &mut self,
        message: Json<'a>,
        is_whole: bool,
        delta: &mut Delta<'a>,
    ) -> Option<Token<'a>> {
        let (mut token, mut fields) = (None, 0);
        let [mut calls, mut legacy_call] = [Json::NULL; 2];
        for (key, value) in
            message.members().filter(|(_, value)| !matches!(value.raw(), "null" | "[]" | "\"\""))
        {
            fields += usize::from(key != "role");
            match key {
                "content" if value.is_string() => {
                    (delta.text, token) = (value.text(), Some(Token { text: value, ..Token::default() }));
                }
                "content" if is_text(value) => value.items().for_each(|part| read_part(part, delta)),
                "reasoning_content" | "reasoning" if value.is_string() => {
                    delta.reasoning = value.text();
                    token = Some(Token { text: value, is_reasoning: true, ..Token::default() });
                }
                "refusal" => delta.refusal = value.text(),
                "tool_calls" => calls = value,
                "function_call" => legacy_call = value,
                _ => {}
            }
        }
        if !calls.or(legacy_call).is_null() {
            let begun = self.calls.entry(delta.choice.min(MAX_CHOICES)).or_default();
            // llama-cpp-python sends a forced call both ways.
            let pieces = calls.items().chain(legacy_call.present().filter(|_| calls.is_null()));
            for piece in pieces {
                let [index, function] = piece.pick(["index", "function"]);
                match begun.read(piece, is_whole) {
                    Piece::New(piece) => {
                        let is_misplaced =
                            !is_whole && function.is_object() && index.number() != Some(piece.index as u64);
                        self.has_repaired |= is_misplaced || function.get("arguments").is_object();
                        delta.calls.push(piece);
                    }
                    Piece::Empty => {}
                    Piece::Repeat => self.has_repaired = true,
                }
            }
        }
        if fields == 1 { token } else { None }
    }
}

/// Mistral gives content as parts, its reasoning among them.
fn read_part<'a>(part: Json<'a>, delta: &mut Delta<'a>) {
    let [text, thinking] = part.pick(["text", "thinking"]);
    delta.text += text.text();
    delta.reasoning += thinking.text();
    thinking.items().for_each(|inner| delta.reasoning += inner.get("text").text());
}
