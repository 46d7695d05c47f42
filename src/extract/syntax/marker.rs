//! Matches a marker such as `<tool_call>` in all the ways that models spell it.
//!
//! Six characters in a marker are special:
//!
//! | In a marker | Matches |
//! |---|---|
//! | `\|` | a bar, or one or two full-width bars (U+FF5C) |
//! | `_` | an underscore, or the word gap U+2581 |
//! | space | any whitespace, or none. A byte-level tokenizer's space (U+0120) counts. |
//! | `~` | a [vendor's prefix](super::vendor), or nothing |
//! | `*` | a suffix such as `:opensource`, attributes such as `id="1"`, or nothing |
//! | `%` | a few words, or nothing |

use super::disclaimer::says_example;
use super::vendor::{self, Prefixes, Vendors, WIDE_BAR, WORD_GAP};

const RAW_SPACE: &[u8] = "\u{120}".as_bytes();
const LONGEST_SUFFIX: usize = 32;
/// Any other attribute might be the tool's name, or an argument.
const ATTRIBUTES: [&str; 4] = ["id=", "call_id=", "index=", "type="];
const LONGEST_ATTRIBUTE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    /// The text starts with the marker, which takes this many bytes.
    Yes(usize),
    /// The text ends before it differs from the marker.
    Partial,
    No,
}

impl Match {
    fn after(self, length: usize) -> Self {
        if let Self::Yes(more) = self { Self::Yes(length + more) } else { self }
    }
}

pub fn at_start(text: &[u8], marker: &str, vendors: Vendors) -> Match {
    let mut at = 0;
    for (position, wanted) in marker.bytes().enumerate() {
        let rest = &text[at..];
        let Some(&found) = rest.first() else { return Match::Partial };
        at += match wanted {
            b' ' => blanks(rest),
            b'~' => return after_prefix(rest, &marker[position + 1..], vendors).after(at),
            b'*' if found == b':' || found == b' ' => match suffix(rest) {
                Match::Yes(length) => length,
                other => return other,
            },
            b'*' => 0,
            b'%' => word(rest, b"_ "),
            _ if found == wanted => 1,
            b'|' if rest.starts_with(WIDE_BAR) => vendor::bar(rest),
            b'_' if rest.starts_with(WORD_GAP) => WORD_GAP.len(),
            _ => return Match::No,
        };
    }
    Match::Yes(at)
}

/// The prefix in the tag that `text` starts with, if `marker` matches there only with one.
pub fn prefix<'a>(text: &'a [u8], marker: &str) -> Option<&'a [u8]> {
    let (before, after) = marker.split_once('~')?;
    let Match::Yes(start) = at_start(text, before, Vendors::Any) else { return None };
    let fits =
        |length: &usize| matches!(at_start(&text[start + length..], after, Vendors::Any), Match::Yes(_));
    let length = [0].into_iter().chain(Prefixes::of(&text[start..])).find(fits)?;
    (length > 0).then(|| &text[start..start + length])
}

/// Whether that prefix is one that no model is known to write.
pub fn has_new_vendor(text: &[u8], marker: &str) -> bool {
    prefix(text, marker).is_some_and(|prefix| !vendor::is_known(prefix))
}

/// Matches the `rest` of a marker after no prefix, or else after the shortest that will do.
fn after_prefix(text: &[u8], rest: &str, vendors: Vendors) -> Match {
    let plain = at_start(text, rest, vendors);
    if plain != Match::No {
        return plain;
    }
    let mut prefixes = Prefixes::of(text);
    for length in &mut prefixes {
        match at_start(&text[length..], rest, vendors) {
            // Judging a prefix is slow, and a tag that has only begun fits dozens of markers. So that waits.
            Match::Partial => return Match::Partial,
            Match::Yes(more) if vendors.admit(&text[..length]) => return Match::Yes(length + more),
            Match::Yes(_) | Match::No => {}
        }
    }
    if prefixes.may_go_on() { Match::Partial } else { Match::No }
}

