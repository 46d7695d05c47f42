//! The items of a streamed response, under indexes of our own.
//!
//! Ollama reuses indexes and llama.cpp sends none, so the backend's are never trusted. The final
//! response lists exactly the items that were streamed.

use std::collections::HashSet;

use super::sequence::Sequence;
use crate::conversation::{Frame, Ids};
use crate::json::{Json, Object, Raw, array};

pub struct Output {
    pub sequence: Sequence,
    /// Each item as it was last written. One that is never done is left out of the response.
    items: Vec<(String, bool)>,
    used_ids: HashSet<String>,
    ids: Ids,
    pub kept_bytes: usize,
}

impl Output {
    pub fn new(ids: Ids) -> Self {
        Self {
            sequence: Sequence::default(),
            items: Vec::new(),
            used_ids: HashSet::new(),
            ids,
            kept_bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The backend's id for an item, unless it gave none or another item has it.
    pub fn unique_id(&mut self, given: Json, prefix: &str) -> String {
        let given = given.text().into_owned();
        if !given.is_empty() && self.used_ids.insert(given.clone()) {
            given
        } else {
            self.ids.prefixed(prefix)
        }
    }

    /// Takes the next index, for an item that writes its own events.
    pub fn reserve(&mut self) -> usize {
        self.items.push((String::new(), false));
        self.items.len() - 1
    }

    pub fn item(&self, index: usize) -> &str {
        &self.items[index].0
    }

    pub fn keep(&mut self, index: usize, item: String, is_done: bool) {
        self.kept_bytes += item.len();
        self.items[index] = (item, is_done);
    }

    pub fn add(&mut self, item: Object, source: Option<&Frame>, out: &mut Vec<u8>) -> usize {
        let index = self.reserve();
        self.keep(index, item.to_string(), false);
        self.write("output_item.added", index, item, source, out);
        index
    }

    pub fn done(&mut self, index: usize, item: Object, source: Option<&Frame>, out: &mut Vec<u8>) {
        self.keep(index, item.to_string(), true);
        self.write("output_item.done", index, item, source, out);
    }

    fn write(&mut self, kind: &str, index: usize, item: Object, source: Option<&Frame>, out: &mut Vec<u8>) {
        let data = Object::of(source.map_or(Json::NULL, Frame::json));
        self.sequence.send_as(kind, data.with("output_index", index).with("item", item), source, out);
    }

    pub fn list(&self) -> Raw<'static> {
        array(self.items.iter().filter(|(_, is_done)| *is_done).map(|(item, _)| Json::new(item)))
    }
}
