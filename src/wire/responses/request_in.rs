//! Reads Responses requests.

use std::collections::{HashMap, HashSet};

use super::items;
use crate::conversation::{
    BuiltinTool, Extra, Message, Opaque, Part, PastCall, Request, RequestSummary, Role, SearchRequest, Text,
    Thinking, Tool, ToolKind, ToolResult,
};
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::fields::{self, is_input_item, is_web_search};

const KNOWN: &[&str] = &[
    "model",
    "input",
    "instructions",
    "stream",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "text",
    "max_output_tokens",
    "reasoning",
];
const SAMPLERS: &[&str] = &["temperature", "top_p"];
const STORED_HISTORY: [&str; 2] = ["previous_response_id", "conversation"];
const ESSENTIAL: &[&str] = &["previous_response_id", "conversation", "prompt", "background", "top_logprobs"];

pub fn summary<'a>(body: &'a Object) -> RequestSummary<'a> {
    let mut tools: Vec<_> = body.get("tools").items().flat_map(|entry| read_tools(entry, entry)).collect();
    let (mut has_special_calls, mut reference) = (false, None);
    for item in body.get("input").items() {
        let [kind, namespace, listed] = item.pick(["type", "namespace", "tools"]);
        if matches!(kind.word(), "" | "item_reference") && referenced_item(item).is_some() {
            reference = Some("item_reference");
        }
        has_special_calls |= !namespace.is_null()
            || matches!(kind.word(), "custom_tool_call" | "tool_search_call" | "additional_tools");
        if !listed.is_null() && is_input_item(item) {
            tools.extend(listed.items().flat_map(|entry| read_tools(entry, item)));
        }
    }
    let shared_name = shared_name(&tools);
    if has_special_calls {
        // Each search may list a tool again.
        let mut seen = HashSet::new();
        tools.retain(|tool| seen.insert((tool.function_name().into_owned(), tool.name.clone())));
    }
    let searches =
        body.get("tools").items().filter(|tool| is_web_search(*tool)).map(fields::read_search_options);
    RequestSummary {
        model: body.get("model").text(),
        is_streamed: body.get("stream").is_true(),
        tool_choice: fields::read_choice(body.get("tool_choice")).resolved(&tools),
        searches_tools: tools.iter().any(|tool| tool.kind == ToolKind::ToolSearch),
        tools,
        shared_name,
        wants_reasoning: fields::wants_reasoning(body.get("reasoning").pick(["effort", "summary"])),
        wants_one_call: body.get("parallel_tool_calls").is_false(),
        format: fields::read_format(body.get("text").get("format")),
        // Of several, the first that forbids live pages wins.
        search: searches
            .min_by_key(|terms| !terms.is_offline)
            .map(|terms| SearchRequest { search: Some(terms), fetch: None }),
        max_tokens: fields::read_count(body.get("max_output_tokens")),
        has_special_calls,
        stored_history: STORED_HISTORY
            .into_iter()
            .find(|key| !fields::says_nothing(body.get(key)))
            .or(reference),
        ..RequestSummary::default()
    }
}

/// The id that this item of the input stands for, if it is only a reference. Such an item may lack its type.
pub fn referenced_item(item: Json) -> Option<Json> {
    let [kind, id, role] = item.pick(["type", "id", "role"]);
    (id.is_string() && (kind.is("item_reference") || kind.or(role).is_null())).then_some(id)
}

fn shared_name(tools: &[Tool]) -> Option<String> {
    tools.iter().find(|tool| tool.is_special())?;
    let mut seen = HashMap::new();
    let differ = |one: &Tool, other: &Tool| {
        (&one.name, one.kind, &one.namespace) != (&other.name, other.kind, &other.namespace)
    };
    let mut tools = tools.iter();
    let second =
        tools.find(|tool| seen.insert(tool.function_name(), *tool).is_some_and(|first| differ(first, tool)));
    second.map(|tool| tool.function_name().into_owned())
}

/// The tools of one entry in a list. `source` is what declares them.
fn read_tools<'a>(entry: Json<'a>, source: Json<'a>) -> Vec<Tool<'a>> {
    let [kind, name, members] = entry.pick(["type", "name", "tools"]);
    if !kind.is("namespace") {
        return fields::read_tool(entry).map(|tool| Tool { source, ..tool }).into_iter().collect();
    }
    // Each tool has a copy, so a name that is far too long for any backend is not even decoded.
    let namespace = if name.raw().len() > 1024 { name.word().into() } else { name.text() };
    let members = members.items().filter_map(fields::read_tool);
    members.map(|member| Tool { namespace: Some(namespace.clone()), source, ..member }).collect()
}

