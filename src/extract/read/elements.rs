//! MiniMax M3's calls, whose tags are named after the parameters and nest.
//!
//! A special token comes before every tag, so a value's end is never in doubt.

use indexmap::IndexMap;

use super::Written;
use super::place::{Place, Syntax};
use crate::extract::syntax::cursor::{Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::dialects;
use crate::extract::syntax::value::{Hint, Members, Value};

const TOKEN: &str = "]<]minimax[>[";

pub fn read<'a>(cursor: &mut Cursor<'a>) -> Read<Written<'a>> {
    cursor.begin(TOKEN)?;
    let tag = dialects::INVOKE.call_tag(cursor)?.ok_or(Stop::Prose)?;
    if tag.is_empty {
        return Ok(Written::new(tag.name, Vec::new()));
    }
    cursor.space()?;
    cursor.expect(TOKEN)?;
    Ok(Written::new(tag.name, gathered(children(cursor, "invoke", Place::top(Syntax::Json))?)))
}

/// Reads elements up to and including the closer of `parent`. The cursor is just past a token.
fn children<'a>(cursor: &mut Cursor<'a>, parent: &str, place: Place) -> Read<Members<'a>> {
    let mut members = Vec::new();
    loop {
        cursor.count_value()?;
        cursor.expect("<")?;
        let is_closer = cursor.eat("/")?;
        let name = cursor.word("_-.$@: ")?;
        cursor.expect(">")?;
        if is_closer {
            return if name == parent { Ok(members) } else { Err(MALFORMED) };
        }
        let text = cursor.until(TOKEN)?;
        let inner = children(cursor, name, place.deeper()?)?;
        let value = if inner.is_empty() {
            Value::Raw(text.into(), Hint::Element)
        } else if !text.trim().is_empty() {
            return Err(MALFORMED);
        } else if inner.iter().all(|(key, _)| key == "item") {
            Value::Array(inner.into_iter().map(|(_, item)| item).collect())
        } else {
            Value::Object(gathered(inner))
        };
        members.push((name.into(), value));
        cursor.space()?;
        cursor.expect(TOKEN)?;
    }
}

/// Makes a list of the children that share a name, so that none is lost.
fn gathered(children: Members) -> Members {
    let mut by_name: IndexMap<_, Vec<_>> = IndexMap::new();
    for (name, value) in children {
        by_name.entry(name).or_default().push(value);
    }
    let value = |mut values: Vec<_>| if values.len() == 1 { values.remove(0) } else { Value::Array(values) };
    by_name.into_iter().map(|(name, values)| (name, value(values))).collect()
}

/// Whether `text` closes an element and then its call, without having opened that call.
pub fn has_surplus_closer(text: &str) -> bool {
    let mut tags = text.split(TOKEN).skip(1);
    tags.find(|tag| tag.starts_with("<invoke") || tag.starts_with("</invoke"))
        .is_some_and(|tag| tag.starts_with("</"))
}
