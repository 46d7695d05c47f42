//! The fast path for a stream's usual frame: the last one again, with another token in it.
//!
//! Comparing the bytes around the token is several times cheaper than reading them as JSON.

use std::borrow::Cow;
use std::ops::Range;

use crate::conversation::{Delta, Event, Frame};
use crate::json::{Json, place, string_end};

/// What differs from one such frame to the next.
#[derive(Clone, Copy, Default)]
pub struct Token<'a> {
    pub text: Json<'a>,
    pub is_reasoning: bool,
    /// The one other field that changes: a time or a sequence number.
    pub counter: Json<'a>,
}

impl<'a> Token<'a> {
    pub fn event(self) -> Event<'a> {
        self.with_text(self.text.text())
    }

    fn with_text(self, text: Cow<'a, str>) -> Event<'a> {
        if self.is_reasoning {
            Event::of(Delta { reasoning: text, ..Delta::default() })
        } else {
            Event::text(text)
        }
    }
}

/// A frame with holes where its text and its counter stood.
#[derive(Default)]
pub struct FrameTemplate {
    frame: Vec<u8>,
    /// In order, and empty while no shape is known.
    holes: Vec<(Range<usize>, Hole)>,
    is_reasoning: bool,
}

#[derive(Clone, Copy)]
enum Hole {
    Text,
    Counter,
}

impl FrameTemplate {
    pub fn learn(&mut self, frame: &[u8], token: Option<Token>) {
        self.holes.clear();
        let Some(token) = token else { return };
        for (value, hole) in [(token.text, Hole::Text), (token.counter, Hole::Counter)] {
            match place(frame, value.raw()) {
                Some(range) => self.holes.push((range, hole)),
                None if value.is_null() => {}
                None => return self.holes.clear(),
            }
        }
        self.holes.sort_by_key(|(range, _)| range.start);
        self.is_reasoning = token.is_reasoning;
        frame.clone_into(&mut self.frame);
    }

    /// The frame's event, if it has this shape and its text is whole characters.
    pub fn read<'a>(&self, frame: &'a [u8]) -> Option<Event<'a>> {
        let token = self.token(frame)?;
        let frame = Frame { bytes: frame.into(), data: None, sequence: token.counter.number() };
        Some(Event { frame: Some(frame), ..token.with_text(token.text.exact_text()?) })
    }

    fn token<'a>(&self, mut frame: &'a [u8]) -> Option<Token<'a>> {
        let (mut token, mut from) = (Token { is_reasoning: self.is_reasoning, ..Token::default() }, 0);
        for (range, hole) in &self.holes {
            frame = frame.strip_prefix(&self.frame[from..range.start])?;
            let length = match frame.first()? {
                b'"' => string_end(frame, 1)? + 1,
                _ => frame.iter().position(|byte| !byte.is_ascii_digit())?,
            };
            let value = Json::new(str::from_utf8(&frame[..length]).ok()?);
            match hole {
                Hole::Text => token.text = value,
                Hole::Counter => token.counter = value,
            }
            (frame, from) = (&frame[length..], range.end);
        }
        (token.text.is_string() && frame == &self.frame[from..]).then_some(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_holes_may_differ() {
        let frame = r#"{"n":9,"text":"a","done":false}"#;
        let [counter, text] = Json::new(frame).pick(["n", "text"]);
        let mut shape = FrameTemplate::default();
        assert!(shape.read(b"").is_none());
        shape.learn(frame.as_bytes(), Some(Token { text, counter, is_reasoning: false }));

        let token = shape.token(br#"{"n":10,"text":"\"b\\","done":false}"#).unwrap();
        assert_eq!((token.counter.number(), &*token.text.text()), (Some(10), "\"b\\"));
        for other in [
            r#"{"n":9,"text":"a","done":true}"#,
            r#"{"n":9,"text":"a","x":"b","done":false}"#,
            r#"{"n":9,"text":1,"done":false}"#,
        ] {
            assert!(shape.read(other.as_bytes()).is_none(), "{other}");
        }
    }
}
