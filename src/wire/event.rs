//! What a frame or a whole reply says, in no wire's spelling.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;

use smallvec::{SmallVec, smallvec};

use crate::json::{self, Json, Object};

#[derive(Default)]
pub struct Event<'a> {
    /// The backend's frame. There is none if the turn made the event, or the backend is a raw one.
    pub source: Option<Frame<'a>>,
    /// One for each choice that the frame speaks of.
    pub deltas: SmallVec<[Delta<'a>; 1]>,
    pub usage: Option<Usage>,
    pub error: Option<Cow<'a, str>>,
    /// This ends the reply.
    pub is_last: bool,
    /// Set if the frame holds nothing but text of the first choice.
    pub token: Option<Token<'a>>,
    /// The event no longer says what its source says.
    pub is_edited: bool,
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub bytes: &'a [u8],
    pub data: Json<'a>,
}

/// A frame that is kept until it can be written. It is empty if the backend sent none.
#[derive(Default)]
pub(super) struct Kept {
    bytes: Vec<u8>,
    data: String,
}

impl Kept {
    pub fn of(event: &Event) -> Self {
        event
            .source
            .map(|frame| Self { bytes: frame.bytes.into(), data: frame.data.raw().into() })
            .unwrap_or_default()
    }

    pub fn frame(&self) -> Option<Frame<'_>> {
        (!self.data.is_empty()).then(|| Frame { bytes: &self.bytes, data: Json::new(&self.data) })
    }

    pub fn get(&self, key: &str) -> Json<'_> {
        Json::new(&self.data).get(key)
    }

    pub fn object(&self) -> Object<'_> {
        Object::of(Json::new(&self.data))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Token<'a> {
    pub text: Json<'a>,
    /// The one other field that changes from frame to frame: a time or a sequence number.
    pub counter: Json<'a>,
}

#[derive(Default)]
pub struct Delta<'a> {
    pub choice: usize,
    pub text: Cow<'a, str>,
    pub reasoning: Cow<'a, str>,
    /// Pieces of calls that the backend parsed itself.
    pub fragments: Vec<Fragment<'a>>,
    /// Whole calls that the turn adds.
    pub calls: Vec<Call>,
    pub finish: Option<Finish>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Stop,
    Length,
    /// The backend gave up on the reply, or filtered it.
    Broken,
    Calls,
}

#[derive(Default)]
pub struct Fragment<'a> {
    /// Pieces of one call share this. Without it, a piece that has a name starts a call.
    pub index: Option<u64>,
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub arguments: Cow<'a, str>,
    pub is_custom: bool,
    pub source: Json<'a>,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub namespace: Option<String>,
    /// A JSON object, or a custom tool's free text.
    pub arguments: String,
    pub is_custom: bool,
    /// A native call's first piece, for the fields that only its backend knows.
    pub source: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub input: Option<u64>,
    pub output: Option<u64>,
}

impl<'a> Event<'a> {
    pub fn of(delta: Delta<'a>) -> Self {
        Self { deltas: smallvec![delta], ..Self::default() }
    }

    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::of(Delta { text: text.into(), ..Delta::default() })
    }

    pub fn last() -> Self {
        Self { is_last: true, ..Self::default() }
    }

    pub(super) fn failure(body: Json<'a>) -> Self {
        Self { error: Some(error_message(body)), ..Self::default() }
    }

    pub(super) fn data(&self) -> Json<'a> {
        self.source.map_or(Json::NULL, |frame| frame.data)
    }

    /// The backend's bytes, if they still say what the event says.
    pub(super) fn original(&self) -> Option<&'a [u8]> {
        self.source.filter(|_| !self.is_edited).map(|frame| frame.bytes)
    }
}

impl Call {
    pub(super) fn base(&self) -> Object<'_> {
        Object::of(Json::new(&self.source))
    }

    pub(super) fn object(&self) -> Json<'_> {
        Json::new(&self.arguments)
    }
}

/// A past call's arguments for a wire that wants an object. Broken ones are wrapped, not lost.
pub(super) fn arguments_object(arguments: &str) -> json::Raw<'_> {
    match Json::new(arguments) {
        value if value.raw().is_empty() => json::EMPTY_OBJECT.into(),
        value if value.is_object() && json::is_valid(arguments) => value.into(),
        _ => json::object! { "arguments": arguments }.into(),
    }
}

impl Usage {
    pub(super) fn read(source: Json, keys: [&str; 2]) -> Option<Self> {
        let [input, output] = source.pick(keys).map(Json::number);
        input.or(output).map(|_| Self { input, output })
    }

    pub(super) fn write<'a>(self, base: Object<'a>, [input, output]: [&'a str; 2]) -> Object<'a> {
        base.maybe(input, self.input).maybe(output, self.output)
    }

    pub(super) fn total(self) -> u64 {
        self.input.unwrap_or(0).saturating_add(self.output.unwrap_or(0))
    }

    /// For the wires whose clients insist on both counts.
    pub(super) fn or_zero(self) -> Self {
        Self { input: self.input.or(Some(0)), output: self.output.or(Some(0)) }
    }
}

/// The message in any backend's error body.
pub fn error_message(body: Json<'_>) -> Cow<'_, str> {
    let [error, message, detail] = body.pick(["error", "message", "detail"]);
    error.get("message").or(error).or(message).or(detail).or(body).text_or_raw()
}

/// Writes an event named by its type: as `source`, the frame that it was read from, if that is the same.
pub(super) fn write_typed(out: &mut Vec<u8>, data: Object, source: Option<Frame>) {
    match source.filter(|_| data.is_intact()) {
        Some(frame) => out.extend_from_slice(frame.bytes),
        None => write_event(out, data.get("type").word(), &data),
    }
}

/// Writes a server-sent event. `name` is empty on the wire that has none.
pub(super) fn write_event(out: &mut Vec<u8>, name: &str, data: impl Display) {
    if !name.is_empty() {
        out.extend_from_slice(b"event: ");
        write_line(out, name);
    }
    out.extend_from_slice(b"data: ");
    write_line(out, data);
    out.push(b'\n');
}

pub(super) fn write_line(out: &mut Vec<u8>, data: impl Display) {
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
