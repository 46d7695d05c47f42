//! Argument values as the model wrote them.

use std::borrow::Cow;
use std::collections::HashSet;

use indexmap::IndexMap;

use crate::json;

pub type Members<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// A JSON number, digit for digit.
    Number(Cow<'a, str>),
    String(Cow<'a, str>),
    Array(Vec<Value<'a>>),
    Object(Members<'a>),
    /// Text without quotes, which only the schema can give a type.
    Raw(Cow<'a, str>, Hint),
}

/// What the model said about a raw value's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    None,
    Text,
    Json,
    /// It is an element with no children, so a blank one may be an empty list or object.
    Element,
    /// Digits with a leading zero, which matters only in a string.
    Padded,
}

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Number(digits) => Value::Number(digits.into_owned().into()),
            Self::String(text) => Value::String(text.into_owned().into()),
            Self::Raw(text, hint) => Value::Raw(text.into_owned().into(), hint),
            Self::Array(items) => Value::Array(items.into_iter().map(Value::into_owned).collect()),
            Self::Object(members) => Value::Object(
                members
                    .into_iter()
                    .map(|(key, value)| (key.into_owned().into(), value.into_owned()))
                    .collect(),
            ),
        }
    }

    /// A raw value is written as a string.
    pub fn to_json(&self) -> String {
        let mut json = String::new();
        self.write(&mut json);
        json
    }

    /// The text of a string, or of a raw value.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Raw(text, _) => Some(text),
            _ => None,
        }
    }

    /// Whether an object in it has a key twice, so that writing it leaves a value out.
    pub fn repeats_key(&self) -> bool {
        match self {
            Self::Array(items) => items.iter().any(Self::repeats_key),
            Self::Object(members) => {
                let mut keys = HashSet::new();
                members.iter().any(|(key, value)| !keys.insert(key) || value.repeats_key())
            }
            _ => false,
        }
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(digits) => out.push_str(digits),
            Self::String(text) | Self::Raw(text, _) => json::write_string(out, text),
            Self::Array(items) => {
                out.push('[');
                for (position, item) in items.iter().enumerate() {
                    out.push_str(if position == 0 { "" } else { "," });
                    item.write(out);
                }
                out.push(']');
            }
            Self::Object(members) => {
                // Of repeated keys the last wins.
                let members: IndexMap<&str, &Value> =
                    members.iter().map(|(key, value)| (&**key, value)).collect();
                out.push('{');
                for (position, (key, value)) in members.into_iter().enumerate() {
                    out.push_str(if position == 0 { "" } else { "," });
                    json::write_string(out, key);
                    out.push(':');
                    value.write(out);
                }
                out.push('}');
            }
        }
    }
}

pub fn is_number(word: &str) -> bool {
    word.starts_with(|first: char| first == '-' || first.is_ascii_digit()) && crate::json::is_valid(word)
}
