//! An element named after a tool, whose children are its parameters, as Cline and Roo taught models to write.
//!
//! It looks like any markup, so it is prose unless every child is one of the tool's parameters.

use std::collections::HashSet;

use super::literal;
use super::place::{Place, Syntax};
use super::{Written, xml};
use crate::extract::syntax::cursor::{AMBIGUOUS, Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::dialects;
use crate::extract::syntax::value::{Hint, Members, Value};
use crate::extract::tools::{Tool, Tools};

#[derive(PartialEq)]
enum Tag<'a> {
    Opens(&'a str),
    Closes(&'a str),
}

pub fn read<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Written<'a>> {
    let mut ahead = *cursor;
    let Some(Tag::Opens(name)) = tag(&mut ahead)? else { return Err(Stop::Prose) };
    let tool = tools.find(name).filter(|tool| tool.name() == name).ok_or(Stop::Prose)?;
    *cursor = ahead;
    cursor.space()?;
    if cursor.sees("<parameter=")? {
        return Ok(Written::new(name, xml::parameters(cursor, &dialects::QWEN_IN_ELEMENT, Some(tool))?));
    }
    let (mut members, mut given) = (Members::new(), HashSet::new());
    loop {
        let start = cursor.at;
        match tag(cursor)? {
            Some(Tag::Opens(key)) if !given.insert(key) => return Err(AMBIGUOUS),
            Some(Tag::Opens(key)) if tool.schema().declares(key) => {
                members.push((key.into(), Value::Raw(value(cursor, key, tool)?.into(), Hint::None)));
            }
            // An empty element is a call only to a tool that takes nothing.
            Some(Tag::Closes(closed))
                if closed == name && !(members.is_empty() && tool.schema().has_properties()) =>
            {
                return Ok(Written::new(name, members));
            }
            _ => {
                cursor.at = start;
                return Err(Stop::Prose);
            }
        }
        cursor.space()?;
    }
}

/// Reads the children of `<use_mcp_tool>`. A client that declares a tool of that name gets a call to it instead.
pub fn read_mcp<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Written<'a>> {
    if tools.find("use_mcp_tool").is_some() {
        return Err(Stop::Prose);
    }
    if cursor.eat("<server_name> ")? {
        cursor.word("_-.:/@ ")?;
        cursor.begin(" </server_name> ")?;
    }
    cursor.begin("<tool_name> ")?;
    let name = cursor.name()?;
    tools.find(name).ok_or(Stop::Prose)?;
    cursor.expect(" </tool_name>")?;
    cursor.expect(" <arguments>")?;
    cursor.space()?;
    if cursor.need()? != b'{' {
        return Err(MALFORMED);
    }
    let arguments = literal::object(cursor, Place::top(Syntax::Json))?;
    cursor.expect(" </arguments>")?;
    Ok(Written::new(name, arguments))
}

/// Reads up to the closer of `key`. Elements of that name nest, and any other tag is data.
fn value<'a>(cursor: &mut Cursor<'a>, key: &str, tool: &Tool) -> Read<&'a str> {
    let (start, mut depth) = (cursor.at, 0_usize);
    // How many other parameters' tags, and the tool's own, are open inside the value. A closer with
    // none open may be the real end of an earlier value, or of the call.
    let mut others = Some(0_usize);
    loop {
        cursor.at += memchr::memchr(b'<', cursor.bytes()).ok_or_else(|| cursor.ran_out())?;
        let end = cursor.at;
        let is_ours = |name: &str| name == tool.name() || tool.schema().declares(name);
        match tag(cursor)? {
            Some(Tag::Closes(name)) if name == key && depth == 0 => {
                return others.map(|_| &cursor.text[start..end]).ok_or(AMBIGUOUS);
            }
            Some(Tag::Closes(name)) if name == key => depth -= 1,
            Some(Tag::Opens(name)) if name == key => depth += 1,
            Some(Tag::Opens(name)) if is_ours(name) => others = others.map(|open| open + 1),
            Some(Tag::Closes(name)) if is_ours(name) => others = others.and_then(|open| open.checked_sub(1)),
            Some(_) => {}
            None => cursor.at += 1,
        }
    }
}

/// Eats a tag that has no attributes.
fn tag<'a>(cursor: &mut Cursor<'a>) -> Read<Option<Tag<'a>>> {
    let mut ahead = *cursor;
    if !ahead.eat_byte(b'<')? {
        return Ok(None);
    }
    let (closes, name) = (ahead.eat_byte(b'/')?, ahead.word("_-.:")?);
    if name.is_empty() || !ahead.eat_byte(b'>')? {
        return Ok(None);
    }
    *cursor = ahead;
    Ok(Some(if closes { Tag::Closes(name) } else { Tag::Opens(name) }))
}
