//! Follows a reply's Markdown and JSON just far enough to know what is quoted.

use super::cursor::{Cursor, Read};

const QUOTE_MARKS: &str = "\"'“”‘’„«»「『";

#[derive(Clone, Copy, Debug)]
pub struct Quoting {
    zone: Zone,
    line: Line,
    last: char,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Zone {
    Open,
    /// Inline code, opened by this many backticks.
    Code(usize),
    /// A blockquote, or the rest of a line of broken JSON.
    RestOfLine,
    Fence(Fence),
    Json(Json),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Line {
    Start,
    AfterListMarker,
    Middle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Fence {
    mark: u8,
    length: usize,
    /// Models nest fences of one length, as in a Markdown example.
    nested: usize,
    on_first_line: bool,
    /// Its end has been seen further on.
    will_close: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Json {
    depth: usize,
    after: After,
}

/// What came last in a piece of JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum After {
    Punctuation,
    Word,
    String,
    /// The string opened by this quote is still open.
    Quote(u8),
}

impl Default for Quoting {
    fn default() -> Self {
        Self { zone: Zone::Open, line: Line::Start, last: '\n' }
    }
}

impl Quoting {
    pub fn is_quoted(&self) -> bool {
        match self.zone {
            Zone::Open => false,
            Zone::Json(json) => matches!(json.after, After::Quote(_)),
            _ => true,
        }
    }

    pub fn in_json(&self) -> bool {
        matches!(self.zone, Zone::Json(_))
    }

    pub fn starts_line(&self) -> bool {
        self.line == Line::Start
    }

    pub fn starts_word(&self) -> bool {
        !self.last.is_alphanumeric()
    }

    pub fn follows_quote_mark(&self) -> bool {
        QUOTE_MARKS.contains(self.last)
    }

    /// Passes over something that was read as a whole and stays text.
    pub fn pass_over(&mut self) {
        // A quote mark goes on quoting calls that touch one another.
        *self = Self { zone: Zone::Open, line: Line::Middle, last: self.last };
    }

    /// Whether the quoting around the cursor is closed further on, and so was meant as quoting.
    pub fn will_close(&mut self, mut ahead: Cursor) -> Read<bool> {
        match &mut self.zone {
            Zone::Code(_) => {
                ahead.take(|byte| byte != b'`' && byte != b'\n')?;
                ahead.eat_byte(b'`')
            }
            Zone::Fence(fence) if !fence.will_close => {
                while ahead.take(|byte| byte != b'\n').and(ahead.space()).and(ahead.peek())?.is_some() {
                    if ahead.take(|byte| byte == fence.mark)?.len() >= fence.length {
                        fence.will_close = ends_line(&mut ahead)?;
                        break;
                    }
                }
                Ok(fence.will_close)
            }
            _ => Ok(true),
        }
    }

    /// Moves on by at least one byte, and no further than the next place where a marker may start.
    /// `also` is one more byte to stop at.
    pub fn step(&mut self, cursor: &mut Cursor, also: u8) -> Read<()> {
        let (mut next, mut ahead) = (*self, *cursor);
        next.advance(&mut ahead, also)?;
        next.last = ahead.text[..ahead.at].chars().next_back().unwrap_or(self.last);
        (*self, *cursor) = (next, ahead);
        Ok(())
    }

    fn advance(&mut self, cursor: &mut Cursor, also: u8) -> Read<()> {
        let byte = cursor.need()?;
        if byte == b'\n' {
            cursor.at += 1;
            self.end_line();
            return Ok(());
        }
        if byte.is_ascii_whitespace() && (self.line != Line::Middle || self.in_json()) {
            cursor.at += 1;
            return Ok(());
        }
        let line = std::mem::replace(&mut self.line, Line::Middle);
        match (self.zone, byte) {
            (Zone::Json(json), _) => return self.advance_json(cursor, json, byte, also),
            (Zone::Fence(fence), _) if byte == fence.mark => return self.fence_line(cursor, fence, line),
            (Zone::Open, b'`' | b'~') if byte == b'`' || line != Line::Middle => {
                let length = cursor.take(|next| next == byte)?.len();
                if length >= 3 && line != Line::Middle {
                    self.zone = Zone::Fence(Fence {
                        mark: byte,
                        length,
                        nested: 0,
                        on_first_line: true,
                        will_close: false,
                    });
                } else if byte == b'`' {
                    self.open_code(cursor, length)?;
                }
                return Ok(());
            }
            (Zone::Code(opened), b'`') => {
                if cursor.take(|next| next == b'`')?.len() == opened {
                    self.zone = Zone::Open;
                }
                return Ok(());
            }
            (Zone::Open, b'>') if line != Line::Middle => self.zone = Zone::RestOfLine,
            (Zone::Open, b'{' | b'[') if line == Line::Start => {
                self.zone = Zone::Json(Json { depth: 1, after: After::Punctuation });
                cursor.at += 1;
                return Ok(());
            }
            (Zone::Open, _) if line != Line::Middle && eat_list_marker(cursor)? => {
                self.line = Line::AfterListMarker;
                return Ok(());
            }
            _ => {}
        }
        skip_plain(cursor, [also; 3]);
        Ok(())
    }

    /// Models also open a fence at the end of a sentence: "Like this: ```json".
    fn open_code(&mut self, cursor: &Cursor, length: usize) -> Read<()> {
        let mut ahead = *cursor;
        let names_language = length >= 3 && !ahead.word("_-+")?.is_empty() && ends_line(&mut ahead)?;
        let is_fence = names_language || length >= 3 && self.last == ' ' && ends_line(&mut { *cursor })?;
        let fence = Fence { mark: b'`', length, nested: 0, on_first_line: false, will_close: false };
        self.zone = if is_fence { Zone::Fence(fence) } else { Zone::Code(length) };
        Ok(())
    }

    fn end_line(&mut self) {
        match &mut self.zone {
            Zone::Code(_) | Zone::RestOfLine => self.zone = Zone::Open,
            Zone::Fence(fence) => fence.on_first_line = false,
            Zone::Json(json) if self.line == Line::Start && !matches!(json.after, After::Quote(_)) => {
                self.zone = Zone::Open;
            }
            _ => {}
        }
        self.line = Line::Start;
    }

    fn fence_line(&mut self, cursor: &mut Cursor, mut fence: Fence, line: Line) -> Read<()> {
        if line == Line::Middle && !(fence.on_first_line && fence.mark == b'`') {
            cursor.at += 1;
            return Ok(());
        }
        let length = cursor.take(|next| next == fence.mark)?.len();
        if length < fence.length {
            return Ok(());
        }
        let closes = fence.on_first_line || ends_line(&mut { *cursor })?;
        if closes && fence.nested == 0 {
            self.zone = Zone::Open;
            return Ok(());
        }
        if closes {
            fence.nested -= 1;
        } else if cursor.peek()?.is_some_and(|next| next.is_ascii_alphabetic()) {
            fence.nested += 1;
        }
        self.zone = Zone::Fence(fence);
        Ok(())
    }

    fn advance_json(&mut self, cursor: &mut Cursor, mut json: Json, byte: u8, also: u8) -> Read<()> {
        match (json.after, byte) {
            (After::Quote(_), b'\\') => {
                cursor.at += 1;
                cursor.at += usize::from(cursor.peek()?.is_some_and(|next| b"\\\"'".contains(&next)));
                return Ok(());
            }
            (After::Quote(quote), _) if byte == quote => json.after = After::String,
            (After::Quote(quote), _) => {
                skip_plain(cursor, [quote, b'\\', also]);
                return Ok(());
            }
            (_, b',' | b':') => json.after = After::Punctuation,
            (_, b'}' | b']') => json = Json { depth: json.depth - 1, after: After::Word },
            // A string that ended too soon: what follows is probably still inside it.
            (After::String, _) if self.last != '\n' => {
                self.zone = Zone::RestOfLine;
                return Ok(());
            }
            (_, b'{' | b'[') => json = Json { depth: json.depth + 1, after: After::Punctuation },
            (After::Punctuation, b'"' | b'\'') => json.after = After::Quote(byte),
            _ if byte.is_ascii_alphanumeric() || b"+-._".contains(&byte) => json.after = After::Word,
            _ => {
                self.zone = Zone::Open;
                self.line = if self.last == '\n' { Line::Start } else { Line::Middle };
                return self.advance(cursor, also);
            }
        }
        cursor.at += 1;
        self.zone = if json.depth == 0 { Zone::Open } else { Zone::Json(json) };
        Ok(())
    }
}

fn ends_line(cursor: &mut Cursor) -> Read<bool> {
    cursor.indent()?;
    Ok(matches!(cursor.peek()?, None | Some(b'\n' | b'\r')))
}

fn eat_list_marker(cursor: &mut Cursor) -> Read<bool> {
    let mut ahead = *cursor;
    let is_numbered = !ahead.take(|byte| byte.is_ascii_digit())?.is_empty();
    let marks: &[u8] = if is_numbered { b".)" } else { b"-*+" };
    if !ahead.peek()?.is_some_and(|byte| marks.contains(&byte)) {
        return Ok(false);
    }
    ahead.at += 1;
    let found = ahead.eat_byte(b' ')?;
    if found {
        *cursor = ahead;
    }
    Ok(found)
}

/// Skips one character, and then all that cannot start a marker or change the quoting.
fn skip_plain(cursor: &mut Cursor, also: [u8; 3]) {
    let bytes = cursor.bytes();
    let matters = |at: usize| match bytes[at] {
        b'\n' | b'`' | b'<' | b'[' | b']' => true,
        // For `functools[`.
        b'f' => bytes.get(at + 1).is_none_or(|next| *next == b'u'),
        other => also.contains(&other),
    };
    cursor.at += (1..bytes.len()).find(|at| matters(*at)).unwrap_or(bytes.len());
}
