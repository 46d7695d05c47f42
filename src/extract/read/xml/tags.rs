//! Reads the tags of an XML-like dialect.

use std::borrow::Cow;

use crate::extract::syntax::cursor::{Cursor, Read};
use crate::extract::syntax::dialects::{Dialect, End, Style};
use crate::extract::syntax::formats;
use crate::extract::syntax::reason::{Ending, Repair};
use crate::extract::syntax::value::Hint;

/// Bounds a tag, so that an unclosed one in a value costs little.
const LONGEST_LABEL: usize = 256;
const MAX_ATTRIBUTES: usize = 4;

/// An opening tag.
#[derive(Clone)]
pub struct Tag<'a> {
    pub name: Cow<'a, str>,
    /// The name with any blanks around it, which a declared parameter may have.
    pub(super) untrimmed: &'a str,
    pub(super) hint: Hint,
    /// It ends in `/>`.
    pub is_empty: bool,
    /// A line end stands where its `>` should, so it counts only if its name is a declared one.
    pub(super) lacks_end: bool,
    /// It has an attribute that no model gives a call.
    pub(super) has_other_attributes: bool,
}

impl<'a> Tag<'a> {
    pub(super) fn named(name: &'a str, untrimmed: &'a str) -> Self {
        Self {
            name: name.into(),
            untrimmed,
            hint: Hint::None,
            is_empty: false,
            lacks_end: false,
            has_other_attributes: false,
        }
    }
}

impl Dialect {
    pub fn markers(&self) -> [&'static str; 4] {
        [self.call, self.call_end, self.parameter, self.parameter_end]
    }

    /// Whether a call starts with its tool's name, in no tag.
    pub fn has_bare_names(&self) -> bool {
        self.style == Style::Pairs
    }

