//! From a backend's bytes to events.

use super::event::{Event, Frame, Token};
use super::frame::{Framer, Framing, TooLarge};
use super::shape::Shape;
use super::{Decoder, Protocol, Setup};
use crate::json::Json;

/// What a frame turned out to be.
#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every event")]
pub enum Read<'a> {
    /// Text, in a frame just like the last. It costs no [`Event`] unless the text is shown.
    Token(&'a [u8], Token<'a>),
    Event(Event<'a>),
    /// A comment, or something else that cannot have held text.
    Aside(&'a [u8]),
    /// Something that may have held text.
    Unreadable(&'a [u8]),
}

impl<'a> Token<'a> {
    /// The event for a [`Read::Token`] whose text has become `text`.
    pub fn event(self, bytes: &'a [u8], text: &'a str, is_edited: bool) -> Event<'a> {
        // Most such frames are forwarded unread, so their data is found only for an edit.
        let source = Some(Frame { bytes, data: Json::NULL });
        Event { source, token: Some(self), is_edited, ..Event::text(text) }
    }
}

impl<'a> Event<'a> {
    /// As [`data`](Self::data), also for a frame that was matched by its shape.
    pub(super) fn find_data(&self, framing: Framing) -> Json<'a> {
        let Some(frame) = self.source.filter(|frame| frame.data.is_null()) else { return self.data() };
        let text = str::from_utf8(frame.bytes).unwrap_or_default();
        Json::new(match framing {
            Framing::Events => text.lines().find_map(|line| line.strip_prefix("data:")).unwrap_or_default(),
            Framing::Lines => text,
        })
    }
}

/// Reads one backend round.
pub struct Reader {
    framer: Framer,
    frames: Frames,
}

struct Frames {
    framing: Framing,
    decoder: Box<dyn Decoder>,
    shape: Shape,
    joined: String,
}

impl Reader {
    pub fn new(protocol: &dyn Protocol, setup: &Setup, frame_limit: usize) -> Self {
        let (framing, decoder) = (protocol.framing(), protocol.decoder(setup));
        let frames = Frames { framing, decoder, shape: Shape::default(), joined: String::new() };
        Self { framer: Framer::new(framing, frame_limit), frames }
    }

    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Read)) -> Result<(), TooLarge> {
        self.framer.feed(bytes, |frame| match self.frames.shape.read(frame) {
            Some(token) => each(Read::Token(frame, token)),
            None => each(self.frames.read(frame)),
        })
    }

    /// Reads a last frame that lacks its line ends. If it was cut short, returns it instead.
    pub fn end(&mut self, mut each: impl FnMut(Read)) -> Vec<u8> {
        let mut rest = self.framer.rest();
        let ending: &[u8] = if self.frames.framing == Framing::Events { b"\n\n" } else { b"\n" };
        let frame = [rest.trim_ascii_end(), ending].concat();
        if let read @ Read::Event(_) = self.frames.read(&frame) {
            each(read);
            rest.clear();
        }
        self.frames.decoder.end().map(Read::Event).map(each);
        rest
    }

    /// Reads an unstreamed reply, which is a stream of one event.
    pub fn whole<'a>(&mut self, bytes: &'a [u8]) -> Option<Event<'a>> {
        let data = Json::new(str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}'));
        let event = self.frames.decoder.whole(data)?;
        Some(Event { source: Some(Frame { bytes, data }), is_last: true, token: None, ..event })
    }
}

impl Frames {
    fn read<'a>(&'a mut self, bytes: &'a [u8]) -> Read<'a> {
        let Ok(text) = str::from_utf8(bytes) else { return Read::Unreadable(bytes) };
        let data = Json::new(self.framing.data(text, &mut self.joined));
        let Some(event) = self.decoder.frame(data) else {
            let may_hold_text = data.is_object() && data.raw().contains('"');
            return if may_hold_text { Read::Unreadable(bytes) } else { Read::Aside(bytes) };
        };
        self.shape.learn(bytes, event.token);
        Read::Event(Event { source: Some(Frame { bytes, data }), ..event })
    }
}
