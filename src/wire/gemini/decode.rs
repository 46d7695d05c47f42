//! Reads a reply of the proxy's own, as a client would.

use crate::conversation::{CallDelta, CallHeader, Delta, Event, Finish, Usage};
use crate::json::Json;
use crate::wire::protocol::{Decoded, Decoder};

#[derive(Default)]
pub struct GeminiDecoder {
    calls: usize,
}

impl Decoder for GeminiDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>> {
        let [candidates, usage, error] = data.pick_whole(["candidates", "usageMetadata", "error"])?;
        if !error.is_null() {
            return Some(Decoded::Error(data));
        }
        let [content, reason] = candidates.items().next()?.pick(["content", "finishReason"]);
        let mut delta = Delta::default();
        for part in content.get("parts").items() {
            let [text, thought, call] = part.pick(["text", "thought", "functionCall"]);
            if thought.is_true() { &mut delta.reasoning } else { &mut delta.text }
                .to_mut()
                .push_str(&text.text());
            if call.is_object() {
                let [id, name, arguments] = call.pick(["id", "name", "args"]);
                let header =
                    CallHeader { id: id.text().into(), name: name.text().into(), ..CallHeader::default() };
                delta.calls.push(CallDelta {
                    index: self.calls,
                    header: Some(header),
                    arguments: arguments.raw().into(),
                });
                self.calls += 1;
            }
        }
        delta.finish = match reason.word() {
            "" => None,
            "STOP" if self.calls > 0 => Some(Finish::Calls),
            "STOP" => Some(Finish::Stop),
            "MAX_TOKENS" => Some(Finish::Length),
            "SAFETY" => Some(Finish::Filtered),
            _ => Some(Finish::Aborted),
        };
        Some(Decoded::Event(Event {
            is_last: delta.finish.is_some(),
            usage: read_usage(usage),
            ..Event::of(delta)
        }))
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Decoded<'a>> {
        self.frame(body)
    }
}

fn read_usage(usage: Json) -> Option<Usage> {
    let keys = ["promptTokenCount", "cachedContentTokenCount", "candidatesTokenCount", "thoughtsTokenCount"];
    let [input, cached, candidates, reasoning] = usage.pick(keys).map(Json::number);
    let output = candidates.map(|candidates| candidates.saturating_add(reasoning.unwrap_or(0)));
    Usage { input, cached, output, reasoning }.present()
}
