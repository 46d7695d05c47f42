//! Reads Messages requests.

use super::search;
use crate::conversation::{
    BuiltinTool, Image, Message, Opaque, Part, PastCall, Request, RequestSummary, Role, SearchRequest, Text,
    TextKind, Thinking, ToolResult, text_of,
};
use crate::json::{Json, Object};
use crate::wire::fields::{self, is_web_search};

const KNOWN: &[&str] = &[
    "model",
    "messages",
    "system",
    "stream",
    "tools",
    "tool_choice",
    "max_tokens",
    "stop_sequences",
    "thinking",
    "output_config",
    "output_format",
];
const SAMPLERS: &[&str] = &["temperature", "top_p", "top_k"];
/// Claude Code starts its system text with this, and a hash that differs between conversations.
const BILLING_LINE: &str = "x-anthropic-billing-header:";

/// Reading pages is a built-in tool of its own here.
fn is_web_tool(tool: Json) -> bool {
    is_web_search(tool) || tool.get("type").word().starts_with("web_fetch")
}

pub fn summary<'a>(body: &'a Object) -> RequestSummary<'a> {
    let (web, tools): (Vec<_>, Vec<_>) = body.get("tools").items().partition(|tool| is_web_tool(*tool));
    let terms = |is_search| {
        web.iter().copied().find(|tool| is_web_search(*tool) == is_search).map(fields::read_search_options)
    };
    let (choice, system) = (body.get("tool_choice"), body.get("system"));
    let first_text = system.items().next().map_or(system, |block| block.get("text"));
    let has = |field: &str, key: &str| {
        memchr::memmem::find(body.get(field).raw().as_bytes(), key.as_bytes()).is_some()
    };
    let tools: Vec<_> = tools.into_iter().filter_map(fields::read_tool).collect();
    let has_deferred_tools =
        has("tools", r#""defer_loading""#) && tools.iter().any(|tool| tool.is_deferred());
    // With the service's own search no backend but that service would find a tool, so all are shown.
    let searches_tools = has_deferred_tools && !has("tools", r#""tool_search_tool_"#);
    RequestSummary {
        has_deferred_tools,
        searches_tools,
        model: body.get("model").text(),
        is_streamed: body.get("stream").is_true(),
        tools,
        tool_choice: fields::read_choice(choice),
        wants_one_call: choice.get("disable_parallel_tool_use").is_true(),
        format: fields::read_format(body.get("output_config").get("format").or(body.get("output_format"))),
        search: (!web.is_empty()).then(|| SearchRequest { search: terms(true), fetch: terms(false) }),
        max_tokens: fields::read_count(body.get("max_tokens")),
        wants_reasoning: fields::wants_reasoning([body.get("thinking").get("type")]),
        has_billing_line: first_text.word().starts_with(BILLING_LINE),
        ..RequestSummary::default()
    }
}

pub fn read<'a>(body: &'a Object) -> Request<'a> {
    let system = body.get("system").present().map(system);
    let builtin = |source: Json<'a>| BuiltinTool {
        name: source.get("type").word(),
        is_web: is_web_tool(source),
        source,
    };
    let is_builtin = |tool: &Json| is_web_tool(*tool) || fields::read_tool(*tool).is_none();
    let thinking = match fields::read_thinking(body.get("thinking").get("type")) {
        Some(Thinking::On) => {
            fields::read_thinking(body.get("output_config").get("effort")).or(Some(Thinking::On))
        }
        other => other,
    };
    let config = body.get("output_config");
    // Effort is carried as a level of thinking, and must not switch thinking on.
    let is_thinking = thinking.is_some_and(|thinking| thinking != Thinking::Off);
    let mut extras = fields::read_extras(body, &[KNOWN, SAMPLERS], &["mcp_servers", "container"]);
    extras.extend(fields::inner_extras(body.get("thinking"), &["type"]));
    extras
        .extend(fields::inner_extras(config, if is_thinking { &["format", "effort"] } else { &["format"] }));
    extras.extend(fields::format_extra(config.get("format").or(body.get("output_format"))));
    Request {
        summary: summary(body),
        messages: system.into_iter().chain(body.get("messages").items().map(message)).collect(),
        sampling: fields::subset(body, SAMPLERS),
        stop: fields::read_stop(body.get("stop_sequences")),
        thinking,
        builtin_tools: body.get("tools").items().filter(is_builtin).map(builtin).collect(),
        extras,
        source: Some(body),
        ..Request::default()
    }
}

