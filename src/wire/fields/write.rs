//! Writes the fields that several wires share.

use super::read::read_role;
use crate::conversation::{Message, Part, Request, Role, Search, Tool, ToolChoice, ToolChoiceMode};
use crate::json::{Json, Object, Raw, array, object};
use std::collections::HashSet;

/// The source's other fields, under the message's present role.
pub fn message_base<'a>(message: &Message<'a>) -> Object<'a> {
    let was_result = read_role(message.source.get("role")) == Role::Tool;
    let base =
        Object::of(message.source).without(&["tool_calls", "function_call", "tool_call_id", "tool_name"]);
    base.without(if was_result { &["name"] } else { &[] }).with("role", message.role.name())
}

/// A part as a block of content, if it is text or still has its source. `kind` is the wire's word for text.
pub fn write_block<'a>(part: &'a Part, kind: &str) -> Option<Raw<'a>> {
    let source = match part {
        Part::Text(text) if text.source.is_null() && !text.is_empty() => {
            return Some(object! { "type": kind, "text": text.json() }.into());
        }
        Part::Text(text) | Part::Reasoning(text) => text.source,
        Part::Image(image) => image.source,
        Part::Opaque(opaque) => opaque.source,
        Part::Call(_) | Part::Result(_) | Part::Search(_) => Json::NULL,
    };
    source.present().map(Raw::from)
}

/// A message's content: a string if that says all that its blocks would, and otherwise their list.
pub fn write_content<'a>(parts: &'a [Part], block: impl Fn(&'a Part) -> Option<Raw<'a>>) -> Raw<'a> {
    let is_bare = |part: &'a Part| match part {
        Part::Text(text) => text.source.members().all(|(key, _)| key == "type" || key == "text"),
        other => block(other).is_none(),
    };
    if parts.iter().all(is_bare) { write_text(parts) } else { array(parts.iter().filter_map(&block)) }
}

/// The text parts as one string.
pub fn write_text<'a>(parts: &'a [Part]) -> Raw<'a> {
    match parts {
        [Part::Text(text)] => text.json().into(),
        // They are joined as they are written, which spares decoding them.
        _ => {
            let texts = parts
                .iter()
                .filter_map(|part| if let Part::Text(text) = part { Some(text.json().word()) } else { None });
            let joined = texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\\n");
            Raw(["\"", &joined, "\""].concat().into())
        }
    }
}

/// The source if there is one, and otherwise an empty request, with the model's name in it.
pub fn request_base<'a>(request: &Request<'a>) -> Object<'a> {
    let base = request.source.cloned().unwrap_or_default();
    let model = &request.summary.model;
    if model.is_empty() { base } else { base.with_text("model", model) }
}

/// Sets the tools, or removes every field about them if there are none. `spell` writes one with no source.
pub fn write_tools<'a>(body: Object<'a>, request: &Request, spell: impl Fn(&Tool) -> String) -> Object<'a> {
    // A call that no tool can satisfy is for the backend to refuse, and it needs the tools for that.
    let can_be_met = |choice: &&ToolChoice| {
        choice.mode != ToolChoiceMode::Required
            || choice.allows_any(&request.summary.tools)
            || !request.builtin_tools.is_empty()
    };
    let choice = request.new_choice().filter(can_be_met);
    // Where a wire cannot list the allowed tools, sending only those says the same.
    let is_sent = |tool: &&Tool| match choice {
        Some(choice) if choice.only.is_some() => choice.allows(&tool.function_name()),
        _ => true,
    };
    let mut tools: Vec<Raw> = Vec::new();
    let mut last_source = Json::NULL;
    for tool in request.summary.tools.iter().filter(is_sent) {
        if tool.source.is_null() {
            tools.push(Raw(spell(tool).into()));
        } else if !std::ptr::eq(tool.source.raw(), last_source.raw()) && !is_input_item(tool.source) {
            tools.push(tool.source.into());
        }
        last_source = tool.source;
    }
    tools.extend(request.builtin_tools.iter().filter_map(|tool| tool.source.present()).map(Raw::from));
    if !tools.is_empty() {
        body.with("tools", array(tools))
    } else if request.summary.tools.iter().any(|tool| is_sent(&tool)) {
        // They are all declared in the conversation.
        body.without(&["tools"])
    } else {
        body.without(&["tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"])
    }
}

/// Whether these tools are declared in the conversation, and so go to the backend with it.
pub fn is_input_item(source: Json) -> bool {
    matches!(source.get("type").word(), "additional_tools" | "tool_search_output")
}

/// Splits sampling settings into those that `is_taken` and the names of the others.
pub fn split_sampling<'a>(
    sampling: &'a Object,
    is_taken: impl Fn(&str) -> bool,
) -> (Object<'a>, Vec<String>) {
    let (mut taken, mut left_out) = (Object::default(), Vec::new());
    for (name, value) in sampling.members() {
        if is_taken(name) {
            taken.set(name, value);
        } else {
            left_out.push(name.to_owned());
        }
    }
    (taken, left_out)
}

/// OpenAI's citation of each source, once. Which words rest on it is unknown, so its span is empty.
pub fn citations(searches: &[Search]) -> impl Iterator<Item = Object<'static>> {
    let mut seen = HashSet::new();
    let sources = searches.iter().flat_map(Search::sources).filter(move |source| seen.insert(&source.url));
    let span = object! { "start_index": 0_u64, "end_index": 0_u64 };
    sources.map(move |source| span.clone().with("url", &*source.url).with("title", &*source.title))
}

/// Takes `key` out of the object at `field`, and that out of `body` if nothing is left of it.
pub fn without_inner<'a>(body: Object<'a>, field: &'a str, key: &str) -> Object<'a> {
    let inner = Object::of(body.get(field)).without(&[key]).into_text();
    if inner == "{}" { body.without(&[field]) } else { body.with(field, Raw(inner.into())) }
}

/// The edits that the wires of OpenAI and Anthropic make alike. `limit_keys` are their names for the reply's limit.
pub fn with_edits<'a>(mut body: Object<'a>, request: &Request, limit_keys: &[&'a str]) -> Object<'a> {
    if request.edits.max_tokens
        && let Some(key) = limit_keys.iter().find(|key| !body.get(key).is_null())
    {
        body = body.without(limit_keys).maybe(key, request.summary.max_tokens);
    }
    if request.edits.stream {
        body = body.without(&["stream_options"]).with("stream", false);
    }
    body
}
