//! Mends arguments that were not read here, and values that a schema has rejected.

use super::cursor::{Cursor, Stop};
use super::outcome::{Reason, Repair};
use super::read::literal::{self, Place, Syntax};
use super::read::{Written, json};
use super::rules::may_split_string;
use super::schema::{Schema, allows, fits};
use super::tools::Tool;
use super::value::{Members, Value};
use crate::json::{Json, string_end};

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];

/// Arguments as a JSON object, and the names of what was mended in them.
pub struct Mended {
    pub arguments: String,
    pub repairs: Vec<&'static str>,
}

impl Mended {
    fn of(members: Members, repairs: Vec<&'static str>) -> Self {
        let mut arguments = String::new();
        Value::Object(members).write(&mut arguments);
        Self { arguments, repairs }
    }
}

/// Reads a backend's arguments with the repairs that text gets. No brace is supplied, since no closer shows
/// that the model had finished.
pub fn read_arguments(text: &str, tool: Option<&Tool>) -> Result<Mended, Reason> {
    let mut cursor = Cursor::ended(text.trim());
    let members = literal::value(&mut cursor, Place::top(Syntax::Json).deeper().map_err(reason)?)
        .and_then(|value| json::arguments(&mut cursor, value))
        .map_err(reason)?;
    if !cursor.rest().is_empty() {
        return Err(Reason::Malformed);
    }
    let written = Written { name: "".into(), arguments: Some(members), id: None, span: 0..0 };
    if tool.is_some_and(|tool| may_split_string(&written, tool, cursor.repairs)) {
        return Err(Reason::Ambiguous);
    }
    let repairs = cursor.repairs.to_vec().into_iter().map(Repair::name).collect();
    Ok(Mended::of(written.arguments.unwrap_or_default(), repairs))
}

fn reason(stop: Stop) -> Reason {
    if let Stop::Bad(reason) = stop { reason } else { Reason::Malformed }
}

/// Gives each value that is `rejected` its one reading that the schema allows, if it has one. Those are
/// JSON pointers.
pub fn mend_values(arguments: &str, tool: &Tool, rejected: &[String]) -> Option<Mended> {
    let (mut value, mut repairs) = (literal::whole(arguments)?, Vec::new());
    for pointer in rejected {
        let depth = 1 + pointer.matches('/').count();
        if let Some((value, schema)) = find(&mut value, tool.schema(), pointer) {
            mend(value, &schema, depth, &mut repairs);
        }
    }
    match value {
        Value::Object(members) if !repairs.is_empty() => Some(Mended::of(members, repairs)),
        _ => None,
    }
}

/// The arguments inside an echo of the schema, or inside a parameter that only wraps them.
pub fn unwrap_arguments(arguments: &str, tool: &Tool) -> Option<Mended> {
    let members: Vec<_> = Json::new(arguments).members().collect();
    let is_schemas_own =
        |key: &str| ["type", "properties", "required", "additionalProperties"].contains(&key);
    let (key, repair) = match members[..] {
        [("arguments", _)] => ("arguments", Repair::WrappedArguments.name()),
        _ if members.iter().all(|(key, _)| is_schemas_own(key)) => ("properties", "schema_echo"),
        _ => return None,
    };
    let inner = Some(Json::new(arguments).get(key)).filter(|inner| inner.is_object())?;
    let is_schema = |value: Json| TYPES.contains(&value.get("type").word());
    if key == "properties" && inner.members().any(|(_, value)| is_schema(value)) {
        return None;
    }
    (!tool.schema().declares(key)).then(|| Mended { arguments: inner.raw().into(), repairs: vec![repair] })
}

/// The value at a JSON pointer, with its schema.
fn find<'v, 'a, 's>(
    mut value: &'v mut Value<'a>,
    mut schema: Schema<'s>,
    pointer: &str,
) -> Option<(&'v mut Value<'a>, Schema<'s>)> {
    for step in pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")) {
        (value, schema) = match value {
            Value::Object(members) => {
                (&mut members.iter_mut().rfind(|(key, _)| *key == step)?.1, schema.property(&step))
            }
            Value::Array(items) if !schema.is_tuple() => {
                (items.get_mut(step.parse::<usize>().ok()?)?, schema.items())
            }
            _ => return None,
        };
    }
    Some((value, schema))
}

