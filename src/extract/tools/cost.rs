//! Bounds the work of validating. Schemas come from clients, and a small one can stand for billions of steps.

use serde_json::Value;

/// The most subschemas that a check may come to, with references followed, and that times the values.
const MAX_SUBSCHEMAS: usize = 10_000;
const MAX_STEPS: usize = 4_000_000;
const MAX_NESTING: usize = 64;

/// The most errors that checking `arguments` could give, or `None` if the check could take too long.
pub fn most_errors(schema: &Value, arguments: &Value) -> Option<usize> {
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
