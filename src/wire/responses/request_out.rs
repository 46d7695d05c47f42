//! Writes Responses requests.

use crate::conversation::{
    Dialect, Format, Message, Part, Request, Role, Tool, ToolChoice, ToolChoiceMode, Unsupported,
};
use crate::json::{Object, Raw, array, object};
use crate::wire::fields::{self};
use crate::wire::protocol::Written;

/// Only a client of this wire is sent to this route, so the request has its source.
pub fn write(request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
    let source = request.source.ok_or_else(|| Unsupported("a request from another wire".into()))?;
    // With no source left, the tools are shown as functions or in the prompt.
    if request.summary.tools.iter().all(|tool| tool.source.is_null()) {
        request.summary.check_function_names()?;
    }
    let function = |tool: &Tool| tool.as_function("parameters").with("type", "function").into_text();
    let mut body = fields::write_tools(edited_base(request), request, function);
    if let Some(choice) = request.new_choice().filter(|_| body.has("tools") || body.has("tool_choice")) {
        body = body.without(&["tool_choice"]).maybe("tool_choice", tool_choice(choice));
    }
    if let Some(Format::Schema { schema, .. }) = request.new_format() {
        let format = object! { "type": "json_schema", "name": "reply", "schema": schema };
        body.set("text", Object::of(source.get("text")).with("format", format));
    }
    let mut messages = &request.messages[..];
    match messages.split_first() {
        Some((system, rest)) if system.role == Role::System && system.source.is_null() => {
            messages = rest;
            if !system.is_intact {
                body.set("instructions", fields::write_text(&system.parts));
            }
        }
        _ => body = body.without(&["instructions"]),
    }
    Ok(Written {
        body: body
            .with("input", array(messages.iter().flat_map(|message| write_items(message, dialect))))
            .into_text(),
        left_out: Vec::new(),
    })
}

fn edited_base<'a>(request: &Request<'a>) -> Object<'a> {
    let mut body = fields::with_edits(fields::request_base(request), request, &["max_output_tokens"]);
    if request.edits.format {
        body = fields::without_inner(body, "text", "format");
    }
    if request.edits.effort {
        body = fields::without_inner(body, "reasoning", "effort");
    }
    body
}

fn tool_choice(choice: &ToolChoice) -> Option<Raw<'static>> {
    match (choice.named(), choice.mode) {
        (Some(name), _) => Some(object! { "type": "function", "name": name }.into()),
        (None, ToolChoiceMode::Required) => Some("required".into()),
        (None, ToolChoiceMode::None) => Some("none".into()),
        (None, ToolChoiceMode::Auto) => None,
    }
}

fn write_items<'a>(message: &'a Message, dialect: &Dialect) -> Vec<Raw<'a>> {
    if message.is_intact {
        return vec![message.source.into()];
    }
    let (reasoning, said): (Vec<_>, Vec<_>) =
        message.parts.iter().partition(|part| matches!(part, Part::Reasoning(_)));
    let mut items: Vec<_> = reasoning.into_iter().filter_map(|part| fields::write_block(part, "")).collect();
    if dialect.ignores_summaries && !items.is_empty() {
        let content = object! { "type": "reasoning_text", "text": &*message.reasoning() };
        items = vec![Object::of(message.source).with("content", array([content])).into()];
    }
    let kind = if message.role == Role::Assistant { "output_text" } else { "input_text" };
    let content: Vec<_> = said.into_iter().filter_map(|part| fields::write_block(part, kind)).collect();
    if !content.is_empty() {
        let is_message = !message.source.get("role").is_null();
        let base = if is_message {
            fields::message_base(message)
        } else {
            object! { "role": message.role.name() }
        };
        items.push(base.with("type", "message").with("content", array(content)).into());
    }
    for call in message.calls() {
        let item = object! { "type": "function_call", "call_id": &*call.id, "name": &*call.function_name() };
        items.push(item.with("arguments", &*call.arguments).into());
    }
    for result in message.results() {
        let output = fields::write_content(&result.content, |part| fields::write_block(part, "input_text"));
        items.push(
            object! { "type": "function_call_output", "call_id": &*result.id, "output": output }.into(),
        );
    }
    items
}
