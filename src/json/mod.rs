//! Reads and edits JSON where it lies.
//!
//! A proxy looks at a few fields of a large document and must hand on the rest untouched, numbers
//! digit for digit. So nothing here builds a tree or checks more than brackets and quotes: a value
//! is a slice of its source, and an edited object is its other members' slices plus the new ones.

mod build;
mod ends;
mod string;
mod unfinished;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) use build::object;
pub use build::{EMPTY_ARRAY, EMPTY_OBJECT, Object, Raw, array};
use ends::container_end;
pub use ends::{is_escaped, string_end};
pub use string::{escape, hex, unescape, write_string};
pub use unfinished::Unfinished;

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

/// Where `part` lies in `whole`, if it is a slice of it.
pub fn place(whole: &[u8], part: &str) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (start + part.len() <= whole.len()).then_some(start..start + part.len())
}

/// The most values that a request or a call may hold. Each takes many times its text's memory once it is read,
/// and the longest real conversations have a fifth of this.
pub const MAX_VALUES: usize = 500_000;

pub fn has_too_many_values(bytes: &[u8]) -> bool {
    let (mut at, mut values) = (0, 0);
    // Each value takes a byte, so most texts need no look at all.
    while values <= MAX_VALUES && values + bytes.len().saturating_sub(at) > MAX_VALUES {
        match bytes[at] {
            b'"' => at = string_end(bytes, at + 1).unwrap_or(bytes.len()),
            b',' | b'[' | b'{' => values += 1,
            _ => {}
        }
        at += 1;
    }
    values > MAX_VALUES
}

/// Reads a text into a tree, unless it is no JSON or has too many values.
pub fn tree(text: &str) -> Option<serde_json::Value> {
    if has_too_many_values(text.as_bytes()) { None } else { serde_json::from_str(text).ok() }
}

/// Whether two texts say the same, whatever their spacing, their escapes and the order of their keys. Numbers
/// must have the same digits.
pub fn are_equal(one: &str, other: &str) -> bool {
    fn are_equal_to_depth(one: Json, other: Json, depth: usize) -> bool {
        if one == other || depth == 0 {
            one == other
        } else if one.is_object() && other.is_object() {
            let [ours, theirs] = [one, other].map(|object| {
                object.members().map(|(key, value)| (unescape(key).0, value)).collect::<BTreeMap<_, _>>()
            });
            ours.keys().eq(theirs.keys())
                && ours
                    .values()
                    .zip(theirs.values())
                    .all(|(one, other)| are_equal_to_depth(*one, *other, depth - 1))
        } else if one.is_array() && other.is_array() {
            one.items().count() == other.items().count()
                && one
                    .items()
                    .zip(other.items())
                    .all(|(one, other)| are_equal_to_depth(one, other, depth - 1))
        } else {
            one.is_string() && other.is_string() && one.text() == other.text()
        }
    }
    are_equal_to_depth(Json::new(one), Json::new(other), 32)
}

/// Why a text is no JSON object, in words that quote none of it.
pub fn fault(text: &str) -> String {
    let error = serde_json::from_str::<serde::de::IgnoredAny>(text).err();
    error.map_or("it is another kind of value".into(), |error| error.to_string())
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
        #![proptest_config(crate::seeded(256))]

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
        fn a_container_ends_where_serde_json_ends_it(texts in prop::collection::vec("[\"\\\\{}\\[\\]a]{0,40}a{0,150}", 0..6)) {
            let inner = serde_json::json!([{"texts": texts}, [[], {}], texts]).to_string();
            let outer = format!("[{inner},1]");
            prop_assert_eq!(Json::new(&outer).items().map(Json::raw).collect::<Vec<_>>(), [&inner, "1"]);
        }

        #[test]
        fn no_text_panics(text in "[{}\\[\\]\",:\\\\ a1éu]{0,30}") {
            let value = Json::new(&text);
            value.members().map(|(_, value)| value).chain(value.items()).for_each(|value| drop(value.text()));
            respace(&text, " ");
        }
    }
}
