//! An agent's settings, as JSON that may have comments.

use std::path::Path;

use serde_json::{Map, Value};

use crate::{json, text_file};

/// A file that is missing or blank gives null.
pub fn read_settings(file: &Path) -> Result<Value, String> {
    let text = if file.exists() { without_comments(&text_file::read(file)?) } else { String::new() };
    let text = if text.trim().is_empty() { "null" } else { &text };
    serde_json::from_str(text).map_err(|error| format!("{} is not JSON: {error}", file.display()))
}

/// Lays `more` over `base`.
pub fn merge(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            for (key, value) in more {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, more) => *base = more,
    }
}

/// What must be laid over `before` to give `after`, with null for a member that has gone.
pub fn changes(before: &Value, after: Value) -> Option<Value> {
    match (before, after) {
        (Value::Object(before), Value::Object(mut after)) => {
            for key in before.keys() {
                after.entry(key).or_insert(Value::Null);
            }
            let change = |(key, value): (String, Value)| {
                changes(before.get(&key).unwrap_or(&Value::Null), value).map(|change| (key, change))
            };
            let changed: Map<_, _> = after.into_iter().filter_map(change).collect();
            (!changed.is_empty()).then_some(changed.into())
        }
        // A program may write `1.0` back as `1`.
        (Value::Number(before), Value::Number(after)) if before.as_f64() == after.as_f64() => None,
        (before, after) => (*before != after).then_some(after),
    }
}

fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(first) = text.chars().next() {
        let (end, is_comment) = match text.as_bytes() {
            [b'"', ..] => (json::string_end(text.as_bytes(), 1).map(|quote| quote + 1), false),
            [b'/', b'/', ..] => (text.find('\n'), true),
            [b'/', b'*', ..] => (text[2..].find("*/").map(|close| close + 4), true),
            _ => (Some(first.len_utf8()), false),
        };
        let (piece, rest) = text.split_at(end.unwrap_or(text.len()));
        kept.push_str(if is_comment { " " } else { piece });
        text = rest;
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn comments_go_and_strings_stay() {
        assert_eq!(super::without_comments("{/* é */\"a\": \"//\\\"\" // b\n}"), "{ \"a\": \"//\\\"\"  \n}");
    }
}
