//! Finds where each raw value ends.
//!
//! Tags inside a value are first taken to nest. If the call then ends with some still open, either a
//! closer was forgotten or a tag was only mentioned, and the call is read again without nesting.
//! Whichever reading is left must be the only sensible one, or the call stays text.

use std::borrow::Cow;
use std::collections::HashSet;

use super::framing::{self, RawValue};
use super::tags::Tag;
use crate::extract::syntax::cursor::{AMBIGUOUS, Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::dialects::{Dialect, Framing, Style};
use crate::extract::syntax::formats;
use crate::extract::syntax::reason::{Ending, Repair};
use crate::extract::syntax::value::{Hint, Members, Value};
use crate::extract::syntax::vendor::Vendors;
use crate::extract::tools::Tool;

/// Reads a call's parameters, and its end.
pub fn read<'a>(cursor: &mut Cursor<'a>, dialect: &Dialect, tool: Option<&Tool>) -> Read<Members<'a>> {
    read_after(cursor, dialect, tool, None)
}

/// The same, where the `first` parameter's tag may have been read already.
pub fn read_after<'a>(
    cursor: &mut Cursor<'a>,
    dialect: &Dialect,
    tool: Option<&Tool>,
    first: Option<Tag<'a>>,
) -> Read<Members<'a>> {
    let start = Cursor { vendors: own_vendors(cursor)?, ..*cursor };
    let mut read = |nesting| {
        let mut inside = start;
        let members = Reading::new(dialect, tool, nesting).parameters(&mut inside, first.clone());
        *cursor = Cursor { vendors: cursor.vendors, ..inside };
        members
    };
    match read(Nesting::Nested)? {
        Some(members) => Ok(members),
        None => read(Nesting::Flat)?.ok_or(AMBIGUOUS),
    }
}

/// The prefixes of the call's tags so far, and of the one at the cursor.
fn own_vendors<'a>(cursor: &Cursor<'a>) -> Read<Vendors<'a>> {
    const HEAD: usize = 512;
    let mut ahead = *cursor;
    if ahead.eat_byte(b'<')? {
        ahead.word("_-.:|\u{ff5c}\u{2581}")?;
    }
    Ok(Vendors::UsedIn(&ahead.text.as_bytes()[cursor.at.saturating_sub(HEAD)..ahead.at]))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    Nested,
    Flat,
}

struct Parameter<'a> {
    name: Cow<'a, str>,
    hint: Hint,
    is_indented: bool,
    value: RawValue<'a>,
}

struct Reading<'a, 'd> {
    dialect: &'d Dialect,
    tool: Option<&'d Tool>,
    nesting: Nesting,
    given: HashSet<Cow<'a, str>>,
    /// The names in the parameter tags that were taken for data.
    mentioned: Vec<Cow<'a, str>>,
    /// Some value holds a parameter's opener or closer without its partner.
    has_stray_opener: bool,
    has_stray_closer: bool,
    has_forgotten_closer: bool,
    /// Where the latest look ahead found a value's real closer.
    real_closer: usize,
}

impl<'a, 'd> Reading<'a, 'd> {
    fn new(dialect: &'d Dialect, tool: Option<&'d Tool>, nesting: Nesting) -> Self {
        Self {
            dialect,
            tool,
            nesting,
            given: HashSet::new(),
            mentioned: Vec::new(),
            has_stray_opener: false,
            has_stray_closer: false,
            has_forgotten_closer: false,
            real_closer: 0,
        }
    }

