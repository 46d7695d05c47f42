//! Where the scanner enters and leaves inline reasoning.

use super::{Mode, Phase, Scanner, Wait};
use crate::extract::cursor::{Cursor, Read};
use crate::extract::formats::{self, REASONING, Reasoning, STRIPPED_ANALYSIS, STRIPPED_HEADERS, Side};
use crate::extract::marker;
use crate::extract::rules::Rules;

impl Scanner {
    /// A draft must leave Harmony's `<|end|>` to close the reasoning.
    pub(super) fn leave_reasoning_closer(&self, cursor: &mut Cursor) {
        let Some(closer) = self.reasoning_closer() else { return };
        let Some(start) = cursor.text[..cursor.at].rfind('<') else { return };
        if marker::at_start(&cursor.text.as_bytes()[start..], closer) == marker::Match::Yes(cursor.at - start)
        {
            cursor.at = start;
        }
    }

    pub fn in_stripped_analysis(&self) -> bool {
        matches!(self.phase, Phase::Reasoning(reasoning) if std::ptr::eq(reasoning, &STRIPPED_ANALYSIS))
    }

    /// Passes over a marker that opens or closes reasoning, if there is one.
    pub(super) fn reasoning_marker(&mut self, cursor: &mut Cursor, rules: &Rules) -> Result<bool, Wait> {
        let start = *cursor;
        match self.phase {
            Phase::Field => return Ok(false),
            Phase::Reasoning(_) if self.in_stripped_analysis() => {
                let is_header = cursor.sees_any(STRIPPED_HEADERS).map_err(|_| Wait::Call)?;
                if !is_header && !cursor.eat(STRIPPED_ANALYSIS.closer).map_err(|_| Wait::Text)? {
                    return Ok(false);
                }
            }
            Phase::Reasoning(reasoning) => {
                if cursor.sees(reasoning.opener).map_err(|_| Wait::Text)? {
                    self.quoting.count_reasoning_opener();
                }
                if !cursor.eat(reasoning.closer).map_err(|_| Wait::Text)? {
                    return Ok(false);
                }
                if self.is_closer_quoted(cursor, false)? {
                    self.quoting.count_reasoning_closer();
                    *cursor = start;
                    return Ok(false);
                }
            }
            Phase::Unsure | Phase::Answer => {
                if let Some(reasoning) = self.eat_opener(cursor).map_err(|_| Wait::Text)? {
                    (self.phase, self.mode) = (Phase::Reasoning(reasoning), Mode::Text);
                    self.findings.start_reasoning();
                    self.quoting.restart();
                    return Ok(true);
                }
                if matches!(self.phase, Phase::Answer) || !self.eat_orphan(cursor)? {
                    *cursor = start;
                    return Ok(false);
                }
                self.end_quotation(rules);
                self.findings.all_was_reasoning();
            }
        }
        (self.phase, self.mode) = (Phase::Answer, Mode::Text);
        self.quoting.end_reasoning(self.at);
        (self.failed_run, self.untagged_from) = (None, 0);
        Ok(true)
    }

    fn is_closer_quoted(&mut self, after: &Cursor, is_orphan: bool) -> Result<bool, Wait> {
        match self.mode {
            Mode::Unreadable(..) | Mode::Invented => Ok(false),
            _ => self.quoting.quotes_closer(*after, is_orphan).map_err(|_| Wait::Call),
        }
    }

    /// Eats a reasoning closer that no opener came before, and takes note of markers that are only mentioned.
    fn eat_orphan(&mut self, cursor: &mut Cursor) -> Result<bool, Wait> {
        if !matches!(cursor.bytes()[0], b'<' | b'[') {
            return Ok(false);
        }
        match formats::eat_reasoning_marker(cursor).map_err(|_| Wait::Text)? {
            None => {}
            Some(Side::Opener) if self.quoting.is_quoted() => self.quoting.count_reasoning_opener(),
            Some(Side::Opener) => {
                // Quoting looks at the next byte, and a step that waited for it would count this twice.
                cursor.peek().map_err(|_| Wait::Text)?;
                self.mentions += usize::from(!self.is_closer_quoted(cursor, true)?);
            }
            Some(Side::Closer) if self.is_closer_quoted(cursor, true)? => {
                self.quoting.count_reasoning_closer()
            }
            Some(Side::Closer) if self.mentions > 0 => self.mentions -= 1,
            Some(Side::Closer) => return Ok(true),
        }
        Ok(false)
    }

    /// Eats a marker that opens reasoning, which it does at the start of the reply or of a line.
    fn eat_opener(&self, cursor: &mut Cursor) -> Read<Option<&'static Reasoning>> {
        let opens_reply = self.findings.is_blank();
        let opens_line = self.quoting.starts_line()
            && !self.quoting.is_quoted()
            && matches!(self.mode, Mode::Text | Mode::Wrapper(_));
        if !opens_reply && !opens_line {
            return Ok(None);
        }
        for reasoning in REASONING {
            if cursor.eat(reasoning.opener)? {
                return Ok(Some(reasoning));
            }
        }
        // Only a sentence fused to it tells this from the word.
        let mut ahead = *cursor;
        let is_fused = opens_reply
            && ahead.eat(STRIPPED_ANALYSIS.opener)?
            && ahead.peek()?.is_some_and(|next| next.is_ascii_uppercase());
        if is_fused {
            *cursor = ahead;
        }
        Ok(is_fused.then_some(&STRIPPED_ANALYSIS))
    }
}
