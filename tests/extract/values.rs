//! The law of values, in each way that formats write arguments.

use proptest::prelude::*;

use super::*;
use crate::arguments::{doubtful, holds_all_of, valid};

fn python(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(", ");
    match value {
        Value::Null => "None".into(),
        Value::Bool(switch) => if *switch { "True" } else { "False" }.into(),
        Value::Array(items) => format!("[{}]", list(items.iter().map(python).collect())),
        Value::Object(members) => {
            format!(
                "{{{}}}",
                list(members.iter().map(|(key, value)| format!("'{key}': {}", python(value))).collect())
            )
        }
        other => other.to_string(),
    }
}

fn gemma(value: &Value) -> String {
    match value {
        Value::String(text) => format!("<|\"|>{text}<|\"|>"),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(gemma)).join(",")),
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| format!("{key}:{}", gemma(value)));
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
        other => other.to_string(),
    }
}

fn each(arguments: &Value, write: impl Fn(&str, &Value, &str) -> String) -> String {
    let raw = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    arguments.as_object().unwrap().iter().map(|(key, value)| write(key, value, &raw(value))).collect()
}

/// The call in the formats that say of each value whether it is a string.
fn typed_formats(arguments: &Value) -> [String; 6] {
    let dsml = each(arguments, |key, value, raw| {
        format!(
            "<｜DSML｜parameter name=\"{key}\" string=\"{}\">{raw}</｜DSML｜parameter>",
            value.is_string()
        )
    });
    [
        format!("<tool_call>{}</tool_call>", json!({"name": "f", "arguments": arguments})),
        format!("<tool_call>{}</tool_call>", json!({"name": "f", "arguments": arguments.to_string()})),
        format!("[TOOL_CALLS]f[ARGS]{arguments:#}"),
        format!(
            "<|tool_call_start|>[f({})]",
            each(arguments, |key, value, _| format!("{key}={},", python(value)))
        ),
        format!("<|tool_call>call:f{}<tool_call|>", gemma(arguments)),
        format!(
            "<｜DSML｜tool_calls><｜DSML｜invoke name=\"f\">{dsml}</｜DSML｜invoke></｜DSML｜tool_calls>"
        ),
    ]
}

/// The call in the formats that leave that to the schema.
fn untyped_formats(arguments: &Value) -> [String; 3] {
    let qwen = each(arguments, |key, _, raw| format!("<parameter={key}>\n{raw}\n</parameter>\n"));
    let invoke = each(arguments, |key, _, raw| format!("<parameter name=\"{key}\">{raw}</parameter>"));
    let glm = each(arguments, |key, _, raw| format!("<arg_key>{key}</arg_key><arg_value>{raw}</arg_value>"));
    [
        format!("<tool_call>\n<function=f>\n{qwen}</function>\n</tool_call>"),
        format!("<function_calls><invoke name=\"f\">{invoke}</invoke></function_calls>"),
        format!("<tool_call>f{glm}</tool_call>"),
    ]
}

fn delivered(schema: &Value, text: &str) -> Value {
    calls(&whole(&[Tool::new("f", schema.to_string())], text)).pop().expect(text)["arguments"].clone()
}

/// Whether a parameter's text would pass both as a string and as another type, so that it cannot say which it is.
fn has_two_readings(schema: &Value, arguments: &Value) -> bool {
    arguments.as_object().unwrap().iter().any(|(key, value)| {
        let mut other = arguments.clone();
        other[key] = match value.as_str().map(serde_json::from_str) {
            Some(Ok(typed)) => typed,
            Some(Err(_)) => return false,
            None => value.to_string().into(),
        };
        jsonschema::is_valid(schema, &other)
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn arguments_that_pass_arrive_as_written((schema, arguments) in valid()) {
        prop_assert!(jsonschema::is_valid(&schema, &arguments));
        for text in typed_formats(&arguments) {
            prop_assert_eq!(&delivered(&schema, &text), &arguments, "{}", text);
        }
        for text in untyped_formats(&arguments) {
            let delivered = delivered(&schema, &text);
            prop_assert!(jsonschema::is_valid(&schema, &delivered), "{text} gave {delivered}");
            prop_assert!(delivered == arguments || has_two_readings(&schema, &arguments), "{text} gave {delivered}");
        }
    }

    #[test]
    fn a_repair_makes_the_call_pass_and_loses_nothing((schema, arguments) in doubtful()) {
        let [json, ..] = typed_formats(&arguments);
        let repaired = delivered(&schema, &json);
        let was_needed = !jsonschema::is_valid(&schema, &arguments);
        prop_assert!(repaired == arguments || was_needed && jsonschema::is_valid(&schema, &repaired));
        for text in typed_formats(&arguments).into_iter().chain(untyped_formats(&arguments)) {
            let delivered = delivered(&schema, &text);
            prop_assert!(holds_all_of(&delivered, &arguments), "{text} gave {delivered}");
        }
    }
}
