//! Checks arguments against a tool's JSON Schema, and says what is wrong in words that a model can act on.
//!
//! Schemas come from clients. Nothing is fetched or read for one, and one that does not compile, or that
//! could take long, checks nothing.

use std::sync::Arc;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{Draft, JsonType, PatternOptions, ValidationError, ValidationOptions};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::cost::{self, PatternBudget};
use super::schema::standard_type;
use crate::cache::Lru;

const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_PATTERNS: usize = 16;
const MAX_PATTERN_BYTES: usize = 128 << 10;
/// The library builds every error before it gives the first, so it is asked only where there can be no more than this.
const MAX_ERRORS: usize = 100_000;
const MAX_CACHED: usize = 32;
/// A small model loses its way in a longer list, or a longer quotation.
const MAX_VIOLATIONS: usize = 4;
const MAX_QUOTED: usize = 300;

/// The latest schemas' texts, with what they compiled to.
static CACHE: Mutex<Lru<Option<Arc<Compiled>>>> = Mutex::new(Lru::new(MAX_CACHED));

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Validity {
    #[default]
    Valid,
    Invalid(Vec<Violation>),
    /// The schema does not compile, or the check could take too long.
    Unchecked,
}

/// Something that a tool cannot take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The schema's keyword, from a fixed list, since it is a metric's label.
    pub keyword: &'static str,
    /// The parameter that it is in, if the schema declares one of that name.
    pub parameter: Option<String>,
    /// For the model. It may quote the call's keys and the schema, but never a value of the call.
    pub message: String,
}

impl Validity {
    pub fn is_invalid(&self) -> bool {
        matches!(self, Self::Invalid(_))
    }

    pub fn violations(&self) -> &[Violation] {
        if let Self::Invalid(violations) = self { violations } else { &[] }
    }
}

impl Violation {
    pub fn new(keyword: &'static str, message: impl Into<String>) -> Self {
        Self { keyword, parameter: None, message: message.into() }
    }
}

pub enum Validator {
    /// There is no schema.
    AcceptingAll,
    Compiled(Arc<Compiled>, Arc<PatternBudget>),
    Unusable,
}

pub struct Compiled {
    schema: Value,
    validator: jsonschema::Validator,
    skips_patterns: bool,
}

impl Validator {
    /// For a schema that stands alone, and is no declared tool's.
    pub fn new(schema: &str) -> Self {
        Self::with_budget(schema, PatternBudget::small().into())
    }

    pub(super) fn with_budget(schema: &str, budget: Arc<PatternBudget>) -> Self {
        compiled(schema).map_or(Self::Unusable, |compiled| Self::Compiled(compiled, budget))
    }

    /// Whether the schema has patterns that are not checked, though the rest of it is.
    pub fn skips_patterns(&self) -> bool {
        matches!(self, Self::Compiled(compiled, _) if compiled.skips_patterns)
    }

    pub fn passes(&self, arguments: &str) -> bool {
        self.validate(arguments) == Validity::Valid
    }

    pub fn validate(&self, arguments: &str) -> Validity {
        let (Compiled { schema, validator, .. }, budget) = match self {
            Self::AcceptingAll => return Validity::Valid,
            Self::Unusable => return Validity::Unchecked,
            Self::Compiled(compiled, budget) => (&**compiled, budget),
        };
        let Some(arguments) = crate::json::tree(arguments) else { return Validity::Unchecked };
        let Some(most_errors) = cost::most_errors(schema, &arguments, budget) else {
            return Validity::Unchecked;
        };
        if validator.is_valid(&arguments) {
            return Validity::Valid;
        }
        if most_errors > MAX_ERRORS {
            return Validity::Invalid(vec![Violation::new("other", "the arguments do not fit the schema")]);
        }
        let errors = validator.iter_errors(&arguments).take(MAX_VIOLATIONS);
        let mut violations: Vec<_> = errors.map(|error| violation(&error, schema)).collect();
        violations.dedup();
        Validity::Invalid(violations)
    }
}

fn compiled(text: &str) -> Option<Arc<Compiled>> {
    if text.len() > MAX_SCHEMA_BYTES {
        return None;
    }
    if let Some(known) = CACHE.lock().get(text) {
        return known.clone();
    }
    let compiled = compile(text).map(Arc::new);
    CACHE.lock().insert(text, compiled.clone(), 1);
    compiled
}

fn compile(text: &str) -> Option<Compiled> {
    let mut schema = serde_json::from_str(text).ok()?;
    edit_all(&mut schema, &mut spell_out_nullable);
    // This engine takes linear time, and refuses the patterns that could not.
    let patterns = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES);
    let options =
        jsonschema::options().offline().should_validate_formats(false).with_pattern_options(patterns);
    let has_few_patterns = |schema: &Value| cost::count_patterns(schema) <= MAX_PATTERNS;
    if has_few_patterns(&schema)
        && let Ok(validator) = options.build(&schema)
    {
        return Some(Compiled { schema, validator, skips_patterns: false });
    }
    let skips_patterns = remove_unusable_patterns(&mut schema, &options);
    // Under these keywords, a rule less can make a valid call fail.
    let may_invert = || ["\"oneOf\"", "\"not\"", "\"if\""].iter().any(|keyword| text.contains(keyword));
    if skips_patterns && may_invert() || !has_few_patterns(&schema) {
        return None;
    }
    let validator = options.build(&schema).ok().or_else(|| {
        edit_all(&mut schema, &mut remove_odd_keywords);
        options.clone().with_draft(Draft::Draft7).build(&schema).ok()
    })?;
    Some(Compiled { schema, validator, skips_patterns })
}

