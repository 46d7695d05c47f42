//! Quoted strings and their escapes.

use std::borrow::Cow;

use super::literal::{Place, Syntax};
use crate::extract::cursor::{AMBIGUOUS, Cursor, MALFORMED, Read};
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
    if has_escape_in_drive_path(body) {
        return Err(AMBIGUOUS);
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
    cursor.last_quote = Some(quote);
    Ok(&rest[..end])
}

fn is_drive_path(body: &str) -> bool {
    matches!(body.as_bytes(), [drive, b':', b'\\', ..] if drive.is_ascii_alphabetic())
        && !body.contains("\\\\")
}

/// Whether a path such as `C:\Users\new` has a backslash that could as well be an escape.
fn has_escape_in_drive_path(body: &str) -> bool {
    let mut in_path = false;
    for word in body.split(' ') {
        let starts = word.match_indices(":\\").map(|(at, _)| at).find(|at| starts_drive_path(word, *at));
        // A path may have spaces in it, as in `C:\Program Files (x86)\tools`.
        let folder = word.split('\\').next().unwrap_or_default();
        let continues = in_path
            && (word.contains('\\') || word.starts_with(char::is_uppercase))
            && folder.chars().all(|c| c.is_alphanumeric() || "()_-".contains(c));
        in_path = starts.is_some() || continues;
        let path = if continues { word } else { &word[starts.unwrap_or(word.len())..] };
        let is_escape = |after: &str| after.starts_with(['n', 'r', 't', 'u', 'x', 'U']) && decodes(after);
        if path.split('\\').skip(1).any(is_escape) {
            return true;
        }
    }
    false
}

/// Whether the `:\` at `colon` follows a drive's letter, and not a variable as in `for k in d:\n`.
fn starts_drive_path(word: &str, colon: usize) -> bool {
    let (mut before, after) = (word[..colon].chars().rev(), &word[colon + 2..]);
    let Some(drive) = before.next().filter(char::is_ascii_alphabetic) else { return false };
    let stands_alone =
        !before.next().is_some_and(char::is_alphanumeric) || word[..colon - 1].ends_with("\\n");
    let has_folder = after.split('\\').any(|part| !part.is_empty() && !decodes(part));
    stands_alone && !after.starts_with('\\') && (drive.is_ascii_uppercase() || has_folder)
}

/// Whether the text after a backslash makes it an escape in JSON or Python.
fn decodes(after: &str) -> bool {
    json::escape(after).is_some()
        || after.starts_with('x') && code_point(after, 2).is_some()
        || after.starts_with('U') && code_point(after, 8).is_some()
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
            Some(b'/') if python => None,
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
