//! One lenient parser for JSON, Python and Gemma literals.
//!
//! It mends only slips that leave no doubt about the value, and never completes a cut-off one.

use std::borrow::Cow;
use std::collections::HashSet;

use super::place::{Place, Syntax};
use super::string;
use crate::extract::syntax::cursor::{AMBIGUOUS, Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::formats;
use crate::extract::syntax::reason::Repair;
use crate::extract::syntax::value::{Hint, Members, Value, is_number};

pub const GEMMA_QUOTES: [&str; 2] = ["<|\"|>", "<escape>"];

/// Parses a text that must hold one value and nothing else.
pub fn whole(text: &str) -> Option<Value<'_>> {
    // One level down, where no brace is ever supplied.
    whole_at(text, 1)
}

/// As [`whole`], for a text that stands `depth` brackets deep, so that encoding cannot get round the limit.
pub fn whole_at(text: &str, depth: usize) -> Option<Value<'_>> {
    let mut cursor = Cursor::ended(text);
    cursor.space().ok()?;
    let value = nested(&mut cursor, depth).ok()?;
    cursor.rest().trim_ascii().is_empty().then_some(value)
}

/// Reads a JSON value that stands `depth` brackets deep, and is all of its call that is left to read.
pub fn nested<'a>(cursor: &mut Cursor<'a>, depth: usize) -> Read<Value<'a>> {
    string::in_one_call(cursor, |cursor| value(cursor, Place { syntax: Syntax::Json, depth }))
}

pub fn value<'a>(cursor: &mut Cursor<'a>, place: Place) -> Read<Value<'a>> {
    if let Some(text) = quoted(cursor, place)? {
        return Ok(Value::String(text));
    }
    match cursor.need()? {
        b'{' if place.syntax == Syntax::Python && is_set(*cursor, place)? => {
            array(cursor, place, b'}').map(Value::Array)
        }
        b'{' => object(cursor, place).map(Value::Object),
        b'[' => array(cursor, place, b']').map(Value::Array),
        _ if place.syntax == Syntax::Gemma => unquoted(cursor),
        b'(' => tuple(cursor, place),
        _ => {
            let word = cursor.take(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))?;
            let value = scalar(cursor, word, place);
            if value.is_none() {
                cursor.need()?;
            }
            value.ok_or(MALFORMED)
        }
    }
}

/// Whether Python's braces hold values without keys.
fn is_set(mut cursor: Cursor, place: Place) -> Read<bool> {
    cursor.at += 1;
    cursor.space()?;
    let has_item = match quoted(&mut cursor, place) {
        Ok(text) => text.is_some() || !cursor.word("_+-.")?.is_empty(),
        Err(Stop::More) => return Err(Stop::More),
        // Reading it as a dict reports the fault at its place.
        Err(_) => false,
    };
    Ok(has_item && cursor.sees_any(&[" ,", " }"])?)
}

pub fn object<'a>(cursor: &mut Cursor<'a>, place: Place) -> Read<Members<'a>> {
    let mut members = Vec::new();
    list(cursor, place, b'}', |cursor, place| {
        members.push((key(cursor, place)?, value(cursor, place)?));
        Ok(())
    })?;
    if place.syntax != Syntax::Json {
        refuse_repeats(&members)?;
    }
    Ok(members)
}

/// Only JSON says which of two values for one key counts. Elsewhere the second may be part of a string.
pub fn refuse_repeats(members: &Members) -> Read<()> {
    let mut keys = HashSet::new();
    if members.iter().all(|(key, _)| keys.insert(key)) { Ok(()) } else { Err(AMBIGUOUS) }
}

fn array<'a>(cursor: &mut Cursor<'a>, place: Place, close: u8) -> Read<Vec<Value<'a>>> {
    let mut items = Vec::new();
    list(cursor, place, close, |cursor, place| value(cursor, place).map(|item| items.push(item)))?;
    Ok(items)
}

fn tuple<'a>(cursor: &mut Cursor<'a>, place: Place) -> Read<Value<'a>> {
    place.slip(cursor, Repair::PythonLiteral);
    let mut items = array(cursor, place, b')')?;
    // `(1)` is 1, and `(1,)` a list.
    let has_comma = cursor.text[..cursor.at - 1].trim_ascii_end().ends_with(',');
    match items.len() {
        1 if !has_comma && place.syntax == Syntax::Python => Ok(items.remove(0)),
        // Outside Python they are part of the value, as in an area code or a loss in a ledger.
        1 if !has_comma => Err(AMBIGUOUS),
        _ => Ok(Value::Array(items)),
    }
}

