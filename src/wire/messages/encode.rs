//! Writes a Messages stream: one block open at a time, numbered without gaps.
//!
//! A text block is opened only once it has real text, and stays open until something else must be
//! written, since held text may be released after the backend has closed its own block.

use std::collections::VecDeque;

use super::{Messages, blocks};
use crate::json::{self, Json, Object, object};
use crate::wire::event::{Kept, write_event, write_typed};
use crate::wire::{Delta, Encoder, Event, Framing, MOST_BLANK, Search, Setup, Wire};

/// How many blocks back a late event is still matched to its block.
const REMEMBERED: usize = 64;

pub struct MessagesEncoder {
    setup: Setup,
    has_begun: bool,
    has_ended: bool,
    has_calls: bool,
    next_index: u64,
    open: Option<Open>,
    /// The backend's blocks other than text, with our index for each, or none if it is withheld.
    relayed: VecDeque<(Option<u64>, Option<u64>)>,
    /// The backend's start of a text block that has no block of ours yet, and its stop of the open one.
    unopened: Option<Kept>,
    text_stop: Kept,
    blank: String,
    /// The usage from a later round's `message_start`, which the client does not get.
    late_usage: String,
    searches: Vec<Search>,
}

#[derive(Clone, Copy)]
struct Open {
    index: u64,
    is_text: bool,
    /// The backend uses the same index, so its frames can pass as they are.
    is_aligned: bool,
}

impl Encoder for MessagesEncoder {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        let nothing = Delta::default();
        let delta = event.deltas.first().unwrap_or(&nothing);
        if event.token.is_some() {
            return self.text(&delta.text, Some(event), out);
        }
        let data = event.data();
        let [kind, index, block, message] = data.pick(["type", "index", "content_block", "message"]);
        match kind.word() {
            "message_start" if self.has_begun => self.late_usage = message.get("usage").raw().to_owned(),
            "message_start" => {
                self.has_begun = true;
                let usage =
                    Object::of(message.get("usage")).or("input_tokens", 0_u64).or("output_tokens", 0_u64);
                send(event, Object::of(data).with("message", Object::of(message).with("usage", usage)), out);
            }
            "content_block_start" if block.get("type").is("text") => self.unopened = Some(Kept::of(event)),
            "content_block_start" => self.relay_start(event, index.number(), block, out),
            "content_block_delta" | "content_block_stop" => self.relay(event, index.number(), out),
            "message_delta" | "message_stop" | "" => {}
            _ => send(event, Object::of(data), out),
        }
        self.text(&delta.text, None, out);
        for call in &delta.calls {
            self.has_calls = true;
            self.tool_block(blocks::tool_use(call), &call.arguments, out);
        }
        if delta.finish.is_some() || event.is_last && !self.has_ended {
            self.ending(event, delta, out);
        }
        if event.is_last {
            send(event, Object::of(data).with("type", "message_stop"), out);
        }
    }

    fn next_round(&mut self) {
        self.relayed.clear();
        self.unopened = None;
        self.open = self.open.map(|open| Open { is_aligned: false, ..open });
    }

    fn search(&mut self, search: &Search, out: &mut Vec<u8>) {
        let [call, result] = blocks::search(search);
        self.tool_block(call.clone(), call.get("input").raw(), out);
        self.start(result, out);
        self.close(out);
        self.searches.push(search.clone());
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        write(object! { "type": "ping" }, out);
    }

    fn error(&mut self, message: &str, source: Json, out: &mut Vec<u8>) {
        self.release_blank(out);
        if source.get("type").is("error") {
            write_event(out, "error", source.raw());
        } else {
            write_event(out, "error", Messages.error(502, message));
        }
    }
}

