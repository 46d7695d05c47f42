//! A value as a slice of its source, and walking over its members or items.

use std::borrow::Cow;

use super::ends::{container_end, string_end};
use super::string::unescape;

/// The text of one value. Asking it for what it is not gives `null`, `None` or nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a>(pub(super) &'a str);

impl<'a> Json<'a> {
    pub const NULL: Self = Self("null");

    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    pub fn raw(self) -> &'a str {
        self.0
    }

    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    pub fn is_false(self) -> bool {
        self.0 == "false"
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether this is the string `word`, which needs no escapes.
    pub fn is(self, word: &str) -> bool {
        self.body() == Some(word)
    }

    pub fn or(self, other: Self) -> Self {
        self.present().unwrap_or(other)
    }

    pub fn present(self) -> Option<Self> {
        (!self.is_null()).then_some(self)
    }

    pub fn number(self) -> Option<u64> {
        self.0.parse().ok()
    }

    /// A string as written, for names such as an event's type.
    pub fn word(self) -> &'a str {
        self.body().unwrap_or_default()
    }

    fn body(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"')
    }

    /// A string's text, or nothing. `None` if it holds an escape that is no character.
    pub fn exact_text(self) -> Option<Cow<'a, str>> {
        let (text, is_exact) = unescape(self.word());
        is_exact.then_some(text)
    }

    /// A string's text, or nothing. An escape that is no character stays as written.
    pub fn text(self) -> Cow<'a, str> {
        unescape(self.word()).0
    }

    /// The texts of a list of strings.
    pub fn texts(self) -> Vec<String> {
        self.items().map(|item| item.text().into_owned()).collect()
    }

    /// A string's text, or any other value's JSON.
    pub fn text_or_raw(self) -> Cow<'a, str> {
        if self.is_string() || self.is_null() { self.text() } else { self.0.into() }
    }

    pub fn get(self, key: &str) -> Self {
        self.members().find(|(name, _)| *name == key).map_or(Self::NULL, |(_, value)| value)
    }

    /// The member that has this key, without walking over its value.
    ///
    /// So the value runs on to the end of this object's text. That is harmless to reading its
    /// members, which stops at its own closing brace.
    pub fn enter(self, wanted: &str) -> Option<Self> {
        let mut entries = self.members().0;
        loop {
            let key = entries.next(Entries::key)?;
            if key == wanted {
                return Some(Self::new(&self.0[entries.at..]));
            }
            entries.value()?;
        }
    }

    /// Several members in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        self.members().pick(keys)
    }

    /// As [`pick`](Self::pick), but `None` unless this is one whole object.
    pub fn pick_whole<const N: usize>(self, keys: [&str; N]) -> Option<[Self; N]> {
        let mut members = self.members();
        let picked = members.pick(keys);
        members.is_whole().then_some(picked)
    }

    pub fn members(self) -> Members<'a> {
        Members(Entries::new(self.0, b'{', b'}'))
    }

    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        let mut entries = Entries::new(self.0, b'[', b']');
        std::iter::from_fn(move || entries.next(Entries::value))
    }

    /// Each item with what `read` makes of its members. This walks over an item once, where
    /// [`items`](Self::items) and then [`members`](Self::members) would walk over it twice.
    pub fn items_with<T>(
        self,
        mut read: impl FnMut(&mut Members<'a>) -> T,
    ) -> impl Iterator<Item = (Self, T)> {
        let mut entries = Entries::new(self.0, b'[', b']');
        std::iter::from_fn(move || entries.next(|entries| entries.value_with(&mut read)))
    }
}

impl Default for Json<'_> {
    fn default() -> Self {
        Self::NULL
    }
}

/// An object's members, with their keys as written.
pub struct Members<'a>(Entries<'a>);

impl<'a> Members<'a> {
    /// Whether all have been read, and the object's closing brace ends the text.
    pub(super) fn is_whole(&self) -> bool {
        self.0.is_whole()
    }

    pub fn pick<const N: usize>(&mut self, keys: [&str; N]) -> [Json<'a>; N] {
        let mut picked = [Json::NULL; N];
        for (name, value) in self {
            if let Some(position) = keys.iter().position(|key| *key == name) {
                picked[position] = value;
            }
        }
        picked
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Json<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next(|entries| Some((entries.key()?, entries.value()?)))
    }
}

/// Walks what stands between two brackets.
struct Entries<'a> {
    text: &'a str,
    at: usize,
    close: u8,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    First,
    Later,
    Closed,
    Broken,
}

impl<'a> Entries<'a> {
    fn new(text: &'a str, open: u8, close: u8) -> Self {
        let progress =
            if text.as_bytes().first() == Some(&open) { Progress::First } else { Progress::Broken };
        Self { text, at: 1, close, progress }
    }

    fn is_whole(&self) -> bool {
        self.progress == Progress::Closed && self.at == self.text.len()
    }

    fn next<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if matches!(self.progress, Progress::Closed | Progress::Broken) {
            return None;
        }
        if self.eat(self.close) {
            self.progress = Progress::Closed;
            return None;
        }
        let entry = if self.progress == Progress::First || self.eat(b',') { read(self) } else { None };
        self.progress = if entry.is_some() { Progress::Later } else { Progress::Broken };
        entry
    }

    fn peek(&mut self) -> Option<u8> {
        while self.text.as_bytes().get(self.at)?.is_ascii_whitespace() {
            self.at += 1;
        }
        Some(self.text.as_bytes()[self.at])
    }

    fn eat(&mut self, wanted: u8) -> bool {
        let found = self.peek() == Some(wanted);
        self.at += usize::from(found);
        found
    }

    /// Reads a key and its colon.
    fn key(&mut self) -> Option<&'a str> {
        let start = self.eat(b'"').then_some(self.at)?;
        let end = string_end(self.text.as_bytes(), start)?;
        self.at = end + 1;
        self.eat(b':').then(|| &self.text[start..end])
    }

    fn value_with<T>(&mut self, read: impl FnOnce(&mut Members<'a>) -> T) -> Option<(Json<'a>, T)> {
        self.peek()?;
        let rest = &self.text[self.at..];
        let mut members = Json(rest).members();
        let found = read(&mut members);
        members.by_ref().for_each(drop);
        if members.0.progress != Progress::Closed {
            return Some((self.value()?, found));
        }
        self.at += members.0.at;
        Some((Json(&rest[..members.0.at]), found))
    }

    fn value(&mut self) -> Option<Json<'a>> {
        let first = self.peek()?;
        let (bytes, start) = (self.text.as_bytes(), self.at);
        self.at = match first {
            b'"' => string_end(bytes, start + 1)? + 1,
            b'{' | b'[' => container_end(bytes, start)?,
            _ => start + bytes[start..].iter().position(|b| matches!(b, b',' | b'}' | b']' | ..=b' '))?,
        };
        (self.at > start).then(|| Json(&self.text[start..self.at]))
    }
}
