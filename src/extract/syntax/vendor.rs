//! The prefixes that vendors put before a tag's name: `acme:`, `acme_`, `acme-`, `acme|` and `|ACME|`.

use super::disclaimer::says_not_to_call;

pub const WIDE_BAR: &[u8] = "\u{ff5c}".as_bytes();
pub const WORD_GAP: &[u8] = "\u{2581}".as_bytes();

/// A tag's name is held for no longer than this, and the known part of the name.
const LONGEST_PREFIX: usize = 32;

/// The vendors whose models are known to write their prefix. A call under one may name any tool.
const KNOWN: [&str; 10] =
    ["dsml", "atem", "rfl", "steptml", "antml", "ifm", "seed", "minimax", "longcat", "dots"];

/// Which prefixes a tag may have.
#[derive(Clone, Copy)]
pub enum Vendors<'a> {
    Any,
    /// A known one, or one that opens a tag in this text. In a call's values, other namespaces are data.
    UsedIn(&'a [u8]),
}

impl Vendors<'_> {
    pub fn admit(self, prefix: &[u8]) -> bool {
        match self {
            Self::Any => is_known(prefix) || !says_not_to_call(&String::from_utf8_lossy(prefix)),
            Self::UsedIn(text) => {
                is_known(prefix)
                    || memchr::memchr_iter(b'<', text).map(|at| &text[at + 1..]).any(|name| {
                        [name, &name[bar(name)..]]
                            .iter()
                            .any(|name| name.starts_with(prefix.trim_ascii_end()))
                    })
            }
        }
    }
}

pub fn is_known(prefix: &[u8]) -> bool {
    KNOWN.iter().any(|name| is_named(prefix, name))
}

pub fn is_named(prefix: &[u8], name: &str) -> bool {
    prefix.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).eq(name.bytes())
}

/// The length of the bar that `text` starts with, or 0.
pub fn bar(text: &[u8]) -> usize {
    match text.strip_prefix(WIDE_BAR) {
        Some(rest) => WIDE_BAR.len() * (1 + usize::from(rest.starts_with(WIDE_BAR))),
        None => usize::from(text.first() == Some(&b'|')),
    }
}

/// The length of each prefix that a text may start with, the shortest first.
pub struct Prefixes<'a> {
    text: &'a [u8],
    at: usize,
    is_barred: bool,
    /// What has been read can be no prefix, however the text goes on.
    is_over: bool,
}

impl<'a> Prefixes<'a> {
    pub fn of(text: &'a [u8]) -> Self {
        let at = bar(text);
        Self {
            text,
            at,
            is_barred: at > 0,
            is_over: text.get(at).is_some_and(|first| !first.is_ascii_alphanumeric()),
        }
    }

    /// Whether more text could bring another.
    pub fn may_go_on(&self) -> bool {
        !self.is_over
    }
}

impl Iterator for Prefixes<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        while !self.is_over {
            let rest = &self.text[self.at..];
            let (length, ends_prefix) = match *rest.first()? {
                byte if byte.is_ascii_alphanumeric() || byte == b'.' => (1, false),
                b':' | b'_' | b'-' => (1, !self.is_barred),
                _ if rest.starts_with(WORD_GAP) => (WORD_GAP.len(), !self.is_barred),
                // One blank may follow a closing bar.
                _ if let length @ 1.. = bar(rest) => {
                    (length + usize::from(self.is_barred && rest.get(length) == Some(&b' ')), true)
                }
                _ => (0, false),
            };
            self.at += length;
            self.is_over = length == 0 || self.at > LONGEST_PREFIX || self.is_barred && ends_prefix;
            if ends_prefix {
                return Some(self.at);
            }
        }
        None
    }
}
