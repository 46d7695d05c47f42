//! Finds the complete calls in quoted text, for the log alone.
//!
//! A quotation is released as it comes and read only once it has ended, so that it holds nothing up.

use super::block;
use super::cursor::Cursor;
use super::formats::{Form, Format, TOOL_CODE};
use super::outcome::{Reason, Rejection};
use super::rules::Rules;

/// A copy of the quotation that the scanner is in.
#[derive(Default)]
pub struct Quotation {
    text: String,
    /// Where in the reply it starts.
    offset: usize,
}

impl Quotation {
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Adds the text at `offset`. What lies more than `limit` bytes into the quotation is left out.
    pub fn push(&mut self, text: &str, offset: usize, limit: usize) {
        if self.is_empty() {
            self.offset = offset;
        }
        let room = limit.saturating_sub(offset - self.offset);
        self.text.push_str(&text[..text.floor_char_boundary(room)]);
    }

    /// Ends the quotation, and returns its calls.
    pub fn end(&mut self, rules: &Rules) -> Vec<Rejection> {
        let (text, mut calls) = (std::mem::take(&mut self.text), Vec::new());
        let (mut at, mut starts_line) = (0, true);
        while let Some(&byte) = text.as_bytes().get(at) {
            let mut cursor = Cursor::ended(text.get(at..).unwrap_or_default());
            if !byte.is_ascii_whitespace() && (starts_line || b"<[]{f".contains(&byte)) {
                let format = read(&mut cursor, starts_line, rules);
                calls.extend(format.map(|format| Rejection {
                    reason: Reason::Quoted,
                    format: format.name,
                    offset: self.offset + at,
                }));
            }
            starts_line = byte == b'\n' || starts_line && byte.is_ascii_whitespace();
            // What a reader has rejected is not read again, which keeps this linear.
            at += cursor.at.max(1);
        }
        calls
    }
}

/// The format of the call at the cursor, if it would have been made outside the quotation.
fn read(cursor: &mut Cursor, starts_line: bool, rules: &Rules) -> Option<&'static Format> {
    let start = *cursor;
    let admits = |format: &Format| match format.form {
        Form::Tagged | Form::OpenerMissing => true,
        Form::BeforeCloser => starts_line,
        Form::Untagged => rules.admits_untagged(),
        Form::WholeReply => rules.admits_untagged() && starts_line,
    };
    let mut attempt = block::read(cursor, &rules.tools, &admits);
    if attempt.is_err() && admits(&TOOL_CODE) && rules.tools.may_start(start.rest()) {
        *cursor = start;
        attempt = block::payload(cursor, &TOOL_CODE, &rules.tools);
    }
    let block = attempt.ok()?;
    let format = block.format;
    rules.judge(block, true, cursor.repairs).is_ok().then_some(format)
}
