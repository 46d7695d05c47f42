//! Writes Ollama's requests.

use super::common::{self};
use crate::conversation::{
    Dialect, Message, Part, PastCall, Request, Thinking, ThinkingControl, ToolChoiceMode, Unsupported,
};
use crate::json::{EMPTY_ARRAY, Object, Raw, array, object};
use crate::wire::chat::request_out;
use crate::wire::fields;
use crate::wire::protocol::Written;

pub fn write(request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
    let messages = request.messages.iter().map(message).collect::<Result<Vec<_>, _>>()?;
    let text = |body| with_context_size(body, request).into_text_with_array("messages", &messages);
    let body = edited_base(request).with("messages", EMPTY_ARRAY);
    let mut body = fields::write_tools(body, request, request_out::function);
    body = body.maybe("format", request.new_format().map(common::format));
    if request.source.is_some() {
        return Ok(Written { body: text(body), left_out: Vec::new() });
    }

    let (options, mut left_out) = common::options(request);
    if request.messages.iter().any(|message| has_image_detail(&message.parts)) {
        left_out.push("image.detail".into());
    }
    let options =
        options.maybe("stop", (!request.stop.is_empty()).then(|| array(request.stop.iter().copied())));
    if request.summary.tool_choice.mode == ToolChoiceMode::None {
        body = body.without(&["tools"]);
    }
    match (request.thinking, dialect.thinking) {
        (None, _) => {}
        (Some(Thinking::Off), _) => body.set("think", false),
        (Some(_), ThinkingControl::None) => left_out.push("thinking".into()),
        (Some(thinking), ThinkingControl::Levels) => {
            body.set("think", thinking.level().map_or(true.into(), Raw::from))
        }
        (Some(_), _) => body.set("think", true),
    }
    let body = body.with("options", options).with("stream", request.summary.is_streamed);
    Ok(Written { body: text(body), left_out })
}

fn edited_base<'a>(request: &Request<'a>) -> Object<'a> {
    let mut body = fields::with_edits(fields::request_base(request), request, &[]);
    if request.edits.max_tokens {
        let options = Object::of(body.get("options")).without(&["num_predict"]);
        let options = options.maybe("num_predict", request.summary.max_tokens).into_text();
        body.set("options", Raw(options.into()));
    }
    if request.edits.format {
        body = body.without(&["format"]);
    }
    if request.edits.effort && body.get("think").is_string() {
        body.set("think", true);
    }
    body
}

fn with_context_size<'a>(mut body: Object<'a>, request: &Request) -> Object<'a> {
    let Some(size) = request.context_size else { return body };
    if let Some(tokens) = size.tokens {
        let options = Object::of(body.get("options")).with("num_ctx", tokens).into_text();
        body.set("options", Raw(options.into()));
    }
    body.maybe("truncate", size.forbids_truncation.then_some(false))
}

fn message<'a>(message: &'a Message) -> Result<Raw<'a>, Unsupported> {
    if message.is_intact {
        return Ok(message.source.into());
    }
    if let Some(result) = message.results().next() {
        let written = object! { "role": "tool", "tool_name": &*result.name, "tool_call_id": &*result.id };
        let written = written.with("content", request_out::result_text(result, ""));
        return Ok(written.maybe("images", images(&result.content)?).into());
    }
    let call = |call: &PastCall| -> Raw {
        let function = object! { "name": &*call.function_name(), "arguments": call.arguments_object() };
        object! { "id": &*call.id, "function": function }.into()
    };
    let reasoning = message.reasoning();
    let written = fields::message_base(message)
        .without(&["images"])
        .with("content", fields::write_text(&message.parts))
        .maybe("thinking", (!reasoning.is_empty()).then_some(&*reasoning))
        .maybe("tool_calls", message.calls().next().map(|_| array(message.calls().map(call))))
        .maybe("images", images(&message.parts)?);
    Ok(written.into())
}

fn has_image_detail(parts: &[Part]) -> bool {
    parts.iter().any(|part| match part {
        Part::Image(image) => image.detail.is_some(),
        Part::Result(result) => has_image_detail(&result.content),
        _ => false,
    })
}

fn images(parts: &[Part]) -> Result<Option<Raw<'static>>, Unsupported> {
    let mut images = Vec::new();
    for part in parts {
        match part {
            Part::Image(image) if image.media_type.is_some() => images.push(&*image.data),
            Part::Image(_) => return Err(Unsupported("an image given by its URL".into())),
            _ => {}
        }
    }
    Ok((!images.is_empty()).then(|| array(images)))
}
