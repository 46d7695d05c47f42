//! Chat requests. Ollama's are close enough to share the reading of tools and messages.

use crate::json::{self, Json, Object, Raw, array, object};
use crate::wire::history::content;
use crate::wire::{
    Choice, Declaration, Edit, Format, Message, Part, PastCall, PastResult, Role, SearchRequest, View,
};

pub fn view<'a>(request: &'a Object) -> View<'a> {
    let is_legacy =
        request.get("tools").items().next().is_none() && request.get("functions").items().next().is_some();
    let (tools, choice) = if is_legacy { ("functions", "function_call") } else { ("tools", "tool_choice") };
    View {
        model: request.get("model").text(),
        is_streamed: request.get("stream").is_true(),
        tools: request.get(tools).items().filter_map(Declaration::read).collect(),
        choice: Choice::read(request.get(choice)),
        wants_one_call: is_legacy || request.get("parallel_tool_calls").is_false(),
        more_choices: request.get("n").number().unwrap_or(1).saturating_sub(1),
        format: Format::read(request.get("response_format")),
        search: request.get("web_search_options").present().map(SearchRequest::read),
        max_tokens: max_tokens(request),
        context_tokens: None,
        is_legacy,
        wants_usage: request.get("stream_options").get("include_usage").is_true(),
    }
}

pub fn max_tokens(request: &Object) -> Option<u64> {
    request.get("max_completion_tokens").or(request.get("max_tokens")).number()
}

pub fn message(source: Json) -> Message {
    let keys =
        ["role", "content", "tool_calls", "function_call", "tool_call_id", "name", "tool_name", "images"];
    let [role, content, calls, legacy_call, id, name, tool_name, images] = source.pick(keys);
    let role = Role::read(role);
    let mut parts = Part::read_plain(content);
    parts.extend(images.items().map(Part::Other));
    if role == Role::Tool {
        let result =
            PastResult { id: id.text(), name: tool_name.or(name).text(), content: parts, is_error: false };
        parts = vec![Part::Result(result)];
    }
    parts.extend(calls.items().chain(legacy_call.present()).map(past_call));
    Message::given(role, parts, source)
}

fn past_call(call: Json) -> Part {
    let [id, function, custom] = call.pick(["id", "function", "custom"]);
    let [name, arguments, input] = function.or(custom).or(call).pick(["name", "arguments", "input"]);
    let arguments = if custom.is_null() { arguments.text_or_raw() } else { PastCall::free_text(input) };
    Part::Call(PastCall { id: id.text(), name: name.text(), arguments, is_exotic: function.is_null() })
}

pub fn rewrite(request: &Object, edit: &Edit) -> String {
    let request = edit.tools(request.clone(), |_| false, function);
    let request = request.without(if edit.serves_search { &["web_search_options"] } else { &[] });
    let format = edit.format.map(Format::response_format);
    request
        .with("messages", array(edit.history.iter().map(write)))
        .maybe("response_format", format)
        .to_string()
}

pub fn function(tool: &Declaration) -> String {
    object! { "type": "function", "function": tool.object("parameters") }.to_string()
}

fn write<'a>(message: &Message<'a>) -> Raw<'a> {
    if message.is_intact {
        return message.source.into();
    }
    if let Some(result) = message.results().next() {
        return object! { "role": "tool", "tool_call_id": &*result.id, "content": &*result.text() }.into();
    }
    let call = |call: &PastCall| {
        let function = object! { "name": &*call.name, "arguments": &*call.arguments };
        object! { "id": &*call.id, "type": "function", "function": function }
    };
    let calls = Some(array(message.calls().map(call))).filter(|calls| *calls != json::EMPTY_ARRAY.into());
    message.base().with("content", content(&message.parts, "text")).maybe("tool_calls", calls).into()
}
