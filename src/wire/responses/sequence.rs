//! Numbers a Responses stream's events as they are written.

use crate::conversation::Frame;
use crate::json::Object;
use crate::wire::stream::write;

#[derive(Default)]
pub struct Sequence {
    pub next: u64,
}

impl Sequence {
    /// Writes `data` under the next number. `source` is the frame that it was read from.
    pub fn send(&mut self, data: Object, source: Option<&Frame>, out: &mut Vec<u8>) {
        write::typed(out, data.with("sequence_number", self.take()), source);
    }

    /// Uses up the next number.
    pub fn take(&mut self) -> u64 {
        let number = self.next;
        self.next = number.wrapping_add(1);
        number
    }

    /// As [`send`](Self::send), for an event of this `kind`, less its `response.` prefix.
    pub fn send_as(&mut self, kind: &str, data: Object, source: Option<&Frame>, out: &mut Vec<u8>) {
        self.send(data.with("type", &*format!("response.{kind}")), source, out);
    }

    /// Writes an event of our own.
    pub fn write(&mut self, kind: &str, data: Object, out: &mut Vec<u8>) {
        self.send_as(kind, data, None, out);
    }
}
