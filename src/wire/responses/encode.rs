//! Writes a Responses stream that is valid even where the backend's is not.
//!
//! Items get indexes of our own and are matched to the backend's by id, since Ollama reuses
//! indexes and llama.cpp sends none. The final response lists exactly the items that were streamed.

use std::collections::HashSet;

use super::items;
use super::message::{Message, Waiting};
use super::sequence::Sequence;
use crate::json::{self, Json, Object, array, object};
use crate::wire::event::{Frame, Kept};
use crate::wire::{Delta, Encoder, Event, MOST_BLANK, Search, Setup, prefixed_id};

pub struct ResponsesEncoder {
    setup: Setup,
    sequence: Sequence,
    /// The response's id, once `response.created` is written.
    id: Option<String>,
    is_later_round: bool,
    /// The output so far, by our index.
    output: Vec<String>,
    ids: HashSet<String>,
    kept_bytes: usize,
    relayed: Vec<Relayed>,
    message: Option<Message>,
    waiting: Waiting,
    blank: String,
    has_calls: bool,
    /// The searches that no text has cited yet.
    searches: Vec<Search>,
}

/// One of the backend's items other than a message.
struct Relayed {
    /// The backend's id and index.
    id: String,
    theirs: Option<u64>,
    our_id: String,
    /// `None` if the item is withheld.
    index: Option<usize>,
    has_arguments: bool,
    is_done: bool,
}

impl Encoder for ResponsesEncoder {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        let nothing = Delta::default();
        let delta = event.deltas.first().unwrap_or(&nothing);
        let data = event.data();
        let kind = if event.token.is_some() { "response.output_text.delta" } else { data.get("type").word() };
        match kind.strip_prefix("response.").unwrap_or(kind) {
            "output_text.delta" => return self.text(&delta.text, Some(event), out),
            "created" | "in_progress" | "queued" => self.progress(event, kind, out),
            "completed" | "incomplete" | "" => {}
            step => self.step(event, step, out),
        }
        self.text(&delta.text, None, out);
        if kind == "response.completed" || kind == "response.incomplete" {
            self.end_round(data.get("response"), out);
        }
        self.has_calls |= !delta.calls.is_empty();
        for call in &delta.calls {
            self.call(items::call(call), out);
        }
        if event.is_last {
            self.ending(event, delta, out);
        }
    }

    fn next_round(&mut self) {
        (self.is_later_round, self.setup.is_rewritten) = (true, true);
        self.relayed.clear();
    }

    fn search(&mut self, search: &Search, out: &mut Vec<u8>) {
        let item = items::search(search);
        let index = self.add(None, item.clone().with("status", "in_progress"), out);
        for step in ["in_progress", "searching", "completed"] {
            let data = object! { "item_id": item.get("id"), "output_index": index };
            self.sequence.write(&format!("web_search_call.{step}"), data, out);
        }
        self.done(None, index, item, out);
        self.searches.push(search.clone());
    }

    fn heartbeat(&mut self, out: &mut Vec<u8>) {
        self.begin(out);
        self.sequence.send(object! { "type": "keepalive" }, None, out);
    }

    /// One client shows only the nested message, and another only that of `response.failed`.
    fn error(&mut self, message: &str, source: Json, out: &mut Vec<u8>) {
        self.begin(out);
        self.close_last_message(out);
        let given = source.get("response").or(source);
        let code = Some(given.get("error").or(given).get("code")).filter(|code| code.is_string());
        let error = object! { "code": code.unwrap_or(Json::new("\"server_error\"")), "message": message };
        let nested = error.clone().with("type", "server_error");
        self.sequence.send(
            error.clone().with("type", "error").with("param", Json::NULL).with("error", nested),
            None,
            out,
        );
        let response = items::response(source.get("response"), &self.setup).maybe("id", self.id.as_deref());
        let response =
            response.with("status", "failed").with("error", error).with("output", output(&self.output));
        self.sequence.write("failed", object! { "response": response }, out);
    }

    fn kept_bytes(&self) -> usize {
        self.kept_bytes + self.message.as_ref().map_or(0, Message::kept_bytes)
    }
}

