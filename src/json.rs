//! Reads and edits JSON where it lies.
//!
//! A proxy looks at a few fields of a large document and must hand on the rest untouched, numbers
//! digit for digit. So nothing here builds a tree or checks more than brackets and quotes: a value
//! is a slice of its source, and an edited object is its other members' slices plus the new ones.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// The text of one value. Asking it for what it is not gives `null`, `None` or nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json<'a>(&'a str);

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

    /// As [`pick`](Self::pick), from the object under one of `wrappers` if there is one, and with the
    /// wrapper's name. That object is walked once, where getting it first would walk it twice.
    pub fn pick_inside<const N: usize>(
        self,
        wrappers: &[&str],
        keys: [&str; N],
    ) -> (Option<&'a str>, [Self; N]) {
        let (mut entries, mut picked) = (self.members().0, [Self::NULL; N]);
        while let Some(key) = entries.next(Entries::key) {
            if entries.peek() == Some(b'{') && wrappers.contains(&key) {
                return (Some(key), Self(&self.0[entries.at..]).pick(keys));
            }
            let Some(value) = entries.value() else { break };
            keys.iter()
                .position(|wanted| *wanted == key)
                .into_iter()
                .for_each(|position| picked[position] = value);
        }
        (None, picked)
    }

    /// Several members in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        self.members().pick(keys)
    }

    /// As [`pick`](Self::pick), but `None` unless this is one whole object.
    pub fn pick_whole<const N: usize>(self, keys: [&str; N]) -> Option<[Self; N]> {
        let mut members = self.members();
        let picked = members.pick(keys);
        members.0.is_whole().then_some(picked)
    }

    pub fn members(self) -> Members<'a> {
        Members(Entries::new(self.0, b'{', b'}'))
    }

    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        let mut entries = Entries::new(self.0, b'[', b']');
        std::iter::from_fn(move || entries.next(Entries::value))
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
    fn pick<const N: usize>(&mut self, keys: [&str; N]) -> [Json<'a>; N] {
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
        let key = self.value()?.body()?;
        self.eat(b':').then_some(key)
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

fn container_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    loop {
        match bytes.get(at)? {
            b'"' => at = string_end(bytes, at + 1)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// The position of the quote that closes a string whose text starts at `at`.
#[inline]
pub fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = next_quote(bytes, at)?;
        if !is_escaped(bytes, at) {
            return Some(at);
        }
        at += 1;
    }
}

/// Most strings are short keys, for which a word at a time beats setting up a vector search.
#[inline]
fn next_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    for _ in 0..2 {
        let Some(word) = bytes.get(at..)?.first_chunk() else { break };
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'"'));
        let zeros = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        if zeros != 0 {
            return Some(at + zeros.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + memchr::memchr(b'"', bytes.get(at..)?)?)
}

#[inline]
pub fn is_escaped(bytes: &[u8], at: usize) -> bool {
    bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

fn unescape(mut rest: &str) -> (Cow<'_, str>, bool) {
    if !rest.as_bytes().contains(&b'\\') {
        return (rest.into(), true);
    }
    let (mut text, mut is_exact) = (String::with_capacity(rest.len()), true);
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        let (character, length) = escape(&rest[at + 1..]).unwrap_or(('\\', 0));
        is_exact &= length > 0;
        text.push_str(&rest[..at]);
        text.push(character);
        rest = &rest[at + 1 + length..];
    }
    text.push_str(rest);
    (text.into(), is_exact)
}

/// Decodes what follows a backslash into a character and the number of bytes that spelt it.
pub fn escape(text: &str) -> Option<(char, usize)> {
    let character = match text.bytes().next()? {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        same @ (b'"' | b'\\' | b'/') => char::from(same),
        b'u' => {
            let first = hex(text, 4)?;
            if let Some(character) = char::from_u32(first) {
                return Some((character, 5));
            }
            let second = hex(text[5..].strip_prefix('\\').filter(|next| next.starts_with('u'))?, 4)?;
            return Some((char::decode_utf16([first as u16, second as u16]).next()?.ok()?, 11));
        }
        _ => return None,
    };
    Some((character, 1))
}

/// The number that the `digits` characters after an escape's letter spell.
pub fn hex(escape: &str, digits: usize) -> Option<u32> {
    escape.get(1..=digits)?.chars().try_fold(0, |sum, digit| Some(sum << 4 | digit.to_digit(16)?))
}

