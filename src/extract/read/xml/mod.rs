//! Calls with one tag per parameter.
//!
//! These are not XML: values are raw, and nothing escapes a closing tag inside one. So a value's
//! end is found by what follows it.

mod framing;
mod parameters;
mod tags;

use crate::extract::syntax::dialects::{Dialect, Style};
pub use parameters::read as parameters;
use tags::Tag;

use super::Written;
use super::literal;
use super::place::{Place, Syntax};
use crate::extract::syntax::cursor::{Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::marker;
use crate::extract::syntax::reason::Repair;
use crate::extract::tools::Tools;

pub fn read<'a>(cursor: &mut Cursor<'a>, dialect: &Dialect, tools: &Tools) -> Read<Written<'a>> {
    if dialect.style == Style::Pairs {
        return pairs(cursor, dialect, tools);
    }
    let is_foreign = cursor.at == 0 && marker::has_new_vendor(cursor.bytes(), dialect.call);
    let Tag { mut name, is_empty, lacks_end, has_other_attributes, .. } =
        dialect.call_tag(cursor)?.ok_or(Stop::Prose)?;
    // Other XML has an `invoke` too, and must not be held.
    if is_foreign && has_other_attributes || (lacks_end || is_foreign) && tools.find(&name).is_none() {
        return Err(Stop::Prose);
    }
    if lacks_end {
        cursor.repair(Repair::MissingTag);
    }
    if dialect.has_wildcard_names
        && tools.find(&name).is_none()
        && let Some(tool) = name.match_indices('.').rev().find_map(|(dot, _)| tools.find(&name[..dot]))
        // Beside `run.status`, `run.stop` is another tool and not a spelling of `run`.
        && !tools.names().any(|other| other.strip_prefix(tool.name()).is_some_and(|rest| rest.starts_with('.')))
    {
        cursor.repair(Repair::NameSpelling);
        name = tool.name().to_owned().into();
    }
    if is_empty {
        return Ok(Written::new(name, Vec::new()));
    }
    cursor.space()?;
    if dialect.style == Style::Attribute && cursor.sees("{")? {
        let arguments = literal::object(cursor, Place::top(Syntax::Json).deeper()?)?;
        cursor.space()?;
        cursor.expect(dialect.call_end)?;
        return Ok(Written::new(name, arguments));
    }
    if dialect.style == Style::Tokens && cursor.eat("<|open|>json")? {
        cursor.eat(r#" type="object""#)?;
        cursor.expect(" <|sep|> ")?;
        if cursor.need()? != b'{' {
            return Err(MALFORMED);
        }
        let arguments = literal::object(cursor, Place::top(Syntax::Json).deeper()?)?;
        cursor.expect(" <|close|>json<|sep|>")?;
        cursor.space()?;
        cursor.expect(dialect.call_end)?;
        return Ok(Written::new(name, arguments));
    }
    let arguments = parameters::read(cursor, dialect, tools.find(&name))?;
    Ok(Written::new(name, arguments))
}

/// Reads GLM's call, whose name is prose unless parameters follow it or it is a declared tool's.
fn pairs<'a>(cursor: &mut Cursor<'a>, dialect: &Dialect, tools: &Tools) -> Read<Written<'a>> {
    let name = cursor.name()?;
    cursor.eat(" <tool_sep*>")?;
    cursor.space()?;
    let mut ahead = *cursor;
    let (name, first) = if cursor.eat(dialect.key_end)? {
        cursor.repair(Repair::MissingTag);
        let (name, key) = unfused(name, tools).ok_or(MALFORMED)?;
        (name, Some(Tag::named(key, key)))
    } else if let Some(tool) = tools.find(name)
        && let key = ahead.name()?
        && tool.schema().declares(key)
        && ahead.eat(dialect.key_end)?
    {
        *cursor = ahead;
        cursor.repair(Repair::MissingTag);
        (name, Some(Tag::named(key, key)))
    } else {
        (name, None)
    };
    let tool = tools.find(name);
    let is_call = first.is_some()
        || cursor.sees(dialect.parameter)?
        || tool.is_some() && (cursor.sees(dialect.call_end)? || cursor.ends_inside(dialect.call_end));
    if !is_call || name.is_empty() {
        return Err(Stop::Prose);
    }
    Ok(Written::new(name, parameters::read_after(cursor, dialect, tool, first)?))
}

/// The only way to cut `fused` into a tool's name and one of its parameters.
fn unfused<'a>(fused: &'a str, tools: &Tools) -> Option<(&'a str, &'a str)> {
    let cuts = fused.char_indices().map(|(at, _)| fused.split_at(at));
    let mut fitting =
        cuts.filter(|(name, key)| tools.find(name).is_some_and(|tool| tool.schema().declares(key)));
    fitting.next().filter(|_| fitting.next().is_none())
}
