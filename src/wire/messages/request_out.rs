//! Writes Messages requests.

use crate::conversation::{Message, Part, Request, Role, ToolChoice, ToolChoiceMode, Unsupported};
use crate::json::{Object, Raw, array, object};
use crate::wire::fields::{self};
use crate::wire::protocol::Written;

/// Only a client of this wire is sent to this route, so the request has its source.
pub fn write(request: &Request) -> Result<Written, Unsupported> {
    request.source.ok_or_else(|| Unsupported("a request from another wire".into()))?;
    let base = edited_base(request);
    let mut body = fields::write_tools(base, request, |tool| tool.as_function("input_schema").into_text());
    if let Some(choice) = request.new_choice().filter(|_| body.has("tools")) {
        body = body
            .without(&["tool_choice"])
            .maybe("tool_choice", tool_choice(choice, request.summary.wants_one_call));
    }
    let mut messages = &request.messages[..];
    match messages.split_first() {
        Some((system, rest)) if system.role == Role::System && system.source.is_null() => {
            messages = rest;
            if !system.is_intact {
                body.set("system", fields::write_content(&system.parts, block));
            }
        }
        _ => body = body.without(&["system"]),
    }
    // All results of one turn must share a message.
    let runs = messages.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool);
    Ok(Written {
        body: body.with("messages", array(runs.map(write_message))).into_text(),
        left_out: Vec::new(),
    })
}

fn edited_base<'a>(request: &Request<'a>) -> Object<'a> {
    let mut body = fields::with_edits(fields::request_base(request), request, &["max_tokens"]);
    if request.edits.format {
        body = fields::without_inner(body, "output_config", "format").without(&["output_format"]);
    }
    if request.edits.effort {
        body = fields::without_inner(body, "output_config", "effort");
    }
    body
}

fn tool_choice(choice: &ToolChoice, wants_one_call: bool) -> Option<Object<'static>> {
    let written = match (choice.named(), choice.mode) {
        (Some(name), _) => object! { "type": "tool", "name": name },
        (None, ToolChoiceMode::Required) => object! { "type": "any" },
        (None, ToolChoiceMode::Auto) if wants_one_call => object! { "type": "auto" },
        (None, ToolChoiceMode::Auto) => return None,
        (None, ToolChoiceMode::None) => return Some(object! { "type": "none" }),
    };
    Some(written.maybe("disable_parallel_tool_use", wants_one_call.then_some(true)))
}

fn write_message<'a>(run: &'a [Message]) -> Raw<'a> {
    let message = &run[0];
    if message.is_intact {
        return message.source.into();
    }
    let content = match run {
        [only] => fields::write_content(&only.parts, block),
        _ => array(run.iter().flat_map(|message| &message.parts).filter_map(block)),
    };
    let role = if message.role == Role::Tool { Role::User } else { message.role };
    fields::message_base(message).with("role", role.name()).with("content", content).into()
}

fn block<'a>(part: &'a Part) -> Option<Raw<'a>> {
    let block = match part {
        Part::Call(call) => {
            object! { "type": "tool_use", "id": &*call.id, "name": &*call.name, "input": call.arguments_object() }
        }
        Part::Result(result) => {
            let content = fields::write_content(&result.content, block);
            let block = object! { "type": "tool_result", "tool_use_id": &*result.id, "content": content };
            block.maybe("is_error", result.is_error.then_some(true))
        }
        other => return fields::write_block(other, "text"),
    };
    Some(block.into())
}
