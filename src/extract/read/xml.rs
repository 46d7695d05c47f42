//! Calls with one tag per parameter.
//!
//! These are not XML: values are raw, and nothing escapes a closing tag inside one. So a value's
//! end is found by what follows it.

use std::borrow::Cow;
use std::collections::HashSet;

use super::Written;
use super::literal::{self, Place, Syntax};
use crate::extract::cursor::{Cursor, Read, Stop};
use crate::extract::formats;
use crate::extract::outcome::{Ending, Repair};
use crate::extract::tools::{Tool, Tools};
use crate::extract::value::{Hint, Value};

/// Bounds a tag, so that an unclosed one in a value costs little.
const LONGEST_LABEL: usize = 256;
const MOST_ATTRIBUTES: usize = 4;

pub struct Dialect {
    style: Style,
    call: &'static str,
    call_end: &'static str,
    parameter: &'static str,
    parameter_end: &'static str,
    cdata: bool,
}

/// Where a tag keeps its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// `<parameter=NAME>`.
    Equals,
    /// `<parameter name="NAME">`.
    Attribute,
    /// `<|open|>argument key="NAME"<|sep|>`, with entities in the name.
    Tokens,
    /// `<arg_key>NAME</arg_key>`. The call's name is bare, and its end is the wrapper's closer.
    Pairs,
}

const fn dialect(style: Style, call: [&'static str; 2], parameter: [&'static str; 2]) -> Dialect {
    let ([call, call_end], [parameter, parameter_end]) = (call, parameter);
    Dialect { style, call, call_end, parameter, parameter_end, cdata: false }
}

pub static QWEN: Dialect =
    dialect(Style::Equals, ["<function=", "</function>"], ["<parameter=", "</parameter>"]);
pub static INVOKE: Dialect =
    dialect(Style::Attribute, ["<~invoke", "</~invoke>"], ["<~parameter", "</~parameter>"]);
pub static MINICPM: Dialect = Dialect {
    cdata: true,
    ..dialect(Style::Attribute, ["<function", "</function>"], ["<param", "</param>"])
};
pub static GLM: Dialect =
    dialect(Style::Pairs, ["<~tool_call*>", "</~tool_call*>"], ["<~arg_key*>", "</~arg_value*>"]);
pub static KIMI: Dialect = dialect(
    Style::Tokens,
    ["<|open|>call", "<|close|>call<|sep|>"],
    ["<|open|>argument", "<|close|>argument<|sep|>"],
);

/// An opening tag.
pub struct Tag<'a> {
    pub name: Cow<'a, str>,
    hint: Hint,
    /// It ends in `/>`.
    pub is_empty: bool,
}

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

    let mut body = Body { dialect, tool: tools.find(&name), given: HashSet::new() };
    let mut arguments = Vec::new();
    while !dialect.eat_end(cursor)? {
        let start = *cursor;
        let Some(tag) = dialect.parameter_tag(cursor)? else {
            cursor.need()?;
            *cursor = start;
            // A tag with only words after it is a mention.
            let is_mention = arguments.is_empty() && !cursor.sees("<")?;
            return Err(if is_mention {
                Stop::Prose
            } else {
                cursor.unexpected(&[dialect.parameter, dialect.call_end])
            });
        };
        body.given.insert(tag.name.clone());
        let text = if tag.is_empty { "" } else { body.value(cursor)? };
        arguments.push((tag.name, Value::Raw(text, tag.hint)));
        cursor.space()?;
    }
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

