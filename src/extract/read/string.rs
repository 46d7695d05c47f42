//! Quoted strings and their escapes.

use std::borrow::Cow;

use super::place::{Place, Syntax};
use crate::extract::syntax::cursor::{AMBIGUOUS, Cursor, MALFORMED, Read};
use crate::extract::syntax::reason::Repair;
use crate::json;

/// Runs `read` on one call. An invalid escape anywhere in it shows that the model was not escaping, so the call is
/// then read again, with the escapes that look valid in doubt too.
pub fn in_one_call<'a, T>(cursor: &mut Cursor<'a>, read: impl Fn(&mut Cursor<'a>) -> Read<T>) -> Read<T> {
    let start = *cursor;
    let value = read(cursor)?;
    // Valid JSON means what it says, even of `C:\temp`.
    if cursor.has_escape_in_path && cursor.repairs.is_invalid_json() {
        cursor.repair(Repair::InvalidEscape);
    }
    if start.is_unescaped || !cursor.repairs.contains(Repair::InvalidEscape) {
        return Ok(value);
    }
    read(&mut Cursor { is_unescaped: true, ..start })
}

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
    if cursor.is_unescaped && is_drive_path(body) {
        // No name in a path starts so, so the string may be more than a path, with escapes that are meant.
        let is_escape = |after: &str| after.starts_with(['"', '\'']) || is_line_end(after);
        return if body.split('\\').skip(1).any(is_escape) { Err(AMBIGUOUS) } else { Ok(body.into()) };
    }
    unescape(cursor, body, place.syntax, single).map(Cow::Owned)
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

/// Whether the text after a backslash is more likely a line end than a name such as `new`.
fn is_line_end(after: &str) -> bool {
    let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_lowercase() || c.is_ascii_digit());
    after.strip_prefix(['n', 'r']).is_some_and(|rest| !goes_on(rest))
}

/// Whether a backslash between these texts may be the first of a Windows path, as in `C:\temp` or `.\bin`.
fn starts_path(before: &str, after: &str) -> bool {
    let has_root = match before.strip_suffix(':') {
        Some(drive) => drive
            .strip_suffix(|c: char| c.is_ascii_alphabetic())
            .is_some_and(|rest| !rest.ends_with(|c: char| c.is_alphanumeric() || c == '_')),
        None => ["..", ".", "~"].iter().find_map(|root| before.strip_suffix(root)).is_some_and(|rest| {
            let rest = rest.strip_suffix(['"', '\'']).unwrap_or(rest);
            rest.chars().next_back().is_none_or(|c| c.is_whitespace() || "=(".contains(c))
        }),
    };
    // Code has `if x:\n` and `"y:\t%d"`, where no name follows.
    let name = after.strip_prefix(|c: char| c.is_ascii_alphanumeric());
    let has_name =
        name.is_some_and(|rest| rest.starts_with(|c: char| c.is_alphanumeric() || "_-.\\".contains(c)));
    has_root && has_name && !is_line_end(after)
}

/// What a backslash starts. A length counts the bytes after the backslash.
enum Escape {
    /// A model writes it on purpose even when it escapes nothing else.
    Sure(char, usize),
    /// Regular expressions and paths spell it by accident, and hardly anyone means it.
    Unlikely(char),
    /// It is as likely to be meant as to be an accident. `None` is Python's continued line.
    Doubtful(Option<char>, usize),
    /// Python has it, but here it more likely starts a folder's name, as in `.\assets`.
    Suspect,
    Invalid,
}

fn unescape(cursor: &mut Cursor, body: &str, syntax: Syntax, single: bool) -> Read<String> {
    let is_python = single || syntax == Syntax::Python;
    let (mut text, mut rest) = (String::with_capacity(body.len()), body);
    let is_path = is_python && is_drive_path(body);
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        text.push_str(&rest[..at]);
        rest = &rest[at + 1..];
        let escape = if is_python { python_escape(rest, is_path)? } else { json_escape(rest)? };
        if !matches!(escape, Escape::Sure(..)) && starts_path(&text, rest) {
            match syntax {
                Syntax::Json => cursor.has_escape_in_path = true,
                Syntax::Python | Syntax::Gemma => cursor.repair(Repair::InvalidEscape),
            }
        }
        let (character, length) = match escape {
            Escape::Doubtful(..) | Escape::Suspect if cursor.is_unescaped => return Err(AMBIGUOUS),
            Escape::Unlikely(_) if cursor.is_unescaped => (Some('\\'), 0),
            Escape::Sure(character, length) => (Some(character), length),
            Escape::Unlikely(character) => (Some(character), 1),
            Escape::Doubtful(character, length) => (character, length),
            Escape::Suspect | Escape::Invalid => {
                cursor.repair(Repair::InvalidEscape);
                (Some('\\'), 0)
            }
        };
        text.extend(character);
        rest = &rest[length..];
    }
    text.push_str(rest);
    Ok(text)
}

fn json_escape(after: &str) -> Read<Escape> {
    Ok(match (after.bytes().next(), json::escape(after)) {
        (Some(b'"' | b'u'), Some((character, length))) => Escape::Sure(character, length),
        // Half of a surrogate pair is no text.
        (Some(b'u'), None) if json::hex(after, 4).is_some() => return Err(MALFORMED),
        (Some(b'b' | b'f' | b'/'), Some((character, _))) => Escape::Unlikely(character),
        (_, Some((character, length))) => Escape::Doubtful(Some(character), length),
        (_, None) => Escape::Invalid,
    })
}

fn python_escape(after: &str, is_path: bool) -> Read<Escape> {
    let code_point = |digits: usize| match json::hex(after, digits).and_then(char::from_u32) {
        Some(character) => Escape::Doubtful(Some(character), digits + 1),
        None => Escape::Invalid,
    };
    Ok(match after.as_bytes() {
        [b'\'', ..] => Escape::Sure('\'', 1),
        [b'/', ..] => Escape::Invalid,
        [b'a' | b'v' | b'0'..=b'7', ..] if is_path => Escape::Suspect,
        [b'a' | b'v', next, ..] if next.is_ascii_alphabetic() => Escape::Suspect,
        [b'a', ..] => Escape::Doubtful(Some('\u{7}'), 1),
        [b'v', ..] => Escape::Doubtful(Some('\u{b}'), 1),
        [b'\n', ..] => Escape::Doubtful(None, 1),
        [b'\r', b'\n', ..] => Escape::Doubtful(None, 2),
        [b'0'..=b'7', ..] => {
            let length = after.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
            Escape::Doubtful(u32::from_str_radix(&after[..length], 8).ok().and_then(char::from_u32), length)
        }
        [b'x', ..] => code_point(2),
        [b'U', ..] => code_point(8),
        // Only a table of Unicode's names could read it.
        [b'N', b'{', ..] => return Err(AMBIGUOUS),
        _ => json_escape(after)?,
    })
}
