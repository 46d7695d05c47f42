//! Escapes, read and written.

use std::borrow::Cow;
use std::fmt::Write;

/// The text, and whether every escape in it was a character.
pub fn unescape(mut rest: &str) -> (Cow<'_, str>, bool) {
    if !rest.as_bytes().contains(&b'\\') {
        return (rest.into(), true);
    }
    let (mut text, mut is_exact) = (String::with_capacity(rest.len()), true);
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        let (character, length) = escape(&rest[at + 1..]).unwrap_or(('\\', 0));
        is_exact &= length > 0;
        text.push_str(&rest[..at]);
        text.push(character);
        rest = &rest[at + 1 + length..];
    }
    text.push_str(rest);
    (text.into(), is_exact)
}

/// Decodes what follows a backslash into a character and the number of bytes that spelt it.
pub fn escape(text: &str) -> Option<(char, usize)> {
    let character = match text.bytes().next()? {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        same @ (b'"' | b'\\' | b'/') => char::from(same),
        b'u' => {
            let first = hex(text, 4)?;
            if let Some(character) = char::from_u32(first) {
                return Some((character, 5));
            }
            let second = hex(text[5..].strip_prefix('\\').filter(|next| next.starts_with('u'))?, 4)?;
            return Some((char::decode_utf16([first as u16, second as u16]).next()?.ok()?, 11));
        }
        _ => return None,
    };
    Some((character, 1))
}

/// The number that the `digits` characters after an escape's letter spell.
pub fn hex(escape: &str, digits: usize) -> Option<u32> {
    escape.get(1..=digits)?.chars().try_fold(0, |sum, digit| Some(sum << 4 | digit.to_digit(16)?))
}

/// Writes `text` as a JSON string. Unicode's line ends are escaped, since some clients split on them.
pub fn write_string(out: &mut String, mut text: &str) {
    static MAY_NEED_ESCAPE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < 256 {
            table[byte] = matches!(byte as u8, ..0x20 | b'"' | b'\\' | 0xc2 | 0xe2);
            byte += 1;
        }
        table
    };
    out.reserve(text.len() + 2);
    out.push('"');
    while let Some(at) = text.bytes().position(|byte| MAY_NEED_ESCAPE[usize::from(byte)]) {
        out.push_str(&text[..at]);
        let mut rest = text[at..].chars();
        match rest.next() {
            Some('"') => out.push_str("\\\""),
            Some('\\') => out.push_str("\\\\"),
            Some('\n') => out.push_str("\\n"),
            Some('\r') => out.push_str("\\r"),
            Some('\t') => out.push_str("\\t"),
            Some(other @ (..'\u{20}' | '\u{85}' | '\u{2028}' | '\u{2029}')) => {
                _ = write!(out, "\\u{:04x}", u32::from(other));
            }
            other => out.extend(other),
        }
        text = rest.as_str();
    }
    out.push_str(text);
    out.push('"');
}