impl Dialect {
    pub fn call_tag<'a>(&self, cursor: &mut Cursor<'a>) -> Read<Option<Tag<'a>>> {
        self.tag(cursor, self.call)
    }

    fn parameter_tag<'a>(&self, cursor: &mut Cursor<'a>) -> Read<Option<Tag<'a>>> {
        self.tag(cursor, self.parameter)
    }

    fn tag<'a>(&self, cursor: &mut Cursor<'a>, start: &str) -> Read<Option<Tag<'a>>> {
        if !cursor.eat(start)? {
            return Ok(None);
        }
        let (name, end) = match self.style {
            Style::Equals => (label(cursor, b"<>")?, ">"),
            Style::Pairs => (key(cursor)?, "</~arg_key*>"),
            Style::Attribute | Style::Tokens => return self.attributes(cursor),
        };
        let name = name.trim().trim_matches(['"', '\'']);
        let complete = !name.is_empty() && !name.contains('\n') && cursor.eat(end)?;
        Ok(complete.then(|| Tag { name: name.into(), hint: Hint::None, is_empty: false }))
    }

    fn attributes<'a>(&self, cursor: &mut Cursor<'a>) -> Read<Option<Tag<'a>>> {
        let (mut name, mut hint) = (None, Hint::None);
        for _ in 0..=MOST_ATTRIBUTES {
            cursor.space()?;
            let is_empty = cursor.eat("/>")?;
            if is_empty || cursor.eat(if self.style == Style::Tokens { "<|sep|>" } else { ">" })? {
                return Ok(name.map(|name| Tag { name, hint, is_empty }));
            }
            let key = cursor.word("")?;
            if !cursor.eat(" =")? {
                break;
            }
            cursor.space()?;
            let value = match cursor.peek()? {
                Some(quote @ (b'"' | b'\'')) => {
                    cursor.at += 1;
                    let value = label(cursor, &[quote, b'\n'])?;
                    if !cursor.eat_byte(quote)? {
                        break;
                    }
                    value
                }
                _ => cursor.word("_-.:")?,
            };
            match (key, value) {
                ("tool" | "key", _) => {
                    name = Some(value.replace("&quot;", "\"").replace("&amp;", "&").into())
                }
                ("name", _) => name = Some(value.into()),
                ("string", "true") | ("type", "string") => hint = Hint::Text,
                ("string" | "type", _) => hint = Hint::Json,
                _ => {}
            }
        }
        Ok(None)
    }

    /// Eats the call's end. A wrapper's closer also ends it, and is left for the wrapper.
    fn eat_end(&self, cursor: &mut Cursor) -> Read<bool> {
        if self.style == Style::Pairs {
            // Nothing shows that no more pairs were coming, unless the model stopped by itself.
            let stopped = cursor.ending == Some(Ending::Stop) && cursor.ends_inside(self.call_end);
            return Ok(stopped || cursor.sees_any(&[self.call_end, self.call])?);
        }
        if cursor.eat(self.call_end)? {
            return Ok(true);
        }
        let forgotten = formats::sees_closer(cursor)?;
        if forgotten {
            cursor.repair(Repair::MissingTag);
        }
        Ok(forgotten)
    }

    /// Whether a call with a payload of its own opens here.
    fn opens_call(&self, mut cursor: Cursor) -> Read<bool> {
        let opened = match self.style {
            Style::Pairs => cursor.eat(self.call)? && cursor.space().and(cursor.name()).map(|_| true)?,
            _ => self.call_tag(&mut cursor)?.is_some_and(|tag| !tag.is_empty),
        };
        if !opened {
            return Ok(false);
        }
        cursor.space()?;
        Ok(cursor.sees_any(&[self.parameter, self.call_end])?
            || self.style == Style::Pairs && cursor.sees_any(&["{", "<function=", "<tool_sep*>"])?)
    }
}

/// Takes a short text that holds none of `stops`.
fn label<'a>(cursor: &mut Cursor<'a>, stops: &[u8]) -> Read<&'a str> {
    let (rest, bytes) = (cursor.rest(), cursor.bytes());
    let length = bytes.iter().take(LONGEST_LABEL).take_while(|byte| !stops.contains(byte)).count();
    if length == LONGEST_LABEL {
        return Ok("");
    }
    cursor.at += length;
    cursor.peek()?;
    Ok(&rest[..length])
}

