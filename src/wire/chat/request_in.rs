//! Reads chat requests. Ollama's are close enough to share the reading of messages.

use super::common::{LOCAL_SAMPLERS, OPENAI_SAMPLERS};
use crate::conversation::{
    BuiltinTool, Extra, Image, Message, Part, PastCall, Request, RequestSummary, Role, SearchRequest, Text,
    ToolKind, ToolResult,
};
use crate::json::{Json, Object, object};
use crate::wire::fields::{self, read_tool};

const KNOWN: &[&str] = &[
    "model",
    "messages",
    "stream",
    "stream_options",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "functions",
    "function_call",
    "n",
    "response_format",
    "web_search_options",
    "max_tokens",
    "max_completion_tokens",
    "stop",
    "reasoning_effort",
];
const MESSAGE_KEYS: [&str; 11] = [
    "role",
    "content",
    "tool_calls",
    "function_call",
    "tool_call_id",
    "name",
    "tool_name",
    "images",
    "reasoning_content",
    "reasoning",
    "thinking",
];

pub fn summary<'a>(body: &'a Object) -> RequestSummary<'a> {
    let mut tools: Vec<_> = body.get("tools").items().filter_map(read_tool).collect();
    let is_legacy = tools.is_empty() && body.get("functions").items().next().is_some();
    if is_legacy {
        tools = body.get("functions").items().filter_map(read_tool).collect();
    }
    let search = |options| SearchRequest { search: Some(fields::read_search_options(options)), fetch: None };
    RequestSummary {
        model: body.get("model").text(),
        is_streamed: body.get("stream").is_true(),
        tools,
        tool_choice: fields::read_choice(body.get(if is_legacy { "function_call" } else { "tool_choice" })),
        wants_one_call: is_legacy || body.get("parallel_tool_calls").is_false(),
        extra_choices: fields::read_count(body.get("n")).unwrap_or(1).saturating_sub(1),
        format: fields::read_format(body.get("response_format")),
        search: body.get("web_search_options").present().map(search),
        max_tokens: fields::read_count(body.get("max_completion_tokens").or(body.get("max_tokens"))),
        is_legacy,
        wants_reasoning: wants_reasoning(body),
        wants_usage: body.get("stream_options").get("include_usage").is_true(),
        ..RequestSummary::default()
    }
}

/// Each server that speaks this wire has a switch of its own.
fn wants_reasoning(body: &Object) -> Option<bool> {
    let own = ["reasoning_effort", "include_reasoning", "enable_thinking", "think"].map(|key| body.get(key));
    let routers = body.get("reasoning").pick(["enabled", "effort", "max_tokens"]);
    let templates = body.get("chat_template_kwargs").pick(["enable_thinking", "thinking"]);
    fields::wants_reasoning(
        templates.into_iter().chain(own).chain(routers).chain([body.get("thinking").get("type")]),
    )
}

pub fn read<'a>(body: &'a Object) -> Request<'a> {
    let summary = summary(body);
    let mut extras =
        fields::read_extras(body, &[KNOWN, OPENAI_SAMPLERS, LOCAL_SAMPLERS], &["logprobs", "audio"]);
    extras.extend((summary.extra_choices > 0).then_some(Extra { name: "n", is_essential: true }));
    extras.extend(fields::format_extra(body.get("response_format")));
    let (messages, names): (Vec<_>, Vec<_>) = messages_and_names(body).unzip();
    // A result's name is its tool's, which is carried.
    let is_named = |(one, name): (&Message, Json)| one.role != Role::Tool && !fields::says_nothing(name);
    extras.extend(messages.iter().zip(names).any(is_named).then_some(Extra::minor("message.name")));
    let search = BuiltinTool { name: "web_search_options", is_web: true, source: Json::NULL };
    Request {
        messages,
        sampling: fields::subset(body, &[OPENAI_SAMPLERS, LOCAL_SAMPLERS].concat()),
        stop: fields::read_stop(body.get("stop")),
        thinking: fields::read_thinking(body.get("reasoning_effort")),
        builtin_tools: summary.search.is_some().then_some(search).into_iter().collect(),
        extras,
        summary,
        source: Some(body),
        ..Request::default()
    }
}

pub fn messages<'a>(body: &'a Object) -> Vec<Message<'a>> {
    messages_and_names(body).map(|(message, _)| message).collect()
}

fn messages_and_names<'a>(body: &'a Object) -> impl Iterator<Item = (Message<'a>, Json<'a>)> {
    let items = body.get("messages").items_with(|members| members.pick(MESSAGE_KEYS));
    items.map(|(source, values)| message_and_name(source, values))
}

fn message_and_name<'a>(source: Json<'a>, values: [Json<'a>; MESSAGE_KEYS.len()]) -> (Message<'a>, Json<'a>) {
    let [
        role,
        content,
        calls,
        legacy_call,
        id,
        name,
        tool_name,
        images,
        reasoning,
        other_reasoning,
        thinking,
    ] = values;
    let role = fields::read_role(role);
    let mut parts = fields::read_openai_parts(content);
    parts.extend(images.items().map(bare_image));
    if role == Role::Tool {
        let result =
            ToolResult { id: id.text(), name: tool_name.or(name).text(), content: parts, is_error: false };
        parts = vec![Part::Result(result)];
    }
    if let Some(text) =
        [reasoning, other_reasoning, thinking].into_iter().find(|text| !text.word().is_empty())
    {
        parts.insert(0, Part::Reasoning(Text::read(text, Json::NULL)));
    }
    parts.extend(calls.items().chain(legacy_call.present()).map(past_call));
    (Message::read(role, parts, source), name)
}

/// Ollama's images are base64 with no type, which their first bytes show.
fn bare_image(source: Json) -> Part {
    let data = source.text();
    if data.starts_with("data:") {
        return Part::Image(Image::from_url(data, Json::NULL));
    }
    let starts = [("/9j/", "image/jpeg"), ("R0lG", "image/gif"), ("UklG", "image/webp")];
    let media_type =
        starts.into_iter().find(|(start, _)| data.starts_with(start)).map_or("image/png", |(_, name)| name);
    Part::Image(Image { media_type: Some(media_type.into()), data, detail: None, source: Json::NULL })
}

fn past_call(call: Json) -> Part {
    let [id, function, custom] = call.pick(["id", "function", "custom"]);
    let [name, arguments, input] = function.or(custom).or(call).pick(["name", "arguments", "input"]);
    let (kind, arguments) = if function.is_null() && !custom.is_null() {
        (ToolKind::Custom, object! { "input": input }.to_string().into())
    } else {
        (ToolKind::Function, arguments.text_or_raw())
    };
    Part::Call(PastCall { id: id.text(), name: name.text(), namespace: None, kind, arguments })
}