/// Writes `text` as a JSON string. Unicode's line ends are escaped, since some clients split on them.
pub fn write_string(out: &mut String, mut text: &str) {
    static MAY_NEED_ESCAPE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < 256 {
            table[byte] = matches!(byte as u8, ..0x20 | b'"' | b'\\' | 0xc2 | 0xe2);
            byte += 1;
        }
        table
    };
    out.reserve(text.len() + 2);
    out.push('"');
    while let Some(at) = text.bytes().position(|byte| MAY_NEED_ESCAPE[usize::from(byte)]) {
        out.push_str(&text[..at]);
        let mut rest = text[at..].chars();
        match rest.next() {
            Some('"') => out.push_str("\\\""),
            Some('\\') => out.push_str("\\\\"),
            Some('\n') => out.push_str("\\n"),
            Some('\r') => out.push_str("\\r"),
            Some('\t') => out.push_str("\\t"),
            Some(other @ (..'\u{20}' | '\u{85}' | '\u{2028}' | '\u{2029}')) => {
                _ = write!(out, "\\u{:04x}", u32::from(other));
            }
            other => out.extend(other),
        }
        text = rest.as_str();
    }
    out.push_str(text);
    out.push('"');
}

/// JSON text that is ready to be a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Raw<'a>(pub Cow<'a, str>);

impl<'a> From<Json<'a>> for Raw<'a> {
    fn from(value: Json<'a>) -> Self {
        Self(value.0.into())
    }
}

impl From<&str> for Raw<'_> {
    fn from(text: &str) -> Self {
        let mut out = String::new();
        write_string(&mut out, text);
        Self(out.into())
    }
}

impl From<u64> for Raw<'_> {
    fn from(number: u64) -> Self {
        Self(number.to_string().into())
    }
}

impl From<usize> for Raw<'_> {
    fn from(number: usize) -> Self {
        Self(number.to_string().into())
    }
}

impl From<bool> for Raw<'_> {
    fn from(value: bool) -> Self {
        Self(if value { "true" } else { "false" }.into())
    }
}

impl From<Object<'_>> for Raw<'_> {
    fn from(object: Object<'_>) -> Self {
        Self(object.to_string().into())
    }
}

impl<'a, T: Into<Raw<'a>>> From<Option<T>> for Raw<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Json::NULL.into(), Into::into)
    }
}

pub const EMPTY_ARRAY: Json = Json("[]");
pub const EMPTY_OBJECT: Json = Json("{}");

pub fn array<'a>(items: impl IntoIterator<Item = impl Into<Raw<'a>>>) -> Raw<'static> {
    let mut out = String::from("[");
    for item in items {
        out.push_str(if out.len() > 1 { "," } else { "" });
        out.push_str(&item.into().0);
    }
    out.push(']');
    Raw(out.into())
}

/// An object being built or edited.
#[derive(Clone, Debug, Default)]
pub struct Object<'a> {
    members: Vec<(&'a str, Cow<'a, str>)>,
    /// The text that it was read from, until an edit changes something.
    source: Option<&'a str>,
}

/// Builds an [`Object`]: `object! { "type": "text", "text": text }`.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::Object::default()$(.with($key, $value))*
    };
}
pub(crate) use object;

impl<'a> Object<'a> {
    /// The members of `source`, if it is one whole object.
    pub fn parse(source: Json<'a>) -> Option<Self> {
        let mut members = source.members();
        let listed = members.by_ref().map(|(key, value)| (key, value.0.into())).collect();
        members.0.is_whole().then_some(Self { members: listed, source: Some(source.0) })
    }

    /// The members of `source`; none if it is no object.
    pub fn of(source: Json<'a>) -> Self {
        Self::parse(source).unwrap_or_default()
    }

    /// Keys are matched in any case, as Ollama matches them.
    fn position(&self, key: &str) -> Option<usize> {
        self.members.iter().rposition(|(name, _)| name.eq_ignore_ascii_case(key))
    }

