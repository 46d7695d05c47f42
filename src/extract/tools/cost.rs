//! Bounds the work of validating. Schemas come from clients, and a small one can stand for billions of steps.

use serde_json::Value;

use crate::json::string_end;

/// The most subschemas that a check may come to, with references followed, and that times the values.
const MAX_SUBSCHEMAS: usize = 10_000;
const MAX_STEPS: usize = 4_000_000;
const MAX_NESTING: usize = 64;
/// A pattern's states times the bytes that it is tried on. At worst this is some tenths of a second.
const MAX_PATTERN_STEPS: usize = 40_000_000;
/// With more states than this, a pattern may be slow on a value of ordinary length.
const FEW_STATES: usize = 64;

/// The most errors that checking `arguments` could give, or `None` if the check could take too long.
pub fn most_errors(schema: &Value, arguments: &Value) -> Option<usize> {
    if pattern_steps(schema, arguments) > MAX_PATTERN_STEPS {
        return None;
    }
    let (values, depth) = size(arguments);
    let allowed = MAX_SUBSCHEMAS.min(MAX_STEPS / values);
    let mut room = allowed;
    fits(schema, schema, (depth, MAX_NESTING), &mut room).then(|| (allowed - room) * count(arguments))
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()))
}

pub fn count_patterns(node: &Value) -> usize {
    let own = usize::from(node["pattern"].is_string()) + children(&node["patternProperties"]).count();
    own + children(node).map(count_patterns).sum::<usize>()
}

/// Whether any schema in this JSON may have a slow pattern.
pub fn has_costly_patterns(json: &str) -> bool {
    memchr::memmem::find_iter(json.as_bytes(), "\"pattern").any(|at| {
        let value =
            json[at..].strip_prefix("\"pattern\"").and_then(|rest| rest.trim_start().strip_prefix(':'));
        match value.map(str::trim_start) {
            Some(value) if value.starts_with('"') => {
                string_end(value.as_bytes(), 1).is_some_and(|end| states(&value[1..end]) > FEW_STATES)
            }
            _ => json[at..].starts_with("\"patternProperties\""),
        }
    })
}

/// Each argument is tried on the patterns of its own property, and on any that stand outside the properties.
fn pattern_steps(schema: &Value, arguments: &Value) -> usize {
    let others = schema.as_object().into_iter().flatten().filter(|(keyword, _)| *keyword != "properties");
    let shared = others.map(|(keyword, node)| all_states(keyword, node)).fold(0, usize::saturating_add);
    let steps = |(key, value): (&String, &Value)| {
        shared
            .saturating_add(all_states("", &schema["properties"][key]))
            .saturating_mul(key.len() + text_bytes(value))
    };
    arguments.as_object().into_iter().flatten().map(steps).fold(0, usize::saturating_add)
}

fn all_states(keyword: &str, node: &Value) -> usize {
    let of_member = |(key, inner): (&String, &Value)| {
        all_states(key, inner).saturating_add(if keyword == "patternProperties" { states(key) } else { 0 })
    };
    match node {
        Value::String(pattern) if keyword == "pattern" => states(pattern),
        Value::Object(members) => members.iter().map(of_member).fold(0, usize::saturating_add),
        _ => children(node).map(|item| all_states("", item)).fold(0, usize::saturating_add),
    }
}

fn text_bytes(value: &Value) -> usize {
    let keys = value.as_object().into_iter().flatten().map(|(key, _)| key.len()).sum::<usize>();
    keys + value.as_str().map_or(0, str::len) + children(value).map(text_bytes).sum::<usize>()
}

/// About how many states a pattern has, with its counted repeats written out.
fn states(pattern: &str) -> usize {
    // The size of the open group, of those around it, and of what a repeat would apply to.
    let (mut size, mut outer, mut last) = (0_usize, Vec::new(), 0_usize);
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        last = match character {
            '(' => {
                outer.push(std::mem::take(&mut size));
                0
            }
            ')' => std::mem::replace(&mut size, outer.pop().unwrap_or(0)),
            '{' => {
                let bounds: String = rest.by_ref().take_while(|c| *c != '}').collect();
                let times = bounds.split(',').filter_map(|bound| bound.trim().parse::<usize>().ok()).max();
                size = size.saturating_sub(last);
                last.saturating_mul(times.unwrap_or(1).max(1))
            }
            '[' => rest.by_ref().find(|c| *c == ']').map_or(0, |_| 1),
            '\\' => rest.next().map_or(0, |_| 1),
            _ => 1,
        };
        size = size.saturating_add(last);
    }
    outer.into_iter().fold(size, usize::saturating_add)
}

fn count(value: &Value) -> usize {
    1 + children(value).map(count).sum::<usize>()
}

/// How many values this holds, itself included, and how deep they nest. A long string counts as many.
fn size(value: &Value) -> (usize, usize) {
    children(value)
        .map(size)
        .fold((1 + value.as_str().map_or(0, str::len) / 16, 0), |(values, depth), child| {
            (values + child.0, depth.max(child.1 + 1))
        })
}

/// Whether the subschemas that values `depth` deep can come to fit in `room`. A few references can make
/// billions of them.
fn fits(root: &Value, node: &Value, (depth, nesting): (usize, usize), room: &mut usize) -> bool {
    // Each missing name is an error, and each error of an enum has a copy of its list.
    let lists = ["required", "dependentRequired", "dependencies"].map(|keyword| count(&node[keyword]) - 1);
    let cost = 1 + lists.iter().sum::<usize>() + count(&node["enum"]) / 8;
    let (Some(left), Some(nesting)) = (room.checked_sub(cost), nesting.checked_sub(1)) else { return false };
    *room = left;
    node.as_object().into_iter().flatten().all(|(keyword, value)| {
        let mut visit = |node: &Value, depth| fits(root, node, (depth, nesting), room);
        match keyword.as_str() {
            "$ref" => {
                let target = value.as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
                target.is_some_and(|target| visit(target, depth))
            }
            // What these cost cannot be told without running them.
            "$dynamicRef" | "$recursiveRef" | "unevaluatedProperties" | "unevaluatedItems" => false,
            "$id" | "id" => std::ptr::eq(root, node),
            "not" | "if" | "then" | "else" => visit(value, depth),
            "allOf" | "anyOf" | "oneOf" | "dependentSchemas" | "dependencies" => {
                children(value).all(|child| visit(child, depth))
            }
            _ if depth == 0 => true,
            "properties" | "patternProperties" | "prefixItems" => {
                children(value).all(|child| visit(child, depth - 1))
            }
            "items" if value.is_array() => children(value).all(|child| visit(child, depth - 1)),
            "items" | "additionalItems" | "additionalProperties" | "contains" | "propertyNames" => {
                visit(value, depth - 1)
            }
            _ => true,
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pattern_costs_by_its_repeats_and_only_for_its_own_argument() {
        assert_eq!(["^[0-9a-f]{8}-\\d{2,4}$", "((ab){10}c){30}"].map(states), [15, 630]);
        let schema =
            json!({"properties": {"id": {"pattern": "a[ab]{1000}c"}, "pattern": {"type": "string"}}});
        let long = "a".repeat(100_000);
        assert!(most_errors(&schema, &json!({"id": "a", "pattern": long})).is_some());
        assert!(most_errors(&schema, &json!({"id": long})).is_none());
        assert!(
            has_costly_patterns(&schema.to_string())
                && !has_costly_patterns(r#"{"pattern": {"pattern": "^a+$"}}"#)
        );
    }
}
