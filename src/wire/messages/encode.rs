//! Writes a Messages stream: one block open at a time, numbered without gaps.
//!
//! A block opens when it has something in it. A text block stays open until something else must be
//! written, since held text may be released after the backend has closed its own block. The backend's
//! starts and stops are kept until then, and go out as they came if they still fit.

use std::mem::take;

use super::{common, search};
use crate::conversation::{CallDelta, Delta, Error, Event, Finish, Search, Usage};
use crate::json::{self, Json, Object, object};
use crate::wire::protocol::{Encoder, ReplyInfo};
use crate::wire::stream::write::{self, Kept};

pub struct MessagesEncoder {
    info: ReplyInfo,
    has_begun: bool,
    next_index: u64,
    open: Option<Block>,
    /// The backend's start of a block that has none of ours yet.
    next_start: Kept,
    ending: Ending,
}

struct Block {
    kind: Kind,
    index: u64,
    /// The backend's index for it, and its stop.
    theirs: Option<u64>,
    stop: Kept,
    /// A frame of our own for it, up to the text.
    token_start: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    Thinking,
    Call,
    Other,
}

/// What `message_delta` will say.
#[derive(Default)]
struct Ending {
    frame: Kept,
    finish: Option<Finish>,
    stop_sequence: Option<String>,
    /// The counts that `message_start` has not given.
    usage: Usage,
    searches: Vec<Search>,
}

impl Kind {
    fn of(block: Json) -> Self {
        match block.get("type").word() {
            "text" => Self::Text,
            "thinking" => Self::Thinking,
            "tool_use" => Self::Call,
            _ => Self::Other,
        }
    }

    /// The type of its deltas, and the key of what they add.
    fn delta_words(self) -> [&'static str; 2] {
        match self {
            Self::Text => ["text_delta", "text"],
            Self::Thinking => ["thinking_delta", "thinking"],
            Self::Call | Self::Other => ["input_json_delta", "partial_json"],
        }
    }
}

impl Encoder for MessagesEncoder {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        let nothing = Delta::default();
        let delta = event.deltas.first().unwrap_or(&nothing);
        let kind = if event.repeats_frame() { "content_block_delta" } else { self.follow_frame(event, out) };
        // Only a delta's frame can stand for the delta that is written below.
        let source = if kind == "content_block_delta" { Some(event) } else { None };
        delta.searches.iter().for_each(|found| self.search(found, out));
        self.add_text(Kind::Thinking, &delta.reasoning, source, out);
        self.add_text(Kind::Text, &delta.text, source, out);
        delta.calls.iter().for_each(|call| self.add_call(call, source, out));

        let ending = &mut self.ending;
        if delta.finish.is_some() {
            (ending.finish, ending.stop_sequence) = (delta.finish, delta.stop_sequence.clone());
        }
        if let Some(usage) = event.usage.filter(|_| kind != "message_start") {
            ending.usage = usage.or(ending.usage);
        }
        if event.is_last {
            self.end(out);
            write::typed(out, Object::of(event.data()).with("type", "message_stop"), event.frame.as_ref());
        }
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        self.begin(out);
        write::typed(out, object! { "type": "ping" }, None);
        // Claude Code gives a stream up after ten minutes of nothing but pings. The count is 0, in case a client sums them.
        let delta = object! { "stop_reason": Json::NULL, "stop_sequence": Json::NULL };
        let usage = object! { "output_tokens": 0_u64 };
        write::typed(out, object! { "type": "message_delta", "delta": delta, "usage": usage }, None);
    }

    fn fail(&mut self, error: &Error, source: Json, out: &mut Vec<u8>) {
        if source.get("type").is("error") {
            write::event(out, "error", source.raw());
        } else {
            self.begin(out);
            write::event(out, "error", common::error(error));
        }
    }
}

impl MessagesEncoder {
    pub fn new(info: ReplyInfo) -> Self {
        Self {
            info,
            has_begun: false,
            next_index: 0,
            open: None,
            next_start: Kept::default(),
            ending: Ending::default(),
        }
    }

