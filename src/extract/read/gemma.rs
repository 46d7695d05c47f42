//! Gemma's calls: `call:name{key:<|"|>text<|"|>}`.

use super::literal;
use super::place::{Place, Syntax};
use super::{Written, pythonic};
use crate::extract::syntax::cursor::{Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::value::Value;
use crate::extract::tools::Tools;

pub fn read<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Written<'a>> {
    cursor.eat_any(&["call:", ":"])?;
    cursor.indent()?;
    let name = cursor.name()?;
    cursor.indent()?;
    let arguments = match cursor.peek()? {
        _ if name.is_empty() => return Err(Stop::Prose),
        Some(b'{') => literal::object(cursor, Place::top(Syntax::Gemma))?,
        Some(b'(') => pythonic::arguments(cursor, Place::top(Syntax::Python))?,
        _ => return Err(Stop::Prose),
    };
    // After a string without delimiters, an unknown key may as well be the rest of that string.
    let is_bare_text = |value: &Value| matches!(value, Value::Raw(text, _) if literal::whole(text).is_none());
    let is_known = |key: &str| tools.find(name).is_some_and(|tool| tool.schema().declares(key));
    if arguments.windows(2).any(|pair| is_bare_text(&pair[0].1) && !is_known(&pair[1].0)) {
        return Err(MALFORMED);
    }
    Ok(Written::new(name, arguments))
}