fn mend(value: &mut Value, schema: &Schema, depth: usize, repairs: &mut Vec<&'static str>) {
    if schema.takes_anything() {
        return;
    }
    if let Some((mended, repair)) = reading(value, schema, depth) {
        *value = mended;
        repairs.push(repair);
    }
    match value {
        Value::Object(members) => {
            members
                .iter_mut()
                .for_each(|(key, value)| mend(value, &schema.property(key), depth + 1, repairs));
        }
        Value::Array(items) if !schema.is_tuple() => {
            let schema = schema.items();
            items.iter_mut().for_each(|item| mend(item, &schema, depth + 1, repairs));
        }
        _ => {}
    }
}

fn reading<'a>(value: &Value<'a>, schema: &Schema, depth: usize) -> Option<(Value<'a>, &'static str)> {
    let types = schema.types();
    match value {
        Value::String(text) if allows(&types, "string") => {
            let options = schema.words()?;
            let mut close = options.iter().filter(|option| option.to_lowercase() == text.to_lowercase());
            let option = close.next().filter(|option| **option != text && close.next().is_none())?;
            Some((Value::String((*option).to_owned().into()), "enum_case"))
        }
        Value::String(text) => match literal::whole_at(text, depth).filter(|decoded| fits(&types, decoded)) {
            Some(decoded) => Some((decoded.into_owned(), Repair::EncodedValue.name())),
            // It could be no item, several, or a list that is written badly.
            None if ["", "null", "None"].contains(&text.trim())
                || text.contains([',', '\n'])
                || text.trim().starts_with(['[', '(', '{']) =>
            {
                None
            }
            None => in_list(value, schema),
        },
        _ if fits(&types, value) => None,
        Value::Number(digits) if allows(&types, "string") && !allows(&types, "array") => {
            Some((Value::String(digits.clone()), "number_as_string"))
        }
        Value::Null | Value::Array(_) => None,
        _ if allows(&types, "string") => None,
        _ => in_list(value, schema),
    }
}

fn in_list<'a>(value: &Value<'a>, schema: &Schema) -> Option<(Value<'a>, &'static str)> {
    let items = schema.items();
    let types = items.types();
    let is_item = types.is_empty()
        || fits(&types, value)
        || matches!(value, Value::String(_) | Value::Number(_)) && allows(&types, "string");
    (is_item && allows(&schema.types(), "array") && !schema.is_tuple())
        .then(|| (Value::Array(vec![value.clone()]), "lone_value"))
}

/// Whether unfinished arguments show already that they are no object, or have a value of a forbidden type.
pub fn starts_wrongly(arguments: &str, tool: &Tool) -> bool {
    let Some(mut rest) = arguments.trim_start().strip_prefix('{') else { return true };
    while let Some(quoted) = rest.trim_start().strip_prefix('"') {
        let Some(end) = string_end(quoted.as_bytes(), 0) else { return false };
        let Some(text) = quoted[end + 1..].trim_start().strip_prefix(':').map(str::trim_start) else {
            return false;
        };
        let schema = tool.schema().property(&quoted[..end]);
        let names: &[&str] = match text.as_bytes().first() {
            Some(b'"') => &["string"],
            Some(b'[') => &["array"],
            Some(b'{') => &["object"],
            Some(b't' | b'f') => &["boolean"],
            Some(b'n') => &["null"],
            Some(b'-' | b'0'..=b'9') => &["number", "integer"],
            other => return other.is_some(),
        };
        if !schema.takes_anything() && !names.iter().any(|name| allows(&schema.types(), name)) {
            return true;
        }
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => rest = text[values.byte_offset()..].trim_start().trim_start_matches(','),
            Some(Err(error)) => return !error.is_eof(),
            None => return false,
        }
    }
    false
}
