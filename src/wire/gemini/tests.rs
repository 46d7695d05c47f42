//! Requests as Google's clients write them.

use super::*;

fn as_chat(request: &Value) -> Result<Value, Error> {
    let target = Target { path: "/v1/models/hf.co/team/m:q4:streamGenerateContent", query: Some("alt=sse") };
    Gemini.normalise(target, request.to_string()).map(|chat| serde_json::from_str(&chat).unwrap())
}

#[test]
fn googles_schemas_become_json_schema_and_keep_their_property_names() {
    let schema = json!({
        "type": "OBJECT", "property_ordering": ["type"], "defs": {"Size": {"type": "INTEGER", "enum": ["1", "2"]}},
        "properties": {
            "type": {"type": "STRING", "max_length": "9", "nullable": true, "default": "STRING"},
            "Type": {"ref": "#/defs/Size"},
            "any_of": {"any_of": [{"type": "BOOLEAN"}], "nullable": true},
        },
    });
    let chat =
        as_chat(&json!({"tools": {"function_declarations": [{"name": "t", "parameters": schema}]}})).unwrap();
    let expected = json!({
        "type": "object", "$defs": {"Size": {"type": "integer", "enum": [1, 2]}},
        "properties": {
            "type": {"type": ["string", "null"], "maxLength": 9, "default": "STRING"},
            "Type": {"$ref": "#/$defs/Size"},
            "any_of": {"anyOf": [{"anyOf": [{"type": "boolean"}]}, {"type": "null"}]},
        },
    });
    assert_eq!(
        (&chat["model"], &chat["tools"][0]["function"]["parameters"]),
        (&json!("hf.co/team/m:q4"), &expected)
    );
}

#[test]
fn results_without_ids_find_their_calls_by_name_and_order() {
    let parts = |key: &str, names: [&str; 3]| names.map(|name| json!({key: {"name": name}}));
    let contents = json!([
        {"role": "model", "parts": parts("functionCall", ["a", "b", "a"])},
        {"role": "user", "parts": parts("function_response", ["b", "a", "a"])},
    ]);
    let messages = &as_chat(&json!({"contents": contents})).unwrap()["messages"];
    let answered = [1, 2, 3].map(|result| &messages[result]["tool_call_id"]);
    assert_eq!(answered, [1, 0, 2].map(|call| &messages[0]["tool_calls"][call]["id"]));
}

#[test]
fn what_the_answer_depends_on_is_carried_or_refused() {
    let with_part = |part: Value| as_chat(&json!({"contents": [{"parts": [part]}]}));
    let image = with_part(json!({"inline_data": {"mime_type": "image/png", "data": "a-b_"}})).unwrap();
    assert_eq!(image["messages"][0]["content"][0]["image_url"]["url"], "data:image/png;base64,a+b/");
    for part in [
        json!({"inlineData": {"mimeType": "audio/wav", "data": "a"}}),
        json!({"executableCode": {"code": "1"}}),
    ] {
        assert_eq!(with_part(part).unwrap_err().status, 400);
    }
    assert!(as_chat(&json!({"cachedContent": "cachedContents/1"})).is_err());
}

#[test]
fn loose_shapes_lose_nothing_and_a_streamed_reply_is_one_text_again() {
    let piece = |text: &str| json!({"role": "model", "parts": [{"text": text}]});
    let file = json!({"inlineData": {"mimeType": "application/pdf", "data": "a"}});
    let result = json!({"parts": [{"functionResponse": {"name": "read"}}, file]});
    let chat = as_chat(
        &json!({"systemInstruction": "Be brief.", "contents": ["Hi", piece("Hel"), piece("lo"), result]}),
    );
    let texts =
        [0, 1, 2, 4].map(|at| chat.as_ref().unwrap()["messages"][at]["content"][0]["text"].as_str().unwrap());
    assert!(texts[..3] == ["Be brief.", "Hi", "Hello"] && texts[3].contains("left out"), "{texts:?}");
}
