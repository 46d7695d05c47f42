//! Building and editing JSON from the slices of other JSON.

use std::borrow::Cow;
use std::fmt;

use super::string::write_string;
use super::value::Json;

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
        Self(object.into_text().into())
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
    let items: Vec<Raw> = items.into_iter().map(Into::into).collect();
    let mut out = String::with_capacity(array_size(&items));
    write_array(&mut out, &items);
    Raw(out.into())
}

fn array_size(items: &[Raw]) -> usize {
    2 + items.iter().map(|item| item.0.len() + 1).sum::<usize>()
}

fn write_array(out: &mut String, items: &[Raw]) {
    out.push('[');
    for (position, item) in items.iter().enumerate() {
        out.extend([if position == 0 { "" } else { "," }, &item.0]);
    }
    out.push(']');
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
        let mut listed = Vec::with_capacity(8);
        listed.extend(members.by_ref().map(|(key, value)| (key, value.0.into())));
        members.is_whole().then_some(Self { members: listed, source: Some(source.0) })
    }

    /// These must be all the members of `source`.
    pub(super) fn with_source(members: impl Iterator<Item = (&'a str, Json<'a>)>, source: Json<'a>) -> Self {
        Self { members: members.map(|(key, value)| (key, value.0.into())).collect(), source: Some(source.0) }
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

    pub fn members(&self) -> impl Iterator<Item = (&'a str, Json<'_>)> {
        self.members.iter().map(|(key, value)| (*key, Json(value)))
    }

    /// Sets every member of `other`.
    pub fn with_all(mut self, other: &Self) -> Self {
        other.members.iter().for_each(|(key, value)| self.set(key, Raw(value.clone())));
        self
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

    /// Applies a JSON merge patch (RFC 7386): objects are merged, and null takes a member out.
    pub fn patched(mut self, patch: Json<'a>) -> Self {
        for (key, value) in patch.members() {
            if value.is_null() {
                self = self.without(&[key]);
            } else if value.is_object() {
                let merged = Object::of(self.get(key)).patched(value).into_text();
                if self.has(key) || merged != "{}" {
                    self.set(key, Raw(merged.into()));
                }
            } else {
                self.set(key, value);
            }
        }
        self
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

    /// About the length of its text.
    pub fn size(&self) -> usize {
        match self.source {
            Some(source) => source.len(),
            None => 2 + self.members.iter().map(|(key, value)| key.len() + value.len() + 4).sum::<usize>(),
        }
    }

    /// As `to_string`, but with one copy fewer.
    pub fn into_text(self) -> String {
        self.written().into_owned()
    }

    /// Its text with `items` as the array under `key`. A long array, such as a conversation, is so copied only once.
    pub fn into_text_with_array(mut self, key: &'a str, items: &[Raw]) -> String {
        self.set(key, EMPTY_ARRAY);
        self.write(self.position(key).map(|position| (position, items)))
    }

    fn written(&self) -> Cow<'a, str> {
        self.source.map_or_else(|| self.write(None).into(), Cow::Borrowed)
    }

    /// `array` takes the place of the member at its position.
    fn write(&self, array: Option<(usize, &[Raw])>) -> String {
        let mut out = String::with_capacity(self.size() + array.map_or(0, |(_, items)| array_size(items)));
        out.push('{');
        for (position, (key, value)) in self.members.iter().enumerate() {
            out.extend([if position == 0 { "\"" } else { ",\"" }, key, "\":"]);
            match array {
                Some((place, items)) if place == position => write_array(&mut out, items),
                _ => out.push_str(value),
            }
        }
        out.push('}');
        out
    }

    /// Whether no member says anything: each is null or empty.
    pub fn is_blank(&self) -> bool {
        self.members.iter().all(|(_, value)| matches!(&**value, "null" | "\"\"" | "[]" | "{}"))
    }
}

/// The keys are as written in JSON, and are not compared.
impl<'a> FromIterator<(&'a str, Raw<'a>)> for Object<'a> {
    fn from_iter<T: IntoIterator<Item = (&'a str, Raw<'a>)>>(members: T) -> Self {
        Self { members: members.into_iter().map(|(key, value)| (key, value.0)).collect(), source: None }
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.written())
    }
}
