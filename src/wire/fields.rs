//! The fields that several wires spell alike.

use std::collections::HashSet;

use crate::conversation::{
    Extra, Format, Image, Message, Opaque, Part, Request, Role, Search, SearchOptions, Text, Thinking, Tool,
    ToolChoice, ToolChoiceMode, ToolKind,
};
use crate::json::{Json, Object, Raw, array, object};

/// The fields with which local servers hold a reply to a grammar.
const CONSTRAINTS: &[&str] = &[
    "grammar",
    "json_schema",
    "guided_json",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "structured_outputs",
    "regex",
    "ebnf",
];

/// Reads a tool in any wire's spelling. One that the service runs has no name, and gives `None`.
pub fn read_tool(source: Json<'_>) -> Option<Tool<'_>> {
    let tool = |name, kind, fields| Some(Tool { name, namespace: None, kind, fields, source });
    let named = |fields: Json<'_>| fields.get("name").is_string();
    // This is the usual spelling, and finding it walks over no schema.
    if let Some(fields) = source.enter("function").filter(|fields| named(*fields)) {
        return tool(fields.get("name").text(), ToolKind::Function, fields);
    }
    let [kind, name, custom, execution] = source.pick(["type", "name", "custom", "execution"]);
    if named(custom) {
        return tool(custom.get("name").text(), ToolKind::Custom, custom);
    }
    let kind = match kind.word() {
        "tool_search" if execution.is("client") => return tool(kind.text(), ToolKind::ToolSearch, source),
        _ if !name.is_string() => return None,
        "" | "function" => ToolKind::Function,
        // Anthropic calls an ordinary tool "custom".
        _ if !Tool::schema_in(source).is_null() => ToolKind::Function,
        "custom" => ToolKind::Custom,
        _ => ToolKind::Vendor,
    };
    tool(name.text(), kind, source)
}

/// Reads `tool_choice` in any wire's spelling.
pub fn read_choice(choice: Json) -> ToolChoice {
    let need = |word: Json| match word.word() {
        "none" => ToolChoiceMode::None,
        "required" | "any" => ToolChoiceMode::Required,
        _ => ToolChoiceMode::Auto,
    };
    let name = |entry: Json| match read_tool(entry) {
        Some(tool) => {
            let namespace = entry.get("namespace").present().map(Json::text);
            Some(Tool { namespace, ..tool }.function_name().into_owned())
        }
        None => is_web_search(entry).then(|| "web_search".to_owned()),
    };
    let [kind, listed] = choice.pick(["type", "allowed_tools"]);
    if kind.is("allowed_tools") {
        let [mode, tools] = listed.or(choice).pick(["mode", "tools"]);
        return ToolChoice { mode: need(mode), only: Some(tools.items().filter_map(name).collect()) };
    }
    match name(choice) {
        Some(name) => ToolChoice { mode: ToolChoiceMode::Required, only: Some(vec![name]) },
        None => ToolChoice { mode: need(kind.or(choice)), only: None },
    }
}

/// Whether this entry of `tools` is the built-in search, under any of its dated names.
pub fn is_web_search(tool: Json) -> bool {
    tool.get("type").word().starts_with("web_search")
}

pub fn read_search_options(tool: Json) -> SearchOptions {
    let keys = ["allowed_domains", "blocked_domains", "excluded_domains"];
    let [allowed, blocked, excluded] = tool.get("filters").or(tool).pick(keys);
    SearchOptions {
        allowed_domains: allowed.texts(),
        blocked_domains: blocked.or(excluded).texts(),
        max_uses: tool.get("max_uses").number(),
        is_offline: tool.get("external_web_access").is_false(),
    }
}

/// Reads the `{"type": …}` object that OpenAI's and Anthropic's wires share.
pub fn read_format(format: Json) -> Option<Format> {
    let [kind, nested] = format.pick(["type", "json_schema"]);
    let [schema, name, strict] = nested.or(format).pick(["schema", "name", "strict"]);
    let format = if schema.is_null() { Format::Json } else { Format::Schema { schema, name, strict } };
    kind.word().starts_with("json").then_some(format)
}

/// Reads a switch or a level of effort.
pub fn read_thinking(effort: Json) -> Option<Thinking> {
    Some(match effort.present()?.text_or_raw().as_ref() {
        "false" | "none" | "disabled" => Thinking::Off,
        "minimal" | "low" => Thinking::Low,
        "medium" => Thinking::Medium,
        "high" | "xhigh" | "max" => Thinking::High,
        _ => Thinking::On,
    })
}

/// What the first of these switches that is given says.
pub fn wants_reasoning<'a>(switches: impl IntoIterator<Item = Json<'a>>) -> Option<bool> {
    switches.into_iter().find_map(read_thinking).map(|thinking| thinking != Thinking::Off)
}

