//! Reads Ollama's lines. An unstreamed reply is its last line, with everything in it.

use super::common::read_usage;
use crate::conversation::{CallDelta, Delta, Event, Finish};
use crate::json::Json;
use crate::wire::chat::common::{read_call, read_finish};
use crate::wire::protocol::{Decoded, Decoder};
use crate::wire::stream::template::Token;

#[derive(Default)]
pub struct OllamaDecoder {
    pub calls: usize,
    /// The limit that shows a reply with no reason to have been cut.
    pub max_tokens: Option<u64>,
}

impl Decoder for OllamaDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>> {
        let keys = ["message", "done", "done_reason", "error", "created_at", "logprobs"];
        let [message, done, reason, error, counter, logprobs] = data.pick_whole(keys)?;
        if !error.is_null() {
            return Some(Decoded::Error(data));
        }
        message.or(done).present()?;
        let [text, thinking, calls, images] = message.pick(["content", "thinking", "tool_calls", "images"]);
        if !done.is_true() && calls.or(images).or(logprobs).is_null() {
            if thinking.is_null() && text.is_string() {
                return Some(Decoded::Token(Token { text, counter, is_reasoning: false }));
            }
            if thinking.is_string() && text.word().is_empty() {
                return Some(Decoded::Token(Token { text: thinking, counter, is_reasoning: true }));
            }
        }
        let mut delta = Delta { text: text.text(), reasoning: thinking.text(), ..Delta::default() };
        for (header, arguments) in calls.items().map(read_call) {
            delta.calls.push(CallDelta { index: self.calls, header: Some(header), arguments });
            self.calls += 1;
        }
        // This wire's clients take only an object.
        let is_edited = calls.items().any(|call| call.get("function").get("arguments").is_string());
        if !done.is_true() {
            return Some(Decoded::Event(Event { is_edited, ..Event::of(delta) }));
        }
        let usage = read_usage(data);
        let written = usage.and_then(|usage| usage.output);
        let is_cut = written.zip(self.max_tokens).is_some_and(|(written, limit)| written >= limit);
        // Old servers and imitators give no reason, and this wire has none that marks calls.
        delta.finish = match read_finish(reason).unwrap_or(if is_cut { Finish::Length } else { Finish::Stop })
        {
            Finish::Stop if self.calls > 0 => Some(Finish::Calls),
            finish => Some(finish),
        };
        Some(Decoded::Event(Event { is_last: true, usage, is_edited, ..Event::of(delta) }))
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Decoded<'a>> {
        self.frame(body)
    }
}
