//! What is right is left alone.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::{Call, CallHead};
use crate::turn::check::flaws;

/// Values that look as if they wanted mending.
fn value() -> impl Strategy<Value = Value> {
    let leaves = json!([null, true, 3, 1.5, "3", "True", "a", "A", "[1]", "{}", "null", "a, b", ""]);
    prop::sample::select(leaves.as_array().unwrap().clone()).prop_recursive(2, 6, 2, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            (prop::sample::select(&["x", "properties", "arguments"][..]), inner)
                .prop_map(|(key, value)| json!({key: value})),
        ]
    })
}

fn schema() -> impl Strategy<Value = Value> {
    let kinds =
        ["string", "integer", "number", "boolean", "array", "object"].map(|kind| json!({"type": kind}));
    let others = [json!({}), json!({"enum": ["a", 3]}), json!({"type": ["string", "null"]})];
    prop::sample::select([&kinds[..], &others].concat()).prop_recursive(2, 6, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
            inner.clone().prop_map(|x| json!({"properties": {"x": x}})),
            prop::collection::vec(inner, 1..3).prop_map(|any| json!({"anyOf": any})),
        ]
    })
}

/// The arguments after inspection, where `x` has this schema and `y` must be a list.
fn inspected(x: &Value, arguments: &Value) -> String {
    let parameters = json!({"properties": {"x": x, "y": {"type": "array"}}});
    let request = json!({"tools": [{"function": {"name": "f", "parameters": parameters}}]});
    let head = CallHead { name: "f".into(), ..CallHead::default() };
    let mut call = Call { head, arguments: format!("{arguments:#}") };
    crate::turn::inspect::inspect(&turn(&Chat, &request.to_string()).state.context, &mut call);
    call.arguments
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_global_rejects: 100_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_a_schema_takes_is_never_changed(x in schema(), value in value()) {
        prop_assume!(flaws(&x.to_string(), &value.to_string()).is_empty());
        let valid = json!({"x": value});
        prop_assert_eq!(inspected(&x, &valid), format!("{valid:#}"));
        // Nor is it when another value of the call is mended.
        let mended: Value = serde_json::from_str(&inspected(&x, &json!({"x": value, "y": 1}))).unwrap();
        prop_assert_eq!(mended, json!({"x": value, "y": [1]}));
    }
}

#[test]
fn a_schema_that_is_costly_or_points_elsewhere_checks_nothing() {
    let level = |depth: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", depth + 1)});
        (depth.to_string(), if depth < 28 { json!({"anyOf": [next, next, next]}) } else { json!(false) })
    };
    let costly = json!({"$defs": (0..29).map(level).collect::<serde_json::Map<_, _>>(), "$ref": "#/$defs/0"});
    let file = json!({"$ref": concat!("file://", env!("CARGO_MANIFEST_DIR"), "/tests/data/tools.json")});
    for mut schema in [costly, file, json!({"$ref": "#"}), json!({"type": "dict"})] {
        schema["required"] = json!(["x"]);
        assert!(flaws(&schema.to_string(), "{}").is_empty(), "{schema}");
    }
    assert_eq!(flaws(r#"{"required":["x"]}"#, "{}")[0].words, r#"the argument "x" is missing"#);
}

#[test]
fn schemas_as_libraries_write_them_give_words_to_act_on() {
    let words = |x: Value, value: Value| {
        let schema = json!({"properties": {"x": x}, "$defs": {"Unit": {"enum": ["c", "f"]}}});
        flaws(&schema.to_string(), &json!({"x": value}).to_string()).pop().map(|flaw| flaw.words)
    };
    let optional = json!({"anyOf": [{"$ref": "#/$defs/Unit"}, {"type": "null"}]});
    assert_eq!(words(optional, json!("k")).unwrap(), r#"the argument "x" must be one of ["c","f"]"#);
    let looks_ahead = json!({"type": "string", "pattern": "(?=a)", "required": true});
    assert_eq!(words(looks_ahead, json!(1)).unwrap(), r#"the argument "x" must be of type string"#);
    assert_eq!(words(json!({"type": "string", "enum": ["a"], "nullable": true}), Value::Null), None);
}
