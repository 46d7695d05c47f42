//! A conversation on each wire, with unknown fields and images in chosen places.

use serde_json::{Value, json};

use super::client::{Client, TOOL};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extra {
    Top,
    SystemMessage,
    UserMessage,
    AssistantMessage,
    Block,
    Tool,
    Function,
    PastCall,
    ToolResult,
    SystemImage,
    UserImage,
    ResultImage,
}

impl Extra {
    pub const FIELDS: &[Self] = &[
        Self::Top,
        Self::SystemMessage,
        Self::UserMessage,
        Self::AssistantMessage,
        Self::Block,
        Self::Tool,
        Self::Function,
        Self::PastCall,
        Self::ToolResult,
    ];
    pub const IMAGES: &[Self] = &[Self::SystemImage, Self::UserImage, Self::ResultImage];

    /// The field's key, or the image's data.
    pub fn mark(self) -> String {
        if Self::IMAGES.contains(&self) {
            format!("iVBORw0KGgoAAA{}", self as u8)
        } else {
            format!("x_{self:?}_x")
        }
    }

    /// The word by which a record or an error names it.
    pub fn name(self) -> String {
        if Self::IMAGES.contains(&self) { "image".into() } else { self.mark() }
    }
}

/// A system text, a question, a call, its result and another question. An extra that the wire has no place
/// for is not in it.
pub fn request(client: Client, is_streamed: bool, extras: &[Extra]) -> Value {
    let writer = Writer { client, extras };
    let mut request = writer.with(Extra::Top, client.request(is_streamed));
    let tool = &mut request["tools"][0];
    *tool = writer.with(Extra::Tool, tool.take());
    if let Some(function) = tool.get_mut("function") {
        *function = writer.with(Extra::Function, function.take());
    }
    if client == Client::Gemini {
        return writer.gemini(request);
    }
    let system = writer.message("system", "Be brief.", Extra::SystemImage);
    let mut messages = Vec::new();
    if client == Client::Messages {
        request["system"] = system["content"].clone();
    } else {
        messages.push(writer.with(Extra::SystemMessage, system));
    }
    messages.push(writer.with(Extra::UserMessage, writer.message("user", "Save it.", Extra::UserImage)));
    messages.extend(writer.call_and_result());
    messages.push(json!({"role": "user", "content": "Go on."}));
    request[if client == Client::Responses { "input" } else { "messages" }] = messages.into();
    request
}

struct Writer<'a> {
    client: Client,
    extras: &'a [Extra],
}

impl Writer<'_> {
    fn with(&self, field: Extra, mut object: Value) -> Value {
        if self.extras.contains(&field) {
            object[field.mark()] = "kept".into();
        }
        object
    }

    /// This wire shares no shape with the others.
    fn gemini(&self, mut request: Value) -> Value {
        let image = |extra: Extra| {
            self.extras
                .contains(&extra)
                .then(|| json!({"inlineData": {"mimeType": "image/png", "data": extra.mark()}}))
        };
        let parts = |first: Value, extra| Vec::from_iter([first].into_iter().chain(image(extra)));
        let call = self.with(Extra::PastCall, json!({"name": TOOL, "args": {"count": 1}}));
        let result = json!({"name": TOOL, "response": {"output": "Saved."}, "parts": Vec::from_iter(image(Extra::ResultImage))});
        let question = parts(self.with(Extra::Block, json!({"text": "Save it."})), Extra::UserImage);
        let function = &mut request["tools"][0]["functionDeclarations"][0];
        *function = self.with(Extra::Function, function.take());
        request["systemInstruction"] = self.with(
            Extra::SystemMessage,
            json!({"parts": parts(json!({"text": "Be brief."}), Extra::SystemImage)}),
        );
        request["contents"] = json!([
            self.with(Extra::UserMessage, json!({"role": "user", "parts": question})),
            self.with(Extra::AssistantMessage, json!({"role": "model", "parts": [{"text": "Saving."}, {"functionCall": call}]})),
            {"role": "user", "parts": [{"functionResponse": self.with(Extra::ToolResult, result)}, {"text": "Go on."}]},
        ]);
        request
    }

    fn message(&self, role: &str, text: &str, image: Extra) -> Value {
        let data = self.extras.contains(&image).then(|| image.mark());
        let url = format!("data:image/png;base64,{}", image.mark());
        let (kind, image_block) = match self.client {
            Client::Ollama => return json!({"role": role, "content": text, "images": Vec::from_iter(data)}),
            Client::Chat | Client::Gemini => {
                ("text", json!({"type": "image_url", "image_url": {"url": url}}))
            }
            Client::Messages => {
                let source = json!({"type": "base64", "media_type": "image/png", "data": data});
                ("text", json!({"type": "image", "source": source}))
            }
            Client::Responses => ("input_text", json!({"type": "input_image", "image_url": url})),
        };
        // Only one block has the field, so that another cannot make up for its loss.
        let block = json!({"type": kind, "text": text});
        let mut content = vec![if role == "user" { self.with(Extra::Block, block) } else { block }];
        content.extend(data.map(|_| image_block));
        json!({"role": role, "content": content})
    }

    fn call_and_result(&self) -> Vec<Value> {
        let (id, arguments) = ("call_1", json!({"count": 1}));
        let call = |call| self.with(Extra::PastCall, call);
        let assistant = |message| self.with(Extra::AssistantMessage, message);
        let result = |result| self.with(Extra::ToolResult, result);
        let mut output = self.message("tool", "Saved.", Extra::ResultImage);
        match self.client {
            Client::Chat | Client::Ollama | Client::Gemini => {
                let arguments =
                    if self.client == Client::Chat { arguments.to_string().into() } else { arguments };
                let call = call(
                    json!({"id": id, "type": "function", "function": {"name": TOOL, "arguments": arguments}}),
                );
                output["tool_call_id"] = id.into();
                vec![
                    assistant(json!({"role": "assistant", "content": "Saving.", "tool_calls": [call]})),
                    result(output),
                ]
            }
            Client::Messages => {
                let call = call(json!({"type": "tool_use", "id": id, "name": TOOL, "input": arguments}));
                let result =
                    result(json!({"type": "tool_result", "tool_use_id": id, "content": output["content"]}));
                vec![
                    assistant(json!({"role": "assistant", "content": [call]})),
                    json!({"role": "user", "content": [result]}),
                ]
            }
            Client::Responses => vec![
                assistant(json!({"role": "assistant", "content": "Saving."})),
                call(
                    json!({"type": "function_call", "call_id": id, "name": TOOL, "arguments": arguments.to_string()}),
                ),
                result(json!({"type": "function_call_output", "call_id": id, "output": output["content"]})),
            ],
        }
    }
}
