//! Checks arguments against a tool's JSON Schema, and says what is wrong in words that a model can act on.
//!
//! Schemas come from clients. Nothing is fetched or read for one, and one that does not compile, or that
//! could take long, checks nothing.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{Draft, JsonType, PatternOptions, ValidationError, Validator};
use serde_json::{Map, Value};

const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_PATTERNS: usize = 16;
const MAX_PATTERN_BYTES: usize = 128 << 10;
/// The most subschemas that a check may come to, with references followed, and that times the values.
const MAX_SUBSCHEMAS: usize = 10_000;
const MAX_STEPS: usize = 4_000_000;
/// The library builds every error before it gives the first, so it is asked only where there can be no more than this.
const MAX_ERRORS: usize = 100_000;
const MAX_NESTING: usize = 64;
const MAX_MENDED: usize = 256;
const MAX_CACHED: usize = 32;
/// A small model loses its way in a longer list, or a longer quotation.
const MAX_FLAWS: usize = 4;
const MAX_QUOTED: usize = 300;

/// The latest schemas' texts, with what they compiled to.
static CACHE: Mutex<VecDeque<(String, Option<Arc<Compiled>>)>> = Mutex::new(VecDeque::new());

/// Something that a tool cannot take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    /// The schema's keyword, from a fixed list, since it is a metric's label.
    pub keyword: &'static str,
    /// It names the argument, and never its value.
    pub words: String,
}

struct Compiled {
    schema: Value,
    validator: Validator,
}

pub fn flaws(schema: &str, arguments: &str) -> Vec<Flaw> {
    errors(schema, arguments, MAX_FLAWS, |error, schema| Some(flaw(error, schema))).unwrap_or_else(|| {
        vec![Flaw { keyword: "other", words: "the arguments do not fit the schema".into() }]
    })
}

/// The JSON pointers of the values that are of a wrong kind.
pub fn rejected(schema: &str, arguments: &str) -> Vec<String> {
    errors(schema, arguments, MAX_MENDED, |error, _| {
        let is_of_wrong_kind = ["type", "enum", "const", "anyOf", "oneOf"].contains(&error.kind().keyword());
        is_of_wrong_kind.then(|| error.instance_path().as_str().to_owned())
    })
    .unwrap_or_default()
}

/// `None` if there are errors, and they might be too many to list.
fn errors<T: PartialEq>(
    schema: &str,
    arguments: &str,
    most: usize,
    read: fn(&ValidationError, &Value) -> Option<T>,
) -> Option<Vec<T>> {
    let (Some(compiled), Some(arguments)) = (compiled(schema), crate::json::tree(arguments)) else {
        return Some(Vec::new());
    };
    let (Compiled { schema, validator }, (values, depth)) = (&*compiled, size(&arguments));
    let allowed = MAX_SUBSCHEMAS.min(MAX_STEPS / values);
    let mut room = allowed;
    if !fits(schema, schema, (depth, MAX_NESTING), &mut room) || validator.is_valid(&arguments) {
        return Some(Vec::new());
    }
    if (allowed - room) * count(&arguments) > MAX_ERRORS {
        return None;
    }
    let mut found: Vec<_> =
        validator.iter_errors(&arguments).filter_map(|error| read(&error, schema)).take(most).collect();
    found.dedup();
    Some(found)
}

fn compiled(text: &str) -> Option<Arc<Compiled>> {
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if text.len() > MAX_SCHEMA_BYTES {
        return None;
    }
    if let Some((_, known)) = cache().iter().find(|(known, _)| known == text) {
        return known.clone();
    }
    let compiled = compile(text).map(Arc::new);
    let mut cache = cache();
    cache.truncate(MAX_CACHED - 1);
    cache.push_front((text.to_owned(), compiled.clone()));
    compiled
}

fn compile(text: &str) -> Option<Compiled> {
    let mut schema = serde_json::from_str(text).ok()?;
    edit_all(&mut schema, spell_out_nullable);
    // This engine takes linear time, and refuses the patterns that could not.
    let patterns = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES);
    let options =
        jsonschema::options().offline().should_validate_formats(false).with_pattern_options(patterns);
    let has_few_patterns = |schema: &Value| count_patterns(schema) <= MAX_PATTERNS;
    if has_few_patterns(&schema)
        && let Ok(validator) = options.build(&schema)
    {
        return Some(Compiled { schema, validator });
    }
    edit_all(&mut schema, remove_odd_keywords);
    has_few_patterns(&schema).then_some(())?;
    Some(Compiled { validator: options.with_draft(Draft::Draft7).build(&schema).ok()?, schema })
}

