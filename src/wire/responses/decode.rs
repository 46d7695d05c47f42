//! Reads Responses events and replies.

use super::common::{read_finish, read_usage};
use super::items;
use crate::conversation::{CallDelta, CallHeader, Delta, Event, Finish, ToolKind};
use crate::json::Json;
use crate::wire::protocol::{Decoded, Decoder};
use crate::wire::stream::template::Token;

/// How many calls back a piece is still matched to its call.
const REMEMBERED_CALLS: usize = 256;

/// The wire repeats everything several times. Each thing is read from its first copy.
pub struct ResponsesDecoder {
    max_tokens: Option<u64>,
    has_text: bool,
    has_reasoning: bool,
    /// The latest calls, and how many there have been.
    begun: Vec<Begun>,
    calls: usize,
}

struct Begun {
    index: usize,
    item_id: String,
    /// The bytes of its arguments that have been read.
    length: usize,
    is_done: bool,
}

impl Decoder for ResponsesDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>> {
        let keys =
            ["type", "delta", "sequence_number", "logprobs", "item", "item_id", "response", "error", "text"];
        let [kind, text, counter, logprobs, item, item_id, response, error, all_text] =
            data.pick_whole(keys)?;
        let mut delta = Delta::default();
        match kind.word().strip_prefix("response.").unwrap_or(kind.word()) {
            "output_text.delta" if text.is_string() && logprobs.items().next().is_none() => {
                self.has_text = true;
                return Some(Decoded::Token(Token { text, counter, is_reasoning: false }));
            }
            "output_text.delta" => delta.text = text.text(),
            "output_text.done" if !self.has_text => delta.text = all_text.text(),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => delta.reasoning = text.text(),
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                if let Some(call) = self.find(item_id) {
                    let arguments = text.text();
                    call.length += arguments.len();
                    delta.calls.push(CallDelta { index: call.index, header: None, arguments });
                }
            }
            "output_item.added" if items::is_call(item) => delta.calls.push(self.begin(item)),
            "output_item.done" if items::is_call(item) => {
                self.finish_call(item, &mut delta);
                delta.ends_call = delta.calls.is_empty();
            }
            "output_item.done" if !self.has_text => read_text(item, &mut delta),
            "completed" | "incomplete" => return self.whole(response),
            "failed" => return Some(Decoded::Error(response)),
            "error" => return Some(Decoded::Error(data)),
            "" => return error.present().map(|_| Decoded::Error(data)),
            _ => {}
        }
        self.has_text |= !delta.text.is_empty();
        self.has_reasoning |= !delta.reasoning.is_empty();
        Some(Decoded::Event(Event::of(delta)))
    }

    fn whole<'a>(&mut self, response: Json<'a>) -> Option<Decoded<'a>> {
        let [status, output, usage, error] = response.pick_whole(["status", "output", "usage", "error"])?;
        let has_ended =
            matches!(status.word(), "completed" | "incomplete") || status.is_null() && output.is_array();
        if !has_ended {
            return error.present().map(|_| Decoded::Error(response));
        }
        let (mut delta, streamed_calls) = (Delta::default(), self.calls);
        for item in output.items() {
            if items::is_call(item) && (streamed_calls == 0 || self.find(id_of(item)).is_some()) {
                self.finish_call(item, &mut delta);
            }
            if !self.has_text {
                read_text(item, &mut delta);
            }
            if !self.has_reasoning {
                delta.reasoning.to_mut().push_str(&items::reasoning_text(item));
            }
        }
        // This wire has no reason that marks calls.
        delta.finish = match read_finish(response, self.max_tokens) {
            Finish::Stop if self.calls > 0 => Some(Finish::Calls),
            finish => Some(finish),
        };
        Some(Decoded::Event(Event { usage: read_usage(usage), is_last: true, ..Event::of(delta) }))
    }
}

impl ResponsesDecoder {
    pub fn new(max_tokens: Option<u64>) -> Self {
        Self { max_tokens, has_text: false, has_reasoning: false, begun: Vec::new(), calls: 0 }
    }

    /// The unfinished call that has this id, or the latest if there is no id.
    fn find(&mut self, item_id: Json) -> Option<&mut Begun> {
        let is_it =
            |call: &&mut Begun| item_id.is_null() || call.item_id.is_empty() || item_id.is(&call.item_id);
        self.begun.iter_mut().rev().filter(|call| !call.is_done).find(is_it)
    }

    fn begin(&mut self, item: Json) -> CallDelta<'static> {
        let [id, name, namespace] = item.pick(["call_id", "name", "namespace"]);
        let kind = items::call_kind(item).unwrap_or_default();
        let header = CallHeader {
            id: id.text().into(),
            name: if kind == ToolKind::ToolSearch { "tool_search".into() } else { name.text().into() },
            namespace: namespace.present().map(|namespace| namespace.text().into()),
            kind,
            source: item.raw().into(),
        };
        if self.begun.len() == REMEMBERED_CALLS {
            self.begun.remove(0);
        }
        let (index, item_id) = (self.calls, id_of(item).word().to_owned());
        self.begun.push(Begun { index, item_id, length: 0, is_done: false });
        self.calls += 1;
        CallDelta { index, header: Some(header), arguments: "".into() }
    }

    /// Reads what a finished call has that its pieces did not.
    fn finish_call<'a>(&mut self, item: Json<'a>, delta: &mut Delta<'a>) {
        let header = if self.find(id_of(item)).is_some() { None } else { self.begin(item).header };
        let Some(call) = self.find(id_of(item)) else { return };
        call.is_done = true;
        let [arguments, input] = item.pick(["arguments", "input"]);
        let all = arguments.or(input).text_or_raw();
        let arguments =
            if call.length == 0 { all } else { all.get(call.length..).unwrap_or_default().to_owned().into() };
        if header.is_some() || !arguments.is_empty() {
            delta.calls.push(CallDelta { index: call.index, header, arguments });
        }
    }
}

fn id_of(item: Json) -> Json {
    item.get("id").or(item.get("call_id"))
}

fn read_text<'a>(item: Json<'a>, delta: &mut Delta<'a>) {
    if items::is_message(item) {
        let parts = item.get("content").items().filter(|part| items::is_text(*part));
        parts.for_each(|part| delta.text += part.get("text").text());
    }
}
