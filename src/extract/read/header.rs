//! Calls whose name is plain text, followed by the arguments as JSON.

use super::literal;
use super::place::{Place, Syntax};
use super::{Written, json, xml};
use crate::extract::syntax::channels::STRAY_HEADER;
use crate::extract::syntax::cursor::{Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::headers::{HARMONY_WORDS, Header};
use crate::extract::syntax::reason::{Reason, Repair};
use crate::extract::syntax::{dialects, formats};
use crate::extract::tools::Tools;

const HARMONY_TOKENS: [&str; 3] = ["<|start|>", "<|channel|>", "<|constrain|>"];
/// No real header has more parts, and prose made of these words must not be held for long.
const HARMONY_PARTS: usize = 12;

pub fn read<'a>(cursor: &mut Cursor<'a>, header: Header, tools: &Tools) -> Read<Written<'a>> {
    match header {
        Header::Name => {
            let name = name(cursor)?;
            let call = unmarked(cursor, name)?;
            if tools.find(name).is_none() && call.arguments.as_ref().is_some_and(json::is_call) {
                return Err(MALFORMED);
            }
            Ok(call)
        }
        Header::DeclaredName if tools.may_start(cursor.rest()) => {
            let name = name(cursor)?;
            tools.find(name).ok_or(Stop::Prose)?;
            unmarked(cursor, name)
        }
        Header::DeclaredName => Err(Stop::Prose),
        Header::Mistral => mistral(cursor),
        Header::MistralArgs => {
            let name = name(cursor)?;
            cursor.begin("[ARGS]")?;
            marked(cursor, name)
        }
        Header::Plamo => plamo(cursor),
        Header::Solar => {
            cursor.name()?;
            cursor.begin("<|tool_call:name|>")?;
            let name = name(cursor)?;
            cursor.expect("<|tool_call:args|>")?;
            marked(cursor, name)
        }
        Header::Functionary => {
            let name = name(cursor)?;
            // With a blank before the name, this is Python's prompt.
            if tools.find(name).is_none() || !cursor.text[..cursor.at - name.len()].ends_with('>') {
                return Err(Stop::Prose);
            }
            cursor.begin("\n")?;
            unmarked(cursor, name)
        }
        Header::React => react(cursor, tools),
        Header::DeepSeek => deepseek(cursor, tools),
        Header::Kimi => kimi(cursor, tools),
        Header::FunctionTag => function_tag(cursor),
        Header::Harmony => {
            let name = recipient(cursor)?;
            cursor.begin("<|message|>")?;
            // Any other recipient is one of the model's built-in tools.
            let declared = tools.find(name).map(|_| name);
            marked(cursor, name.strip_prefix("functions.").or(declared).ok_or(Stop::Prose)?)
        }
        Header::StrippedHarmony => {
            let name = recipient(cursor)?.strip_prefix("functions.").ok_or(Stop::Prose)?;
            // Without the tokens between them, the next word is fused to the name.
            let unfused = HARMONY_WORDS.iter().filter_map(|word| name.strip_suffix(word));
            let declared = [name].into_iter().chain(unfused).find(|name| tools.find(name).is_some());
            unmarked(cursor, declared.unwrap_or(name))
        }
    }
}

/// Reads a Harmony header up to its `<|message|>`, and returns whom it addresses.
pub fn recipient<'a>(cursor: &mut Cursor<'a>) -> Read<&'a str> {
    let mut recipient = None;
    cursor.eat(STRAY_HEADER)?;
    for _ in 0..HARMONY_PARTS {
        if recipient.is_none() && cursor.eat("to=")? {
            recipient = Some(name(cursor)?);
        } else if !cursor.eat_any(&HARMONY_TOKENS)? && !cursor.eat_any(&HARMONY_WORDS)? {
            break;
        }
        cursor.space()?;
    }
    recipient.ok_or(Stop::Prose)
}

/// Reads a Harmony header that announces XML, and the parameters after it.
pub fn beam<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Written<'a>> {
    let name = recipient(cursor)?;
    let announces_xml = cursor.text[..cursor.at].trim_ascii_end().ends_with(">xml");
    cursor.begin("<|message|>")?;
    cursor.space()?;
    if !(cursor.sees("<rfl:")? || announces_xml && !cursor.sees("{")?) {
        return Err(Stop::Prose);
    }
    let name = name.strip_prefix("functions.").unwrap_or(name);
    Ok(Written::new(name, xml::parameters(cursor, &dialects::BEAM, tools.find(name))?))
}