pub fn read<'a>(body: &'a Object) -> Request<'a> {
    let said = |role, text: Json<'a>| Message::read(role, fields::read_openai_parts(text), Json::NULL);
    let instructions = body.get("instructions").present().map(|text| said(Role::System, text));
    let input = body.get("input");
    let question = input.is_string().then(|| Message { is_intact: false, ..said(Role::User, input) });
    let builtin = |source: Json<'a>| BuiltinTool {
        name: source.get("type").word(),
        is_web: is_web_search(source),
        source,
    };
    let [effort, reasoning_summary] = body.get("reasoning").pick(["effort", "summary"]);
    Request {
        summary: summary(body),
        messages: instructions.into_iter().chain(question).chain(input.items().map(item)).collect(),
        sampling: fields::subset(body, SAMPLERS),
        thinking: fields::read_thinking(effort).or(reasoning_summary.present().map(|_| Thinking::On)),
        builtin_tools: body
            .get("tools")
            .items()
            .filter(|tool| read_tools(*tool, *tool).is_empty())
            .map(builtin)
            .collect(),
        extras: extras(body),
        source: Some(body),
        ..Request::default()
    }
}

fn extras<'a>(body: &'a Object) -> Vec<Extra<'a>> {
    let mut extras = fields::read_extras(body, &[KNOWN, SAMPLERS], ESSENTIAL);
    extras.extend(fields::inner_extras(body.get("text"), &["format"]));
    extras.extend(fields::inner_extras(body.get("reasoning"), &["effort", "summary"]));
    extras.extend(fields::format_extra(body.get("text").get("format")));

    let is_described =
        |entry: Json| entry.get("type").is("namespace") && !fields::says_nothing(entry.get("description"));
    let mut has_description = body.get("tools").items().any(is_described);
    let mut has_hidden_reasoning = false;
    for item in body.get("input").items() {
        let [tools, encrypted] = item.pick(["tools", "encrypted_content"]);
        has_description |= tools.items().any(is_described);
        has_hidden_reasoning |= !fields::says_nothing(encrypted) && past_reasoning(item).is_empty();
    }
    // Carried, it would be repeated in each of the namespace's tools.
    extras.extend(has_description.then_some(Extra::minor("namespace.description")));
    extras.extend(has_hidden_reasoning.then_some(Extra::minor("encrypted_content")));
    extras
}

/// The text of a reasoning item, with each of its parts as a paragraph.
fn past_reasoning(item: Json) -> String {
    let [content, summary] = item.pick(["content", "summary"]);
    let parts = if content.items().next().is_some() { content } else { summary };
    let texts = parts.items().map(|part| part.get("text").text()).filter(|text| !text.is_empty());
    texts.collect::<Vec<_>>().join("\n\n")
}

fn item(source: Json) -> Message {
    let keys =
        ["type", "role", "content", "call_id", "name", "namespace", "arguments", "input", "output", "tools"];
    let [kind, role, content, id, name, namespace, arguments, input, output, tools] = source.pick(keys);
    let call = |kind, name, arguments| {
        Part::Call(PastCall {
            id: id.text(),
            name,
            namespace: namespace.present().map(Json::text),
            kind,
            arguments,
        })
    };
    let result = |content| Part::Result(ToolResult { id: id.text(), content, ..ToolResult::default() });
    let (role, part) = match kind.word() {
        "message" | "" if !role.is_null() => {
            return Message::read(fields::read_role(role), fields::read_openai_parts(content), source);
        }
        "additional_tools" => return Message::read(Role::Other, Vec::new(), source),
        "function_call" => (Role::Assistant, call(ToolKind::Function, name.text(), arguments.text_or_raw())),
        "custom_tool_call" => (
            Role::Assistant,
            call(ToolKind::Custom, name.text(), object! { "input": input }.into_text().into()),
        ),
        "tool_search_call" => {
            (Role::Assistant, call(ToolKind::ToolSearch, "tool_search".into(), arguments.text_or_raw()))
        }
        "function_call_output" | "custom_tool_call_output" => {
            (Role::Tool, result(fields::read_openai_parts(output)))
        }
        "tool_search_output" => {
            let found = tools.items().flat_map(|entry| read_tools(entry, entry));
            let names = array(found.map(|tool| Raw::from(&*tool.function_name())));
            (Role::Tool, result(vec![Part::from_text(&object! { "tools": names }.into_text())]))
        }
        "web_search_call" => (Role::Assistant, Part::Search(items::read_search(source).into())),
        "reasoning" => {
            let mut text = Text::new(&past_reasoning(source));
            text.source = source;
            (Role::Other, Part::Reasoning(text))
        }
        _ => {
            let name = if kind.is_null() { "item_reference".into() } else { kind.text() };
            (Role::Other, Part::Opaque(Opaque { name, is_essential: true, source }))
        }
    };
    Message::read(role, vec![part], source)
}
