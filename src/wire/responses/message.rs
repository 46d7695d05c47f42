//! One message item of a Responses stream, and the three copies of its text that close it.

use super::items;
use super::sequence::Sequence;
use crate::conversation::{Event, Search};
use crate::json::{self, Json, Object, array, object};
use crate::wire::stream::write::{self, Kept};

/// The backend's events around a message's text. Each waits until the client's text has caught up.
#[derive(Default)]
pub struct Waiting {
    pub item_added: Option<Kept>,
    pub part_added: Kept,
    pub text_done: Kept,
    pub part_done: Kept,
    pub item_done: Kept,
}

pub struct Message {
    pub index: usize,
    item: String,
    /// The parts that are done.
    parts: Vec<String>,
    /// The text part that is open.
    text: Option<String>,
    /// The backend's deltas carry our id and indexes, so they can pass as they are.
    is_aligned: bool,
}

impl Message {
    pub fn open(index: usize, id: &str, added: &Kept, sequence: &mut Sequence, out: &mut Vec<u8>) -> Self {
        let item = items::message(added.get("item"), id)
            .with("status", "in_progress")
            .with("content", json::EMPTY_ARRAY);
        let kept = item.to_string();
        sequence.send_as(
            "output_item.added",
            added.object().with("output_index", index).with("item", item),
            added.frame(),
            out,
        );
        Self { index, item: kept, parts: Vec::new(), text: None, is_aligned: false }
    }

    fn id(&self) -> Json<'_> {
        Json::new(&self.item).get("id")
    }

    pub fn kept_bytes(&self) -> usize {
        self.parts.iter().chain(&self.text).map(String::len).sum()
    }

    pub fn has_open_text(&self) -> bool {
        self.text.is_some()
    }

    /// Gives an event the id and indexes of the part being written.
    pub fn address<'a>(&self, data: Object<'a>) -> Object<'a> {
        let data = data.with_text("item_id", &self.id().text());
        data.with("output_index", self.index).with("content_index", self.parts.len())
    }

    pub fn add_part(&mut self, part: Json) {
        self.parts.push(part.raw().to_owned());
    }

    pub fn open_text(&mut self, waiting: &mut Waiting, sequence: &mut Sequence, out: &mut Vec<u8>) {
        if self.text.is_none() {
            let added = std::mem::take(&mut waiting.part_added);
            let data = self.address(added.object()).with("part", items::text_part(added.get("part"), ""));
            sequence.send_as("content_part.added", data, added.frame(), out);
            (self.text, self.is_aligned) = (Some(String::new()), false);
        }
    }

    pub fn write_text(
        &mut self,
        text: &str,
        event: Option<&Event>,
        sequence: &mut Sequence,
        out: &mut Vec<u8>,
    ) {
        self.text.get_or_insert_default().push_str(text);
        let Some((event, frame)) = event.and_then(|event| Some((event, event.frame.as_ref()?))) else {
            let (id, index, part) = (self.id().raw(), self.index, self.parts.len());
            let before = format!(
                "event: response.output_text.delta\ndata: {{\"type\":\"response.output_text.delta\",\
                 \"sequence_number\":{},\"item_id\":{id},\"output_index\":{index},\"content_index\":{part},\
                 \"logprobs\":[],\"delta\":",
                sequence.take()
            );
            return write::token(out, &before, text, "}\n\n");
        };
        if self.is_aligned && !event.is_edited && frame.sequence == Some(sequence.next) {
            sequence.take();
            return out.extend_from_slice(&frame.bytes);
        }
        let data = self.address(Object::of(frame.json()));
        self.is_aligned = data.is_intact();
        let data = if self.is_aligned { data } else { data.or("logprobs", json::EMPTY_ARRAY) };
        sequence.send(data.with_text("delta", text), Some(frame), out);
    }

    pub fn close_text(
        &mut self,
        waiting: &mut Waiting,
        searches: &[Search],
        sequence: &mut Sequence,
        out: &mut Vec<u8>,
    ) {
        let (done, part_done) =
            (std::mem::take(&mut waiting.text_done), std::mem::take(&mut waiting.part_done));
        let Some(text) = self.text.take() else { return };
        let given = part_done.get("part").or(waiting
            .item_done
            .get("item")
            .get("content")
            .items()
            .last()
            .unwrap_or_default());
        let part = items::text_part(if items::is_text(given) { given } else { Json::NULL }, &text);
        for (index, annotation) in
            (part.get("annotations").items().count()..).zip(items::annotations(searches))
        {
            let data = object! { "annotation_index": index, "annotation": annotation };
            sequence.write("output_text.annotation.added", self.address(data), out);
        }
        let part = items::cited(part, searches).to_string();
        let data = self.address(done.object()).with_text("text", &text);
        let data = if data.is_intact() { data } else { data.or("logprobs", json::EMPTY_ARRAY) };
        sequence.send_as("output_text.done", data, done.frame(), out);
        let data = self.address(part_done.object()).with("part", Json::new(&part));
        sequence.send_as("content_part.done", data, part_done.frame(), out);
        self.parts.push(part);
    }

    /// Returns the finished item.
    pub fn close(self, done: &Kept, sequence: &mut Sequence, out: &mut Vec<u8>) -> String {
        let item = Object::parse(done.get("item"))
            .unwrap_or_else(|| Object::of(Json::new(&self.item)).with("status", "completed"));
        let content = array(self.parts.iter().map(|part| Json::new(part)));
        let item = item.with("id", self.id()).with("content", content).to_string();
        let data = done.object().with("output_index", self.index).with("item", Json::new(&item));
        sequence.send_as("output_item.done", data, done.frame(), out);
        item
    }
}