    pub fn call_tag<'a>(&self, cursor: &mut Cursor<'a>) -> Read<Option<Tag<'a>>> {
        self.tag(cursor, self.call)
    }

    pub(super) fn parameter_tag<'a>(&self, cursor: &mut Cursor<'a>) -> Read<Option<Tag<'a>>> {
        self.tag(cursor, self.parameter)
    }

    fn tag<'a>(&self, cursor: &mut Cursor<'a>, start: &str) -> Read<Option<Tag<'a>>> {
        if !cursor.eat(start)? {
            return Ok(None);
        }
        let mut ahead = *cursor;
        if self.style == Style::Equals
            && let name = ahead.name()?
            && !name.is_empty()
            && ahead.sees_any(&["\n", "\r\n"])?
            && !ahead.sees(" >")?
        {
            *cursor = ahead;
            return Ok(Some(Tag { lacks_end: true, ..Tag::named(name, name) }));
        }
        let (untrimmed, end) = match self.style {
            Style::Equals => (label(cursor, b"<>")?, ">"),
            Style::Pairs => (key(cursor)?, self.key_end),
            Style::Attribute | Style::Tokens => return self.attributes(cursor),
        };
        let name = untrimmed.trim().trim_matches(['"', '\'']);
        let complete = !name.is_empty() && !name.contains('\n') && cursor.eat(end)?;
        Ok(complete.then(|| Tag::named(name, untrimmed)))
    }

    fn attributes<'a>(&self, cursor: &mut Cursor<'a>) -> Read<Option<Tag<'a>>> {
        let (mut name, mut hint, mut has_other_attributes) = (None, Hint::None, false);
        for _ in 0..=MAX_ATTRIBUTES {
            cursor.eat(" ")?;
            cursor.space()?;
            let is_empty = cursor.eat("/>")?;
            if is_empty || cursor.eat(if self.style == Style::Tokens { "<|sep|>" } else { ">" })? {
                return Ok(name.map(|name| Tag {
                    name,
                    untrimmed: "",
                    hint,
                    is_empty,
                    lacks_end: false,
                    has_other_attributes,
                }));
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
                ("id" | "call_id" | "index", _) => {}
                _ => has_other_attributes = true,
            }
        }
        Ok(None)
    }

    /// Eats the type that K2-Horizon may state between a key and its value.
    pub(super) fn eat_type(&self, cursor: &mut Cursor) -> Read<Option<Hint>> {
        if self.style != Style::Pairs || !cursor.eat(" <~arg_type*>")? {
            return Ok(None);
        }
        let is_text = label(cursor, b"<")?.trim() == "string";
        cursor.expect("</~arg_type*>")?;
        Ok(Some(if is_text { Hint::Text } else { Hint::Json }))
    }

    /// Whether a tag that the parameter's closer would answer opens here, with a name or without.
    pub(super) fn opens_element(&self, mut cursor: Cursor) -> Read<bool> {
        if let Some(tag) = self.parameter_tag(&mut { cursor })? {
            return Ok(!tag.is_empty);
        }
        let is_xml = matches!(self.style, Style::Equals | Style::Attribute);
        if !is_xml || !cursor.eat(self.parameter.trim_end_matches('='))? {
            return Ok(false);
        }
        let is_whole_name = cursor.peek()?.is_some_and(|next| next == b'>' || next.is_ascii_whitespace());
        Ok(is_whole_name && !label(&mut cursor, b"<>")?.ends_with('/') && cursor.eat_byte(b'>')?)
    }

    /// Whether the text ends a value or a call, as a call would go on, without having opened it.
    pub fn has_surplus_closer(&self, mut cursor: Cursor) -> Read<bool> {
        let (mut values, mut calls) = (0_usize, 0_usize);
        while let Some(skipped) = memchr::memchr(b'<', cursor.bytes()) {
            cursor.at += skipped;
            let mut after = cursor;
            if after.eat(self.parameter_end)? {
                after.space()?;
                let goes_on = self.eat_end(&mut { after })? || self.parameter_tag(&mut after)?.is_some();
                if goes_on && (values == 0 || calls == 0) {
                    return Ok(true);
                }
                values = values.saturating_sub(1);
            } else if after.eat(self.call_end)? {
                let is_wrapped = after.space().and(formats::sees_closer(&after))?;
                if calls == 0 && self.style != Style::Pairs && is_wrapped {
                    return Ok(true);
                }
                calls = calls.saturating_sub(1);
            } else if self.opens_element(cursor)? {
                values += 1;
            } else if cursor.sees(self.call.trim_end_matches('='))? {
                calls += 1;
            }
            cursor.at += 1;
        }
        Ok(false)
    }

    /// Eats the call's end. A wrapper's closer also ends it, and is left for the wrapper.
    pub(super) fn eat_end(&self, cursor: &mut Cursor) -> Read<bool> {
        if self.style == Style::Pairs {
            // Nothing shows that no more pairs were coming, unless the model stopped by itself.
            let stopped = cursor.ending == Some(Ending::Stop) && cursor.ends_inside(self.call_end);
            return Ok(stopped || cursor.sees_any(&[self.call_end, self.call])?);
        }
        if cursor.eat(self.call_end)? {
            return Ok(true);
        }
        match self.end {
            End::Stop if cursor.peek()?.is_none() => return Ok(cursor.ending == Some(Ending::Stop)),
            End::Stop if cursor.sees_any(&[self.call, "<|end|>"])? => return Ok(true),
            End::AnyTag if !cursor.sees(self.parameter_end)? && !formats::sees_closer(cursor)? => {
                let mut ahead = *cursor;
                if ahead.eat("</")? && !ahead.name()?.is_empty() && ahead.eat(">")? {
                    *cursor = ahead;
                    return Ok(true);
                }
            }
            _ => {}
        }
        let forgotten = formats::sees_closer(cursor)?;
        if forgotten {
            cursor.repair(Repair::MissingTag);
        }
        Ok(forgotten)
    }

    /// Whether a call with a payload of its own opens here.
    pub(super) fn opens_call(&self, mut cursor: Cursor) -> Read<bool> {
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
            || cursor.sees_any(&["</", "<|/", "<~arg_", "<~param_"])?
            || !cursor.eat_byte(b'<')?
        {
            return Ok(&cursor.text[start..cursor.at]);
        }
    }
}