/// Takes GLM's key, which has a closing tag and so may hold angle brackets.
fn key<'a>(cursor: &mut Cursor<'a>) -> Read<&'a str> {
    let start = cursor.at;
    loop {
        label(cursor, b"<")?;
        if cursor.at - start > LONGEST_LABEL
            || cursor.sees_any(&["</", "<~arg_"])?
            || !cursor.eat_byte(b'<')?
        {
            return Ok(&cursor.text[start..cursor.at]);
        }
    }
}

/// The parameters of the call being read.
struct Body<'a, 'd> {
    dialect: &'d Dialect,
    tool: Option<&'d Tool>,
    given: HashSet<Cow<'a, str>>,
}

impl<'a> Body<'a, '_> {
    /// Reads a value, and its closer if it has one.
    fn value(&self, cursor: &mut Cursor<'a>) -> Read<&'a str> {
        let dialect = self.dialect;
        if dialect.style == Style::Pairs && !cursor.eat(" <~arg_value*>")? {
            cursor.space()?;
            cursor.repair(Repair::MissingTag);
        }
        if dialect.cdata && cursor.eat(" <![CDATA[")? {
            let text = cursor.until("]]>")?;
            cursor.space()?;
            return cursor.expect(dialect.parameter_end).map(|()| text);
        }

        let start = cursor.at;
        let mut nested = 0_usize;
        loop {
            cursor.at += memchr::memchr(b'<', cursor.bytes()).ok_or_else(|| cursor.ran_out())?;
            let text = &cursor.text[start..cursor.at];
            if dialect.opens_call(*cursor)? {
                nested += 1;
            } else if nested > 0 {
                nested -= usize::from(cursor.sees(dialect.call_end)?);
            } else if self.eat_closer(cursor)? {
                return Ok(self.unframed(text, true));
            } else if let Some(text) = text.trim_end_matches([' ', '\t']).strip_suffix('\n')
                && self.ends_unclosed_value(*cursor)?
            {
                cursor.repair(Repair::MissingTag);
                return Ok(self.unframed(text.strip_suffix('\r').unwrap_or(text), false));
            }
            cursor.at += 1;
        }
    }

    /// Eats the value's closer, if a parameter or the call's end follows it.
    fn eat_closer(&self, cursor: &mut Cursor) -> Read<bool> {
        let mut after = *cursor;
        if !after.eat(self.dialect.parameter_end)? {
            return Ok(false);
        }
        after.space()?;
        let closes =
            self.dialect.eat_end(&mut { after })? || self.dialect.parameter_tag(&mut { after })?.is_some();
        if closes {
            cursor.at = after.at;
        }
        Ok(closes)
    }

    /// Whether a line that starts here shows that the value's closer was forgotten.
    fn ends_unclosed_value(&self, mut cursor: Cursor) -> Read<bool> {
        if cursor.eat(self.dialect.call_end)? {
            return Ok(
                self.dialect.style == Style::Pairs || cursor.space().and(formats::sees_closer(&cursor))?
            );
        }
        let is_awaited =
            |key: &str| !self.given.contains(key) && self.tool.is_some_and(|t| t.schema().declares(key));
        Ok(self.dialect.parameter_tag(&mut cursor)?.is_some_and(|tag| is_awaited(&tag.name)))
    }

    /// Drops the newline that `<parameter=k>` puts before a value and, with it, the one after.
    fn unframed(&self, text: &'a str, closed: bool) -> &'a str {
        let framed =
            ["\n", "\r\n"].into_iter().find_map(|newline| Some((text.strip_prefix(newline)?, newline)));
        match framed.filter(|_| self.dialect.style == Style::Equals) {
            Some((text, newline)) if closed => text.strip_suffix(newline).unwrap_or(text),
            Some((text, _)) => text,
            None => text,
        }
    }
}
