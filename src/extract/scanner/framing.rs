//! Framing that looks like ordinary text, and so is taken for framing only in one exact place.

use super::split::Lane;
use super::{Framing, Phase, Scanner};
use crate::extract::rules::{Rules, Split};
use crate::extract::syntax::channels::Family;
use crate::extract::syntax::cursor::{Cursor, Read};

/// How far a reply that starts with `all` is held, to see whether a call follows.
const LONGEST_PREAMBLE: usize = 1024;

impl Scanner {
    /// Says whether the cursor moved past framing.
    pub(super) fn pass_framing(&mut self, cursor: &mut Cursor, rules: &Rules) -> Read<bool> {
        let mut after = *cursor;
        let is_framing = match (self.framing, cursor.bytes()[0]) {
            (Framing::None, b'a')
                if self.at == 0 && self.phase == Phase::Unsure && rules.admits_untagged() =>
            {
                if !after.eat("all\n")? {
                    return Ok(false);
                }
                let has_call = is_preamble(after, rules)?;
                self.framing = Framing::Recipients;
                has_call
            }
            (Framing::Recipients, b'>') if !self.quoting.is_quoted() && !self.quoting.starts_line() => {
                if sees_recipient(after, rules)? {
                    self.quoting.restart();
                }
                false
            }
            (Framing::None, b'<') if self.may_open_answer(rules) && after.eat("<answer>\n")? => {
                self.framing = Framing::AnswerElement;
                true
            }
            (Framing::AnswerElement, b'<') if after.eat("</answer>")? => {
                let stands_alone = self.quoting.starts_line() && !self.quoting.is_quoted();
                let mut end = after;
                let ends_reply = end.space().and(end.peek())?.is_none();
                if ends_reply {
                    after = end;
                } else if stands_alone {
                    self.framing = Framing::None;
                }
                ends_reply || stands_alone
            }
            _ => false,
        };
        if is_framing {
            self.splitter.add_marker(self.at..self.at + after.at, Lane::Text);
            self.findings.has_text = true;
            *cursor = after;
        }
        Ok(is_framing)
    }

    fn may_open_answer(&self, rules: &Rules) -> bool {
        matches!(rules.options.split, Split::All | Split::Opened)
            && !rules.asks_for_answer_element
            && self.phase == Phase::Answer
            && self.family.is_some_and(Family::is_think)
            && self.findings.is_blank()
    }
}

/// Whether a part for a tool comes soon after the cursor. After a space or a backtick, it is only being talked about.
fn is_preamble(mut cursor: Cursor, rules: &Rules) -> Read<bool> {
    while cursor.at < LONGEST_PREAMBLE && cursor.peek()?.is_some_and(|next| next != b'`') {
        if sees_recipient(cursor, rules)? {
            return Ok(!cursor.text[..cursor.at].ends_with(' '));
        }
        cursor.at = cursor.text.ceil_char_boundary(cursor.at + 1);
    }
    Ok(false)
}

fn sees_recipient(mut cursor: Cursor, rules: &Rules) -> Read<bool> {
    Ok(cursor.eat(">>>")? && rules.tools.find(cursor.name()?).is_some() && cursor.sees("\n{")?)
}
