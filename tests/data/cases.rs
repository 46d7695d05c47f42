//! Loads the case files. README.md, beside this, describes them.

use serde_json::{Value, json};

/// Every case, with its tools given whole.
pub fn cases() -> Vec<Value> {
    let catalog: Value = serde_json::from_str(include_str!("tools.json")).unwrap();
    let whole = |tool: &Value| match tool.as_str() {
        Some(name) => json!({"name": name, "parameters": catalog[name]["parameters"]}),
        None => tool.clone(),
    };
    let lines = [
        include_str!("basics.jsonl"),
        include_str!("reports.jsonl"),
        include_str!("hazards.jsonl"),
        include_str!("edges.jsonl"),
        include_str!("families.jsonl"),
        include_str!("safety.jsonl"),
        include_str!("shapes.jsonl"),
    ]
    .concat();
    let case = |line| {
        let mut case: Value = serde_json::from_str(line).unwrap();
        case["tools"] = case["tools"].as_array().unwrap().iter().map(whole).collect();
        case
    };
    lines.split_terminator('\n').map(case).collect()
}

/// With no calls the text must be exact. With calls, the rest is compared without its whitespace.
pub fn check(case: &Value, [text, reasoning]: [&str; 2], calls: &[Value], how: &str) {
    let id = &case["id"];
    if !(calls.is_empty() && case["or_text"] == true) {
        assert_eq!(&Value::from(calls), &case["calls"], "{id}, {how}");
    }
    let bare = |text: &str| text.split_whitespace().collect::<String>();
    if let Some(thought) = case["thought"].as_str() {
        assert_eq!(bare(reasoning), bare(thought), "{id}, {how}");
    }
    if calls.is_empty() && case["thought"].is_null() {
        assert_eq!(text, case["text"], "{id}, {how}");
    } else if let Some(content) = case["content"].as_str() {
        assert_eq!(bare(text), bare(content), "{id}, {how}");
    }
}
