//! Writes frames.

use std::fmt::Display;
use std::io::Write;

use crate::conversation::{Event, Frame};
use crate::json::{Json, Object};

/// A backend's frame that is kept until the encoder comes to write its like. It may be empty.
#[derive(Default)]
pub struct Kept(Option<Frame<'static>>);

impl Kept {
    pub fn of(event: &Event) -> Self {
        Self(event.frame.as_ref().map(Frame::to_owned))
    }

    pub fn frame(&self) -> Option<&Frame<'_>> {
        self.0.as_ref()
    }

    pub fn get(&self, key: &str) -> Json<'_> {
        self.json().get(key)
    }

    pub fn object(&self) -> Object<'_> {
        Object::of(self.json())
    }

    fn json(&self) -> Json<'_> {
        self.0.as_ref().map_or(Json::NULL, Frame::json)
    }
}

/// Writes an event named by its type: as `source`, the frame that it was read from, if that is the same.
pub fn typed(out: &mut Vec<u8>, data: Object, source: Option<&Frame>) {
    match source {
        Some(frame) if data.is_intact() => out.extend_from_slice(&frame.bytes),
        _ => event(out, data.get("type").word(), &data),
    }
}

/// Writes a server-sent event. `name` is empty on the wire that has none.
pub fn event(out: &mut Vec<u8>, name: &str, data: impl Display) {
    if !name.is_empty() {
        out.extend_from_slice(b"event: ");
        line(out, name);
    }
    out.extend_from_slice(b"data: ");
    line(out, data);
    out.push(b'\n');
}

pub fn line(out: &mut Vec<u8>, data: impl Display) {
    let start = out.len();
    _ = write!(out, "{data}");
    // In JSON a line end can only be spacing, and here it would end the frame.
    let mut rest = &mut out[start..];
    while let Some(at) = memchr::memchr2(b'\n', b'\r', rest) {
        rest[at] = b' ';
        rest = &mut rest[at..];
    }
    out.push(b'\n');
}

/// Writes a token's frame from its parts, which is several times cheaper than building an object.
pub fn token(out: &mut Vec<u8>, before: &str, text: &str, after: &str) {
    let mut frame = String::with_capacity(before.len() + text.len() + after.len() + 8);
    frame.push_str(before);
    crate::json::write_string(&mut frame, text);
    frame.push_str(after);
    if out.is_empty() {
        *out = frame.into_bytes();
    } else {
        out.extend_from_slice(frame.as_bytes());
    }
}