/// Reads a count, which some clients write as `100.0`.
pub fn read_count(count: Json) -> Option<u64> {
    let float = || count.raw().parse::<f64>().ok().filter(|count| *count >= 0.0);
    count.number().or_else(|| float().map(|count| count as u64))
}

pub fn read_stop(stop: Json) -> Vec<Json> {
    if stop.is_string() { vec![stop] } else { stop.items().collect() }
}

pub fn read_role(role: Json) -> Role {
    let is_any = |names: &[&str]| names.iter().any(|name| role.word().eq_ignore_ascii_case(name));
    if is_any(&["assistant"]) {
        Role::Assistant
    } else if is_any(&["tool", "function"]) {
        Role::Tool
    } else if is_any(&["system", "developer"]) {
        Role::System
    } else {
        Role::User
    }
}

/// Reads content that is a string or a list of blocks. `other` reads a block that is not text.
pub fn read_parts<'a>(content: Json<'a>, mut other: impl FnMut(&str, Json<'a>) -> Part<'a>) -> Vec<Part<'a>> {
    if !content.is_array() {
        return content.present().map(|text| Part::Text(Text::read(text, Json::NULL))).into_iter().collect();
    }
    let part = |block: Json<'a>| match block.pick(["type", "text"]) {
        [kind, text] if text.is_string() && (kind.is_null() || kind.word().ends_with("text")) => {
            Part::Text(Text::read(text, block))
        }
        // A list of plain values is data, such as a tool may return.
        [kind, _] if kind.is_null() => Part::Text(Text::read(block, Json::NULL)),
        [kind, _] => other(kind.word(), block),
    };
    content.items().map(part).collect()
}

/// Reads the content of either of OpenAI's wires.
pub fn read_openai_parts<'a>(content: Json<'a>) -> Vec<Part<'a>> {
    read_parts(content, |kind, block| {
        let [image, detail, refusal] = block.pick(["image_url", "detail", "refusal"]);
        match (kind, image.get("url").or(image)) {
            ("image_url" | "input_image", url) if url.is_string() => {
                let detail = match image.get("detail").or(detail).word() {
                    "low" => Some("low"),
                    // Chat has nothing above `high`.
                    "high" | "original" => Some("high"),
                    _ => None,
                };
                Part::Image(Image { detail, ..Image::from_url(url.text(), block) })
            }
            ("refusal", _) => Part::Text(Text::read(refusal, block)),
            _ => opaque(block),
        }
    })
}

/// A block that no other wire can carry, and that the answer depends on.
pub fn opaque(block: Json) -> Part {
    Part::Opaque(Opaque { name: block.get("type").text(), is_essential: true, source: block })
}

/// The members of `body` that are among `keys`.
pub fn subset<'a>(body: &'a Object, keys: &[&'a str]) -> Object<'a> {
    keys.iter().fold(Object::default(), |subset, key| subset.maybe(key, body.get(key).present()))
}

/// The fields that say something and are not `known`.
pub fn read_extras<'a>(body: &'a Object, known: &[&[&str]], essential: &[&str]) -> Vec<Extra<'a>> {
    let is_known = |name: &str| known.iter().copied().flatten().any(|key| key.eq_ignore_ascii_case(name));
    let extras = body.members().filter(|(name, value)| !is_known(name) && !says_nothing(*value));
    let is_essential = |name| essential.contains(&name) || CONSTRAINTS.contains(&name);
    extras.map(|(name, _)| Extra { name, is_essential: is_essential(name) }).collect()
}

/// The same for the members of one field.
pub fn inner_extras<'a>(field: Json<'a>, known: &[&str]) -> Vec<Extra<'a>> {
    let extras = field.members().filter(|(name, value)| !known.contains(name) && !says_nothing(*value));
    extras.map(|(name, _)| Extra::minor(name)).collect()
}

/// What [`read_format`] does not read.
pub fn format_extra(format: Json) -> Option<Extra<'static>> {
    let description = format.get("json_schema").or(format).get("description");
    (!says_nothing(description)).then_some(Extra::minor("format.description"))
}

pub fn says_nothing(value: Json) -> bool {
    matches!(value.raw(), "null" | "false" | "0" | "\"\"" | "[]" | "{}")
}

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
            Raw(format!("\"{}\"", texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\\n"))
                .into())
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