/// Reads from an opening bracket to `close`, calling `item` at each item between the commas.
pub fn list<'a>(
    cursor: &mut Cursor<'a>,
    outer: Place,
    close: u8,
    mut item: impl FnMut(&mut Cursor<'a>, Place) -> Read<()>,
) -> Read<()> {
    let place = outer.deeper()?;
    cursor.at += 1;
    blank(cursor, place)?;
    if cursor.eat_byte(close)? {
        return Ok(());
    }
    loop {
        cursor.count_value()?;
        item(cursor, place)?;
        blank(cursor, place)?;
        let comma = cursor.eat_byte(b',')?;
        blank(cursor, place)?;
        if cursor.need()? == close {
            cursor.at += 1;
            if comma {
                place.slip(cursor, Repair::TrailingComma);
            }
            return Ok(());
        }
        if !comma {
            // The closer shows that the model had finished.
            if outer.depth == 0 && formats::sees_closer(cursor)? {
                cursor.repair(Repair::MissingBrace);
                return Ok(());
            }
            return Err(MALFORMED);
        }
    }
}

/// Reads a key and its colon.
pub fn key<'a>(cursor: &mut Cursor<'a>, place: Place) -> Read<Cow<'a, str>> {
    let gemma = place.syntax == Syntax::Gemma;
    let key = match quoted(cursor, place)? {
        Some(key) => key,
        None => {
            place.slip(cursor, Repair::BareKey);
            let word = cursor.word(if gemma { "_-.$@/ " } else { "_-.$" })?.trim_end();
            cursor.need()?;
            Some(word).filter(|word| !word.is_empty()).ok_or(MALFORMED)?.into()
        }
    };
    blank(cursor, place)?;
    if !(gemma && cursor.eat_byte(b'=')?) {
        cursor.expect(":")?;
    }
    blank(cursor, place)?;
    Ok(key)
}

/// Skips whitespace and comments.
pub fn blank(cursor: &mut Cursor, place: Place) -> Read<()> {
    loop {
        cursor.space()?;
        let in_line = |byte| byte != b'\n' && byte != b'\r';
        let comment = match (place.syntax, cursor.peek()?) {
            (Syntax::Json | Syntax::Python, Some(b'#')) => cursor.take(in_line)?,
            (Syntax::Json, Some(b'/')) if cursor.eat("//")? => cursor.take(in_line)?,
            (Syntax::Json, Some(b'/')) if cursor.eat_byte(b'/')? => {
                if !cursor.eat_byte(b'*')? {
                    return Err(MALFORMED);
                }
                cursor.until("*/")?
            }
            _ => return Ok(()),
        };
        // If the last string ended at a bare quote, as in `<a href="#top">`, this is the rest of it.
        if cursor.last_quote.is_some_and(|quote| comment.as_bytes().contains(&quote)) {
            return Err(AMBIGUOUS);
        }
        cursor.repair(Repair::Comment);
    }
}

/// Reads a string, if one starts here.
fn quoted<'a>(cursor: &mut Cursor<'a>, place: Place) -> Read<Option<Cow<'a, str>>> {
    match (cursor.need()?, place.syntax) {
        (b'"' | b'\'', _) => string::read(cursor, place).map(Some),
        (b'r', Syntax::Python) if cursor.sees_any(&["r\"", "r'"])? => string::read_raw(cursor).map(Some),
        (b'<', Syntax::Gemma) => {
            for quote in GEMMA_QUOTES {
                if cursor.eat(quote)? {
                    return Ok(Some(cursor.until(quote)?.into()));
                }
            }
            Err(cursor.unexpected(&GEMMA_QUOTES))
        }
        _ => Ok(None),
    }
}

/// A Gemma value without delimiters: a scalar, or a string whose delimiters a backend stripped.
fn unquoted<'a>(cursor: &mut Cursor<'a>) -> Read<Value<'a>> {
    let text = cursor.take(|byte| !b",{}[]<\n".contains(&byte))?.trim_ascii();
    cursor.need()?;
    if text.is_empty() { Err(MALFORMED) } else { Ok(Value::Raw(text.into(), Hint::Json)) }
}

fn scalar<'a>(cursor: &mut Cursor<'a>, word: &'a str, place: Place) -> Option<Value<'a>> {
    let python = match word {
        "true" | "false" => return Some(Value::Bool(word == "true")),
        "null" => return Some(Value::Null),
        _ if is_number(word) => return Some(Value::Number(word.into())),
        "True" | "False" => Value::Bool(word == "True"),
        "None" => Value::Null,
        _ if place.syntax == Syntax::Python
            && word.starts_with('0')
            && word.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            Value::Raw(word.into(), Hint::Padded)
        }
        _ if place.syntax == Syntax::Python => Value::Number(python_number(word)?.into()),
        _ => return None,
    };
    place.slip(cursor, Repair::PythonLiteral);
    Some(python)
}

/// Respells `+1`, `.5`, `5.` and `1_000` as JSON.
fn python_number(word: &str) -> Option<String> {
    let (sign, digits) =
        word.strip_prefix('-').map_or(("", word.strip_prefix('+').unwrap_or(word)), |d| ("-", d));
    if digits.starts_with('_') || !digits.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let zero = |needed| if needed { "0" } else { "" };
    let number =
        [sign, zero(digits.starts_with('.')), &digits.replace('_', ""), zero(digits.ends_with('.'))].concat();
    is_number(&number).then_some(number)
}
