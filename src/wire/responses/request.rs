//! Responses requests.

use super::items;
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::request::full_name;
use crate::wire::{
    Choice, Declaration, Edit, Format, Message, Part, PastCall, PastResult, Role, SearchRequest, Terms, View,
};

/// The input items that declare more tools, or look for some.
const TOOL_ITEMS: [&str; 3] = ["additional_tools", "tool_search_output", "tool_search_call"];

pub fn view<'a>(request: &'a Object) -> View<'a> {
    let is_list = |[kind, _]: &[Json; 2]| TOOL_ITEMS.contains(&kind.word());
    let later = request.get("input").items().map(|item| item.pick(["type", "tools"])).filter(is_list);
    let tools = request.get("tools").items().chain(later.flat_map(|[_, tools]| tools.items()));
    View {
        model: request.get("model").text(),
        is_streamed: request.get("stream").is_true(),
        tools: tools.flat_map(declarations).collect(),
        choice: Choice::read(request.get("tool_choice")),
        wants_one_call: request.get("parallel_tool_calls").is_false(),
        format: Format::read(request.get("text").get("format")),
        search: request
            .get("tools")
            .items()
            .filter(|tool| SearchRequest::is_tool(*tool))
            // Of several, the first that forbids live pages wins.
            .min_by_key(|tool| !Terms::read(*tool).is_offline)
            .map(SearchRequest::read),
        max_tokens: request.get("max_output_tokens").number(),
        ..View::default()
    }
}

fn declarations(tool: Json) -> Vec<Declaration> {
    let [kind, name, members] = tool.pick(["type", "name", "tools"]);
    if !kind.is("namespace") {
        return Declaration::read(tool).into_iter().collect();
    }
    let members = members.items().filter_map(Declaration::read);
    members.map(|member| Declaration { namespace: Some(name.text()), ..member }).collect()
}

pub fn history<'a>(request: &'a Object) -> Vec<Message<'a>> {
    let said = |role, text: Json<'a>| Message::given(role, Part::read_plain(text), Json::NULL);
    let instructions = request.get("instructions").present().map(|text| said(Role::System, text));
    let input = request.get("input");
    let question = input.is_string().then(|| Message { is_intact: false, ..said(Role::User, input) });
    instructions.into_iter().chain(question).chain(input.items().map(item)).collect()
}

fn item(source: Json) -> Message {
    let keys = ["type", "role", "content", "call_id", "name", "namespace", "arguments", "input", "output"];
    let [kind, role, content, id, name, namespace, arguments, input, output] = source.pick(keys);
    let call = |arguments, is_custom: bool| {
        let (name, is_exotic) =
            (full_name(&namespace.text(), name.text()), is_custom || !namespace.is_null());
        Part::Call(PastCall { id: id.text(), name, arguments, is_exotic })
    };
    let (role, part) = match kind.word() {
        "message" | "" if !role.is_null() => {
            return Message::given(Role::read(role), Part::read_plain(content), source);
        }
        "function_call" => (Role::Assistant, call(arguments.text_or_raw(), false)),
        "custom_tool_call" => (Role::Assistant, call(PastCall::free_text(input), true)),
        "function_call_output" | "custom_tool_call_output" => (
            Role::Tool,
            Part::Result(PastResult {
                id: id.text(),
                content: Part::read_plain(output),
                ..PastResult::default()
            }),
        ),
        "web_search_call" => (Role::Assistant, Part::Search(items::read_search(source).into())),
        kind if kind == "reasoning" || TOOL_ITEMS.contains(&kind) => (Role::Other, Part::Thought(source)),
        _ => (Role::Other, Part::Other(source)),
    };
    Message::given(role, vec![part], source)
}

pub fn rewrite(request: &Object, edit: &Edit) -> String {
    let function = |tool: &Declaration| tool.object("parameters").with("type", "function").to_string();
    let format = edit
        .format
        .and_then(Format::schema)
        .map(|schema| object! { "type": "json_schema", "name": "reply", "schema": schema });
    let text = format.map(|format| Object::of(request.get("text")).with("format", format));
    let mut request = edit.tools(request.clone(), SearchRequest::is_tool, function).maybe("text", text);
    let mut history = edit.history;
    if let Some((system, rest)) =
        history.split_first().filter(|(first, _)| first.role == Role::System && first.source.is_null())
    {
        history = rest;
        request = request.maybe("instructions", (!system.is_intact).then(|| Raw::from(&*system.text())));
    }
    let declares_tools = |message: &Message| TOOL_ITEMS.contains(&message.source.get("type").word());
    let kept = history
        .iter()
        .filter(|message| edit.offer.is_some() || message.role != Role::Other || !declares_tools(message));
    request.with("input", array(kept.flat_map(write))).to_string()
}

fn write<'a>(message: &Message<'a>) -> Vec<Raw<'a>> {
    if message.is_intact {
        return vec![message.source.into()];
    }
    let kind = if message.role == Role::Assistant { "output_text" } else { "input_text" };
    let content: Vec<_> = message.parts.iter().filter_map(|part| part.block(kind)).collect();
    let base = if message.source.get("role").is_null() {
        object! { "role": message.role.name() }
    } else {
        message.base()
    };
    let said = (!content.is_empty()).then(|| base.with("type", "message").with("content", array(content)));
    let calls = message.calls().map(|call| {
        object! { "type": "function_call", "call_id": &*call.id, "name": &*call.name, "arguments": &*call.arguments }
    });
    let results = message
        .results()
        .map(|result| object! { "type": "function_call_output", "call_id": &*result.id, "output": &*result.text() });
    said.into_iter().chain(calls).chain(results).map(Raw::from).collect()
}
