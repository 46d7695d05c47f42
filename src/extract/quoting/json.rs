//! JSON that starts a line, whose strings quote what they hold.

use crate::extract::syntax::cursor::{Cursor, Read};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json {
    depth: usize,
    after: After,
}

/// What came last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum After {
    Punctuation,
    Word,
    String,
    /// The string opened by this quote is still open.
    Quote(u8),
}

pub enum JsonStep {
    /// The cursor has moved, and the JSON goes on.
    Goes(Json),
    /// The cursor has moved past the last bracket.
    Ended,
    /// The cursor is at plain text in a string that this quote will close.
    InString(u8),
    /// A string ended too soon, so what is at the cursor is probably still inside it.
    Broken,
    NotJson,
}

impl Json {
    /// Just after the first bracket.
    pub const OPENED: Self = Self { depth: 1, after: After::Punctuation };

    pub fn in_string(self) -> bool {
        matches!(self.after, After::Quote(_))
    }

    /// Judges the byte at the cursor, which is not blank.
    pub fn step(self, cursor: &mut Cursor, starts_line: bool) -> Read<JsonStep> {
        let (byte, mut depth) = (cursor.need()?, self.depth);
        let after = match (self.after, byte) {
            (After::Quote(_), b'\\') => {
                cursor.at += 1;
                cursor.at += usize::from(cursor.peek()?.is_some_and(|next| b"\\\"'".contains(&next)));
                return Ok(JsonStep::Goes(self));
            }
            (After::Quote(quote), _) if byte == quote => After::String,
            (After::Quote(quote), _) => return Ok(JsonStep::InString(quote)),
            (_, b',' | b':') => After::Punctuation,
            (_, b'}' | b']') => {
                depth -= 1;
                After::Word
            }
            (After::String, _) if !starts_line => return Ok(JsonStep::Broken),
            (_, b'{' | b'[') => {
                depth += 1;
                After::Punctuation
            }
            (After::Punctuation, b'"' | b'\'') => After::Quote(byte),
            _ if byte.is_ascii_alphanumeric() || b"+-._".contains(&byte) => After::Word,
            _ => return Ok(JsonStep::NotJson),
        };
        cursor.at += 1;
        Ok(if depth == 0 { JsonStep::Ended } else { JsonStep::Goes(Self { depth, after }) })
    }
}
