//! The JSON Schema of a call, under which a backend can write nothing else.

use serde_json::{Map, Value, json};

use crate::conversation::Tool;

pub fn call_schema(tools: &[Tool]) -> String {
    let mut definitions = Map::new();
    let mut calls: Vec<_> =
        (0..).zip(tools).map(|(number, tool)| call(tool, number, &mut definitions)).collect();
    let mut schema = if calls.len() == 1 { calls.remove(0) } else { json!({ "anyOf": calls }) };
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema.to_string()
}

fn call(tool: &Tool, number: usize, definitions: &mut Map<String, Value>) -> Value {
    let given = serde_json::from_str(tool.parameters().raw()).ok().filter(Value::is_object);
    let root = given.unwrap_or_else(|| json!({ "type": "object" }));
    let mut arguments = root.clone();
    Hoist { root: &root, number, references: Vec::new(), room: 2 * size(&root), definitions }
        .visit(&mut arguments, 0);
    json!({
        "type": "object",
        "properties": { "name": { "const": tool.function_name() }, "arguments": arguments },
        "required": ["name", "arguments"],
        "additionalProperties": false,
    })
}

/// Moves what a tool's `$ref`s point at to the top, since nesting its schema leaves them dangling.
struct Hoist<'a> {
    root: &'a Value,
    number: usize,
    references: Vec<String>,
    /// How much more may be copied. References into one another would copy the same parts again and again.
    room: usize,
    definitions: &'a mut Map<String, Value>,
}

impl Hoist<'_> {
    /// These bound the stack, and the search among the references.
    const MAX_DEPTH: usize = 256;
    const MAX_DEFINITIONS: usize = 256;

    fn visit(&mut self, schema: &mut Value, depth: usize) {
        match schema {
            _ if depth > Self::MAX_DEPTH => *schema = json!({}),
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, depth + 1)),
            Value::Object(members) => {
                members.shift_remove("$defs");
                if depth == 0 {
                    members.shift_remove("definitions");
                }
                members.values_mut().for_each(|value| self.visit(value, depth + 1));
                if let Some(Value::String(reference)) = members.get("$ref") {
                    // Ollama answers 500 to a reference that leads nowhere.
                    match self.define(&reference.clone(), depth) {
                        Some(name) => members.insert("$ref".into(), format!("#/$defs/{name}").into()),
                        None => members.shift_remove("$ref"),
                    };
                }
            }
            _ => {}
        }
    }

    fn define(&mut self, reference: &str, depth: usize) -> Option<String> {
        let target = self.root.pointer(reference.strip_prefix('#')?)?;
        let known = self.references.iter().position(|known| known == reference);
        let name = format!("tool{}-type{}", self.number, known.unwrap_or(self.references.len()));
        if known.is_none() {
            (self.references.len() < Self::MAX_DEFINITIONS && self.room > 0).then_some(())?;
            self.room = self.room.saturating_sub(size(target));
            self.references.push(reference.to_owned());
            let mut target = target.clone();
            self.visit(&mut target, depth + 1);
            self.definitions.insert(name.clone(), target);
        }
        Some(name)
    }
}

/// About the length of a value's text.
fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => 2 + text.len(),
        Value::Array(items) => 2 + items.iter().map(size).sum::<usize>(),
        Value::Object(members) => {
            2 + members.iter().map(|(key, value)| key.len() + size(value)).sum::<usize>()
        }
        _ => 2,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Json;

    #[test]
    fn every_reference_resolves_or_is_gone() {
        let tool = json!({"name": "plant", "parameters": {
            "properties": {"tree": {"$ref": "#/$defs/Node"}, "a": {"$ref": "#/$defs/Lost"}, "b": {"$ref": "http://x/"}},
            "$defs": {"Node": {"properties": {"next": {"$ref": "#/$defs/Node"}}}},
        }})
        .to_string();
        let schema: Value =
            serde_json::from_str(&call_schema(&[crate::wire::read_tool(Json::new(&tool)).unwrap()])).unwrap();
        let arguments = &schema["properties"]["arguments"]["properties"];
        let node = schema.pointer(&arguments["tree"]["$ref"].as_str().unwrap()[1..]).unwrap();
        assert_eq!(node["properties"]["next"], arguments["tree"]);
        assert_eq!([&arguments["a"], &arguments["b"]], [&json!({}); 2]);
    }
}
