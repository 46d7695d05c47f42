//! MiniMax M3's calls, whose tags are named after the parameters and nest.
//!
//! A special token comes before every tag, so a value's end is never in doubt.

use super::literal::{Place, Syntax};
use super::{Written, xml};
use crate::extract::cursor::{Cursor, MALFORMED, Read, Stop};
use crate::extract::value::{Hint, Members, Value};

const TOKEN: &str = "]<]minimax[>[";

pub fn read<'a>(cursor: &mut Cursor<'a>) -> Read<Written<'a>> {
    cursor.begin(TOKEN)?;
    let tag = xml::INVOKE.call_tag(cursor)?.ok_or(Stop::Prose)?;
    if tag.is_empty {
        return Ok(Written::new(tag.name, Vec::new()));
    }
    cursor.space()?;
    cursor.expect(TOKEN)?;
    Ok(Written::new(tag.name, children(cursor, "invoke", Place::top(Syntax::Json))?))
}

/// Reads elements up to and including the closer of `parent`. The cursor is just past a token.
fn children<'a>(cursor: &mut Cursor<'a>, parent: &str, place: Place) -> Read<Members<'a>> {
    let mut members = Vec::new();
    loop {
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
            Value::Raw(text, Hint::None)
        } else if !text.trim().is_empty() {
            return Err(MALFORMED);
        } else if inner.iter().all(|(key, _)| key == "item") {
            Value::Array(inner.into_iter().map(|(_, item)| item).collect())
        } else {
            Value::Object(inner)
        };
        members.push((name.into(), value));
        cursor.space()?;
        cursor.expect(TOKEN)?;
    }
}
