//! Relays the backend's items that are neither messages nor calls: its reasoning, and its own tools.

use super::output::Output;
use crate::conversation::{Event, Frame};
use crate::json::{Json, Object};

/// No backend keeps more items than this open at once.
const MAX_OPEN: usize = 256;

#[derive(Default)]
pub struct Relay {
    open: Vec<Item>,
    /// An item has been relayed since the backend's response began.
    pub has_relayed: bool,
}

struct Item {
    their_id: String,
    their_index: Option<u64>,
    id: String,
    index: usize,
}

impl Relay {
    /// The open item that has this id, or else this index of the backend's.
    pub fn find(&self, id: Json, index: Option<u64>) -> Option<usize> {
        let is_it = |item: &Item| {
            if id.is_null() { index.is_some() && item.their_index == index } else { id.is(&item.their_id) }
        };
        self.open.iter().rposition(is_it)
    }

    pub fn add(
        &mut self,
        item: Json,
        source: Option<&Frame>,
        output: &mut Output,
        out: &mut Vec<u8>,
    ) -> usize {
        if self.open.len() == MAX_OPEN {
            self.abandon(output, out);
        }
        let id = output.unique_id(item.get("id"), "item_");
        let index = output.add(Object::of(item).with_text("id", &id), source, out);
        let their_index = source.and_then(|frame| frame.json().get("output_index").number());
        self.open.push(Item { their_id: item.get("id").word().to_owned(), their_index, id, index });
        self.has_relayed = true;
        self.open.len() - 1
    }

    pub fn step(&self, position: usize, event: &Event, output: &mut Output, out: &mut Vec<u8>) {
        let (item, data) = (&self.open[position], event.data());
        let mut readdressed =
            Object::of(data).with("output_index", item.index).with_text("item_id", &item.id);
        if data.get("type").word().starts_with("response.reasoning_text") {
            readdressed = readdressed.or("content_index", 0_u64);
        }
        output.sequence.send(readdressed, event.frame.as_ref(), out);
    }

    pub fn done(
        &mut self,
        position: usize,
        item: Json,
        source: Option<&Frame>,
        output: &mut Output,
        out: &mut Vec<u8>,
    ) {
        let Item { id, index, .. } = self.open.remove(position);
        output.done(index, Object::of(item).with_text("id", &id), source, out);
    }

    /// Closes the items that the backend has left open.
    pub fn abandon(&mut self, output: &mut Output, out: &mut Vec<u8>) {
        for Item { index, .. } in self.open.drain(..) {
            let item = output.item(index).to_owned();
            output.done(index, Object::of(Json::new(&item)).with("status", "incomplete"), None, out);
        }
    }
}
