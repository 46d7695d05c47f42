//! A small conversation with one tool, which each wire can write as its clients would.

use serde_json::{Value, json};

use crate::conversation::Call;

pub const MAX_TOKENS: u64 = 1024;

pub struct Sample<'a> {
    pub model: &'a str,
    pub question: &'a str,
    pub tool: &'a str,
    pub description: &'a str,
    pub schema: Value,
    /// The model's call and the tool's result, once there are any.
    pub exchange: Option<(&'a Call, &'a str)>,
}

impl Sample<'_> {
    /// The tool, with its schema under `key`.
    pub fn function(&self, key: &str) -> Value {
        json!({"name": self.tool, "description": self.description, key: self.schema})
    }

    /// The question, and then the two messages that `write` makes of the call and its result.
    pub fn messages(&self, write: impl Fn(&Call, &str) -> [Value; 2]) -> Vec<Value> {
        let mut messages = vec![json!({"role": "user", "content": self.question})];
        if let Some((call, result)) = self.exchange {
            messages.extend(write(call, result));
        }
        messages
    }

    /// A request in the form that chat and Ollama share. They differ in how they write `arguments`.
    pub fn chat_request(&self, arguments: fn(&Call) -> Value) -> Value {
        let messages = self.messages(|call, result| {
            let function = json!({"name": call.header.name, "arguments": arguments(call)});
            let calls = json!([{"id": call.header.id, "type": "function", "function": function}]);
            [
                json!({"role": "assistant", "content": "", "tool_calls": calls}),
                json!({"role": "tool", "tool_call_id": call.header.id, "content": result}),
            ]
        });
        let tools = json!([{"type": "function", "function": self.function("parameters")}]);
        json!({"model": self.model, "stream": true, "messages": messages, "tools": tools})
    }
}

pub fn parsed_arguments(call: &Call) -> Value {
    crate::json::tree(&call.arguments).unwrap_or_default()
}
