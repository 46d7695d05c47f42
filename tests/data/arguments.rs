//! Generates schemas together with arguments, for the law of values.

use proptest::prelude::*;
use serde_json::{Value, json};

/// Keys that a call's own envelope, or a schema, has too.
const KEYS: [&str; 6] = ["id", "type", "input", "properties", "arguments", "x"];
/// Strings that look as if they wanted repairing.
const STRINGS: [&str; 12] =
    ["3", "True", "a", "A", "[1]", "{}", "null", "a, b", "(212)", r"C:\temp\new", "two\nlines", "object"];

/// A schema, and a value that passes it.
fn typed() -> impl Strategy<Value = (Value, Value)> {
    let text = || prop::sample::select(&STRINGS[..]);
    let leaf = prop_oneof![
        text().prop_map(|text| (json!({"type": "string"}), json!(text))),
        text().prop_map(|text| (json!({}), json!(text))),
        text().prop_map(|text| (json!({"enum": [text, "other"]}), json!(text))),
        (-9..99).prop_map(|number| (json!({"type": "integer"}), json!(number))),
        any::<bool>().prop_map(|switch| (json!({"type": "boolean"}), json!(switch))),
        Just((json!({"type": ["integer", "null"]}), Value::Null)),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|(items, item)| (json!({"type": "array", "items": items}), json!([item]))),
            object(inner.clone()),
            (inner.clone(), inner)
                .prop_map(|((own, value), (other, _))| (json!({"anyOf": [other, own]}), value)),
        ]
    })
}

fn object(values: impl Strategy<Value = (Value, Value)>) -> impl Strategy<Value = (Value, Value)> {
    prop::collection::btree_map(prop::sample::select(&KEYS[..]), values, 1..4).prop_map(|members| {
        let properties: Value = members.iter().map(|(key, (schema, _))| (*key, schema.clone())).collect();
        let schema =
            json!({"type": "object", "properties": properties, "required": Vec::from_iter(members.keys())});
        (schema, members.into_iter().map(|(key, (_, value))| (key, value)).collect())
    })
}

/// A tool's schema, which may be a union told apart by a tag, and arguments that pass it.
pub fn valid() -> impl Strategy<Value = (Value, Value)> {
    let tagged = |tag: &str, mut schema: Value| {
        schema["properties"]["kind"] = json!({"const": tag});
        schema
    };
    let union = (object(typed()), object(typed())).prop_map(move |((own, mut value), (other, _))| {
        value["kind"] = "own".into();
        (json!({"oneOf": [tagged("other", other), tagged("own", own)]}), value)
    });
    prop_oneof![2 => object(typed()), 1 => union]
}

/// A schema, and arguments that are another's or have their values written as strings.
pub fn doubtful() -> impl Strategy<Value = (Value, Value)> {
    let others = (valid(), valid()).prop_map(|((schema, _), (_, arguments))| (schema, arguments));
    let encoded = valid().prop_map(|(schema, arguments)| {
        let encode = |value: &Value| if value.is_string() { value.clone() } else { value.to_string().into() };
        (schema, arguments.as_object().unwrap().iter().map(|(key, value)| (key, encode(value))).collect())
    });
    prop_oneof![others, encoded]
}

/// Every key, and every value as text, whatever its depth, its type and its encoding.
fn contents(value: &Value) -> Vec<String> {
    match value {
        Value::Object(members) => {
            members.iter().flat_map(|(key, value)| contents(value).into_iter().chain([key.clone()])).collect()
        }
        Value::Array(items) => items.iter().flat_map(contents).collect(),
        Value::String(text) => match serde_json::from_str::<Value>(text) {
            Ok(inner) => contents(&inner),
            Err(_) => vec![text.to_lowercase()],
        },
        scalar => vec![scalar.to_string()],
    }
}

/// Whether `delivered` has all that was `written`, but for a key that only wraps the arguments or echoes the schema.
pub fn holds_all_of(delivered: &Value, written: &Value) -> bool {
    let is_wrapper = |word: &str| ["arguments", "input", "properties", "type", "object"].contains(&word);
    let may_be_unwrapped = written.as_object().unwrap().keys().all(|key| is_wrapper(key));
    let kept = contents(delivered);
    contents(written).iter().all(|word| kept.contains(word) || may_be_unwrapped && is_wrapper(word))
}
