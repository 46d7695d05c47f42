//! Tells the line ends and the indentation that lay a call out from those that are part of a value.

use crate::extract::syntax::cursor::{AMBIGUOUS, Cursor, Read};
use crate::extract::syntax::formats;

const BLANKS: [char; 2] = [' ', '\t'];

/// A value as it stands between its tags.
pub struct RawValue<'a> {
    pub text: &'a str,
    /// Its closer was written, so a last line end is still in `text`.
    pub is_closed: bool,
}

/// Whether the tag at the end of `before` starts a line, and is indented.
pub fn is_indented(before: &str) -> bool {
    before.ends_with(BLANKS) && before.trim_end_matches(BLANKS).ends_with('\n')
}

/// Whether a newline stands between two tags of the call that ends at the cursor. `values` lie in its text.
pub fn tags_have_lines<'v>(end: Cursor, values: impl Iterator<Item = &'v str>) -> Read<bool> {
    let count = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
    if count(&end.text[..end.at]) > values.map(count).sum() {
        return Ok(true);
    }
    let mut after = end;
    Ok(after.space()?.contains('\n') && formats::sees_closer(&after)?)
}

impl<'a> RawValue<'a> {
    /// Drops the line end before the value and, with it, the one after.
    ///
    /// Under an indented tag, the indentation of a string's lines may be its own or the call's.
    pub fn unframed(&self, tag_is_indented: bool, may_be_string: bool) -> Read<&'a str> {
        let after_blanks = self.text.trim_start_matches(BLANKS);
        let newline = if after_blanks.starts_with('\r') { "\r\n" } else { "\n" };
        let Some(mut value) = after_blanks.strip_prefix(newline) else { return Ok(self.text) };
        if self.is_closed {
            match value.trim_end_matches(BLANKS) {
                "" => value = "",
                lines => value = lines.strip_suffix(newline).unwrap_or(value),
            }
        }
        if !(tag_is_indented && value.starts_with(BLANKS)) {
            Ok(value)
        } else if may_be_string && value.contains('\n') {
            Err(AMBIGUOUS)
        } else {
            Ok(value.trim_start_matches(BLANKS))
        }
    }
}
