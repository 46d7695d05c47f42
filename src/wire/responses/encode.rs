//! Writes a Responses stream that is valid even where the backend's is not.
//!
//! One message, call or reasoning item of ours is open at a time. The backend's events around it are
//! kept until the client's stream has caught up, and go out as they came if they still fit.

use std::mem::take;

use super::message::{Message, Waiting};
use super::output::Output;
use super::relay::Relay;
use super::{common, items};
use crate::conversation::{CallDelta, CallHeader, Delta, Error, Event, Finish, Search, ToolKind, Usage};
use crate::json::{Json, Object, object};
use crate::wire::chat;
use crate::wire::protocol::{Encoder, ReplyInfo};
use crate::wire::stream::write::Kept;

pub struct ResponsesEncoder {
    info: ReplyInfo,
    /// The response's id, once `response.created` is written.
    id: Option<String>,
    output: Output,
    open: Option<Open>,
    relay: Relay,
    waiting: Waiting,
    /// The searches so far, which the text cites.
    searches: Vec<Search>,
    finish: Option<Finish>,
    usage: Option<Usage>,
}

enum Open {
    Message(Message),
    Reasoning { index: usize, id: String, text: String },
    Call(Box<OpenCall>),
}

struct OpenCall {
    index: usize,
    id: String,
    header: CallHeader,
    arguments: String,
    arguments_done: Kept,
}

impl Encoder for ResponsesEncoder {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        let nothing = Delta::default();
        let delta = event.deltas.first().unwrap_or(&nothing);
        let step = match &event.frame {
            None => "",
            Some(_) if event.repeats_frame() => "output_text.delta",
            Some(frame) => frame.json().get("type").word().trim_start_matches("response."),
        };
        self.follow_frame(event, step, out);
        delta.searches.iter().for_each(|found| self.search(found, out));
        // Reasoning that has a frame is relayed with its item.
        if event.frame.is_none() {
            self.add_reasoning(&delta.reasoning, out);
        }
        self.add_text(&delta.text, (step == "output_text.delta").then_some(event), out);
        delta.calls.iter().for_each(|call| self.add_call(call, event, step, out));
        if step == "output_item.done" && self.is_open_call(event.data().get("item")) {
            self.close_call(Some(event), out);
        }
        self.finish = delta.finish.or(self.finish);
        self.usage = event.usage.map(|usage| usage.or(self.usage.unwrap_or_default())).or(self.usage);
        if event.is_last {
            self.end(event, out);
        }
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        self.begin(out);
        self.output.sequence.send(object! { "type": "keepalive" }, None, out);
    }

    /// One client shows only the nested message, and another only that of `response.failed`.
    fn fail(&mut self, error: &Error, source: Json, out: &mut Vec<u8>) {
        self.begin(out);
        // Codex runs a call as soon as its item is done, so an open one is never finished.
        self.open.take_if(|open| matches!(open, Open::Call(_)));
        self.close(out);
        let code = chat::common::error_code(error).unwrap_or(match error.status {
            429 => "rate_limit_exceeded",
            400 => "invalid_prompt",
            _ => "server_error",
        });
        let report = object! { "code": code, "message": &*chat::common::error_message(error) };
        let kind = if error.status < 500 { "invalid_request_error" } else { "server_error" };
        let nested = report.clone().with("type", kind).with("param", Json::NULL);
        let event = report.clone().with("type", "error").with("param", Json::NULL).with("error", nested);
        self.output.sequence.send(event, None, out);
        let given = if source.get("status").is_string() { source } else { Json::NULL };
        let response = self.response(given, true).with("status", "failed").with("error", report);
        let response = response.with("output", self.output.list());
        self.output.sequence.write("failed", object! { "response": response }, out);
    }

    fn kept_bytes(&self) -> usize {
        self.output.kept_bytes
            + match &self.open {
                Some(Open::Message(message)) => message.kept_bytes(),
                Some(Open::Reasoning { text, .. }) => text.len(),
                Some(Open::Call(call)) => call.arguments.len(),
                None => 0,
            }
    }
}

impl ResponsesEncoder {
    pub fn new(mut info: ReplyInfo) -> Self {
        Self {
            output: Output::new(info.ids.fork()),
            info,
            id: None,
            open: None,
            relay: Relay::default(),
            waiting: Waiting::default(),
            searches: Vec::new(),
            finish: None,
            usage: None,
        }
    }

