//! Calls written as Python: `[name(key=value)]`. Literals are parsed; nothing is evaluated.

use super::Written;
use super::literal;
use super::place::{Place, Syntax};
use crate::extract::syntax::cursor::{Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::reason::Reason;
use crate::extract::syntax::value::Members;
use crate::extract::tools::Tools;

/// Reads one call or a list of them. With `declared_only`, other code is let go at its first name.
pub fn read<'a>(cursor: &mut Cursor<'a>, tools: &Tools, declared_only: bool) -> Read<Vec<Written<'a>>> {
    let mut ahead = *cursor;
    let is_list = ahead.eat("[")?;
    ahead.space()?;
    let first = name(&mut ahead, tools)?.ok_or(Stop::Prose)?;
    if declared_only && tools.find(first).is_none() {
        ahead.at += 1;
        ahead.word("_")?;
        return Err(if ahead.sees_any(&["=", ")"])? { Stop::Bad(Reason::Undeclared) } else { Stop::Prose });
    }

    let mut calls = Vec::new();
    let mut call = |cursor: &mut Cursor<'a>, place| {
        let start = cursor.at;
        let Some(name) = name(cursor, tools)? else { return cursor.need().and(Err(MALFORMED)) };
        let arguments = arguments(cursor, place)?;
        calls.push(Written { span: start..cursor.at, ..Written::new(name, arguments) });
        Ok(())
    };
    let top = Place::top(Syntax::Python);
    if is_list { literal::list(cursor, top, b']', call) } else { call(cursor, top) }?;
    Ok(calls)
}

/// Reads from an opening parenthesis to its partner.
pub fn arguments<'a>(cursor: &mut Cursor<'a>, place: Place) -> Read<Members<'a>> {
    let mut members = Vec::new();
    literal::list(cursor, place, b')', |cursor, place| {
        let key = cursor.word("_-.$")?;
        cursor.space()?;
        if cursor.need()? != b'=' || key.is_empty() {
            return Err(Stop::Bad(Reason::BadArguments));
        }
        cursor.at += 1;
        cursor.space()?;
        members.push((key.into(), literal::value(cursor, place)?));
        Ok(())
    })?;
    literal::refuse_repeats(&members)?;
    Ok(members)
}

/// Reads a name that a parenthesis follows.
fn name<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Option<&'a str>> {
    let name = cursor.name()?;
    // Llama calls its built-in tools as `brave_search.call(…)`.
    let name = name.strip_suffix(".call").filter(|_| tools.find(name).is_none()).unwrap_or(name);
    Ok((!name.is_empty() && cursor.peek()? == Some(b'(')).then_some(name))
}
