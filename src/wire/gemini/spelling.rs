//! Google's two spellings of a key, and its dialect of JSON Schema.

use crate::json::{Json, Object, Raw, array, object};

/// Deeper parts of a schema pass as they are.
const MAX_DEPTH: usize = 48;

/// The keywords that Python's SDK writes in snake case, or that Google writes without their `$`.
const KEYWORDS: &[&str] = &[
    "anyOf",
    "oneOf",
    "allOf",
    "additionalProperties",
    "maxItems",
    "minItems",
    "maxLength",
    "minLength",
    "maxProperties",
    "minProperties",
    "prefixItems",
    "uniqueItems",
    "propertyOrdering",
    "$ref",
    "$defs",
];

/// Whether `key` is `name` in camel case or in snake case.
pub fn is_key(key: &str, name: &str) -> bool {
    let letters = key.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase());
    letters.eq(name.bytes().map(|byte| byte.to_ascii_lowercase()))
}

/// The members with these names. Any others are added to `unknown`.
pub fn pick<'a, const N: usize>(
    source: Json<'a>,
    names: [&str; N],
    unknown: &mut Vec<(&'a str, Json<'a>)>,
) -> [Json<'a>; N] {
    let mut picked = [Json::NULL; N];
    for (key, value) in source.members() {
        match names.iter().position(|name| is_key(key, name)) {
            Some(position) => picked[position] = value,
            None => unknown.push((key, value)),
        }
    }
    picked
}

/// Google takes a lone value for a list of one.
pub fn each(list: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    list.items().chain(list.present().filter(|one| !one.is_array()))
}

/// The schema as JSON Schema. One that already is comes back unchanged.
pub fn json_schema(schema: Json) -> Raw {
    convert(schema, MAX_DEPTH)
}

fn convert(schema: Json, depth: usize) -> Raw {
    if depth == 0 || !schema.is_object() {
        return if depth > 0 && schema.is_array() {
            array(schema.items().map(|one| convert(one, depth - 1)))
        } else {
            schema.into()
        };
    }
    let mut members = Vec::new();
    for (key, value) in schema.members() {
        let key =
            KEYWORDS.iter().copied().find(|name| is_key(key, name.trim_start_matches('$'))).unwrap_or(key);
        let value = match key {
            "nullable" | "propertyOrdering" => continue,
            "type" if value.is("TYPE_UNSPECIFIED") => continue,
            "type" => Raw(value.raw().to_ascii_lowercase().into()),
            "$ref" => Raw(value.raw().replacen("#/defs/", "#/$defs/", 1).into()),
            "properties" | "$defs" | "definitions" | "patternProperties" if value.is_object() => {
                Object::from_iter(value.members().map(|(name, one)| (name, convert(one, depth - 1)))).into()
            }
            "items" | "prefixItems" | "anyOf" | "oneOf" | "allOf" | "not" | "additionalProperties" => {
                convert(value, depth - 1)
            }
            // Google writes 64-bit integers as strings, and so the values of an integer's enum.
            "maxItems" | "minItems" | "maxLength" | "minLength" | "maxProperties" | "minProperties" => {
                unquoted(value)
            }
            "enum" if schema.get("type").is("INTEGER") => array(value.items().map(unquoted)),
            _ => value.into(),
        };
        members.push((key, value));
    }
    let converted = Object::from_iter(members);
    if schema.get("nullable").is_true() { or_null(converted).into() } else { converted.into() }
}

fn unquoted(number: Json) -> Raw {
    number.word().parse::<i64>().map_or(number.into(), |number| Raw(number.to_string().into()))
}

fn or_null(schema: Object) -> Object {
    let kind = schema.get("type");
    if kind.is_string() && !schema.has("enum") {
        let kinds = array([kind, Json::new("\"null\"")]);
        return schema.with("type", kinds);
    }
    let description = schema.get("description").present().map(|text| Raw(text.raw().to_owned().into()));
    object! { "anyOf": array([schema.without(&["description"]), object! { "type": "null" }]) }
        .maybe("description", description)
}
