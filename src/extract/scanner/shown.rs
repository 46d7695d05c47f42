//! Finds the complete calls in quoted text, without making them.
//!
//! A quotation is released as it comes and read only once it has ended, so that it holds nothing up.

use std::ops::Range;

use crate::extract::outcome::Rejection;
use crate::extract::read::block;
use crate::extract::rules::{Parsed, Rules};
use crate::extract::syntax::cursor::Cursor;
use crate::extract::syntax::formats::{Form, Format, TOOL_CODE};
use crate::extract::syntax::reason::Reason;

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
        let text = std::mem::take(&mut self.text);
        let rejection = |call: Shown| Rejection {
            reason: Reason::Quoted,
            format: call.format,
            offset: self.offset + call.span.start,
        };
        calls_in(&text, rules).map(rejection).collect()
    }
}

/// A block of calls that would have been made if the model had written it outside quoting.
pub struct Shown {
    pub span: Range<usize>,
    pub form: Form,
    pub format: &'static str,
    pub calls: Vec<Parsed>,
}

/// The calls that stand anywhere in `text`, whatever quotes them.
pub fn calls_in(text: &str, rules: &Rules) -> impl Iterator<Item = Shown> {
    let (mut at, mut starts_line) = (0, true);
    std::iter::from_fn(move || {
        while let Some(&byte) = text.as_bytes().get(at) {
            let (start, mut cursor) = (at, Cursor::ended(text.get(at..).unwrap_or_default()));
            let may_start = !byte.is_ascii_whitespace() && (starts_line || b"<[]{f".contains(&byte));
            let found = if may_start { read(&mut cursor, starts_line, rules) } else { None };
            starts_line = byte == b'\n' || starts_line && byte.is_ascii_whitespace();
            // What a reader has rejected is not read again, which keeps this linear.
            at += cursor.at.max(1);
            if let Some(found) = found {
                return Some(Shown { span: start..at, ..found });
            }
        }
        None
    })
}

fn read(cursor: &mut Cursor, starts_line: bool, rules: &Rules) -> Option<Shown> {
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
    let (form, format) = (block.form, block.name);
    let calls = rules.judge(block, true, cursor.repairs).ok()?.calls;
    Some(Shown { span: 0..cursor.at, form, format, calls })
}
