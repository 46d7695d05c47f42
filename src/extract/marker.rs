//! Matches a marker such as `<tool_call>` in all the ways that models spell it.
//!
//! Six characters in a marker are special:
//!
//! | In a marker | Matches |
//! |---|---|
//! | `\|` | a bar, or one or two full-width bars (U+FF5C) |
//! | `_` | an underscore, or the word gap U+2581 |
//! | space | any whitespace, or none |
//! | `~` | one of [`NAMESPACES`], or nothing |
//! | `*` | a suffix such as `:opensource`, or nothing |
//! | `%` | a few words, or nothing |

const NAMESPACES: [&str; 6] = ["|DSML| ", "atem:", "rfl:", "steptml:", "antml:", "ifm|"];
const WIDE_BAR: &[u8] = "\u{ff5c}".as_bytes();
const WORD_GAP: &[u8] = "\u{2581}".as_bytes();
const LONGEST_SUFFIX: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    /// The text starts with the marker, which takes this many bytes.
    Yes(usize),
    /// The text ends before it differs from the marker.
    Partial,
    No,
}

pub fn at_start(text: &[u8], marker: &str) -> Match {
    let mut at = 0;
    for wanted in marker.bytes() {
        let rest = &text[at..];
        let Some(&found) = rest.first() else { return Match::Partial };
        at += match wanted {
            b' ' => rest.iter().take_while(|byte| byte.is_ascii_whitespace()).count(),
            b'~' => match namespace(rest) {
                Match::Yes(length) => length,
                Match::Partial => return Match::Partial,
                Match::No => 0,
            },
            b'*' if found == b':' => {
                1 + rest[1..]
                    .iter()
                    .take(LONGEST_SUFFIX)
                    .take_while(|b| b.is_ascii_alphanumeric() || **b == b'_')
                    .count()
            }
            b'*' => 0,
            b'%' => rest
                .iter()
                .take(LONGEST_SUFFIX)
                .take_while(|b| b.is_ascii_alphanumeric() || b"_ ".contains(b))
                .count(),
            _ if found == wanted => 1,
            b'|' if rest.starts_with(WIDE_BAR) => {
                WIDE_BAR.len() * (1 + usize::from(rest[WIDE_BAR.len()..].starts_with(WIDE_BAR)))
            }
            b'_' if rest.starts_with(WORD_GAP) => WORD_GAP.len(),
            _ => return Match::No,
        };
    }
    Match::Yes(at)
}

fn namespace(text: &[u8]) -> Match {
    NAMESPACES.iter().map(|name| at_start(text, name)).find(|found| *found != Match::No).unwrap_or(Match::No)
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
            let fitting =
                markers.clone().enumerate().filter(|(_, marker)| at_start(start, marker) != Match::No);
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
            assert_eq!(at_start(text.as_bytes(), marker), Match::Yes(text.len()), "{text}");
            for (end, _) in text.char_indices() {
                assert_eq!(at_start(&text.as_bytes()[..end], marker), Match::Partial, "{}", &text[..end]);
            }
        }
        assert_eq!(at_start(b"<tool_calls>", "<tool_call*>"), Match::No);
    }
}
