//! Bounds the work of validating. Schemas come from clients, and a small one can stand for billions of steps.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use memchr::memmem::Finder;
use serde_json::Value;

use crate::json::string_end;

/// The most subschemas that a check may come to, with references followed, and that times the values.
const MAX_SUBSCHEMAS: usize = 10_000;
const MAX_STEPS: usize = 4_000_000;
const MAX_NESTING: usize = 64;
/// The most states of all the patterns that a check may come to. So no check of a short call is slow.
const MAX_STATES: usize = 4096;
/// With more states than this, a pattern may be slow on a value of ordinary length.
const FEW_STATES: usize = 64;

/// The work on patterns that is left to all of a turn's checks: their states times the bytes that they are tried on.
#[derive(Debug, Default)]
pub struct PatternBudget(AtomicUsize);

impl PatternBudget {
    /// At worst a twentieth of a second.
    pub fn small() -> Self {
        Self(2_000_000.into())
    }

    /// At worst a second. It is for tools that are known to be costly, whose checks get a thread of their own.
    pub fn large() -> Self {
        Self(40_000_000.into())
    }

    fn spend(&self, steps: usize) -> bool {
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(steps)).is_ok()
    }
}

/// The most errors that checking `arguments` could give, or `None` if the check could take too long.
pub fn most_errors(schema: &Value, arguments: &Value, budget: &PatternBudget) -> Option<usize> {
    let (values, depth) = size(arguments);
    let allowed = MAX_SUBSCHEMAS.min(MAX_STEPS / values);
    let members = arguments.as_object().into_iter().flatten();
    let argument_bytes = members.map(|(key, value)| (&**key, text_bytes(value))).collect();
    let mut walk = Walk { root: schema, argument_bytes, room: allowed, states: 0, pattern_steps: 0 };
    let top = Place { depth, nesting: MAX_NESTING, bytes: text_bytes(arguments), is_top: true };
    (walk.fits(schema, top) && budget.spend(walk.pattern_steps))
        .then(|| (allowed - walk.room) * count(arguments))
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
    static KEYWORD: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"pattern"));
    KEYWORD.find_iter(json.as_bytes()).any(|at| {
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

/// Goes through all the subschemas that the arguments can come to. A few references can make billions of them.
struct Walk<'a> {
    root: &'a Value,
    argument_bytes: BTreeMap<&'a str, usize>,
    /// How many more subschemas there may be.
    room: usize,
    states: usize,
    pattern_steps: usize,
}

/// What a subschema applies to.
#[derive(Clone, Copy)]
struct Place {
    /// How much deeper the values nest, and how much deeper the subschemas may.
    depth: usize,
    nesting: usize,
    /// The text of the argument that it is in, or of them all.
    bytes: usize,
    is_top: bool,
}

impl Walk<'_> {
    fn fits(&mut self, node: &Value, place: Place) -> bool {
        // Each missing name is an error, and each error of an enum has a copy of its list.
        let lists = node.as_object().into_iter().flatten().map(|(keyword, value)| match keyword.as_str() {
            "required" | "dependentRequired" | "dependencies" => count(value) - 1,
            "enum" => count(value) / 8,
            _ => 0,
        });
        let cost = 1 + lists.sum::<usize>();
        let (Some(room), Some(nesting)) = (self.room.checked_sub(cost), place.nesting.checked_sub(1)) else {
            return false;
        };
        self.room = room;
        let here = Place { nesting, ..place };
        let inside = Place { depth: place.depth.saturating_sub(1), is_top: false, ..here };
        node.as_object().into_iter().flatten().all(|(keyword, value)| match keyword.as_str() {
            "$ref" => {
                let target = value.as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?));
                target.is_some_and(|target| self.fits(target, here))
            }
            // What these cost cannot be told without running them.
            "$dynamicRef" | "$recursiveRef" | "unevaluatedProperties" | "unevaluatedItems" => false,
            "$id" | "id" => std::ptr::eq(self.root, node),
            "pattern" => self.pattern_fits(value.as_str().unwrap_or_default(), here),
            "not" | "if" | "then" | "else" => self.fits(value, here),
            "allOf" | "anyOf" | "oneOf" | "dependentSchemas" | "dependencies" => {
                children(value).all(|child| self.fits(child, here))
            }
            _ if place.depth == 0 => true,
            "properties" if place.is_top => value.as_object().into_iter().flatten().all(|(name, child)| {
                let bytes = self.argument_bytes.get(&**name).copied().unwrap_or(0);
                self.fits(child, Place { bytes, ..inside })
            }),
            "patternProperties" => (value.as_object().into_iter().flatten())
                .all(|(pattern, child)| self.pattern_fits(pattern, here) && self.fits(child, inside)),
            "properties" | "prefixItems" => children(value).all(|child| self.fits(child, inside)),
            "items" if value.is_array() => children(value).all(|child| self.fits(child, inside)),
            "items" | "additionalItems" | "additionalProperties" | "contains" | "propertyNames" => {
                self.fits(value, inside)
            }
            _ => true,
        })
    }

    fn pattern_fits(&mut self, pattern: &str, place: Place) -> bool {
        // A long class is one state, but takes time to read here.
        let states = states(pattern).max(pattern.len() / 16);
        self.states = self.states.saturating_add(states);
        self.pattern_steps = self.pattern_steps.saturating_add(states.saturating_mul(place.bytes));
        self.states <= MAX_STATES
    }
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
        let (long, budget) = ("a".repeat(100_000), PatternBudget::large());
        assert!(most_errors(&schema, &json!({"id": "a", "pattern": long}), &budget).is_some());
        assert!(most_errors(&schema, &json!({"id": long}), &budget).is_none());
        assert!(has_costly_patterns(&schema.to_string()));
        assert!(!has_costly_patterns(r#"{"pattern": {"pattern": "^a+$"}}"#));
    }

    #[test]
    fn a_pattern_costs_at_each_reference_and_in_each_check() {
        let schema = |references| {
            let all = vec![json!({"$ref": "#/$defs/p"}); references];
            json!({"$defs": {"p": {"pattern": "a[ab]{48}c"}}, "properties": {"v": {"allOf": all}}})
        };
        let (arguments, budget) = (json!({"v": "a".repeat(15_000)}), PatternBudget::small());
        let is_checked = |references| most_errors(&schema(references), &arguments, &budget).is_some();
        assert_eq!([3, 1, 1, 1].map(is_checked), [false, true, true, false]);
    }
}