    /// The parameters, or `None` if the call ended while a nested tag was open.
    fn parameters(
        mut self,
        cursor: &mut Cursor<'a>,
        mut first: Option<Tag<'a>>,
    ) -> Read<Option<Members<'a>>> {
        let (dialect, mut parameters) = (self.dialect, Vec::new());
        while first.is_some() || !dialect.eat_end(cursor)? {
            let start = *cursor;
            let tag = if first.is_some() { first.take() } else { dialect.parameter_tag(cursor)? };
            let Some(tag) = tag else {
                cursor.need()?;
                *cursor = start;
                // A tag with only words after it is a mention.
                if parameters.is_empty() && !cursor.sees("<")? {
                    return Err(Stop::Prose);
                }
                return Err(cursor.unexpected(&[dialect.parameter, dialect.call_end]));
            };
            if tag.lacks_end {
                if !self.declares(&tag.name) {
                    return Err(MALFORMED);
                }
                cursor.repair(Repair::MissingTag);
            }
            cursor.count_value()?;
            let name = if self.declares(tag.untrimmed) { tag.untrimmed.into() } else { tag.name };
            self.given.insert(name.clone());
            let hint = dialect.eat_type(cursor)?.unwrap_or(tag.hint);
            let value = if tag.is_empty { Some(closed("")) } else { self.value(cursor)? };
            let Some(value) = value else { return Ok(None) };
            let is_indented = framing::is_indented(&start.text[..start.at]);
            parameters.push(Parameter { name, hint, is_indented, value });
            cursor.space()?;
        }
        let members = self.unframed(parameters, *cursor)?;
        if self.has_second_reading(&members) { Err(AMBIGUOUS) } else { Ok(Some(members)) }
    }

    fn unframed(&self, parameters: Vec<Parameter<'a>>, end: Cursor) -> Read<Members<'a>> {
        let is_framed = match self.dialect.framing {
            Framing::Never => false,
            Framing::WhereTagsHaveLines => {
                framing::tags_have_lines(end, parameters.iter().map(|parameter| parameter.value.text))?
            }
            Framing::Always => true,
        };
        let mut members = Vec::new();
        for Parameter { name, hint, is_indented, value } in parameters {
            let may_be_string =
                || self.tool.is_none_or(|tool| tool.schema().property(&name).takes_any_string());
            let text = if is_framed {
                value.unframed(is_indented, is_indented && may_be_string())?
            } else {
                value.text
            };
            members.push((name, Value::Raw(text.into(), hint)));
        }
        Ok(members)
    }

    fn has_second_reading(&self, members: &Members) -> bool {
        let has_stray_tag = self.has_stray_opener || self.has_stray_closer;
        // GLM's tags are control tokens, which files do not hold, so there a plain repeat is the model's own.
        let is_repeated =
            self.given.len() < members.len() && (self.dialect.style != Style::Pairs || has_stray_tag);
        // With stray tags about, an unknown parameter may as well be part of the value before it.
        let has_unknown = has_stray_tag && members.iter().skip(1).any(|(key, _)| !self.declares(key));
        let may_have_lost_one = self.mentioned.iter().any(|key| self.is_awaited(key));
        is_repeated || has_unknown || may_have_lost_one || self.has_forgotten_closer && self.has_stray_closer
    }

    fn declares(&self, key: &str) -> bool {
        self.tool.is_some_and(|tool| tool.schema().declares(key))
    }

    fn is_awaited(&self, key: &str) -> bool {
        !self.given.contains(key) && self.declares(key)
    }

    /// Reads a value, and its closer if it has one.
    fn value(&mut self, cursor: &mut Cursor<'a>) -> Read<Option<RawValue<'a>>> {
        let dialect = self.dialect;
        if dialect.style == Style::Pairs && !cursor.eat(dialect.value)? {
            cursor.space()?;
            if cursor.sees_any(&[dialect.parameter, dialect.call_end])? {
                return Err(MALFORMED);
            }
            cursor.repair(Repair::MissingTag);
        }
        if dialect.cdata && cursor.eat(" <![CDATA[")? {
            let text = cursor.until("]]>")?;
            cursor.space()?;
            return cursor.expect(dialect.parameter_end).map(|()| Some(closed(text)));
        }
        self.raw_value(cursor)
    }

    fn raw_value(&mut self, cursor: &mut Cursor<'a>) -> Read<Option<RawValue<'a>>> {
        let (dialect, start) = (self.dialect, cursor.at);
        let (mut open_calls, mut open_tags) = (0_usize, 0_usize);
        loop {
            cursor.at += memchr::memchr(b'<', cursor.bytes()).ok_or_else(|| cursor.ran_out())?;
            let text = &cursor.text[start..cursor.at];
            let mut after = *cursor;
            if dialect.opens_call(*cursor)? {
                open_calls += 1;
            } else if open_calls > 0 {
                open_calls -= usize::from(cursor.sees(dialect.call_end)?);
            } else if after.eat(dialect.parameter_end)? {
                after.space()?;
                let ends_call = dialect.eat_end(&mut { after })?;
                if open_tags > 0 && ends_call && !self.goes_on(after)? {
                    return Ok(None);
                } else if open_tags > 0 {
                    open_tags -= 1;
                } else if ends_call || dialect.parameter_tag(&mut { after })?.is_some() {
                    cursor.at = after.at;
                    return Ok(Some(closed(text)));
                } else {
                    self.has_stray_closer = true;
                }
            } else if let Some(text) = text.trim_end_matches([' ', '\t']).strip_suffix('\n')
                && self.ends_unclosed_value(*cursor)?
                && !(cursor.sees(dialect.call_end)? && self.goes_on(*cursor)?)
            {
                if open_tags > 0 {
                    return Ok(None);
                }
                self.has_forgotten_closer = true;
                cursor.repair(Repair::MissingTag);
                return Ok(Some(RawValue {
                    text: text.strip_suffix('\r').unwrap_or(text),
                    is_closed: false,
                }));
            } else if open_tags == 0 && !self.has_stray_closer && self.ends_reply(*cursor)? {
                self.has_forgotten_closer = true;
                cursor.repair(Repair::MissingTag);
                return Ok(Some(closed(text)));
            } else if dialect.opens_element(*cursor)? {
                match self.nesting {
                    Nesting::Nested => open_tags += 1,
                    Nesting::Flat => {
                        self.has_stray_opener = true;
                        self.mentioned.extend(dialect.parameter_tag(&mut { *cursor })?.map(|tag| tag.name));
                    }
                }
            }
            cursor.at += 1;
        }
    }

    /// Whether a line that starts here shows that the value's closer was forgotten.
    fn ends_unclosed_value(&self, mut cursor: Cursor) -> Read<bool> {
        if cursor.eat(self.dialect.call_end)? {
            return Ok(
                self.dialect.style == Style::Pairs || cursor.space().and(formats::sees_closer(&cursor))?
            );
        }
        Ok(self.nesting == Nesting::Flat
            && self.dialect.parameter_tag(&mut cursor)?.is_some_and(|tag| self.is_awaited(&tag.name)))
    }

    /// Whether the call's end is here, and the model then stopped by itself.
    fn ends_reply(&self, mut cursor: Cursor) -> Read<bool> {
        if !cursor.eat(self.dialect.call_end)? {
            return Ok(false);
        }
        // GLM's end is its wrapper's closer. Another's may be part of a file, unless the wrapper's follows.
        let is_wrapped =
            self.dialect.style == Style::Pairs || cursor.space().and(formats::eat_closer(&mut cursor))?;
        Ok(is_wrapped && cursor.space().and(cursor.peek())?.is_none() && cursor.ending == Some(Ending::Stop))
    }

    /// Whether the call only seems to end here, since the value's closer would be left over after it.
    fn goes_on(&mut self, mut cursor: Cursor) -> Read<bool> {
        let (dialect, mut open_tags) = (self.dialect, 0_usize);
        if cursor.at < self.real_closer {
            return Ok(true);
        }
        while cursor.eat(dialect.call_end)? || formats::eat_closer(&mut cursor)? {
            cursor.space()?;
        }
        // With nothing between them, the closers may as well be a stutter.
        if cursor.sees(dialect.parameter_end)? {
            return Ok(false);
        }
        while cursor.take(|byte| byte != b'<').and(cursor.peek())?.is_some() && !dialect.opens_call(cursor)? {
            let mut after = cursor;
            if !after.eat(dialect.parameter_end)? {
                open_tags += usize::from(dialect.opens_element(cursor)?);
            } else if open_tags > 0 {
                open_tags -= 1;
            } else {
                after.space()?;
                let is_real =
                    dialect.eat_end(&mut { after })? || dialect.parameter_tag(&mut after)?.is_some();
                if is_real {
                    self.real_closer = cursor.at;
                }
                return Ok(is_real);
            }
            cursor.at += 1;
        }
        Ok(false)
    }
}

fn closed(text: &str) -> RawValue<'_> {
    RawValue { text, is_closed: true }
}