fn edit_all(node: &mut Value, edit: fn(&mut Map<String, Value>)) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| edit_all(item, edit)),
        Value::Object(members) => {
            edit(members);
            members.values_mut().for_each(|member| edit_all(member, edit));
        }
        _ => {}
    }
}

/// What most often keeps a schema from compiling, and is not worth losing its other checks for.
fn remove_odd_keywords(node: &mut Map<String, Value>) {
    node.retain(|keyword, value| match keyword.as_str() {
        "pattern" | "$schema" => !value.is_string(),
        "required" | "exclusiveMinimum" | "exclusiveMaximum" => !value.is_boolean(),
        _ => true,
    });
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|map| map.values()))
}

fn count_patterns(node: &Value) -> usize {
    let own = usize::from(node["pattern"].is_string()) + children(&node["patternProperties"]).count();
    own + children(node).map(count_patterns).sum::<usize>()
}

/// Tools that were made from OpenAPI say `nullable`, which JSON Schema does not know.
fn spell_out_nullable(node: &mut Map<String, Value>) {
    if node.get("nullable") != Some(&Value::Bool(true)) {
        return;
    }
    if let Some(kind @ Value::String(_)) = node.get_mut("type") {
        *kind = vec![kind.take(), "null".into()].into();
    }
    if let Some(Value::Array(options)) = node.get_mut("enum") {
        options.push(Value::Null);
    }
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

fn flaw(error: &ValidationError, schema: &Value) -> Flaw {
    let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    let inside = |name: &str| quoted(&[&path, name].join(".").trim_matches('.').into());
    let subject =
        if path.is_empty() { "the arguments".into() } else { format!("the argument {}", inside("")) };
    let (keyword, words) = match error.kind() {
        Kind::Required { property } => {
            ("required", format!("the argument {} is missing", inside(property.as_str().unwrap_or_default())))
        }
        Kind::AdditionalProperties { unexpected } => {
            let name = unexpected.first().map_or("", String::as_str);
            ("additionalProperties", format!("there is no argument {}", inside(name)))
        }
        Kind::Type { kind } => {
            let names: Vec<_> = match kind {
                TypeKind::Single(name) => vec![name.to_string()],
                TypeKind::Multiple(names) => names.iter().map(|name| name.to_string()).collect(),
            };
            ("type", format!("{subject} must be of type {}", names.join(" or ")))
        }
        // An optional value is such a choice, and what is wrong with it is in its other branch.
        Kind::AnyOf { context } | Kind::OneOfNotValid { context }
            if let Some(inner) = only_branch(context) =>
        {
            return flaw(inner, schema);
        }
        Kind::Enum { options } => ("enum", format!("{subject} must be one of {}", quoted(options))),
        other => {
            let known = ["pattern", "anyOf", "oneOf", "const", "minimum", "maximum", "minItems", "minLength"];
            let keyword = known.into_iter().find(|known| *known == other.keyword()).unwrap_or("other");
            let rule = schema.pointer(error.schema_path().as_str()).map(quoted).unwrap_or_default();
            (keyword, format!("{subject} must fit the rule {} {rule}", other.keyword()).trim_end().into())
        }
    };
    Flaw { keyword, words }
}

/// The first error of the only branch that does not ask for null.
fn only_branch<'e>(branches: &'e [Vec<ValidationError<'static>>]) -> Option<&'e ValidationError<'static>> {
    let wants_null = |error: &&ValidationError| {
        matches!(error.kind(), Kind::Type { kind: TypeKind::Single(JsonType::Null) })
    };
    let mut others = branches.iter().filter_map(|errors| errors.first()).filter(|error| !wants_null(error));
    others.next().filter(|_| others.next().is_none())
}

/// As JSON, so that it stays one piece of text whatever it holds.
pub fn quoted(value: &Value) -> String {
    let text = value.to_string();
    match text.floor_char_boundary(MAX_QUOTED) {
        end if end < text.len() => [&text[..end], "..."].concat(),
        _ => text,
    }
}
