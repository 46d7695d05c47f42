//! Repairs a character that a backend has split between two frames, as the halves of a surrogate pair.

use std::borrow::Cow;

use crate::json::{hex, is_escaped};

const ESCAPE: usize = r"\ud83d".len();

#[derive(Default)]
pub struct Surrogates {
    /// The escape that ended a string in the last frame.
    first_half: Option<String>,
}

pub struct Repaired<'a> {
    pub frame: Cow<'a, str>,
    /// A half had no partner, so a character is lost.
    pub is_damaged: bool,
}

impl Surrogates {
    pub fn is_waiting(&self) -> bool {
        self.first_half.is_some()
    }

    /// Moves a first half that ends a string to the next frame, and replaces any that has no partner.
    pub fn repair<'a>(&mut self, frame: &'a str) -> Repaired<'a> {
        let unit = |at: usize| {
            frame
                .get(at..)?
                .strip_prefix('\\')
                .filter(|rest| rest.starts_with('u'))
                .and_then(|rest| hex(rest, 4))
        };
        // A comment between the two frames takes no half.
        let mut waiting = if frame.contains('"') { self.first_half.take() } else { None };
        let (mut repaired, mut copied, mut next, mut is_damaged) = (String::new(), 0, 0, false);
        for at in memchr::memchr_iter(b'\\', frame.as_bytes()) {
            let Some(half @ 0xd800..0xe000) = unit(at) else { continue };
            if at < next || is_escaped(frame.as_bytes(), at) {
                continue;
            }
            let (end, is_first) = (at + ESCAPE, half < 0xdc00);
            if is_first && matches!(unit(end), Some(0xdc00..0xe000)) {
                next = end + ESCAPE;
                continue;
            }
            repaired.push_str(&frame[copied..at]);
            copied = end;
            if is_first && frame[end..].starts_with('"') {
                self.first_half = Some(frame[at..end].to_owned());
            } else if !is_first
                && frame[..at].ends_with('"')
                && let Some(first) = waiting.take()
            {
                repaired.extend([&first, &frame[at..end]]);
            } else {
                repaired.push('\u{fffd}');
                is_damaged = true;
            }
        }
        let frame = if copied == 0 { frame.into() } else { (repaired + &frame[copied..]).into() };
        Repaired { frame, is_damaged: is_damaged || waiting.is_some() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_are_joined_across_frames_and_lone_ones_replaced() {
        let mut surrogates = Surrogates::default();
        for (frame, repaired, is_damaged) in [
            (r#""a\ud83d\ude00\\ud83d""#, r#""a\ud83d\ude00\\ud83d""#, false),
            (r#""a\ud83d""#, r#""a""#, false),
            (": ping", ": ping", false),
            (r#""\ude00b\uD83D""#, r#""\ud83d\ude00b""#, false),
            (r#""c""#, r#""c""#, true),
            (r#""\ude00 \ud83d.""#, "\"\u{fffd} \u{fffd}.\"", true),
        ] {
            let found = surrogates.repair(frame);
            assert_eq!((&*found.frame, found.is_damaged), (repaired, is_damaged), "{frame}");
        }
    }
}
