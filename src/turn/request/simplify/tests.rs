use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::conversation::Dialect;
use crate::json::{Json, Object};
use crate::wire::{BackendWire, Chat, ClientWire};

/// A chat history in any disorder. Each text is a mark such as `<3>` that stands nowhere else.
fn history() -> impl Strategy<Value = Vec<Value>> {
    let message = |(place, (kind, id)): (usize, (u8, u8))| {
        let (text, id) = (format!("<{place}>"), format!("call_{id}"));
        let calling = |arguments: String| {
            let call = json!({"id": id, "function": {"name": "f", "arguments": arguments}});
            json!({"role": "assistant", "content": null, "tool_calls": [call]})
        };
        match kind {
            0 => json!({"role": "system", "content": text}),
            1 => json!({"role": "developer", "content": [{"type": "text", "text": text, "cache": true}]}),
            2 => json!({"role": "user", "content": text}),
            3 => json!({"role": "user", "content": "Hello.", "name": text}),
            4 => json!({"role": "assistant", "content": text}),
            5 => calling(json!({"a": text}).to_string()),
            6 => calling(format!("{{\"a\": \"{text}")),
            _ => json!({"role": "tool", "tool_call_id": id, "content": text}),
        }
    };
    prop::collection::vec((0..9_u8, 0..3_u8), 0..14)
        .prop_map(move |kinds| kinds.into_iter().enumerate().map(message).collect())
}

/// The messages' JSON after every fallback, or every one but the last.
fn written(history: &[Value], has_system_role: bool) -> String {
    let body = json!({"messages": history}).to_string();
    let fields = Object::of(Json::new(&body));
    let mut request = Chat.read_request(&fields);
    let messages = simple_messages(std::mem::take(&mut request.messages));
    request.messages = alternate(if has_system_role { messages } else { remove_system_role(messages) });
    let body = Chat.write_request(&request, &Dialect::OPENAI).unwrap().body;
    Json::new(&body).get("messages").raw().to_owned()
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn nothing_that_was_said_is_lost_or_doubled(history in history(), has_system_role: bool) {
        let written = written(&history, has_system_role);
        for place in 0..history.len() {
            prop_assert_eq!(written.matches(&format!("<{place}>")).count(), 1, "{}", written);
        }
    }

    #[test]
    fn the_strictest_template_takes_the_result(history in history(), has_system_role: bool) {
        let messages: Vec<Value> = serde_json::from_str(&written(&history, has_system_role)).unwrap();
        let (mut awaited, mut ids, mut is_users_turn) = (Vec::new(), Vec::new(), true);
        for (place, message) in messages.iter().enumerate() {
            let (role, calls) = (message["role"].as_str().unwrap(), message["tool_calls"].as_array());
            prop_assert!(message["content"].is_string() && message.get("name").is_none());
            prop_assert_eq!(role == "tool", !awaited.is_empty());
            match role {
                "system" => prop_assert!(place == 0 && has_system_role),
                "tool" => prop_assert_eq!(&message["tool_call_id"], awaited.remove(0)),
                _ => {
                    prop_assert_eq!(role, if is_users_turn { "user" } else { "assistant" });
                    is_users_turn = role == "assistant" && calls.is_none();
                }
            }
            for call in calls.into_iter().flatten() {
                let arguments: Value = serde_json::from_str(call["function"]["arguments"].as_str().unwrap()).unwrap();
                prop_assert!(arguments.is_object() && call["id"].as_str().unwrap().len() == 9);
                prop_assert!(!ids.contains(&&call["id"]));
                ids.push(&call["id"]);
                awaited.push(&call["id"]);
            }
        }
        prop_assert!(awaited.is_empty());
    }

    /// As in an agent's loop, the history grows by the model's turn and what answers it.
    #[test]
    fn a_longer_history_starts_with_the_same_bytes(mut history in history(), more in history(), has_system_role: bool) {
        history.push(json!({"role": "user", "content": "Well?"}));
        let before = written(&history, has_system_role);
        prop_assert_eq!(&before, &written(&history, has_system_role));
        history.push(json!({"role": "assistant", "content": "Yes."}));
        // A result for a call of the earlier part would have to stand there.
        history.extend(serde_json::from_str::<Vec<Value>>(&json!(more).to_string().replace("call_", "later_").replace("tool_later_id", "tool_call_id")).unwrap());
        let after = written(&history, has_system_role);
        prop_assert!(after.starts_with(before.trim_end_matches(']')), "{}\n{}", before, after);
    }
}

fn simple_schema(schema: &Value) -> Value {
    serde_json::from_str(&schema::simplify(Json::new(&schema.to_string()))).unwrap()
}

#[test]
fn keywords_that_grammars_choke_on_move_into_the_description() {
    let schema = json!({
        "$defs": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}},
        "properties": {
            "pattern": {"type": ["null", "string"], "pattern": "\\d+", "description": "A day."},
            "node": {"allOf": [{"$ref": "#/$defs/Node"}]},
            "list": {"type": "array"},
            "kind": {"oneOf": [{"const": "a"}, {"const": "b"}]},
        },
        "required": ["pattern"],
    });
    let day = simple_schema(&schema)["properties"]["pattern"]["description"].clone();
    let notes = ["A day.", r#"(pattern: "\\d+")"#, r#"(type: ["null", "string"])"#];
    assert!(notes.iter().all(|note| day.as_str().unwrap().contains(note)), "{day}");
    let properties = json!({
        "pattern": {"type": "string", "description": day},
        "node": {"type": "object", "properties": {"next": {"type": "object", "description": "($ref: \"#/$defs/Node\")"}}},
        "list": {"type": "array", "items": {}},
        "kind": {"type": "string", "description": r#"(oneOf: [{"const": "a"}, {"const": "b"}])"#, "enum": ["a", "b"]},
    });
    assert_eq!(
        simple_schema(&schema),
        json!({"type": "object", "properties": properties, "required": ["pattern"]})
    );
}

#[test]
fn references_cannot_blow_a_schema_up() {
    let level = |depth: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", depth + 1)});
        (depth.to_string(), json!({"properties": {"a": next, "b": next, "c": next, "d": next}}))
    };
    let schema = json!({"$defs": (0..15).map(level).collect::<serde_json::Map<_, _>>(), "$ref": "#/$defs/0"});
    assert!(simple_schema(&schema).to_string().len() < 200_000);
}

#[test]
fn a_map_stays_open_and_a_union_keeps_every_property() {
    let map = json!({"properties": {"a": {"type": "object", "additionalProperties": {"type": "string"}}}});
    assert_eq!(simple_schema(&map)["properties"]["a"].get("properties"), None);
    let union = json!({"anyOf": [{"properties": {"a": {}}, "required": ["a"]}, {"properties": {"b": {}}}]});
    assert_eq!(
        (&simple_schema(&union)["properties"], simple_schema(&union).get("required")),
        (&json!({"a": {"type": "string"}, "b": {"type": "string"}}), None)
    );
}