fn blanks(text: &[u8]) -> usize {
    if text.starts_with(RAW_SPACE) { RAW_SPACE.len() } else { text.len() - text.trim_ascii_start().len() }
}

fn word(text: &[u8], also: &[u8]) -> usize {
    text.iter()
        .take(LONGEST_SUFFIX)
        .take_while(|byte| byte.is_ascii_alphanumeric() || also.contains(byte))
        .count()
}

/// A tag that says `:example` or `type="sample"` of itself is no marker.
fn suffix(text: &[u8]) -> Match {
    let found =
        if text.starts_with(b":") { Match::Yes(1 + word(&text[1..], b"_")) } else { attributes(text) };
    match found {
        Match::Yes(length)
            if length < text.len() && says_example(&String::from_utf8_lossy(&text[..length])) =>
        {
            Match::No
        }
        other => other,
    }
}

fn attributes(text: &[u8]) -> Match {
    let mut at = 0;
    for _ in ATTRIBUTES {
        if text.get(at) != Some(&b' ') {
            break;
        }
        let mut keys = ATTRIBUTES.iter().map(|key| at_start(&text[at + 1..], key, Vendors::Any));
        match keys.find(|found| *found != Match::No) {
            Some(Match::Yes(length)) => at += 1 + length,
            other => return other.unwrap_or(Match::No),
        }
        let is_in_value = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.:\"'".contains(byte);
        at += text[at..].iter().take(LONGEST_ATTRIBUTE).take_while(is_in_value).count();
    }
    Match::Yes(at)
}

/// Narrows a list of up to 128 markers by a text's first two bytes, so that most `<` and `[`
/// cost one lookup however long the list is.
pub struct Index {
    by_first: [u128; 256],
    after_angle: [u128; 128],
}

impl Index {
    pub fn new(markers: impl Iterator<Item = &'static str> + Clone) -> Self {
        let possible = |start: &[u8]| {
            let fitting = markers
                .clone()
                .enumerate()
                .filter(|(_, marker)| at_start(start, marker, Vendors::Any) != Match::No);
            fitting.fold(0, |set, (position, _)| set | 1 << position)
        };
        Self {
            by_first: std::array::from_fn(|byte| possible(&[byte as u8])),
            after_angle: std::array::from_fn(|byte| possible(&[b'<', byte as u8])),
        }
    }

    /// The positions, in order, of the markers that `text` may start with.
    pub fn candidates(&self, text: &[u8]) -> impl Iterator<Item = usize> + use<> {
        let mut set = match *text {
            [b'<', second @ 0..128, ..] => self.after_angle[usize::from(second)],
            [first, ..] => self.by_first[usize::from(first)],
            // Only an empty marker, which also fits a zero byte, fits this.
            [] => self.by_first[0],
        };
        std::iter::from_fn(move || {
            let position = (set != 0).then(|| set.trailing_zeros() as usize)?;
            set &= set - 1;
            Some(position)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_matches_and_every_prefix_of_it_is_partial() {
        for (marker, text) in [
            ("<|tool_sep|>", "<｜tool▁sep｜>"),
            ("</~invoke>", "</｜｜DSML｜｜ invoke>"),
            ("</~invoke>", "</invoke>"),
            ("<tool_call*>", "<tool_call:v3>"),
            ("<a> <b>", "<a>\n\n<b>"),
        ] {
            assert_eq!(at_start(text.as_bytes(), marker, Vendors::Any), Match::Yes(text.len()), "{text}");
            for (end, _) in text.char_indices() {
                assert_eq!(
                    at_start(&text.as_bytes()[..end], marker, Vendors::Any),
                    Match::Partial,
                    "{}",
                    &text[..end]
                );
            }
        }
        assert_eq!(at_start(b"<tool_calls>", "<tool_call*>", Vendors::Any), Match::No);
    }
}