    pub fn get(&self, key: &str) -> Json<'_> {
        self.position(key).map_or(Json::NULL, |position| Json(&self.members[position].1))
    }

    pub fn set(&mut self, key: &'a str, value: impl Into<Raw<'a>>) {
        let value = value.into().0;
        match self.position(key) {
            Some(position) if self.members[position].1 == value => return,
            Some(position) => self.members[position].1 = value,
            None => self.members.push((key, value)),
        }
        self.source = None;
    }

    pub fn is_intact(&self) -> bool {
        self.source.is_some()
    }

    pub fn has(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// Sets a string, unless the one there is another spelling of the same text.
    pub fn with_text(self, key: &'a str, text: &str) -> Self {
        let old = self.get(key);
        if old.is_string() && old.text() == text { self } else { self.with(key, text) }
    }

    pub fn with(mut self, key: &'a str, value: impl Into<Raw<'a>>) -> Self {
        self.set(key, value);
        self
    }

    /// Sets `key` unless it has a value already.
    pub fn or(self, key: &'a str, value: impl Into<Raw<'a>>) -> Self {
        if self.get(key).is_null() { self.with(key, value) } else { self }
    }

    /// Sets `key` if there is a value for it.
    pub fn maybe(self, key: &'a str, value: Option<impl Into<Raw<'a>>>) -> Self {
        value.into_iter().fold(self, |object, value| object.with(key, value))
    }

    pub fn without(mut self, keys: &[&str]) -> Self {
        let before = self.members.len();
        self.members.retain(|(name, _)| !keys.iter().any(|key| name.eq_ignore_ascii_case(key)));
        self.source = self.source.filter(|_| self.members.len() == before);
        self
    }

    /// Whether no member says anything: each is null or empty.
    pub fn is_blank(&self) -> bool {
        self.members.iter().all(|(_, value)| matches!(&**value, "null" | "\"\"" | "[]" | "{}"))
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = self.source {
            return formatter.write_str(source);
        }
        formatter.write_char('{')?;
        for (position, (key, value)) in self.members.iter().enumerate() {
            let parts = [if position == 0 { "\"" } else { ",\"" }, key, "\":", value];
            parts.into_iter().try_for_each(|part| formatter.write_str(part))?;
        }
        formatter.write_char('}')
    }
}

/// Respaces JSON onto one line, with `gap` after each comma and colon, and no needless escapes.
pub fn respace(text: &str, gap: &str) -> String {
    let (mut out, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.bytes().position(|b| matches!(b, b'"' | b',' | b':') || b.is_ascii_whitespace())
    {
        out.push_str(&rest[..at]);
        let mut end = at + 1;
        match rest.as_bytes()[at] {
            b'"' => {
                end = string_end(rest.as_bytes(), end).map_or(rest.len(), |quote| quote + 1);
                let string = Json(&rest[at..end]);
                match string.exact_text().filter(|text| !text.is_empty()) {
                    Some(text) => write_string(&mut out, &text),
                    None => out.push_str(string.0),
                }
            }
            b',' | b':' => out.extend([&rest[at..end], gap]),
            _ => {}
        }
        rest = &rest[end..];
    }
    out + rest
}

/// Whether `text` is valid JSON, which nothing else here checks.
pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_edit_leaves_other_members_as_written() {
        let source =
            r#"{ "n": 1.10, "big": 123456789012345678901234567890, "s": "\ud83d \"}", "a": [1, {"x": 2}] }"#;
        let edited = Object::of(Json::new(source)).with("N", "two").without(&["a"]).with("new", true);
        let expected = r#"{"n":"two","big":123456789012345678901234567890,"s":"\ud83d \"}","new":true}"#;
        assert_eq!(edited.to_string(), expected);
    }

    #[test]
    fn only_whole_objects_parse() {
        for broken in
            ["", "[]", "{", r#"{"a":1"#, r#"{"a":}"#, r#"{"a":1,}"#, r#"{"a":1} x"#, r#"{a:1}"#, r#"{"a":"}"#]
        {
            assert!(Object::parse(Json::new(broken)).is_none(), "{broken}");
        }
    }

    #[test]
    fn half_a_surrogate_pair_is_not_exact_text() {
        assert_eq!(Json::new(r#""\ud83d\ude00""#).exact_text().unwrap(), "😀");
        assert_eq!(Json::new(r#""a\ud83d""#).exact_text(), None);
        assert_eq!(Json::new(r#""a\ud83d""#).text(), r"a\ud83d");
    }

    proptest! {
        #[test]
        fn strings_agree_with_serde_json(text in any::<String>(), odd in "[\"\\\\\n\u{1}\u{85}\u{2028}é]{0,20}") {
            let text = odd + &text;
            let ours = Raw::from(&*text).0;
            prop_assert_eq!(ours.find(['\u{85}', '\u{2028}']), None);
            prop_assert_eq!(&serde_json::from_str::<String>(&ours).unwrap(), &text);
            let theirs = serde_json::json!({"before": [&text], "text": &text}).to_string();
            prop_assert_eq!(Json::new(&theirs).get("text").text(), text);
        }

        #[test]
        fn no_text_panics(text in "[{}\\[\\]\",:\\\\ a1éu]{0,30}") {
            let value = Json::new(&text);
            value.members().map(|(_, value)| value).chain(value.items()).for_each(|value| drop(value.text()));
            respace(&text, " ");
        }
    }
}
