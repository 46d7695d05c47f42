//! Repairs for arguments that their schema has rejected. Each has one reading, and discards no key and no value.

use super::typing;
use crate::extract::read::place::MAX_DEPTH;
use crate::extract::read::{json, literal};
use crate::extract::syntax::reason::{Repair, Repairs};
use crate::extract::syntax::value::{Members, Value};
use crate::extract::tools::schema::{Schema, allows, fits};
use crate::extract::tools::{Tool, Validator};

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
/// Each repair inside a union costs a validation, to see that it was needed.
const MAX_UNION_REPAIRS: usize = 32;

/// The JSON of repaired arguments that pass, if there are any, and the repairs that they took.
pub fn passing(value: &Value, tool: &Tool, validator: &Validator) -> Option<(String, Repairs)> {
    let schema = &tool.schema();
    let Value::Object(members) = value else { return None };
    if let Some((inner, repair)) = wrapped(members, schema).or_else(|| schema_echo(members, schema)) {
        let (inner, _, _) = typing::best_reading(Value::Object(inner), Some(tool), validator);
        if let Some((json, mut repairs)) = with_values_repaired(&inner, schema, validator) {
            repairs.insert(repair);
            return Some((json, repairs));
        }
    }
    with_values_repaired(value, schema, validator)
}

/// The real arguments, where the model packed them into a parameter that the tool does not have.
fn wrapped<'a>(members: &Members<'a>, schema: &Schema) -> Option<(Members<'a>, Repair)> {
    let [(key, value)] = &members[..] else { return None };
    if !json::ARGUMENT_KEYS.contains(&&**key) || schema.declares(key) {
        return None;
    }
    let inner = match value.text() {
        Some(text) => literal::whole(text)?.into_owned(),
        None => value.clone(),
    };
    let Value::Object(inner) = inner else { return None };
    // The other words are likely names of parameters, so what they hold must be the tool's own.
    let is_the_tools = schema.omits(key) && inner.iter().all(|(key, _)| schema.declares(key));
    (key == "arguments" || is_the_tools).then_some((inner, Repair::WrappedArguments))
}

/// The arguments that stand under `properties`, beside keys that only repeat the schema.
fn schema_echo<'a>(members: &Members<'a>, schema: &Schema) -> Option<(Members<'a>, Repair)> {
    let is_parameter = |name: &Value| name.text().is_some_and(|name| schema.declares(name));
    let mut inner = None;
    for (key, value) in members {
        match (&**key, value) {
            ("properties", Value::Object(given)) if inner.is_none() && !schema.declares(key) => {
                inner = Some(given);
            }
            _ if schema.declares(key) => return None,
            ("type", value) if value.text() == Some("object") => {}
            ("required", Value::Array(names)) if names.iter().all(is_parameter) => {}
            ("additionalProperties", Value::Bool(_)) => {}
            _ => return None,
        }
    }
    // Then it is the schema itself that the model has copied.
    let inner = inner.filter(|inner| !inner.iter().any(|(_, value)| is_schema(value)))?;
    Some((inner.clone(), Repair::SchemaEcho))
}

fn is_schema(value: &Value) -> bool {
    let Value::Object(members) = value else { return false };
    members.iter().any(|(key, value)| key == "type" && value.text().is_some_and(|name| TYPES.contains(&name)))
}

fn with_values_repaired(value: &Value, schema: &Schema, validator: &Validator) -> Option<(String, Repairs)> {
    let attempt = |skipped: &[Vec<usize>]| {
        let mut walk = Walk { skipped, ..Walk::default() };
        let mut repaired = value.clone();
        walk.visit(&mut repaired, schema, false);
        let json = repaired.to_json();
        validator.passes(&json).then_some((json, walk.repairs, walk.in_unions))
    };
    let (mut json, mut repairs, in_unions) = attempt(&[])?;
    if in_unions.len() > MAX_UNION_REPAIRS {
        return None;
    }
    // A value that the call's own branch takes as written is not the fault.
    let mut skipped = Vec::new();
    for path in in_unions {
        skipped.push(path);
        match attempt(&skipped) {
            Some(fewer) => (json, repairs, _) = fewer,
            None => drop(skipped.pop()),
        }
    }
    Some((json, repairs))
}

