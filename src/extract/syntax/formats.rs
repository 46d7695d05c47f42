//! Every spelling of a call and of a result. A new format is a row here.
//!
//! A row is a shape: its `~` stands for any vendor's prefix, so a row with a prefix of its own differs in more than that.
//! Markers are written in the notation of [`marker`](super::marker). Several rows may share an
//! opener: the first whose reader recognises what follows is the format.

use std::sync::LazyLock;

use super::channels;
use super::cursor::{Cursor, Read};
use super::dialects::{self, Dialect};
use super::disclaimer;
use super::headers::{HARMONY_WORDS, Header};
use super::marker::{self, Index};
use super::vendor::{self, Prefixes};

pub struct Format {
    /// The name in logs and metrics.
    pub name: &'static str,
    pub form: Form,
    pub opener: Opener,
    pub reader: Reader,
    /// Empty for a format that has none.
    pub closer: &'static str,
}

/// The vendors whose spelling of a shape has a name of its own in the log: the vendor, the shape's name, and that name.
const OWN_NAMES: [(&str, &str, &str); 2] = [("dsml", "invoke", "dsml"), ("longcat", "hermes", "longcat")];

impl Format {
    /// The name of the block that `text` starts with. Any other prefix is counted under its shape.
    pub fn name_at(&self, text: &str) -> &'static str {
        let prefix = marker::prefix(text.as_bytes(), self.opener.marker()).unwrap_or_default();
        let own =
            OWN_NAMES.iter().find(|(name, shape, _)| *shape == self.name && vendor::is_named(prefix, name));
        own.map_or(self.name, |(.., name)| name)
    }

    /// Whether the block that `text` starts with has a prefix that no model is known to write.
    pub fn has_new_vendor(&self, text: &str) -> bool {
        marker::has_new_vendor(text.as_bytes(), self.opener.marker())
    }

    /// Whether a `]` after a payload starts the next tag, and so is no bracket too many.
    pub fn tags_start_with_bracket(&self) -> bool {
        self.closer.starts_with(']')
    }
}

/// How plainly a call is marked as one. The weaker the mark, the more its place must show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// A call anywhere outside quoting.
    Tagged,
    /// A call when it names a declared tool, and starts a line or ends the reply in its own closer.
    OpenerMissing,
    /// A call when it starts a line, names a declared tool, and nothing but such calls follows.
    Untagged,
    /// As above, when nothing but such calls comes before it either.
    WholeReply,
    /// No call, unless a closer after it shows that its opener is missing.
    BeforeCloser,
}