impl MessagesEncoder {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            has_begun: false,
            has_ended: false,
            has_calls: false,
            next_index: 0,
            open: None,
            relayed: VecDeque::new(),
            unopened: None,
            text_stop: Kept::default(),
            blank: String::new(),
            late_usage: String::new(),
            searches: Vec::new(),
        }
    }

    fn begin(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            write(object! { "type": "message_start", "message": blocks::message(&self.setup) }, out);
        }
    }

    /// Closes the open block and takes the next index.
    fn make_room(&mut self, out: &mut Vec<u8>) -> u64 {
        self.begin(out);
        self.close(out);
        self.open = Some(Open { index: self.next_index, is_text: false, is_aligned: false });
        self.next_index += 1;
        self.next_index - 1
    }

    fn start(&mut self, block: Object, out: &mut Vec<u8>) -> u64 {
        let index = self.make_room(out);
        write(object! { "type": "content_block_start", "index": index, "content_block": block }, out);
        index
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        let stop = std::mem::take(&mut self.text_stop);
        if let Some(open) = self.open.take() {
            write_typed(
                out,
                stop.object().with("type", "content_block_stop").with("index", open.index),
                stop.frame(),
            );
        }
    }

    fn tool_block(&mut self, block: Object, input: &str, out: &mut Vec<u8>) {
        let index = self.start(block.with("input", json::EMPTY_OBJECT), out);
        let delta = object! { "type": "input_json_delta", "partial_json": input };
        write(object! { "type": "content_block_delta", "index": index, "delta": delta }, out);
        self.close(out);
    }

    /// The text block that is open, unless the backend has begun another.
    fn current_text(&self) -> Option<Open> {
        self.open.filter(|open| open.is_text && self.unopened.is_none())
    }

    fn open_text(&mut self, out: &mut Vec<u8>) -> Open {
        if let Some(open) = self.current_text() {
            return open;
        }
        let (start, index) = (self.unopened.take().unwrap_or_default(), self.make_room(out));
        let block = Object::of(start.get("content_block")).or("type", "text").with("text", "");
        let data = start.object().with("type", "content_block_start").with("index", index);
        write_typed(out, data.with("content_block", block), start.frame());
        let open = *self.open.insert(Open {
            index,
            is_text: true,
            is_aligned: start.get("index").number() == Some(index),
        });
        let blank = std::mem::take(&mut self.blank);
        self.text(&blank, None, out);
        open
    }

    fn text(&mut self, text: &str, event: Option<&Event>, out: &mut Vec<u8>) {
        let is_unopened = self.current_text().is_none();
        if text.is_empty() || is_unopened && text.trim().is_empty() && self.blank.len() < MOST_BLANK {
            return self.blank.push_str(text);
        }
        let open = self.open_text(out);
        if let Some(bytes) = event.and_then(Event::original).filter(|_| open.is_aligned) {
            return out.extend_from_slice(bytes);
        }
        let data = event.map_or(Json::NULL, |event| event.find_data(Framing::Events));
        let delta = Object::of(data.get("delta")).with("type", "text_delta").with("text", text);
        write(
            Object::of(data)
                .with("type", "content_block_delta")
                .with("index", open.index)
                .with("delta", delta),
            out,
        );
    }

    /// Blank text is dropped beside calls, and is otherwise the reply like any other.
    fn release_blank(&mut self, out: &mut Vec<u8>) {
        if !self.has_calls && !self.blank.is_empty() {
            self.open_text(out);
        }
    }

    fn relay_start(&mut self, event: &Event, theirs: Option<u64>, block: Json, out: &mut Vec<u8>) {
        let is_call = block.get("type").is("tool_use");
        let ours = (!(is_call && self.setup.withholds_calls)).then(|| self.make_room(out));
        if self.relayed.len() == REMEMBERED {
            self.relayed.pop_back();
        }
        self.relayed.push_front((theirs, ours));
        if let Some(index) = ours {
            self.has_calls |= is_call;
            let block =
                if is_call { Object::of(block).or("input", json::EMPTY_OBJECT) } else { Object::of(block) };
            send(event, Object::of(event.data()).with("index", index).with("content_block", block), out);
        }
    }

    fn relay(&mut self, event: &Event, theirs: Option<u64>, out: &mut Vec<u8>) {
        let change = event.data().get("delta");
        let index = match self.relayed.iter().find(|(index, _)| *index == theirs) {
            Some((_, Some(ours))) => *ours,
            // A citation, say, for the text block.
            None if !change.is_null() => self.open_text(out).index,
            None => return self.text_stop = Kept::of(event),
            Some((_, None)) => return,
        };
        let is_open = self.open.is_some_and(|open| open.index == index);
        // llama.cpp closes all its blocks at the end, with an empty signature for the reasoning.
        if is_open || !Object::of(change).without(&["type"]).is_blank() {
            send(event, Object::of(event.data()).with("index", index), out);
        }
        if is_open && change.is_null() {
            self.open = None;
        }
    }

    fn ending(&mut self, event: &Event, delta: &Delta, out: &mut Vec<u8>) {
        self.has_ended = true;
        self.begin(out);
        self.release_blank(out);
        self.close(out);
        let data = if event.is_last { Json::NULL } else { event.data() };
        let usage = data
            .get("usage")
            .members()
            .fold(Object::of(Json::new(&self.late_usage)), |all, (key, value)| all.with(key, value));
        let usage = if self.late_usage.is_empty() { Object::of(data.get("usage")) } else { usage };
        let ending = Object::of(data)
            .with("type", "message_delta")
            .with("delta", blocks::with_stop(Object::of(data.get("delta")), delta.finish))
            .with("usage", blocks::usage(usage, event.usage.unwrap_or_default(), &self.searches));
        send(event, ending, out);
    }
}

fn write(data: Object, out: &mut Vec<u8>) {
    write_typed(out, data, None);
}

/// Writes `data`, which was read from the event's frame.
fn send(event: &Event, data: Object, out: &mut Vec<u8>) {
    write_typed(out, data, event.source);
}
