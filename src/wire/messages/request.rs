//! Messages requests.

use super::blocks;
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::event::arguments_object;
use crate::wire::history::content;
use crate::wire::{
    Choice, Declaration, Edit, Format, Message, Part, PastCall, PastResult, Role, SearchRequest, Terms, View,
};

/// Reading pages is a built-in tool of its own here.
fn is_web_tool(tool: Json) -> bool {
    SearchRequest::is_tool(tool) || tool.get("type").word().starts_with("web_fetch")
}

pub fn view<'a>(request: &'a Object) -> View<'a> {
    let (web, tools): (Vec<_>, Vec<_>) = request.get("tools").items().partition(|tool| is_web_tool(*tool));
    let choice = request.get("tool_choice");
    let terms = |is_search| {
        web.iter().copied().find(|tool| SearchRequest::is_tool(*tool) == is_search).map(Terms::read)
    };
    View {
        model: request.get("model").text(),
        is_streamed: request.get("stream").is_true(),
        tools: tools.into_iter().filter_map(Declaration::read).collect(),
        choice: Choice::read(choice),
        wants_one_call: choice.get("disable_parallel_tool_use").is_true(),
        format: Format::read(request.get("output_config").get("format").or(request.get("output_format"))),
        search: (!web.is_empty()).then(|| SearchRequest { search: terms(true), fetch: terms(false) }),
        max_tokens: request.get("max_tokens").number(),
        ..View::default()
    }
}

pub fn history<'a>(request: &'a Object) -> Vec<Message<'a>> {
    let system = request
        .get("system")
        .present()
        .map(|text| Message::given(Role::System, Part::read_plain(text), Json::NULL));
    system.into_iter().chain(request.get("messages").items().map(message)).collect()
}

fn message(source: Json<'_>) -> Message<'_> {
    let [role, content] = source.pick(["role", "content"]);
    let mut web_input = Json::NULL;
    let mut parts = Part::read_all(content, |kind, block| {
        let [id, name, input, call_id, content, is_error] =
            block.pick(["id", "name", "input", "tool_use_id", "content", "is_error"]);
        match kind {
            "tool_use" => Part::Call(PastCall {
                id: id.text(),
                name: name.text(),
                arguments: input.text_or_raw(),
                is_exotic: false,
            }),
            "tool_result" => Part::Result(PastResult {
                id: call_id.text(),
                content: Part::read_plain(content),
                is_error: is_error.is_true(),
                ..PastResult::default()
            }),
            // The result that follows stands for both.
            "server_tool_use" if name.is("web_search") || name.is("web_fetch") => {
                web_input = input;
                Part::Other(Json::NULL)
            }
            "web_search_tool_result" | "web_fetch_tool_result" => {
                Part::Search(blocks::read_search(web_input, content).into())
            }
            "thinking" | "redacted_thinking" => Part::Thought(block),
            _ => Part::Other(block),
        }
    });
    parts.retain(|part| !matches!(part, Part::Other(block) if block.is_null()));
    Message::given(Role::read(role), parts, source)
}

pub fn rewrite(request: &Object, edit: &Edit) -> String {
    let mut request =
        edit.tools(request.clone(), is_web_tool, |tool| tool.object("input_schema").to_string());
    let mut history = edit.history;
    if let Some((system, rest)) =
        history.split_first().filter(|(first, _)| first.role == Role::System && first.source.is_null())
    {
        history = rest;
        request = request.maybe("system", (!system.is_intact).then(|| content(&system.parts, "text")));
    }
    // All results of one turn must share a message.
    let runs = history.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool);
    request.with("messages", array(runs.map(write))).to_string()
}

fn write<'a>(run: &[Message<'a>]) -> Raw<'a> {
    let message = &run[0];
    if message.is_intact {
        return message.source.into();
    }
    let block = |part: &Part<'a>| match part {
        Part::Call(call) => {
            let block = object! { "type": "tool_use", "id": &*call.id, "name": &*call.name };
            Some(Raw::from(block.with("input", arguments_object(&call.arguments))))
        }
        Part::Result(result) => {
            let block =
                object! { "type": "tool_result", "tool_use_id": &*result.id, "content": &*result.text() };
            Some(block.maybe("is_error", result.is_error.then_some(true)).into())
        }
        other => other.block("text"),
    };
    let has_tools = message.calls().next().is_some() || message.results().next().is_some();
    let content = if has_tools {
        array(run.iter().flat_map(|message| &message.parts).filter_map(block))
    } else {
        content(&message.parts, "text")
    };
    let role = if message.role == Role::Tool { Role::User } else { message.role };
    message.base().with("role", role.name()).with("content", content).into()
}