    /// Keeps or relays what the event's frame has beside its neutral content. Returns the frame's type.
    fn follow_frame<'e>(&mut self, event: &'e Event, out: &mut Vec<u8>) -> &'e str {
        let (data, frame) = (event.data(), event.frame.as_ref());
        let [kind, index, block, message] = data.pick(["type", "index", "content_block", "message"]);
        let is_open = |open: &Block| open.theirs.is_some() && open.theirs == index.number();
        match kind.word() {
            "" | "message_stop" => {}
            // It is not written, so its counts are left for the ending.
            "message_start" if self.has_begun => return "",
            "message_start" => {
                self.has_begun = true;
                let usage =
                    Object::of(message.get("usage")).or("input_tokens", 0_u64).or("output_tokens", 0_u64);
                write::typed(
                    out,
                    Object::of(data).with("message", Object::of(message).with("usage", usage)),
                    frame,
                );
            }
            "message_delta" => self.ending.frame = Kept::of(event),
            "content_block_start" => {
                self.open.iter_mut().filter(|open| is_open(open)).for_each(|open| open.theirs = None);
                self.next_start = Kept::of(event);
                if Kind::of(block) == Kind::Other {
                    self.start(Kind::Other, Object::default(), out);
                }
            }
            "content_block_delta" => self.relay_other_delta(event, out),
            "content_block_stop" => {
                if let Some(open) = self.open.as_mut().filter(|open| is_open(open)) {
                    open.stop = Kept::of(event);
                    if open.kind != Kind::Text {
                        self.close(out);
                    }
                }
            }
            _ => write::typed(out, Object::of(data), frame),
        }
        kind.word()
    }

    /// Relays a signature, a citation, or the input of a server's own tool.
    fn relay_other_delta(&mut self, event: &Event, out: &mut Vec<u8>) {
        let [theirs, change] = event.data().pick(["index", "delta"]);
        let is_neutral = [Kind::Text, Kind::Thinking, Kind::Call]
            .iter()
            .any(|kind| change.get("type").is(kind.delta_words()[0]));
        if !is_neutral
            && self.next_start.get("index") == theirs
            && !Object::of(change).without(&["type"]).is_blank()
        {
            let kind = Kind::of(self.next_start.get("content_block"));
            self.start(kind, Object::default(), out);
        }
        let Some(open) =
            self.open.as_ref().filter(|open| open.theirs.is_some() && open.theirs == theirs.number())
        else {
            return;
        };
        if !is_neutral || open.kind == Kind::Other {
            write::typed(out, Object::of(event.data()).with("index", open.index), event.frame.as_ref());
        }
    }

    fn begin(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            write::typed(
                out,
                object! { "type": "message_start", "message": common::message(&mut self.info) },
                None,
            );
        }
    }

    fn has_start_of(&self, kind: Kind) -> bool {
        self.next_start.frame().is_some() && Kind::of(self.next_start.get("content_block")) == kind
    }

    /// Opens a block: the backend's own, if it has sent one of this kind, with these `fields` set in it.
    fn start(&mut self, kind: Kind, fields: Object, out: &mut Vec<u8>) {
        self.begin(out);
        self.close(out);
        let start = if self.has_start_of(kind) { take(&mut self.next_start) } else { Kept::default() };
        let (index, theirs) = (self.next_index, start.get("index").number());
        let data = start.object().with("type", "content_block_start").with("index", index);
        write::typed(
            out,
            data.with("content_block", Object::of(start.get("content_block")).with_all(&fields)),
            start.frame(),
        );
        let [delta_type, key] = kind.delta_words();
        let token_start = format!(
            "event: content_block_delta\ndata: {{\"type\":\"content_block_delta\",\"index\":{index},\
             \"delta\":{{\"type\":\"{delta_type}\",\"{key}\":"
        );
        self.open = Some(Block { kind, index, theirs, stop: Kept::default(), token_start });
        self.next_index += 1;
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        if let Some(Block { index, stop, .. }) = self.open.take() {
            write::typed(
                out,
                stop.object().with("type", "content_block_stop").with("index", index),
                stop.frame(),
            );
        }
    }

    fn add_text(&mut self, kind: Kind, text: &str, source: Option<&Event>, out: &mut Vec<u8>) {
        if text.is_empty() {
            return;
        }
        if self.open.as_ref().is_none_or(|open| open.kind != kind) || self.has_start_of(kind) {
            let key = kind.delta_words()[1];
            let signature = (kind == Kind::Thinking && !self.has_start_of(kind)).then_some("");
            self.start(kind, object! { "type": key }.with(key, "").maybe("signature", signature), out);
        }
        self.add(text, source, out);
    }

    fn add_call(&mut self, call: &CallDelta, source: Option<&Event>, out: &mut Vec<u8>) {
        if let Some(header) = &call.header {
            self.start(Kind::Call, common::tool_use(header).with("input", json::EMPTY_OBJECT), out);
        }
        let is_open = self.open.as_ref().is_some_and(|open| open.kind == Kind::Call);
        if is_open && (call.header.is_none() || !call.arguments.is_empty()) {
            self.add(&call.arguments, source, out);
        }
    }

    /// Adds to the open block.
    fn add(&self, text: &str, source: Option<&Event>, out: &mut Vec<u8>) {
        let Some(open) = &self.open else { return };
        let Some(event) = source else { return write::token(out, &open.token_start, text, "}}\n\n") };
        if let Some(bytes) = event.original().filter(|_| open.theirs == Some(open.index)) {
            return out.extend_from_slice(bytes);
        }
        let (data, [delta_type, key]) = (event.data(), open.kind.delta_words());
        let given =
            Some(data.get("delta")).filter(|given| given.get("type").is(delta_type)).unwrap_or_default();
        let delta = Object::of(given).with("type", delta_type).with(key, text);
        write::typed(out, Object::of(data).with("index", open.index).with("delta", delta), None);
    }

    fn search(&mut self, found: &Search, out: &mut Vec<u8>) {
        let [call, result] = search::write(found, &mut self.info.ids);
        self.start(Kind::Other, call.clone().with("input", json::EMPTY_OBJECT), out);
        self.add(call.get("input").raw(), None, out);
        self.start(Kind::Other, result, out);
        self.close(out);
        self.ending.searches.push(found.clone());
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        self.begin(out);
        self.close(out);
        let Ending { frame, finish, stop_sequence, usage, searches } = take(&mut self.ending);
        let data = frame
            .object()
            .with("type", "message_delta")
            .with(
                "delta",
                common::with_stop(Object::of(frame.get("delta")), finish, stop_sequence.as_deref()),
            )
            .with("usage", common::usage(frame.get("usage"), usage, &searches));
        write::typed(out, data, frame.frame());
    }
}
