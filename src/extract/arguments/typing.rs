//! Gives types to the values that a format writes without quotes.
//!
//! Such a value is a string unless the schema takes it as another type. Where it takes both, as with `123` under
//! `["string", "integer"]`, the other type wins unless the call passes only with the string.

use crate::extract::read::literal;
use crate::extract::syntax::value::{Hint, Value};
use crate::extract::tools::schema::{Schema, fits};
use crate::extract::tools::{Tool, Validator, Validity};
use crate::json;

/// How many values with two readings are tried separately. Any more change together with the last of these.
const MAX_CHOICES: u32 = 5;

/// The reading that passes, or else the one with the fewest violations: its value, its JSON and its validity.
pub fn best_reading<'a>(
    written: Value<'a>,
    tool: Option<&Tool>,
    validator: &Validator,
) -> (Value<'a>, String, Validity) {
    let validated = |value: Value<'a>| {
        let json = value.to_json();
        let validity = validator.validate(&json);
        (value, json, validity)
    };
    if !has_raw(&written) {
        return validated(written);
    }
    let schema = tool.map_or_else(Schema::none, Tool::schema);
    let read = |mut value: Value<'a>, as_strings: u32| {
        let mut reading = Reading { as_strings, choices: 0 };
        reading.apply(&mut value, &schema, 1);
        (reading.choices, validated(value))
    };
    let (choices, mut best) = read(written.clone(), 0);
    let mut others: Vec<u32> = (1..1 << choices.min(MAX_CHOICES)).collect();
    others.sort_by_key(|as_strings| as_strings.count_ones());
    for as_strings in others {
        if !best.2.is_invalid() {
            break;
        }
        let (_, other) = read(written.clone(), as_strings);
        if other.2.violations().len() < best.2.violations().len() {
            best = other;
        }
    }
    best
}

fn has_raw(value: &Value) -> bool {
    match value {
        Value::Raw(..) => true,
        Value::Array(items) => items.iter().any(has_raw),
        Value::Object(members) => members.iter().any(|(_, value)| has_raw(value)),
        _ => false,
    }
}

struct Reading {
    /// One bit for each value with two readings, in order. It is set for those that stay strings.
    as_strings: u32,
    /// How many such values have been met.
    choices: u32,
}

impl Reading {
    fn apply(&mut self, value: &mut Value, schema: &Schema, depth: usize) {
        match value {
            Value::Raw(text, hint) => {
                let takes_string = schema.takes_any_string();
                let typed = other_type(text, *hint, schema, depth).map(Value::into_owned);
                *value = match typed {
                    // The model has marked it as no string.
                    Some(Value::Null) if *hint == Hint::Json => Value::Null,
                    Some(typed) if !(takes_string && self.next_stays_string()) => typed,
                    _ => Value::String(std::mem::take(text)),
                };
            }
            Value::Object(members) => {
                let schema = schema.chosen_by(members);
                for (key, value) in members.iter_mut().filter(|(_, value)| has_raw(value)) {
                    self.apply(value, &schema.property(key), depth + 1);
                }
            }
            Value::Array(items) => {
                let rest = schema.items();
                for (position, item) in items.iter_mut().enumerate() {
                    self.apply(item, schema.tuple_item(position).as_ref().unwrap_or(&rest), depth + 1);
                }
            }
            _ => {}
        }
    }

    fn next_stays_string(&mut self) -> bool {
        let bit = self.choices.min(MAX_CHOICES - 1);
        self.choices += 1;
        self.as_strings >> bit & 1 == 1
    }
}

/// What unquoted text stands for, unless that is itself.
fn other_type<'a>(text: &'a str, hint: Hint, schema: &Schema, depth: usize) -> Option<Value<'a>> {
    let types = schema.types();
    let takes_string = !types.is_empty() && schema.takes_any_string();
    let parsed = || literal::whole_at(text, depth);
    match hint {
        Hint::Text if takes_string => None,
        Hint::Json => parsed().filter(|value| {
            matches!(value, Value::String(_) | Value::Null) || fits(&types, value) || !takes_string
        }),
        Hint::Padded => {
            let zeros = text.len() - text.trim_start_matches('0').len();
            let number = Value::Number(text[zeros.min(text.len() - 1)..].into());
            (!types.is_empty() && !takes_string && fits(&types, &number)).then_some(number)
        }
        Hint::Element if text.trim().is_empty() && !takes_string => {
            [Value::Array(Vec::new()), Value::Object(Vec::new())]
                .into_iter()
                .find(|empty| fits(&types, empty))
        }
        _ if types.iter().all(|name| name.eq_ignore_ascii_case("string")) => None,
        // Lenient syntax would take prose and source code for JSON.
        _ if takes_string && !json::is_valid(text) && text.trim() != "None" => None,
        _ => parsed().or_else(|| unescaped(text, depth)).filter(|value| fits(&types, value)),
    }
}

/// GLM writes a list as if it stood inside a JSON string.
fn unescaped(text: &str, depth: usize) -> Option<Value<'static>> {
    if !text.contains("\\\"") {
        return None;
    }
    let inner: String = serde_json::from_str(&format!("\"{}\"", text.trim())).ok()?;
    literal::whole_at(&inner, depth).map(Value::into_owned)
}
