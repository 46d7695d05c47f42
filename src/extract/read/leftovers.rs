//! Looks after a call for the ending that a value would have had.
//!
//! Nothing escapes a closing tag in an XML-like value, and models forget to escape quotes. So a value
//! can seem to end its call early, and only the real ending, left over in the text, shows that.

use super::{elements, literal};
use crate::extract::syntax::cursor::{Cursor, Read};
use crate::extract::syntax::dialects;
use crate::extract::syntax::formats::{self, FORMATS};

/// Whether `text`, which follows a call, ends a value or a call that it did not open.
pub fn has_leftovers(text: &str) -> bool {
    if text.trim().is_empty() {
        return false;
    }
    let cursor = Cursor::ended(text);
    closes_string(cursor) == Ok(true)
        || dialects::DIALECTS.iter().any(|dialect| dialect.has_surplus_closer(cursor) == Ok(true))
        || elements::has_surplus_closer(text)
}

/// Whether a quote, and then a bracket that nothing here opened, come before a payload's end.
fn closes_string(mut cursor: Cursor) -> Read<bool> {
    let (mut depth, mut quotes, mut has_opener) = (0_usize, 0_usize, false);
    let mut has_quote = false;
    while cursor.take(|byte| !b"\"'{}()<[".contains(&byte)).and(cursor.peek())?.is_some() {
        let byte = cursor.need()?;
        has_opener |= formats::sees_opener(&cursor)?;
        if cursor.eat_any(&literal::GEMMA_QUOTES)? {
            (quotes, has_quote) = (quotes + 1, true);
            continue;
        }
        let follows_quote = cursor.text[..cursor.at].ends_with(['"', '\'']);
        cursor.at += 1;
        match byte {
            b'"' | b'\'' => (quotes, has_quote) = (quotes + usize::from(byte == b'"'), true),
            b'{' | b'(' => depth += 1,
            b'}' | b')' => {
                // Prose has parentheses of its own, in lists and smileys.
                let is_prose = byte == b')' && !follows_quote && cursor.rest().trim_ascii().is_empty();
                let is_surplus = depth == 0 || quotes % 2 == 1 && !has_opener;
                if has_quote && !is_prose && is_surplus && ends_payload(cursor)? {
                    return Ok(true);
                }
                depth = depth.saturating_sub(1);
            }
            _ => {}
        }
    }
    Ok(false)
}

fn ends_payload(mut cursor: Cursor) -> Read<bool> {
    cursor.eat(" ]")?;
    cursor.space()?;
    let closers = FORMATS.iter().map(|format| format.closer).filter(|closer| !closer.is_empty());
    for closer in closers {
        if cursor.sees(closer)? {
            return Ok(true);
        }
    }
    Ok(cursor.rest().is_empty() || formats::eat_end_token(&mut { cursor })? || formats::sees_opener(&cursor)?)
}
