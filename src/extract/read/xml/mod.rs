//! Calls with one tag per parameter.
//!
//! These are not XML: values are raw, and nothing escapes a closing tag inside one. So a value's
//! end is found by what follows it.

mod dialect;
mod parameters;

use std::borrow::Cow;

pub use dialect::{DIALECTS, Dialect, GLM, INVOKE, KIMI, MINICPM, QWEN};
use dialect::{Style, Tag};

use super::Written;
use super::literal::{self, Place, Syntax};
use crate::extract::cursor::{Cursor, Read, Stop};
use crate::extract::tools::Tools;

pub fn read<'a>(cursor: &mut Cursor<'a>, dialect: &Dialect, tools: &Tools) -> Read<Written<'a>> {
    let name = match dialect.style {
        Style::Pairs => bare_name(cursor, dialect, tools)?,
        _ => match dialect.call_tag(cursor)?.ok_or(Stop::Prose)? {
            Tag { name, is_empty: true, .. } => return Ok(Written::new(name, Vec::new())),
            tag => tag.name,
        },
    };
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

/// Reads GLM's name, which is prose unless parameters follow it or it is a declared tool's.
fn bare_name<'a>(cursor: &mut Cursor<'a>, dialect: &Dialect, tools: &Tools) -> Read<Cow<'a, str>> {
    let name = cursor.name()?;
    cursor.eat(" <tool_sep*>")?;
    cursor.space()?;
    let is_call = cursor.sees(dialect.parameter)?
        || tools.find(name).is_some()
            && (cursor.sees(dialect.call_end)? || cursor.ends_inside(dialect.call_end));
    if is_call && !name.is_empty() { Ok(name.into()) } else { Err(Stop::Prose) }
}
