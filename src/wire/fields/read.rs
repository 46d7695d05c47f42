//! Reads the fields that several wires share.

use crate::conversation::{
    Extra, Format, Image, Opaque, Part, Role, SearchOptions, Text, Thinking, Tool, ToolChoice,
    ToolChoiceMode, ToolKind,
};
use crate::json::{Json, Object};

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
    let tool =
        |name, kind, fields| Some(Tool { name, namespace: None, kind, fields, source, is_stub: false });
    // This is the usual spelling, and finding it walks over no schema.
    let function = source.enter("function").unwrap_or_default();
    let name = function.get("name");
    if name.is_string() {
        return tool(name.text(), ToolKind::Function, function);
    }
    let [kind, name, custom, execution] = source.pick(["type", "name", "custom", "execution"]);
    if custom.get("name").is_string() {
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
