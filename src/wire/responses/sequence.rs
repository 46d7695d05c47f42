//! Numbers a Responses stream's events as they are written.

use crate::json::{Json, Object};
use crate::wire::event::{Frame, write_event};

#[derive(Default)]
pub struct Sequence {
    pub next: u64,
}

impl Sequence {
    /// Writes `data` under the next number: as `source`, the frame it was read from, if that is the same.
    pub fn send(&mut self, data: Object, source: Option<Frame>, out: &mut Vec<u8>) {
        let data = data.with("sequence_number", self.next);
        self.next = self.next.wrapping_add(1);
        match source.filter(|_| data.is_intact()) {
            Some(frame) => out.extend_from_slice(frame.bytes),
            None => write_event(out, data.get("type").word(), &data),
        }
    }

    /// Writes an event of this `kind`, less its `response.` prefix.
    pub fn write(&mut self, kind: &str, data: Object, out: &mut Vec<u8>) {
        self.send(data.with("type", &*format!("response.{kind}")), None, out);
    }
}

/// An event's data, kept until it can be written. It is empty if the backend sent none.
#[derive(Default)]
pub struct Kept(String);

impl Kept {
    pub fn of(data: Json) -> Self {
        Self(data.raw().to_owned())
    }

    pub fn get(&self, key: &str) -> Json<'_> {
        Json::new(&self.0).get(key)
    }

    pub fn object(&self) -> Object<'_> {
        Object::of(Json::new(&self.0))
    }
}