/// Removes the patterns that the engine refuses, or all if there are too many, and says whether there were any.
fn remove_unusable_patterns(schema: &mut Value, options: &ValidationOptions) -> bool {
    let (are_too_many, mut has_removed) = (cost::count_patterns(schema) > MAX_PATTERNS, false);
    edit_all(schema, &mut |node| {
        if let Some(Value::String(pattern)) = node.get("pattern")
            && (are_too_many || options.build(&json!({"pattern": pattern})).is_err())
        {
            node.shift_remove("pattern");
            has_removed = true;
        }
    });
    has_removed
}

fn edit_all(node: &mut Value, edit: &mut dyn FnMut(&mut Map<String, Value>)) {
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
        "$schema" => !value.is_string(),
        "required" | "exclusiveMinimum" | "exclusiveMaximum" => !value.is_boolean(),
        _ => true,
    });
    // Hand-written schemas name types as a programming language does. One that is still unknown allows anything.
    if let Some(Value::String(name)) = node.get("type") {
        let standard = standard_type(name).to_ascii_lowercase();
        if standard.parse::<JsonType>().is_ok() {
            node["type"] = standard.into();
        } else {
            node.shift_remove("type");
        }
    }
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

fn violation(error: &ValidationError, schema: &Value) -> Violation {
    let path = error.instance_path().as_str().trim_start_matches('/').replace('/', ".");
    let inside = |name: &str| quoted(&[&path, name].join(".").trim_matches('.').into());
    let subject =
        if path.is_empty() { "the arguments".into() } else { format!("the argument {}", inside("")) };
    let (keyword, message) = match error.kind() {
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
            return violation(inner, schema);
        }
        Kind::Enum { options } => ("enum", format!("{subject} must be one of {}", quoted(options))),
        other => {
            let known = ["pattern", "anyOf", "oneOf", "const", "minimum", "maximum", "minItems", "minLength"];
            let keyword = known.into_iter().find(|known| *known == other.keyword()).unwrap_or("other");
            let rule = schema.pointer(error.schema_path().as_str()).map(quoted).unwrap_or_default();
            (keyword, format!("{subject} must fit the rule {} {rule}", other.keyword()).trim_end().into())
        }
    };
    let missing = if let Kind::Required { property } = error.kind() { property.as_str() } else { None };
    let parameter = error.instance_path().as_str().split('/').nth(1).or(missing);
    let parameter = parameter.filter(|name| super::Schema::new(schema).declares(name)).map(str::to_owned);
    Violation { keyword, parameter, message }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn validate(schema: &Value, arguments: Value) -> Validity {
        Validator::new(&schema.to_string()).validate(&arguments.to_string())
    }

    #[test]
    fn a_schema_that_is_costly_or_points_elsewhere_checks_nothing() {
        let level = |depth: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", depth + 1)});
            (depth.to_string(), if depth < 28 { json!({"anyOf": [next, next, next]}) } else { json!(false) })
        };
        let costly =
            json!({"$defs": (0..29).map(level).collect::<serde_json::Map<_, _>>(), "$ref": "#/$defs/0"});
        let file = json!({"$ref": concat!("file://", env!("CARGO_MANIFEST_DIR"), "/tests/data/tools.json")});
        for mut schema in [costly, file, json!({"$ref": "#"})] {
            schema["required"] = json!(["x"]);
            assert_eq!(validate(&schema, json!({})), Validity::Unchecked, "{schema}");
        }
        let hand_written = validate(&json!({"type": "dict", "required": ["x"]}), json!({}));
        assert_eq!(hand_written.violations()[0].message, r#"the argument "x" is missing"#);
    }

    #[test]
    fn a_skipped_pattern_leaves_the_other_rules_and_fails_no_valid_call() {
        let beside_look_ahead = |rule: Value, value: Value| {
            let schema = json!({"properties": {"x": rule, "y": {"pattern": "^(?=a)"}}});
            let validator = Validator::new(&schema.to_string());
            let validity = validator.validate(&json!({"x": value, "y": "b"}).to_string());
            assert!(validator.skips_patterns() || validity == Validity::Unchecked, "{schema}");
            validity.is_invalid()
        };
        assert!(beside_look_ahead(json!({"pattern": "^a"}), json!("b")));
        assert!(beside_look_ahead(json!({"type": "str", "pattern": "^a"}), json!("b")));
        for (rule, value) in [
            (json!({"oneOf": [{"pattern": "(?=a)"}, {"pattern": "(?=b)"}]}), json!("a")),
            (json!({"not": {"pattern": "(?=a)"}}), json!("b")),
            (json!({"const": {"pattern": "x"}}), json!({"pattern": "x"})),
            (json!({"prefixItems": [{}], "items": false}), json!([1])),
        ] {
            assert!(!beside_look_ahead(rule.clone(), value), "{rule}");
        }
        assert!(!Validator::new(r#"{"type": "dict", "pattern": "^a"}"#).skips_patterns());
    }

    #[test]
    fn schemas_as_libraries_write_them_give_words_to_act_on() {
        let words = |x: Value, value: Value| {
            let schema = json!({"properties": {"x": x}, "$defs": {"Unit": {"enum": ["c", "f"]}}});
            validate(&schema, json!({"x": value}))
                .violations()
                .last()
                .map(|violation| violation.message.clone())
        };
        let optional = json!({"anyOf": [{"$ref": "#/$defs/Unit"}, {"type": "null"}]});
        assert_eq!(words(optional, json!("k")).unwrap(), r#"the argument "x" must be one of ["c","f"]"#);
        let looks_ahead = json!({"type": "string", "pattern": "(?=a)", "required": true});
        assert_eq!(words(looks_ahead, json!(1)).unwrap(), r#"the argument "x" must be of type string"#);
        assert_eq!(words(json!({"type": "string", "enum": ["a"], "nullable": true}), Value::Null), None);
    }
}