impl ResponsesEncoder {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            sequence: Sequence::default(),
            id: None,
            is_later_round: false,
            output: Vec::new(),
            ids: HashSet::new(),
            kept_bytes: 0,
            relayed: Vec::new(),
            message: None,
            waiting: Waiting::default(),
            blank: String::new(),
            has_calls: false,
            searches: Vec::new(),
        }
    }

    fn begin(&mut self, out: &mut Vec<u8>) {
        if self.id.is_none() {
            let response = items::response(Json::NULL, &self.setup).with("status", "in_progress");
            self.id = Some(response.get("id").text().into());
            self.sequence.write("created", object! { "response": response.clone() }, out);
            self.sequence.write("in_progress", object! { "response": response }, out);
        }
    }

    fn progress(&mut self, event: &Event, kind: &str, out: &mut Vec<u8>) {
        let data = event.data();
        if self.is_later_round && self.id.is_some() || !self.output.is_empty() {
            return;
        }
        if kind != "response.created" {
            self.begin(out);
        } else if self.id.is_none() {
            self.sequence.next = data.get("sequence_number").number().unwrap_or(0);
        }
        let response = items::response(data.get("response"), &self.setup).maybe("id", self.id.as_deref());
        self.id = Some(response.get("id").text().into());
        self.sequence.send(Object::of(data).with("response", response), event.source, out);
    }

    /// Handles an event about an item, or one that we do not know.
    fn step(&mut self, event: &Event, step: &str, out: &mut Vec<u8>) {
        self.begin(out);
        let data = event.data();
        let [item, part, id, theirs] = data.pick(["item", "part", "item_id", "output_index"]);
        let position = self.find(id.or(item.get("id")).or(item.get("call_id")), theirs.number());
        match step {
            "output_item.added" if items::is_message(item) => {
                self.close_message(out);
                self.waiting.item_added = Some(Kept::of(event));
            }
            "output_item.done" if items::is_message(item) => self.waiting.item_done = Kept::of(event),
            "content_part.added" if items::is_text(part) => {
                self.close_text(out);
                self.waiting.part_added = Kept::of(event);
            }
            "content_part.done" if items::is_text(part) => self.waiting.part_done = Kept::of(event),
            "output_text.done" => self.waiting.text_done = Kept::of(event),
            "output_item.added" => _ = self.relay_added(event.source, item, out),
            "output_item.done" => {
                let position = position.unwrap_or_else(|| self.relay_added(None, item, out));
                self.relay_done(position, event.source, item, out);
            }
            _ => match position {
                Some(position) => self.relay(event, step, position, out),
                None if data.get("content_index").or(part).is_null() && !step.starts_with("refusal") => {
                    self.sequence.send(Object::of(data), event.source, out);
                }
                None => self.relay_in_message(event, step, part, out),
            },
        }
    }

    /// The backend's id for an item, unless it gave none or an earlier round's item has it.
    fn unique(&mut self, given: Json, prefix: &str) -> String {
        let given = given.text().into_owned();
        if !given.is_empty() && self.ids.insert(given.clone()) { given } else { prefixed_id(prefix) }
    }

    fn find(&self, id: Json, theirs: Option<u64>) -> Option<usize> {
        // No backend keeps more items than this open at once.
        let recent = self.relayed.iter().enumerate().rev().take(256);
        let mut open = recent.filter(|(_, item)| !item.is_done);
        let found =
            open.find(
                |(_, item)| {
                    if id.is_null() { theirs.is_some() && item.theirs == theirs } else { id.is(&item.id) }
                },
            );
        found.map(|(position, _)| position)
    }

    fn relay_added(&mut self, source: Option<Frame>, item: Json, out: &mut Vec<u8>) -> usize {
        let is_call = items::is_call(item);
        let id = item.get("id").or(item.get("call_id"));
        let our_id = self.unique(id, "item_");
        let index = (!(is_call && self.setup.withholds_calls)).then(|| {
            self.has_calls |= is_call;
            self.add(source, Object::of(item).with_text("id", &our_id), out)
        });
        let theirs = source.and_then(|frame| frame.data.get("output_index").number());
        self.kept_bytes += size_of::<Relayed>() + id.raw().len();
        self.relayed.push(Relayed {
            id: id.word().to_owned(),
            theirs,
            our_id,
            index,
            has_arguments: false,
            is_done: false,
        });
        self.relayed.len() - 1
    }

    fn relay(&mut self, event: &Event, step: &str, position: usize, out: &mut Vec<u8>) {
        let item = &mut self.relayed[position];
        item.has_arguments |= step == "function_call_arguments.done";
        if let Some(index) = item.index {
            let data =
                Object::of(event.data()).with("output_index", index).with_text("item_id", &item.our_id);
            let data =
                if step.starts_with("reasoning_text") { data.or("content_index", 0_u64) } else { data };
            self.sequence.send(data, event.source, out);
        }
    }

    fn relay_done(&mut self, position: usize, source: Option<Frame>, item: Json, out: &mut Vec<u8>) {
        let relayed = &mut self.relayed[position];
        relayed.is_done = true;
        let Some(index) = relayed.index else { return };
        let item = Object::of(item).with_text("id", &relayed.our_id);
        if item.get("type").is("function_call") && !relayed.has_arguments {
            let data = object! { "item_id": item.get("id"), "output_index": index, "name": item.get("name") };
            self.sequence.write(
                "function_call_arguments.done",
                data.with("arguments", item.get("arguments")),
                out,
            );
        }
        self.done(source, index, item, out);
    }

    /// Relays an annotation of the text, or a part that is not text, such as a refusal.
    fn relay_in_message(&mut self, event: &Event, step: &str, part: Json, out: &mut Vec<u8>) {
        if step == "content_part.added" {
            self.close_text(out);
        }
        let mut message = self.take_message(out);
        if step.starts_with("output_text") {
            message.open_text(&mut self.waiting, &mut self.sequence, out);
        }
        self.sequence.send(message.address(Object::of(event.data())), event.source, out);
        if step == "content_part.done" {
            message.add_part(part);
        }
        self.message = Some(message);
    }

    /// Finishes the items that the backend left open, or gave only in its final response.
    fn end_round(&mut self, response: Json, out: &mut Vec<u8>) {
        let is_unstreamed = self.relayed.is_empty();
        for item in response.get("output").items().filter(|item| !items::is_message(*item)) {
            let open = self.find(item.get("id").or(item.get("call_id")), None);
            if let Some(position) = open.or_else(|| is_unstreamed.then(|| self.relay_added(None, item, out)))
            {
                self.relay_done(position, None, item, out);
            }
        }
        for index in std::mem::take(&mut self.relayed)
            .iter()
            .filter(|item| !item.is_done)
            .filter_map(|item| item.index)
        {
            let item = self.output[index].clone();
            self.done(None, index, Object::of(Json::new(&item)).with("status", "incomplete"), out);
        }
    }

    fn add(&mut self, source: Option<Frame>, item: Object, out: &mut Vec<u8>) -> usize {
        self.begin(out);
        self.close_message(out);
        self.output.push(String::new());
        self.write_item("output_item.added", source, self.output.len() - 1, item, out);
        self.output.len() - 1
    }

    fn done(&mut self, source: Option<Frame>, index: usize, item: Object, out: &mut Vec<u8>) {
        self.write_item("output_item.done", source, index, item, out);
    }

    fn write_item(
        &mut self,
        kind: &str,
        source: Option<Frame>,
        index: usize,
        item: Object,
        out: &mut Vec<u8>,
    ) {
        self.keep(index, item.to_string());
        let data = source.map(|frame| Object::of(frame.data)).unwrap_or_default();
        self.sequence.send_as(kind, data.with("output_index", index).with("item", item), source, out);
    }

    fn keep(&mut self, index: usize, item: String) {
        self.kept_bytes += item.len();
        self.output[index] = item;
    }

    fn call(&mut self, item: Object, out: &mut Vec<u8>) {
        let (event, key) = if item.has("input") {
            ("custom_tool_call_input", "input")
        } else {
            ("function_call_arguments", "arguments")
        };
        let index = self.add(None, item.clone().with(key, "").with("status", "in_progress"), out);
        let data = object! { "item_id": item.get("id"), "output_index": index };
        self.sequence.write(&format!("{event}.delta"), data.clone().with("delta", item.get(key)), out);
        self.sequence.write(
            &format!("{event}.done"),
            data.with("name", item.get("name")).with(key, item.get(key)),
            out,
        );
        self.done(None, index, item, out);
    }

    /// Takes the open message, which is opened now if there is none.
    fn take_message(&mut self, out: &mut Vec<u8>) -> Message {
        self.message.take().unwrap_or_else(|| {
            self.begin(out);
            self.output.push(String::new());
            let added = self.waiting.item_added.take().unwrap_or_default();
            let id = self.unique(added.get("item").get("id"), "msg_");
            Message::open(self.output.len() - 1, &id, &added, &mut self.sequence, out)
        })
    }

    fn open_text(&mut self, out: &mut Vec<u8>) {
        let mut message = self.take_message(out);
        message.open_text(&mut self.waiting, &mut self.sequence, out);
        if !self.blank.is_empty() {
            message.write_text(&std::mem::take(&mut self.blank), None, &mut self.sequence, out);
        }
        self.message = Some(message);
    }

    fn text(&mut self, text: &str, event: Option<&Event>, out: &mut Vec<u8>) {
        let has_logprobs = event.is_some_and(|event| event.token.is_none());
        if !self.message.as_ref().is_some_and(Message::has_open_text) {
            if text.trim().is_empty() && !has_logprobs && self.blank.len() < MOST_BLANK {
                return self.blank.push_str(text);
            }
            self.open_text(out);
        }
        if let Some(message) = self.message.as_mut().filter(|_| has_logprobs || !text.is_empty()) {
            message.write_text(text, event, &mut self.sequence, out);
        }
    }

    fn close_text(&mut self, out: &mut Vec<u8>) {
        if let Some(message) = &mut self.message {
            message.close_text(&mut self.waiting, &self.searches, &mut self.sequence, out);
        }
    }

    fn close_message(&mut self, out: &mut Vec<u8>) {
        self.close_text(out);
        let waiting = std::mem::take(&mut self.waiting);
        if let Some(message) = self.message.take() {
            let index = message.index;
            let item = message.close(&waiting.item_done, &mut self.sequence, out);
            self.keep(index, item);
        }
    }

    /// A blank message is dropped beside calls, and is otherwise the reply like any other.
    fn close_last_message(&mut self, out: &mut Vec<u8>) {
        if !self.has_calls && (!self.blank.is_empty() || self.waiting.item_added.is_some()) {
            self.open_text(out);
        }
        self.close_message(out);
    }

    fn ending(&mut self, event: &Event, delta: &Delta, out: &mut Vec<u8>) {
        self.begin(out);
        self.close_last_message(out);
        let data = event.data();
        let response = items::ended(data.get("response"), delta.finish, event.usage, &self.setup);
        let response = response.maybe("id", self.id.as_deref()).with("output", output(&self.output));
        let kind = format!("response.{}", response.get("status").word());
        self.sequence.send(
            Object::of(data).with("type", &*kind).with("response", response),
            event.source,
            out,
        );
    }
}

fn output(items: &[String]) -> json::Raw<'static> {
    array(items.iter().map(|item| Json::new(item)))
}
