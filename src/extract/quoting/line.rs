//! What is known of the present line: its indentation, and the sentence that it is in.

use crate::extract::syntax::cursor::{Cursor, Read};

pub const SENTENCE_ENDS: [char; 8] = ['.', '!', '?', '…', '。', '！', '？', '।'];
/// Markdown's indentation for a block of code, and its width of a tab.
pub const CODE_INDENT: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub position: Position,
    /// The column of the first text, after any list markers.
    pub indent: usize,
    /// The blanks since the line's start or its last list marker.
    blanks: usize,
    /// Its blanks make it a line of code.
    pub is_indented: bool,
    pub has_word: bool,
    pub last: char,
    /// The last bytes that were not blank, the latest at the end.
    tail: [u8; 4],
    /// A word has come since the last sentence end or colon.
    follows_word: bool,
    /// A double quote is open.
    pub in_quotes: bool,
    /// It has talked about a control token.
    pub has_mention: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Position {
    #[default]
    Start,
    AfterListMarker,
    Middle,
}

impl Line {
    /// Counts a blank before the line's text. Only `after_break` can that start code.
    pub fn indent_by(&mut self, blank: u8, after_break: bool) {
        let width = match blank {
            b' ' => 1,
            b'\t' => CODE_INDENT - self.indent % CODE_INDENT,
            _ => 0,
        };
        if self.position != Position::Middle {
            self.indent += width;
            self.blanks += width;
            self.is_indented |=
                self.blanks >= CODE_INDENT && (after_break || self.position == Position::AfterListMarker);
        }
    }

    pub fn eat_list_marker(&mut self, cursor: &mut Cursor) -> Read<bool> {
        let mut ahead = *cursor;
        let is_numbered = !ahead.take(|byte| byte.is_ascii_digit())?.is_empty();
        let marks: &[u8] = if is_numbered { b".)" } else { b"-*+" };
        if !ahead.peek()?.is_some_and(|byte| marks.contains(&byte)) {
            return Ok(false);
        }
        ahead.at += 1;
        if !ahead.eat_byte(b' ')? {
            return Ok(false);
        }
        self.indent += ahead.at - cursor.at;
        (self.position, self.blanks) = (Position::AfterListMarker, 0);
        *cursor = ahead;
        Ok(true)
    }

    /// Takes note of text that has been passed. It holds no line end, unless it is one.
    pub fn pass(&mut self, text: &str) {
        for (at, mark) in text.match_indices(['"', '“', '”']) {
            // After a digit or a letter it is an inch mark, or closes something from an earlier line.
            let starts_word = !text[..at].chars().next_back().unwrap_or(self.last).is_alphanumeric();
            self.in_quotes = mark == "“" || mark == "\"" && !self.in_quotes && starts_word;
        }
        self.last = text.chars().next_back().unwrap_or(self.last);
        if self.position != Position::Middle {
            return;
        }
        self.has_word = self.has_word || text.contains(char::is_alphanumeric);
        let decides = |c: &char| c.is_alphanumeric() || SENTENCE_ENDS.contains(c) || matches!(c, ':' | '：');
        if let Some(last) = text.chars().rev().find(decides) {
            self.follows_word = last.is_alphanumeric();
        }
        let visible = text.trim_ascii_end().as_bytes();
        let start = visible.iter().enumerate().rev().filter(|(_, byte)| !byte.is_ascii_whitespace()).nth(3);
        for &byte in &visible[start.map_or(0, |(at, _)| at)..] {
            if !byte.is_ascii_whitespace() {
                self.tail = [self.tail[1], self.tail[2], self.tail[3], byte];
            }
        }
    }

    /// Takes note of inline code, which is one word whatever marks it holds.
    pub fn pass_code(&mut self, text: &str) {
        let in_quotes = self.in_quotes;
        self.pass(text);
        (self.in_quotes, self.follows_word) = (in_quotes, true);
    }

    pub fn last_visible(&self) -> u8 {
        self.tail[3]
    }

    pub fn in_sentence(&self) -> bool {
        match &self.tail {
            b"e.g." | b"E.g." | b"i.e." => true,
            // Sentences inside a quotation do not end the one around it.
            _ if self.in_quotes => true,
            // A control token's name is no word.
            [.., b'|', b'>'] => false,
            _ => self.follows_word,
        }
    }
}

pub fn ends_line(mut cursor: Cursor) -> Read<bool> {
    cursor.indent()?;
    Ok(matches!(cursor.peek()?, None | Some(b'\n' | b'\r')))
}

/// Whether the line is the dashes under a table's head.
pub fn is_table_rule(mut cursor: Cursor) -> Read<bool> {
    let rule = cursor.take(|byte| b"|-: ".contains(&byte))?;
    Ok(rule.contains('|') && rule.contains('-') && ends_line(cursor)?)
}

pub fn is_heading_or_rule(mut cursor: Cursor) -> Read<bool> {
    if cursor.peek()? == Some(b'#') {
        return Ok(true);
    }
    Ok(!cursor.take(|byte| b"-=*_".contains(&byte))?.is_empty() && ends_line(cursor)?)
}