fn plamo<'a>(cursor: &mut Cursor<'a>) -> Read<Written<'a>> {
    cursor.begin("<|plamo:begin_tool_name:plamo|>")?;
    cursor.space()?;
    let name = name(cursor)?;
    cursor.expect(" <|plamo:end_tool_name:plamo|>")?;
    cursor.expect(" <|plamo:begin_tool_arguments:plamo|>")?;
    cursor.eat(" <|plamo:constrain|> json")?;
    cursor.eat(" <|plamo:msg|>")?;
    let call = marked(cursor, name)?;
    let closer = " <|plamo:end_tool_arguments:plamo|>";
    if !cursor.eat(closer)? && cursor.ends_inside(closer) {
        cursor.at = cursor.text.len();
    }
    Ok(call)
}

fn react<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Written<'a>> {
    cursor.begin("Action:")?;
    cursor.indent()?;
    let name = name(cursor)?;
    tools.find(name).ok_or(Stop::Prose)?;
    cursor.begin(" Action Input:")?;
    if cursor.sees_any(&[" {", " ```json {", " ``` {"])? { marked(cursor, name) } else { Err(Stop::Prose) }
}

fn mistral<'a>(cursor: &mut Cursor<'a>) -> Read<Written<'a>> {
    let name = name(cursor)?;
    if cursor.eat(" [CALL_ID]")? {
        cursor.space()?;
        cursor.name()?;
    }
    if cursor.eat(" [ARGS]")? { marked(cursor, name) } else { unmarked(cursor, name) }
}

fn deepseek<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Written<'a>> {
    let first = name(cursor)?;
    cursor.begin(" <|~tool_sep|>")?;
    cursor.space()?;
    let second = if first == "function" { cursor.name()? } else { "" };
    let call = marked(cursor, if second.is_empty() { first } else { second })?;
    // In V3's spelling this word is the call's type, and the name is missing.
    if call.name == "function" && tools.find("function").is_none() {
        return Err(Stop::Bad(Reason::NoName));
    }
    Ok(call)
}

fn kimi<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Written<'a>> {
    let id = name(cursor)?;
    cursor.begin(" <|~tool_call_argument_begin|>")?;
    let counted = id.rsplit_once(':').filter(|(_, count)| count.parse::<u64>().is_ok());
    let name = counted.map_or(id, |(name, _)| name);
    let call = marked(cursor, name.strip_prefix("functions.").unwrap_or(name))?;
    // Shown another model's ids, Kimi imitates them, and the name is lost.
    if counted.is_none() && tools.find(name).is_none() {
        return Err(Stop::Bad(Reason::NoName));
    }
    Ok(Written { id: counted.map(|_| id), ..call })
}

fn function_tag<'a>(cursor: &mut Cursor<'a>) -> Read<Written<'a>> {
    cursor.begin("<function=")?;
    let name = name(cursor)?;
    cursor.begin(">")?;
    let call = unmarked(cursor, name)?;
    if cursor.eat(" } </function>")? {
        cursor.repair(Repair::ExtraBrace);
    } else {
        cursor.eat(" </function>")?;
    }
    Ok(call)
}

fn name<'a>(cursor: &mut Cursor<'a>) -> Read<&'a str> {
    Some(cursor.name()?).filter(|name| !name.is_empty()).ok_or(Stop::Prose)
}

/// Reads the arguments where only their brace shows this to be a call.
fn unmarked<'a>(cursor: &mut Cursor<'a>, name: &'a str) -> Read<Written<'a>> {
    cursor.space()?;
    if cursor.peek()? != Some(b'{') {
        return Err(Stop::Prose);
    }
    Ok(Written::new(name, literal::object(cursor, Place::top(Syntax::Json))?))
}

/// Reads the arguments after a marker that announces them.
fn marked<'a>(cursor: &mut Cursor<'a>, name: &'a str) -> Read<Written<'a>> {
    cursor.space()?;
    if formats::sees_closer(cursor)? {
        return Ok(Written::new(name, Vec::new()));
    }
    let fenced = cursor.eat_any(&["```json", "```"])?;
    cursor.space()?;
    let value = literal::value(cursor, Place::top(Syntax::Json))?;
    let arguments = json::arguments(cursor, value)?;
    if fenced {
        cursor.eat(" ```")?;
    }
    Ok(Written::new(name, arguments))
}