/// The billing line becomes a part of its own, which can be left out.
fn system(content: Json) -> Message {
    let mut parts = fields::read_parts(content, read_block);
    if let Some(Part::Text(first)) = parts.first()
        && first.json().word().starts_with(BILLING_LINE)
    {
        let text = first.decoded().into_owned();
        let (rest, source) = match text.split_once('\n').filter(|(_, rest)| !rest.trim().is_empty()) {
            Some((_, rest)) => (Some(Part::from_text(rest)), Json::NULL),
            None => (None, first.source),
        };
        let line = Part::Opaque(Opaque { name: "billing line".into(), is_essential: false, source });
        parts.splice(..1, [line].into_iter().chain(rest));
    }
    Message::read(Role::System, parts, Json::NULL)
}

fn message(source: Json<'_>) -> Message<'_> {
    let [role, content] = source.pick(["role", "content"]);
    let mut web_input = Json::NULL;
    let mut parts = fields::read_parts(content, |kind, block| {
        let [id, name, input, call_id, content, is_error] =
            block.pick(["id", "name", "input", "tool_use_id", "content", "is_error"]);
        match kind {
            "tool_use" => Part::Call(PastCall {
                id: id.text(),
                name: name.text(),
                arguments: input.text_or_raw(),
                ..PastCall::default()
            }),
            "tool_result" => Part::Result(ToolResult {
                id: call_id.text(),
                content: fields::read_parts(content, read_block),
                is_error: is_error.is_true(),
                ..ToolResult::default()
            }),
            // The result that follows stands for both.
            "server_tool_use" if name.is("web_search") || name.is("web_fetch") => {
                web_input = input;
                fields::opaque(Json::NULL)
            }
            "web_search_tool_result" | "web_fetch_tool_result" => {
                Part::Search(search::read(web_input, content).into())
            }
            _ => read_block(kind, block),
        }
    });
    parts.retain(|part| !matches!(part, Part::Opaque(opaque) if opaque.source.is_null()));
    Message::read(fields::read_role(role), parts, source)
}

fn read_block<'a>(kind: &str, block: Json<'a>) -> Part<'a> {
    let [source, thinking, tool_name] = block.pick(["source", "thinking", "tool_name"]);
    let [source_type, media_type, data, url] = source.pick(["type", "media_type", "data", "url"]);
    match (kind, source_type.word()) {
        ("image", "base64") => Part::Image(Image {
            media_type: Some(media_type.text().into()),
            data: data.text(),
            detail: None,
            source: block,
        }),
        ("image", "url") => Part::Image(Image::from_url(url.text(), block)),
        ("document", "text") => document(block, data),
        ("document", "content") => document(block, source.get("content")),
        ("search_result", _) => document(block, block.get("content")),
        ("tool_reference", _) => {
            let mut name = Text::read(tool_name, block);
            name.kind = TextKind::ToolReference;
            Part::Text(name)
        }
        ("thinking", _) => Part::Reasoning(Text::read(thinking, block)),
        ("redacted_thinking", _) => {
            Part::Opaque(Opaque { name: block.get("type").text(), is_essential: false, source: block })
        }
        _ => fields::opaque(block),
    }
}

/// A document or search result as text, under what the block says about it.
fn document<'a>(block: Json<'a>, content: Json<'a>) -> Part<'a> {
    let parts = fields::read_parts(content, |_, inner| fields::opaque(inner));
    if !parts.iter().all(|part| matches!(part, Part::Text(_))) {
        return fields::opaque(block);
    }
    let mut lines = String::new();
    for (label, value) in
        ["Title", "Source", "Context"].into_iter().zip(block.pick(["title", "source", "context"]))
    {
        if !value.word().is_empty() {
            lines.extend([label, ": ", &value.text(), "\n"]);
        }
    }
    let gap = if lines.is_empty() { "" } else { "\n" };
    let mut text = Text::new(&[&lines, gap, &text_of(&parts)].concat());
    text.source = block;
    text.kind = TextKind::Document;
    Part::Text(text)
}