/// One pass over the arguments, which repairs each value whose type its schema forbids.
#[derive(Default)]
struct Walk<'s> {
    /// The paths of values to leave alone. A path is a position in each list or object on the way.
    skipped: &'s [Vec<usize>],
    path: Vec<usize>,
    repairs: Repairs,
    /// The paths of the repairs that another branch of a union might not have needed.
    in_unions: Vec<Vec<usize>>,
}

impl Walk<'_> {
    fn visit(&mut self, value: &mut Value, schema: &Schema, in_union: bool) {
        if !schema.takes_anything()
            && !self.skipped.contains(&self.path)
            && let Some((repaired, repair)) = only_reading(value, schema, self.path.len() + 1)
        {
            *value = repaired;
            self.repairs.insert(repair);
            if in_union && self.in_unions.len() <= MAX_UNION_REPAIRS {
                self.in_unions.push(self.path.clone());
            }
        }
        match value {
            Value::Object(members) => {
                let schema = schema.chosen_by(members);
                let in_union = in_union || schema.is_union();
                for (position, (key, value)) in members.iter_mut().enumerate() {
                    self.descend(position, value, &schema.property(key), in_union);
                }
            }
            Value::Array(items) => {
                let (rest, in_union) = (schema.items(), in_union || schema.is_union());
                for (position, item) in items.iter_mut().enumerate() {
                    self.descend(
                        position,
                        item,
                        schema.tuple_item(position).as_ref().unwrap_or(&rest),
                        in_union,
                    );
                }
            }
            _ => {}
        }
    }

    fn descend(&mut self, position: usize, value: &mut Value, schema: &Schema, in_union: bool) {
        // A list whose items are lists for ever would otherwise wrap a lone value for ever.
        if self.path.len() < MAX_DEPTH {
            self.path.push(position);
            self.visit(value, schema, in_union);
            self.path.pop();
        }
    }
}

fn only_reading<'a>(value: &Value<'a>, schema: &Schema, depth: usize) -> Option<(Value<'a>, Repair)> {
    let types = schema.types();
    match value {
        Value::String(text) if allows(&types, "string") => {
            let options = schema.words()?;
            let mut close = options.iter().filter(|option| option.to_lowercase() == text.to_lowercase());
            let option = close.next().filter(|option| **option != text && close.next().is_none())?;
            Some((Value::String((*option).to_owned().into()), Repair::EnumCase))
        }
        Value::String(text) => match literal::whole_at(text, depth).filter(|decoded| fits(&types, decoded)) {
            Some(decoded) => Some((decoded.into_owned(), Repair::EncodedValue)),
            None if is_one_item(text) => in_list(value, schema),
            None => None,
        },
        _ if fits(&types, value) => None,
        Value::Number(digits) if allows(&types, "string") && !allows(&types, "array") => {
            Some((Value::String(digits.clone()), Repair::NumberAsString))
        }
        Value::Null | Value::Array(_) => None,
        _ if allows(&types, "string") => None,
        _ => in_list(value, schema),
    }
}

/// Any other string could be no item, several, a list that is written badly, or an item in its quote marks.
fn is_one_item(text: &str) -> bool {
    !["", "null", "None"].contains(&text)
        && !text.contains(|c: char| c.is_whitespace() || ",;，、；".contains(c))
        && !text.starts_with(['[', '(', '{', '"', '\'', '`', '“', '‘'])
}

fn in_list<'a>(value: &Value<'a>, schema: &Schema) -> Option<(Value<'a>, Repair)> {
    let is_list = allows(&schema.types(), "array") && !schema.is_tuple();
    let is_item = schema.items().could_take(value)
        || value.text().is_some() && allows(&schema.items().types(), "string");
    (is_list && is_item).then(|| (Value::Array(vec![value.clone()]), Repair::LoneValue))
}
