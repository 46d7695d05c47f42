//! From a backend's bytes to events.

use super::protocol::{BackendWire, ClientWire, Decoded, Decoder};
use super::stream::framing::{Framer, Framing, TooLarge};
use super::stream::surrogates::Surrogates;
use super::stream::template::FrameTemplate;
use crate::conversation::{Event, Frame};
use crate::json::Json;

/// What a frame turned out to be.
#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every event")]
pub enum Read<'a> {
    Event(Event<'a>),
    /// The backend's report of an error.
    Error(Json<'a>),
    /// A comment, or something else that cannot have held text.
    Comment(&'a [u8]),
    /// Something that may have held text.
    Unreadable(&'a [u8]),
    /// The event just before this has lost a character.
    Damaged,
}

/// Reads one answer of a backend.
pub struct StreamDecoder {
    framer: Framer,
    frames: Frames,
}

struct Frames {
    framing: Framing,
    decoder: Box<dyn Decoder>,
    template: FrameTemplate,
    surrogates: Surrogates,
}

impl StreamDecoder {
    pub fn new(wire: &dyn BackendWire, max_tokens: Option<u64>, frame_limit: usize) -> Self {
        Self::with_decoder(wire.framing(), wire.decoder(max_tokens), frame_limit)
    }

    /// Reads a reply of the proxy's own, as a client would.
    pub fn for_client(wire: &dyn ClientWire, frame_limit: usize) -> Self {
        Self::with_decoder(wire.capabilities().framing, wire.reply_decoder(), frame_limit)
    }

    fn with_decoder(framing: Framing, decoder: Box<dyn Decoder>, frame_limit: usize) -> Self {
        let frames = Frames {
            framing,
            decoder,
            template: FrameTemplate::default(),
            surrogates: Surrogates::default(),
        };
        Self { framer: Framer::new(framing, frame_limit), frames }
    }

    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Read)) -> Result<(), TooLarge> {
        self.framer.feed(bytes, |frame| self.frames.read(frame, &mut each))
    }

    pub fn held_bytes(&self) -> usize {
        self.framer.held_bytes()
    }

    /// Reads a last frame that lacks its line ends. If it was cut short, returns it instead.
    pub fn end(&mut self, mut each: impl FnMut(Read)) -> Vec<u8> {
        let mut rest = self.framer.rest();
        if !rest.trim_ascii().is_empty() {
            let ending: &[u8] = if self.frames.framing == Framing::Events { b"\n\n" } else { b"\n" };
            self.frames.read(&[rest.trim_ascii_end(), ending].concat(), &mut |read| {
                if matches!(read, Read::Event(_) | Read::Error(_)) {
                    rest.clear();
                    each(read);
                }
            });
        }
        rest
    }

    /// Reads an unstreamed reply, which is a stream of one event.
    pub fn whole<'a>(&mut self, bytes: &'a [u8]) -> Read<'a> {
        let data = Json::new(str::from_utf8(bytes).unwrap_or_default().trim_start_matches('\u{feff}'));
        let event = match self.frames.decoder.whole(data) {
            Some(Decoded::Event(event)) => event,
            Some(Decoded::Token(token)) => token.event(),
            Some(Decoded::Error(report)) => return Read::Error(report),
            None => return Read::Unreadable(bytes),
        };
        let frame = Frame { bytes: bytes.into(), data: Some(data.raw().into()), sequence: None };
        Read::Event(Event { frame: Some(frame), is_last: true, ..event })
    }
}

impl Frames {
    fn read(&mut self, bytes: &[u8], each: &mut impl FnMut(Read)) {
        match self.template.read(bytes) {
            Some(event) if !self.surrogates.is_waiting() => each(Read::Event(event)),
            _ => self.decode(bytes, each),
        }
    }

    /// Reads a frame as JSON. It is kept out of line, so that the usual frame's path is short.
    #[inline(never)]
    fn decode(&mut self, bytes: &[u8], each: &mut dyn FnMut(Read)) {
        let text = String::from_utf8_lossy(bytes);
        let repaired = self.surrogates.repair(&text);
        let is_damaged = repaired.is_damaged || text.len() != bytes.len();
        let mut joined = String::new();
        let data = Json::new(self.framing.data(&repaired.frame, &mut joined));
        let decoded = self.decoder.frame(data);
        let token = if let Some(Decoded::Token(token)) = &decoded { Some(*token) } else { None };
        self.template.learn(repaired.frame.as_bytes(), token);
        let event = match decoded {
            Some(Decoded::Event(event)) => event,
            Some(Decoded::Token(token)) => token.event(),
            Some(Decoded::Error(report)) => return each(Read::Error(report)),
            None if data.is_object() && data.raw().contains('"') => return each(Read::Unreadable(bytes)),
            None => return each(Read::Comment(bytes)),
        };
        let frame =
            Frame { bytes: repaired.frame.as_bytes().into(), data: Some(data.raw().into()), sequence: None };
        each(Read::Event(Event { frame: Some(frame), ..event }));
        if is_damaged {
            each(Read::Damaged);
        }
    }
}