#[derive(Clone, Copy)]
pub enum Opener {
    /// A marker before the payload.
    Before(&'static str),
    /// The payload's own first characters.
    Within(&'static str),
    /// A declared tool's name, which starts the payload.
    Name,
}

impl Opener {
    pub fn marker(self) -> &'static str {
        match self {
            Self::Before(marker) | Self::Within(marker) => marker,
            Self::Name => "",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Reader {
    /// `{"name": …, "arguments": …}`, or a list of them.
    Json,
    /// `[{"NAME": ARGUMENTS}]`.
    KeyedJson,
    /// A name in plain text, then the arguments as JSON.
    Header(Header),
    /// One tag per parameter.
    Xml(&'static Dialect),
    /// Nested tags named after the parameters.
    Elements,
    /// `[name(key=value)]`.
    Pythonic,
    /// `call:name{key:value}`.
    Gemma,
    /// An element named after a tool, whose children are its parameters.
    ToolElement,
    /// `<tool_name>` and `<arguments>`, beside a server's name.
    McpElement,
    /// `<functioncall {…}>`.
    JsonInTag,
    /// A Harmony header, then one tag per parameter.
    Beam,
    /// A wrapper around calls that have openers of their own.
    Section(Heading),
}

/// What comes between a section's opener and its first call.
#[derive(Clone, Copy)]
pub enum Heading {
    None,
    /// A Harmony-like header that names a recipient.
    Recipient,
    /// A name, which the call's own overrides.
    Name,
    /// Any tag that is named like a wrapper of calls.
    Wrapper,
}

use Form::{BeforeCloser, OpenerMissing, Untagged, WholeReply};
use Reader::{Beam, Elements, Gemma, Json, JsonInTag, KeyedJson, McpElement, Pythonic, ToolElement, Xml};

const SECTION: Reader = Reader::Section(Heading::None);

/// Payloads that show by themselves what they are. Models put them after any opener.
pub static PLAIN_PAYLOADS: [Reader; 4] = [Json, Xml(&dialects::QWEN), Xml(&dialects::INVOKE), ToolElement];

const fn tagged(name: &'static str, opener: &'static str, reader: Reader, closer: &'static str) -> Format {
    Format { name, form: Form::Tagged, opener: Opener::Before(opener), reader, closer }
}

const fn bare(
    name: &'static str,
    form: Form,
    start: &'static str,
    reader: Reader,
    closer: &'static str,
) -> Format {
    Format { name, form, opener: Opener::Within(start), reader, closer }
}

const fn named(name: &'static str, form: Form, reader: Reader) -> Format {
    Format { name, form, opener: Opener::Name, reader, closer: "" }
}

const fn section(heading: Heading) -> Reader {
    Reader::Section(heading)
}

const fn header(header: Header) -> Reader {
    Reader::Header(header)
}

#[rustfmt::skip]
pub static FORMATS: &[Format] = &[
    tagged("seed-oss",    "<seed:tool_call>",        Xml(&dialects::SEED),             "</seed:tool_call>"),
    tagged("invoke",      "<atem:function_calls>",   Xml(&dialects::MUSE),             "</atem:function_calls>"),
    tagged("hermes",      "<~tool_call*>",           Json,                        "</~tool_call*>"),
    tagged("llama",       "<~tool_call*>",           header(Header::FunctionTag), "</~tool_call*>"),
    tagged("qwen-xml",    "<~tool_call*>",           Xml(&dialects::QWEN),             "</~tool_call*>"),
    tagged("invoke",      "<~tool_call*>",           Xml(&dialects::INVOKE),           "</~tool_call*>"),
    tagged("pythonic",    "<~tool_call*>",           Pythonic,                    "</~tool_call*>"),
    tagged("glm",         "<~tool_call*>",           header(Header::Name),        "</~tool_call*>"),
    tagged("glm",         "<~tool_call*>",           Xml(&dialects::GLM),              "</~tool_call*>"),
    tagged("glm",         "<~tool_call*>",           Xml(&dialects::XING),             "</~tool_call*>"),
    tagged("tool-use",    "<~tool_use*>",            Json,                        "</~tool_use>"),
    tagged("ergo",        "<ctrl3>",                 Json,                        "<ctrl4>"),
    tagged("llama",       "<|python_tag|>",          Json,                        ""),
    tagged("llama",       "<|python_tag|>",          Pythonic,                    ""),
    tagged("mistral",     "[TOOL_CALLS]",            Json,                        "[/TOOL_CALLS]"),
    tagged("mistral",     "[TOOL_CALLS]",            header(Header::Mistral),     ""),
    tagged("phi",         "functools",               Json,                        ""),
    tagged("granite",     "<|~tool_call|>",          Json,                        "<|/~tool_call|>"),
    tagged("glm",         "<|~tool_call|>",          Xml(&dialects::GLM_IN_BARS),      "<|/~tool_call|>"),
    tagged("invoke",      "<dots_function_call>",    Xml(&dialects::DOTS),             "</dots_function_call>"),
    tagged("granite",     "<~function_call>",        Json,                        "</~function_call>"),
    tagged("nemotron",    "<TOOLCALL>",              Json,                        "</TOOLCALL>"),
    tagged("json-array",  "<~tool_calls*>",          Json,                        "</~tool_calls*>"),
    tagged("internlm",    "<|action_start|> <|plugin|>", Json,                    "<|action_end|>"),
    tagged("gigachat",    "<|message_sep|> function call<|role_sep|>", Json,      ""),
    tagged("gigachat",    "<|function_call|>",       Json,                        ""),
    tagged("granite",     "<|~function_call|>",      Json,                        "<|/~function_call|>"),
    tagged("cohere",      "<|START_ACTION|>",        Json,                        "<|END_ACTION|>"),
    tagged("apertus",     "<|tools_prefix|>",        KeyedJson,                   "<|tools_suffix|>"),
    tagged("lm-studio",   "[TOOL_REQUEST]",          Json,                        "[END_TOOL_REQUEST]"),
    tagged("solar",       "<|tool_call:begin|>",     header(Header::Solar),       "<|tool_call:end|>"),
    tagged("solar",       "<|tool_calls|>",          SECTION,                     "<|calls|>"),
    tagged("solar",       "<|begin|>assistant<|tool_calls|>", SECTION,            "<|calls|>"),
    tagged("inkling",     "<|content_invoke_tool_json|>", Json,                   "<|end_message|>"),
    tagged("inkling",     "<|message_model|>",       section(Heading::Name),      ""),
    tagged("plamo",       "<|plamo:begin_tool_request:plamo|>", header(Header::Plamo), "<|plamo:end_tool_request:plamo|>"),
    tagged("plamo",       "<|plamo:begin_tool_requests:plamo|>", SECTION,         "<|plamo:end_tool_requests:plamo|>"),

    tagged("step",        "<|tool_call_begin|> function <|tool_sep|>", Xml(&dialects::INVOKE), "<|tool_call_end|>"),
    tagged("deepseek",    "<|~tool_call_begin|>",    header(Header::DeepSeek),    "<|~tool_call_end|>"),
    tagged("kimi",        "<|~tool_call_begin|>",    header(Header::Kimi),        "<|~tool_call_end|>"),
    tagged("deepseek",    "<|~tool_calls_begin|>",   SECTION,                     "<|~tool_calls_end|>"),
    tagged("kimi",        "<|~tool_calls_section_begin|>", SECTION,               "<|~tool_calls_section_end|>"),
    tagged("glm",         "<~tool_calls*>",          SECTION,                     "</~tool_calls*>"),

    tagged("invoke",      "<~function_calls>",       Xml(&dialects::INVOKE),           "</~function_calls>"),
    tagged("invoke",      "<~tool_calls*>",          Xml(&dialects::INVOKE),           "</~tool_calls*>"),
    tagged("invoke",      "<|~calls>",               Xml(&dialects::INVOKE),           "</|~calls>"),
    tagged("invoke",      "<|~tool>",                Xml(&dialects::INVOKE),           "</|~tool>"),
    tagged("invoke",      "<|~toolcalls>",           Xml(&dialects::INVOKE),           "</|~toolcalls>"),
    tagged("minimax-m3",  "]<]minimax[>[<tool_call>", Elements,                   "]<]minimax[>[</tool_call>"),
    tagged("kimi-k3",     "<|open|>tools<|sep|>",    Xml(&dialects::KIMI),             "<|close|>tools<|sep|>"),

    tagged("pythonic",    "<~function_calls>",       Pythonic,                    "</~function_calls>"),
    tagged("pythonic",    "<|python_start|>",        Pythonic,                    "<|python_end|>"),
    tagged("llama",       "<|python_start|>",        Json,                        "<|python_end|>"),
    tagged("pythonic",    "<|~tool_call_start|>",    Pythonic,                    "<|~tool_call_end|>"),
    tagged("json-array",  "<|~tool_call_start|>",    Json,                        "<|~tool_call_end|>"),
    tagged("gemma",       "<|~tool_call>",           Gemma,                       "<~tool_call|>"),
    tagged("gemma",       "<start_function_call>",   Gemma,                       "<end_function_call>"),

    bare("glaive",   Form::Tagged,  "<functioncall {", JsonInTag,                 ""),
    bare("invoke",   Form::Tagged,  "<|start|>",     section(Heading::Recipient), ""),
    bare("invoke",   Form::Tagged,  "to=",           section(Heading::Recipient), ""),
    bare("beam",     Form::Tagged,  "<|start|>",     Beam,                        "<|call|>"),
    bare("beam",     Form::Tagged,  "<|channel|>",   Beam,                        "<|call|>"),
    bare("beam",     Form::Tagged,  "to=",           Beam,                        "<|call|>"),
    bare("harmony",  Form::Tagged,  "<|start|>",     header(Header::Harmony),     "<|call|>"),
    bare("harmony",  Form::Tagged,  "<|channel|>",   header(Header::Harmony),     "<|call|>"),
    bare("harmony",  Form::Tagged,  "to=",           header(Header::Harmony),     "<|call|>"),

    bare("llama",    OpenerMissing, "<function=",    header(Header::FunctionTag), "</function>"),
    bare("qwen-xml", OpenerMissing, "<function=",    Xml(&dialects::QWEN),             "</function>"),
    bare("minicpm",  OpenerMissing, "<function n",   Xml(&dialects::MINICPM),          "</function>"),
    bare("invoke",   OpenerMissing, "<atem:invoke",  Xml(&dialects::MUSE),             "</~invoke>"),
    bare("invoke",   OpenerMissing, "<~invoke",      Xml(&dialects::INVOKE),           "</~invoke>"),
    bare("kimi-k3",  OpenerMissing, "<|open|>call",  Xml(&dialects::KIMI),             "<|close|>call<|sep|>"),
    bare("minimax-m3", OpenerMissing, "]<]minimax[>[<invoke", Elements,           "]<]minimax[>[</invoke>"),
    bare("plamo",    OpenerMissing, "<|plamo:begin_tool_name", header(Header::Plamo), "<|plamo:end_tool_arguments:plamo|>"),

    named("glm",     BeforeCloser,                   Xml(&dialects::GLM)),
    named("deepseek", BeforeCloser,                  header(Header::DeepSeek)),
    named("gemma",   BeforeCloser,                   Gemma),
    named("pythonic", BeforeCloser,                  Pythonic),
    named("name-json", BeforeCloser,                 header(Header::Name)),
    bare("deepseek", BeforeCloser,  "function<|",    header(Header::DeepSeek),    ""),
    bare("kimi",     BeforeCloser,  "functions.",    header(Header::Kimi),        ""),

    bare("json",     Untagged,      "{",             Json,                        ""),
    bare("json",     Untagged,      "[",             Json,                        ""),
    bare("pythonic", Untagged,      "[",             Pythonic,                    ""),
    bare("gemma",    Untagged,      "call:",         Gemma,                       ""),
    Format { form: Untagged, ..tagged("json", "<tools>", Json, "</tools>") },
    bare("react",    Untagged,      "Action:",       header(Header::React),       ""),
    bare("element",  Untagged,      "<",             ToolElement,                 ""),
    Format { form: Untagged, ..tagged("mcp-element", "<use_mcp_tool>", McpElement, "</use_mcp_tool>") },
    Format { form: Untagged, ..tagged("functionary", ">>>", header(Header::Functionary), "") },
    bare("wrapper",  Untagged,      "<",             section(Heading::Wrapper),   ""),
    named("inkling", Untagged,                       section(Heading::Name)),
    named("mistral", Untagged,                       header(Header::MistralArgs)),

    bare("harmony",  WholeReply,    "",              header(Header::StrippedHarmony), ""),
    bare("name-json", WholeReply,   "",              header(Header::DeclaredName), ""),
];

/// Python calls one to a line, which only a `tool_code` fence marks as calls.
pub static TOOL_CODE: Format = bare("pythonic", WholeReply, "", Pythonic, "");

/// The tokens that end a turn, in the families that have no channels.
pub const TURN_ENDS: &[&str] = &[
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<|end_of_sentence|>",
    "<|endoftext|>",
    "<end_of_turn>",
    "</s>",
];

/// What starts a tool's result, which a model may go on to invent.
#[rustfmt::skip]
pub const RESULT_OPENERS: &[&str] = &[
    "<~tool_response*>", "<~tool_responses*>", "<~tool_response name=", "<|~tool_response%|>", "<|tool_response>",
    "<~tool_result*>",   "<~tool_results>",    "<~tool_result name=",   "<|~tool_result%|>",
    "<~tool_output*>",   "<~tool_outputs>",    "<~tool_output name=",   "<|~tool_output%|>",
    "<~function_result>", "<~function_results>", "<~function_response>", "<start_function_response>",
    "<|tool_outputs_begin|>", "<|tool_output_begin|>", "<|START_TOOL_RESULT|>", "<|observation|>",
    "<|start|> functions.", "[TOOL_RESULTS]",
];

/// The rows that `text` may start with, in order.
pub fn starting(text: &[u8]) -> impl Iterator<Item = &'static Format> + use<> {
    static INDEX: LazyLock<Index> =
        LazyLock::new(|| Index::new(FORMATS.iter().map(|row| row.opener.marker())));
    INDEX.candidates(text).map(|position| &FORMATS[position])
}

/// The closers of tagged formats that `text` may start with. Models mix them up, so any will do.
pub fn closers(text: &[u8]) -> impl Iterator<Item = &'static str> + use<> {
    static INDEX: LazyLock<Index> = LazyLock::new(|| Index::new(FORMATS.iter().map(|row| row.closer)));
    let rows = INDEX.candidates(text).map(|position| &FORMATS[position]);
    rows.filter(|row| row.form == Form::Tagged && !row.closer.is_empty()).map(|row| row.closer)
}

pub fn eat_closer(cursor: &mut Cursor) -> Read<bool> {
    cursor.peek()?;
    for closer in closers(cursor.bytes()) {
        if cursor.eat(closer)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Eats a token that ends a message, which goes with the call that it follows.
pub fn eat_end_token(cursor: &mut Cursor) -> Read<bool> {
    Ok(cursor.eat_any(TURN_ENDS)? || channels::eat_end(cursor)?)
}

/// Whether the opener of a tagged call is at the cursor.
pub fn sees_opener(cursor: &Cursor) -> Read<bool> {
    for format in starting(cursor.bytes()).filter(|format| format.form <= Form::OpenerMissing) {
        if cursor.sees(format.opener.marker())? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Eats a marker that has strayed into a name, with the word that belongs to it if it is one of Harmony's.
pub fn eat_control_token(cursor: &mut Cursor) -> Read<bool> {
    if cursor.eat_any(&["<|channel|> ", "<|constrain|> "])? {
        cursor.eat_any(&HARMONY_WORDS)?;
        return Ok(true);
    }
    let openers = starting(cursor.bytes()).filter(|format| format.form == Form::Tagged);
    for opener in openers.map(|format| format.opener.marker()).filter(|marker| marker.ends_with(['>', ']'])) {
        if cursor.eat(opener)? {
            return Ok(true);
        }
    }
    Ok(eat_closer(cursor)? || eat_end_token(cursor)? || cursor.eat_any(&["<|%|>", "[ARGS]"])?)
}

pub fn sees_closer(cursor: &Cursor) -> Read<bool> {
    eat_closer(&mut { *cursor })
}

/// Eats the rest of a tag, and returns its name in lowercase letters alone.
pub fn eat_tag_name(cursor: &mut Cursor) -> Read<Option<String>> {
    let mut name = cursor.word("_-:|\u{ff5c}\u{2581}")?;
    if name.ends_with(['|', '\u{ff5c}']) && cursor.eat_byte(b' ')? {
        name = cursor.word("_-")?;
    }
    if let Some(length) =
        Prefixes::of(name.as_bytes()).find(|length| vendor::is_known(&name.as_bytes()[..*length]))
    {
        name = &name[length..];
    }
    let letters = || name.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    Ok(cursor.eat_byte(b'>')?.then(letters))
}

/// Eats a closing tag that is named like the end of a call. Models repeat these, and make up their own.
/// After a payload that nothing else marks, a word before that name, as in `example_call`, is one too many.
pub fn eat_stray_closer(cursor: &mut Cursor, form: Form) -> Read<bool> {
    let mut ahead = *cursor;
    let ends_call = |name: String| {
        let ends = ["call", "calls", "function", "invoke", "invocation", "use"];
        let before = ends.iter().find_map(|end| name.strip_suffix(end));
        before.is_some_and(|word| {
            ["tool", "function"].contains(&word) || form < Form::Untagged && !name.ends_with("use")
        })
    };
    let is_stray = ahead.eat("</")?
        && eat_tag_name(&mut ahead)?.is_some_and(ends_call)
        && !disclaimer::says_not_to_call(&cursor.text[cursor.at..ahead.at]);
    if is_stray {
        *cursor = ahead;
    }
    Ok(is_stray)
}

const _: () = assert!(FORMATS.len() <= 128, "an Index holds 128 markers");
