//! `set` and `remove`. Together they are one JSON merge patch, in which a removed field is null.

use serde_json::{Map, Value};
use toml::de::DeValue;

pub type Patch = Map<String, Value>;

/// The fields that say what is asked, in any wire's name for them. Changing one would break the turn.
const PROTECTED: [&str; 16] = [
    "messages",
    "input",
    "prompt",
    "system",
    "instructions",
    "contents",
    "tools",
    "functions",
    "tool_choice",
    "function_call",
    "stream",
    "n",
    "response_format",
    "format",
    "previous_response_id",
    "conversation",
];

pub fn set(patch: &mut Patch, table: &DeValue) -> Result<(), String> {
    let Value::Object(members) = to_json(table)? else {
        return Err("this takes a table, such as { temperature = 0.7 }".into());
    };
    members.into_iter().try_for_each(|(name, value)| add(patch, &name, value))
}

/// A name with dots is a field within a table.
pub fn remove(patch: &mut Patch, names: &[String]) -> Result<(), String> {
    names.iter().try_for_each(|path| {
        let (name, inner) = path.split_once('.').map_or((&**path, None), |(name, inner)| (name, Some(inner)));
        let keys = inner.into_iter().flat_map(|inner| inner.rsplit('.'));
        add(patch, name, keys.fold(Value::Null, |value, key| Value::from_iter([(key, value)])))
    })
}

fn add(patch: &mut Patch, name: &str, value: Value) -> Result<(), String> {
    let name = name.to_lowercase().replace('-', "_");
    if name == "model" {
        return Err("the model is replaced with the entry's own `model` key".into());
    }
    if ["num_ctx", "truncate"].iter().any(|key| name == *key || name == "options" && value.get(key).is_some())
    {
        return Err("the proxy sizes Ollama's context window itself, up to the entry's `max_context`".into());
    }
    if PROTECTED.contains(&&*name) {
        return Err(format!("`{name}` is part of what the client asks, and cannot be changed"));
    }
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("{name:?} is not the name of a field"));
    }
    if patch.get(&name).is_some_and(|old| *old != value && !(old.is_object() && value.is_object())) {
        return Err(format!("`{name}` is both set and removed"));
    }
    fill(patch, &Patch::from_iter([(name, value)]));
    Ok(())
}

/// Adds to `patch` what it lacks of `more`, at any depth.
pub fn fill(patch: &mut Patch, more: &Patch) {
    for (name, value) in more {
        if let (Value::Object(inner), Value::Object(more)) =
            (patch.entry(name).or_insert(value.clone()), value)
        {
            fill(inner, more);
        }
    }
}

fn to_json(value: &DeValue) -> Result<Value, String> {
    let number = match value {
        DeValue::String(text) => return Ok(text.as_ref().into()),
        DeValue::Boolean(switch) => return Ok((*switch).into()),
        DeValue::Array(items) => return items.iter().map(|item| to_json(item.get_ref())).collect(),
        DeValue::Table(members) => {
            let members = members
                .iter()
                .map(|(name, value)| Ok((name.get_ref().to_string(), to_json(value.get_ref())?)));
            return members.collect::<Result<Patch, String>>().map(Value::Object);
        }
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix()).ok().map(Into::into),
        DeValue::Float(number) => number.as_str().parse().ok().and_then(serde_json::Number::from_f64),
        DeValue::Datetime(_) => None,
    };
    number.map(Value::Number).ok_or_else(|| format!("JSON has no such {}", value.type_str()))
}
