//! Writes chat requests.

use super::common::{self, LOCAL_SAMPLERS, OPENAI_SAMPLERS};
use crate::conversation::{
    Dialect, Message, Part, PastCall, Request, Role, Thinking, ThinkingControl, Tool, ToolChoice,
    ToolChoiceMode, ToolResult,
};
use crate::json::{EMPTY_ARRAY, Object, Raw, array, object};
use crate::wire::fields;
use crate::wire::protocol::Written;

/// Stands in a result for an image, which only a user's message can hold on this wire.
const IMAGE_FOLLOWS: &str = "[The image is in the next user message.]";

pub fn write(request: &Request, dialect: &Dialect) -> Written {
    let (summary, mut left_out) = (&request.summary, Vec::new());
    let messages = messages(&request.messages, dialect);
    // The messages have their place from the start, and are copied into it at the end.
    let mut body = edited_base(request).with("messages", EMPTY_ARRAY);
    if !(summary.is_legacy && request.source.is_some() && !summary.tools.is_empty()) {
        body = fields::write_tools(body, request, function);
    }
    if let Some(choice) = request.new_choice().filter(|_| body.has("tools")) {
        body = body.without(&["tool_choice"]).maybe("tool_choice", tool_choice(choice));
    }
    if request.builtin_tools.is_empty() {
        body = body.without(&["web_search_options"]);
    }
    body = body.maybe("response_format", request.new_format().map(|format| common::format(format, dialect)));
    if request.source.is_some() {
        return Written { body: body.into_text_with_array("messages", &messages), left_out };
    }

    let is_taken = |name: &str| {
        OPENAI_SAMPLERS.contains(&name) || dialect.takes_local_samplers && LOCAL_SAMPLERS.contains(&name)
    };
    let (sampling, mut unknown) = fields::split_sampling(&request.sampling, is_taken);
    left_out.append(&mut unknown);
    let is_limited = summary.wants_one_call && body.has("tools");
    let body = with_thinking(body.with_all(&sampling), request.thinking, dialect, &mut left_out)
        .maybe("max_tokens", summary.max_tokens)
        .maybe("stop", (!request.stop.is_empty()).then(|| array(request.stop.iter().copied())))
        .maybe("parallel_tool_calls", is_limited.then_some(false))
        .with("stream", summary.is_streamed)
        // The other wires always count tokens, and this one only if asked.
        .maybe("stream_options", summary.is_streamed.then(|| object! { "include_usage": true }));
    Written { body: body.into_text_with_array("messages", &messages), left_out }
}

fn edited_base<'a>(request: &Request<'a>) -> Object<'a> {
    let mut body = fields::with_edits(fields::request_base(request), request, common::LIMIT_KEYS);
    if request.edits.format {
        body = body.without(&["response_format"]);
    }
    if request.edits.effort {
        body = body.without(&["reasoning_effort"]);
    }
    body
}

fn with_thinking<'a>(
    mut body: Object<'a>,
    thinking: Option<Thinking>,
    dialect: &Dialect,
    left_out: &mut Vec<String>,
) -> Object<'a> {
    let Some(thinking) = thinking else { return body };
    let has_switch = dialect.thinking == ThinkingControl::Template;
    if has_switch {
        body.set("chat_template_kwargs", object! { "enable_thinking": thinking != Thinking::Off });
    }
    match thinking.level() {
        Some(level) if dialect.thinking != ThinkingControl::None => body.set("reasoning_effort", level),
        _ if has_switch => {}
        _ => left_out.push("thinking".into()),
    }
    body
}

pub fn function(tool: &Tool) -> String {
    // TabbyAPI refuses a tool with no description.
    let function = tool.as_function("parameters").or("description", "");
    object! { "type": "function", "function": function.maybe("strict", tool.fields.get("strict").is_true().then_some(true)) }
        .into_text()
}

fn tool_choice(choice: &ToolChoice) -> Option<Raw<'static>> {
    match (choice.named(), choice.mode) {
        (Some(name), _) => Some(object! { "type": "function", "function": object! { "name": name } }.into()),
        (None, ToolChoiceMode::Required) => Some("required".into()),
        (None, ToolChoiceMode::None) => Some("none".into()),
        (None, ToolChoiceMode::Auto) => None,
    }
}

fn messages<'a>(messages: &'a [Message], dialect: &Dialect) -> Vec<Raw<'a>> {
    let mut written = Vec::with_capacity(messages.len());
    // Nothing may stand between the results of one turn, so their images follow them all.
    for run in messages.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool) {
        written.extend(run.iter().map(|one| message(one, dialect)));
        let results = run.iter().filter(|one| !one.is_intact).flat_map(Message::results);
        let images = results.flat_map(|result| &result.content).filter(|part| matches!(part, Part::Image(_)));
        let images: Vec<_> = images.filter_map(block).collect();
        if !images.is_empty() {
            written.push(object! { "role": "user", "content": array(images) }.into());
        }
    }
    written
}

fn message<'a>(message: &'a Message, dialect: &Dialect) -> Raw<'a> {
    if message.is_intact {
        return message.source.into();
    }
    if let Some(result) = message.results().next() {
        let has_image = result.content.iter().any(|part| matches!(part, Part::Image(_)));
        let text = result_text(result, if has_image { IMAGE_FOLLOWS } else { "" });
        return object! { "role": "tool", "tool_call_id": &*result.id, "content": text }.into();
    }
    let mut written =
        fields::message_base(message).with("content", fields::write_content(&message.parts, block));
    let reasoning = message.reasoning();
    if !reasoning.is_empty() {
        written =
            dialect.reasoning_keys.iter().fold(written, |written, key| written.with_text(key, &reasoning));
    }
    let has_calls = message.calls().next().is_some();
    written.maybe("tool_calls", has_calls.then(|| array(message.calls().map(call)))).into()
}

/// A result's text with `note` after it, for a wire that has no other way to mark a failure.
pub fn result_text<'a>(result: &'a ToolResult, note: &str) -> Raw<'a> {
    if !result.is_error && note.is_empty() {
        return fields::write_text(&result.content);
    }
    let text = result.text();
    let says_so = text.to_ascii_lowercase().starts_with("error") || text.contains(r#""error":"#);
    let gap = if text.is_empty() || note.is_empty() { "" } else { "\n" };
    Raw::from(&*[if result.is_error && !says_so { "Error: " } else { "" }, &text, gap, note].concat())
}

fn call(call: &PastCall) -> Object<'static> {
    let arguments = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    let function = object! { "name": &*call.function_name(), "arguments": arguments };
    object! { "id": &*call.id, "type": "function", "function": function }
}

fn block<'a>(part: &'a Part) -> Option<Raw<'a>> {
    match part {
        Part::Image(image) if image.source.is_null() => {
            let url = object! { "url": &*image.url() }.maybe("detail", image.detail);
            Some(object! { "type": "image_url", "image_url": url }.into())
        }
        other => fields::write_block(other, "text"),
    }
}