    fn response<'a>(&mut self, source: Json<'a>, is_edited: bool) -> Object<'a> {
        let response = common::response(source, is_edited || self.info.is_rewritten, &mut self.info);
        let id = self.id.get_or_insert_with(|| response.get("id").text().into());
        response.with_text("id", id)
    }

    fn begin(&mut self, out: &mut Vec<u8>) {
        if self.id.is_none() {
            let response = self.response(Json::NULL, true).with("status", "in_progress");
            self.output.sequence.write("created", object! { "response": response.clone() }, out);
            self.output.sequence.write("in_progress", object! { "response": response }, out);
        }
    }

    /// Keeps or relays what the event's frame has beside its neutral content.
    fn follow_frame(&mut self, event: &Event, step: &str, out: &mut Vec<u8>) {
        let frame = event.frame.as_ref();
        match step {
            "" | "output_text.delta" | "function_call_arguments.delta" | "custom_tool_call_input.delta" => {}
            // Repeating these with no output breaks the JavaScript SDK.
            "created" | "in_progress" | "queued"
                if self.id.is_some() && (step == "created" || event.is_edited) => {}
            "created" | "in_progress" | "queued" => {
                if step == "created" {
                    self.output.sequence.next = event.data().get("sequence_number").number().unwrap_or(0);
                } else {
                    self.begin(out);
                }
                if self.output.is_empty() {
                    let response = self.response(event.data().get("response"), event.is_edited);
                    self.output.sequence.send(
                        Object::of(event.data()).with("response", response),
                        frame,
                        out,
                    );
                }
            }
            "completed" | "incomplete" => self.relay_rest(event.data().get("response"), out),
            "function_call_arguments.done" | "custom_tool_call_input.done" => {
                if let Some(Open::Call(call)) = &mut self.open
                    && event.data().get("item_id").is(&call.id)
                {
                    call.arguments_done = Kept::of(event);
                }
            }
            _ => self.follow_item(event, step, out),
        }
    }

    /// Handles an event about an item, or one that we do not know.
    fn follow_item(&mut self, event: &Event, step: &str, out: &mut Vec<u8>) {
        self.begin(out);
        let (data, frame) = (event.data(), event.frame.as_ref());
        let [item, part, id, theirs] = data.pick(["item", "part", "item_id", "output_index"]);
        let relayed = self.relay.find(id.or(item.get("id")), theirs.number());
        match (step, relayed) {
            ("output_item.added" | "output_item.done", _) if items::is_call(item) => {}
            ("output_item.added", _) if items::is_message(item) => {
                self.close(out);
                self.waiting.item_added = Some(Kept::of(event));
            }
            ("output_item.done", _) if items::is_message(item) => self.waiting.item_done = Kept::of(event),
            ("content_part.added", _) if items::is_text(part) => {
                self.close_text(out);
                self.waiting.part_added = Kept::of(event);
            }
            ("content_part.done", _) if items::is_text(part) => self.waiting.part_done = Kept::of(event),
            ("output_text.done", _) => self.waiting.text_done = Kept::of(event),
            ("output_item.added", _) => {
                self.close(out);
                self.relay.add(item, frame, &mut self.output, out);
            }
            ("output_item.done", _) => self.relay_done(relayed, item, Some(event), out),
            (_, Some(position)) => self.relay.step(position, event, &mut self.output, out),
            _ if data.get("content_index").or(part).is_null() && !step.starts_with("refusal") => {
                self.output.sequence.send(Object::of(data), frame, out);
            }
            _ => self.relay_in_message(event, step, part, out),
        }
    }

    fn relay_done(&mut self, position: Option<usize>, item: Json, source: Option<&Event>, out: &mut Vec<u8>) {
        let position = position.unwrap_or_else(|| {
            self.begin(out);
            self.close(out);
            self.relay.add(item, None, &mut self.output, out)
        });
        self.relay.done(position, item, source.and_then(|event| event.frame.as_ref()), &mut self.output, out);
    }

    /// Finishes the items that the backend left open, or gave only in its final response.
    fn relay_rest(&mut self, response: Json, out: &mut Vec<u8>) {
        let is_unstreamed = !self.relay.has_relayed;
        for item in
            response.get("output").items().filter(|item| !items::is_message(*item) && !items::is_call(*item))
        {
            let open = self.relay.find(item.get("id"), None);
            if open.is_some() || is_unstreamed {
                self.relay_done(open, item, None, out);
            }
        }
        self.relay.abandon(&mut self.output, out);
        self.relay.has_relayed = false;
    }

    /// Relays an annotation of the text, or a part that is not text, such as a refusal.
    fn relay_in_message(&mut self, event: &Event, step: &str, part: Json, out: &mut Vec<u8>) {
        if step == "content_part.added" {
            self.close_text(out);
        }
        let mut message = self.take_message(out);
        if step.starts_with("output_text") {
            message.open_text(&mut self.waiting, &mut self.output.sequence, out);
        }
        self.output.sequence.send(message.address(Object::of(event.data())), event.frame.as_ref(), out);
        if step == "content_part.done" {
            message.add_part(part);
        }
        self.open = Some(Open::Message(message));
    }

    fn search(&mut self, search: &Search, out: &mut Vec<u8>) {
        self.begin(out);
        self.close(out);
        let item = items::search(search, &mut self.info.ids);
        let index = self.output.add(item.clone().with("status", "in_progress"), None, out);
        for step in ["in_progress", "searching", "completed"] {
            let data = object! { "item_id": item.get("id"), "output_index": index };
            self.output.sequence.write(&format!("web_search_call.{step}"), data, out);
        }
        self.output.done(index, item, None, out);
        self.searches.push(search.clone());
    }

    fn add_reasoning(&mut self, more: &str, out: &mut Vec<u8>) {
        if more.is_empty() {
            return;
        }
        if !matches!(self.open, Some(Open::Reasoning { .. })) {
            self.begin(out);
            self.close(out);
            let id = self.output.unique_id(Json::NULL, "rs_");
            let index = self.output.add(items::reasoning(&id, None), None, out);
            let added = summary_address(&id, index).with("part", items::summary_part(""));
            self.output.sequence.write("reasoning_summary_part.added", added, out);
            self.open = Some(Open::Reasoning { index, id, text: String::new() });
        }
        if let Some(Open::Reasoning { index, id, text }) = &mut self.open {
            text.push_str(more);
            let data = summary_address(id, *index).with("delta", more);
            self.output.sequence.write("reasoning_summary_text.delta", data, out);
        }
    }

    /// Takes the open message, which is opened now if there is none.
    fn take_message(&mut self, out: &mut Vec<u8>) -> Message {
        if let Some(Open::Message(message)) = self.open.take_if(|open| matches!(open, Open::Message(_))) {
            return message;
        }
        self.begin(out);
        if self.open.is_some() {
            self.close(out);
        }
        let added = self.waiting.item_added.take().unwrap_or_default();
        let id = self.output.unique_id(added.get("item").get("id"), "msg_");
        Message::open(self.output.reserve(), &id, &added, &mut self.output.sequence, out)
    }

    fn open_text(&mut self, out: &mut Vec<u8>) {
        if !matches!(&self.open, Some(Open::Message(message)) if message.has_open_text()) {
            let mut message = self.take_message(out);
            message.open_text(&mut self.waiting, &mut self.output.sequence, out);
            self.open = Some(Open::Message(message));
        }
    }

    fn add_text(&mut self, text: &str, source: Option<&Event>, out: &mut Vec<u8>) {
        let has_logprobs =
            |event: &Event| !event.repeats_frame() && event.data().get("logprobs").items().next().is_some();
        if text.is_empty() && !source.is_some_and(has_logprobs) {
            return;
        }
        self.open_text(out);
        if let Some(Open::Message(message)) = &mut self.open {
            message.write_text(text, source, &mut self.output.sequence, out);
        }
    }

    fn add_call(&mut self, piece: &CallDelta, event: &Event, step: &str, out: &mut Vec<u8>) {
        let original = event.frame.as_ref().filter(|_| !event.is_edited);
        if let Some(header) = &piece.header {
            self.begin(out);
            self.close(out);
            let source = Json::new(&header.source);
            let id = self.output.unique_id(source.get("id"), items::call_words(header.kind).id_prefix);
            let index = match original.filter(|_| step == "output_item.added") {
                Some(frame) => self.output.add(Object::of(source).with_text("id", &id), Some(frame), out),
                None => self.output.add(
                    items::call(source, &id, header, "").with("status", "in_progress"),
                    None,
                    out,
                ),
            };
            let call = OpenCall {
                index,
                id,
                header: header.clone(),
                arguments: String::new(),
                arguments_done: Kept::default(),
            };
            self.open = Some(Open::Call(call.into()));
        }
        let Some(Open::Call(call)) = &mut self.open else { return };
        call.arguments.push_str(&piece.arguments);
        let Some(events) = items::call_words(call.header.kind).events else { return };
        let source = original.filter(|_| step.ends_with(".delta"));
        if source.is_some() || !piece.arguments.is_empty() {
            let data = Object::of(source.map_or(Json::NULL, |frame| frame.json()));
            let data = data.with_text("item_id", &call.id).with("output_index", call.index);
            self.output.sequence.send_as(
                &format!("{events}.delta"),
                data.with_text("delta", &piece.arguments),
                source,
                out,
            );
        }
    }

    fn is_open_call(&self, item: Json) -> bool {
        matches!(&self.open, Some(Open::Call(call)) if items::is_call(item) && item.get("call_id").is(&call.header.id))
    }

    /// `done` is the backend's event for the call's end.
    fn close_call(&mut self, done: Option<&Event>, out: &mut Vec<u8>) {
        let Some(Open::Call(call)) = self.open.take_if(|open| matches!(open, Open::Call(_))) else { return };
        let OpenCall { index, id, header, arguments, arguments_done } = *call;
        let words = items::call_words(header.kind);
        if let Some(events) = words.events {
            let data = arguments_done.object().with_text("item_id", &id).with("output_index", index);
            let data = data.with_text(words.key, &arguments);
            let data = if data.is_intact() { data } else { data.with_text("name", &header.name) };
            self.output.sequence.send_as(&format!("{events}.done"), data, arguments_done.frame(), out);
        }
        let is_whole =
            header.kind == ToolKind::Custom || arguments.is_empty() || crate::json::is_valid(&arguments);
        let status = if is_whole { "completed" } else { "incomplete" };
        let item = match done {
            Some(event) => items::call(event.data().get("item"), &id, &header, &arguments),
            None => items::call(Json::new(&header.source), &id, &header, &arguments).with("status", status),
        };
        self.output.done(index, item, done.and_then(|event| event.frame.as_ref()), out);
    }

    fn close_text(&mut self, out: &mut Vec<u8>) {
        if let Some(Open::Message(message)) = &mut self.open {
            message.close_text(&mut self.waiting, &self.searches, &mut self.output.sequence, out);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.close_text(out);
        self.close_call(None, out);
        let waiting = take(&mut self.waiting);
        match self.open.take() {
            Some(Open::Message(message)) => {
                let index = message.index;
                let item = message.close(&waiting.item_done, &mut self.output.sequence, out);
                self.output.keep(index, item, true);
            }
            Some(Open::Reasoning { index, id, text }) => {
                let (address, sequence) = (summary_address(&id, index), &mut self.output.sequence);
                sequence.write("reasoning_summary_text.done", address.clone().with("text", &*text), out);
                sequence.write(
                    "reasoning_summary_part.done",
                    address.with("part", items::summary_part(&text)),
                    out,
                );
                self.output.done(index, items::reasoning(&id, Some(&text)), None, out);
            }
            Some(Open::Call(_)) | None => {}
        }
    }

    fn end(&mut self, event: &Event, out: &mut Vec<u8>) {
        self.begin(out);
        // An empty message is the reply like any other, if there is no call.
        if self.waiting.item_added.is_some() && self.finish != Some(Finish::Calls) {
            self.open_text(out);
        }

        let has_stopped = matches!(self.finish, Some(Finish::Stop | Finish::Calls));
        // Codex runs an item once it is done, whatever its status, and free text cannot be spoilt.
        self.open.take_if(|open| {
            !has_stopped && matches!(open, Open::Call(call) if call.header.kind == ToolKind::Custom)
        });

        self.close(out);
        self.relay.abandon(&mut self.output, out);
        let source = event.data().get("response");
        let response = self.response(source, event.is_edited);
        let response = common::ended(response, source, self.finish, self.usage, &self.info);
        let kind = format!("response.{}", response.get("status").word());
        let data = Object::of(event.data())
            .with("type", &*kind)
            .with("response", response.with("output", self.output.list()));
        self.output.sequence.send(data, event.frame.as_ref(), out);
    }
}

fn summary_address(id: &str, index: usize) -> Object<'static> {
    object! { "item_id": id, "output_index": index, "summary_index": 0_u64 }
}
