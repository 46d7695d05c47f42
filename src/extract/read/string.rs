//! Quoted strings and their escapes.

use std::borrow::Cow;

use super::literal::{Place, Syntax};
use crate::extract::cursor::{Cursor, MALFORMED, Read};
use crate::extract::outcome::Repair;
use crate::json;

pub fn read<'a>(cursor: &mut Cursor<'a>, place: Place) -> Read<Cow<'a, str>> {
    let single = cursor.need()? == b'\'';
    let body = body(cursor, place.syntax == Syntax::Python)?;
    if single {
        place.slip(cursor, Repair::SingleQuotes);
    }
    if body.bytes().fold(false, |found, byte| found | (byte < 0x20)) {
        place.slip(cursor, Repair::ControlCharacter);
    }
    if !body.contains('\\') {
        return Ok(body.into());
    }
    let python = single || place.syntax == Syntax::Python;
    let (text, all_valid) = unescape(body, python, false).ok_or(MALFORMED)?;
    if all_valid {
        return Ok(text.into());
    }
    // The model was not escaping at all, so escapes that look valid are in doubt too.
    cursor.repair(Repair::InvalidEscape);
    if is_drive_path(body) {
        return Ok(body.into());
    }
    Ok(unescape(body, python, true).ok_or(MALFORMED)?.0.into())
}

/// Reads Python's `r"…"`.
pub fn read_raw<'a>(cursor: &mut Cursor<'a>) -> Read<Cow<'a, str>> {
    cursor.at += 1;
    body(cursor, true).map(Cow::from)
}

/// Takes the text between the quotes.
fn body<'a>(cursor: &mut Cursor<'a>, triples: bool) -> Read<&'a str> {
    let quote = cursor.need()?;
    let triple = if quote == b'"' { "\"\"\"" } else { "'''" };
    let delimiter = if triples && cursor.sees(triple)? { triple } else { &triple[..1] };
    cursor.at += delimiter.len();
    let rest = cursor.rest();
    let bytes = rest.as_bytes();
    let end = memchr::memchr_iter(quote, bytes)
        .find(|&at| !json::is_escaped(bytes, at) && bytes[at..].starts_with(delimiter.as_bytes()))
        .ok_or_else(|| cursor.ran_out())?;
    cursor.at += end + delimiter.len();
    Ok(&rest[..end])
}

fn is_drive_path(body: &str) -> bool {
    matches!(body.as_bytes(), [drive, b':', b'\\', ..] if drive.is_ascii_alphabetic())
        && !body.contains("\\\\")
}

/// Decodes escapes, and says whether all were valid. An invalid one keeps its backslash, and with
/// `doubtful` so do those that regular expressions and paths often spell by accident.
/// Half of a surrogate pair is no text, and gives `None`.
fn unescape(body: &str, python: bool, doubtful: bool) -> Option<(String, bool)> {
    let (mut text, mut all_valid, mut rest) = (String::with_capacity(body.len()), true, body);
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        text.push_str(&rest[..at]);
        rest = &rest[at + 1..];
        let decoded = match rest.bytes().next() {
            Some(b'b' | b'f') if doubtful => None,
            Some(b'\'') if python => Some(('\'', 1)),
            Some(b'x') if python => code_point(rest, 2),
            Some(b'U') if python => code_point(rest, 8),
            Some(b'u') if json::hex(rest, 4).is_some() => Some(json::escape(rest)?),
            _ => json::escape(rest),
        };
        let (character, length) = decoded.unwrap_or(('\\', 0));
        all_valid &= length > 0;
        text.push(character);
        rest = &rest[length..];
    }
    text.push_str(rest);
    Some((text, all_valid))
}

fn code_point(escape: &str, digits: usize) -> Option<(char, usize)> {
    Some((char::from_u32(json::hex(escape, digits)?)?, digits + 1))
}
