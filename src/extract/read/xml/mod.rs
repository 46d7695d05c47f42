//! Calls with one tag per parameter.
//!
//! These are not XML: values are raw, and nothing escapes a closing tag inside one. So a value's
//! end is found by what follows it.

mod dialect;
mod framing;
mod parameters;

pub use dialect::{
    BEAM, DIALECTS, DOTS, Dialect, GLM, INVOKE, KIMI, MINICPM, MUSE, QWEN, QWEN_IN_ELEMENT, SEED,
};
use dialect::{Style, Tag};
pub use parameters::read as parameters;

use super::Written;
use super::literal::{self, Place, Syntax};
use crate::extract::arguments::Hint;
use crate::extract::cursor::{Cursor, MALFORMED, Read, Stop};
use crate::extract::outcome::Repair;
use crate::extract::tools::Tools;

pub fn read<'a>(cursor: &mut Cursor<'a>, dialect: &Dialect, tools: &Tools) -> Read<Written<'a>> {
    if dialect.style == Style::Pairs {
        return pairs(cursor, dialect, tools);
    }
    let Tag { mut name, is_empty, .. } = dialect.call_tag(cursor)?.ok_or(Stop::Prose)?;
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
    let arguments = parameters::read(cursor, dialect, tools.find(&name))?;
    Ok(Written::new(name, arguments))
}

/// Reads GLM's call, whose name is prose unless parameters follow it or it is a declared tool's.
fn pairs<'a>(cursor: &mut Cursor<'a>, dialect: &Dialect, tools: &Tools) -> Read<Written<'a>> {
    let name = cursor.name()?;
    cursor.eat(" <tool_sep*>")?;
    cursor.space()?;
    let (name, first) = if cursor.eat("</~arg_key*>")? {
        cursor.repair(Repair::MissingTag);
        let (name, key) = unfused(name, tools).ok_or(MALFORMED)?;
        (name, Some(Tag { name: key.into(), untrimmed: key, hint: Hint::None, is_empty: false }))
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
