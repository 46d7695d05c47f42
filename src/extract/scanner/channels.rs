//! Where the scanner enters and leaves reasoning, and an answer's own channel.

use super::split::Lane;
use super::{Mode, Phase, Scanner, Wait};
use crate::extract::quoting::Enclosures;
use crate::extract::rules::{Rules, Split};
use crate::extract::syntax::channels::{
    self, Family, Marker, OPENED, Role, STRIPPED, STRIPPED_CLOSER, STRIPPED_HEADERS, STRIPPED_OPENER,
    Spelling,
};
use crate::extract::syntax::cursor::{Cursor, Read};

impl Scanner {
    pub fn in_inline_reasoning(&self) -> bool {
        matches!(self.phase, Phase::Reasoning(_))
    }

    pub fn has_channels(&self) -> bool {
        self.family.is_some_and(|family| family.spelling == Spelling::Tokens)
    }

    pub fn in_stripped_analysis(&self) -> bool {
        self.phase == Phase::Reasoning(&STRIPPED)
    }

    /// Where in `read` the channel that the scanner is in ends, if it does.
    pub(super) fn channel_end(&self, read: &str, from: usize) -> Option<usize> {
        let (Phase::Reasoning(open) | Phase::Addressed(open)) = self.phase else { return None };
        if open == &STRIPPED {
            return Some(from + read[from..].find(STRIPPED_CLOSER)?);
        }
        let ends_here = |at: &usize| {
            let is_own = || !open.is_think() || tag_hash(&read[*at..]) == self.think_tag;
            matches!(channels::eat(&mut Cursor::ended(&read[*at..])), Ok(Some(marker)) if ends(marker, open) && is_own())
        };
        channels::places(&read[from..]).map(|at| from + at).find(ends_here)
    }

    /// A call takes the end-of-message tokens after it, but must leave the one that ends its channel.
    pub(super) fn leave_channel_end(&self, cursor: &mut Cursor) {
        let read = &cursor.text[..cursor.at];
        if let Some(start) = read.rfind('<').and_then(|last| self.channel_end(read, last)) {
            let mut after = Cursor::ended(&read[start..]);
            if channels::eat(&mut after).is_ok() && after.rest().is_empty() {
                cursor.at = start;
            }
        }
    }

    /// Whether a call that starts here is shown to the user. The model's own way to call ends that channel.
    pub(super) fn is_example(&self, start: &Cursor, rules: &Rules) -> bool {
        matches!(self.phase, Phase::Addressed(family) if !rules.was_told_to_write && !family.opens_call(start))
    }

    /// Passes over a marker that opens or ends a channel, if there is one.
    pub(super) fn channel_marker(&mut self, cursor: &mut Cursor, rules: &Rules) -> Result<bool, Wait> {
        // The start of a marker that is to be removed must not be shown.
        let wait =
            if rules.options.split == Split::Off && !self.opens_reply() { Wait::Text } else { Wait::Call };
        if self.phase == Phase::Field {
            return Ok(false);
        }
        if self.in_stripped_analysis() {
            let is_header = cursor.sees_any(STRIPPED_HEADERS).map_err(|_| Wait::Call)?;
            let has_ended = is_header || cursor.eat(STRIPPED_CLOSER).map_err(|_| wait)?;
            if has_ended {
                self.split_at(Phase::Answer, &STRIPPED, cursor.at, rules);
                self.enter(Phase::Answer, &STRIPPED);
            }
            return Ok(has_ended);
        }
        let mut after = *cursor;
        let marker = match channels::eat(&mut after).map_err(|_| wait)? {
            Some(marker) => marker,
            None if self.eat_stripped_opener(&mut after, rules)? => {
                Marker { family: &STRIPPED, role: Role::Reasoning, has_new_vendor: false }
            }
            None => return Ok(false),
        };
        let tag = tag_hash(&after.text[..after.at]);
        let is_kin = marker.family.is_think()
            && self.phase == Phase::Reasoning(marker.family)
            && tag != self.think_tag;
        let phase =
            if is_kin { self.phase_after_kin(marker, &after) } else { self.phase_after(marker, &after) };
        let Some(phase) = phase.map_err(|_| Wait::Call)? else { return Ok(false) };
        (self.think_tag, self.inner_think_tags) = (tag, 0);
        *cursor = after;
        if self.phase == Phase::Unsure && marker.role == Role::ReasoningEnd && !self.opens_reply() {
            // The text before an orphan has been shown, so the closer stays with it.
            self.end_quotation(rules);
            self.findings.all_was_reasoning();
        } else if marker.role == Role::ReasoningEnd && self.opens_reply() {
            // It closes nothing, and is of use to no client.
            self.splitter.add_marker(0..self.at + cursor.at, Lane::Text);
        } else {
            self.split_at(phase, marker.family, cursor.at, rules);
        }
        // Calls that seemed to end an answer's channel were shown in it after all.
        if let Some(from) = self.answer_from.take().filter(|_| marker.role == Role::AnswerEnd) {
            self.findings.quote_from(from);
        }
        self.answer_from = (marker.role == Role::Answer && !rules.was_told_to_write).then_some(self.at);
        self.enter(phase, marker.family);
        Ok(true)
    }

    /// The phase that a marker leads to, unless it is only mentioned.
    fn phase_after(&mut self, marker: Marker, after: &Cursor) -> Read<Option<Phase>> {
        let Marker { family, role, has_new_vendor } = marker;
        let may_be_data = has_new_vendor
            && family.spelling == Spelling::Tags
            && !self.findings.is_blank()
            && self.family != Some(family);
        let is_real = match (self.phase, role) {
            (Phase::Reasoning(open), Role::Reasoning) if open == family || open == &OPENED => {
                self.quoting.count_reasoning_opener();
                self.opens_reply()
            }
            (Phase::Reasoning(open), _) => ends(marker, open) && !self.is_closer_quoted(after, false)?,
            (Phase::Addressed(open), _) if open != family => false,
            (Phase::Unsure | Phase::Answer, Role::ReasoningEnd) if self.opens_reply() => true,
            (Phase::Answer, Role::ReasoningEnd) => self.findings.is_blank(),
            (Phase::Unsure, Role::ReasoningEnd) => self.is_orphan(after)?,
            (_, Role::ReasoningEnd) => false,
            _ if matches!(self.mode, Mode::Invented) => false,
            (_, Role::Reasoning | Role::Answer) if !may_be_data && self.may_open(family) => true,
            (Phase::Unsure, Role::Reasoning) => {
                self.count_mention(after)?;
                false
            }
            (_, Role::Reasoning | Role::Answer) => false,
            _ if self.family == Some(family) => !self.is_closer_quoted(after, true)?,
            (_, Role::AnswerEnd) => self.may_open(family),
            (_, Role::End) => false,
        };
        Ok(is_real.then_some(match role {
            Role::Reasoning => Phase::Reasoning(family),
            Role::Answer => Phase::Addressed(family),
            Role::ReasoningEnd | Role::AnswerEnd | Role::End => Phase::Answer,
        }))
    }

    /// The same inside reasoning, for a tag that is named otherwise than the opener, as in `<think>…</thinking>`.
    fn phase_after_kin(&mut self, marker: Marker, after: &Cursor) -> Read<Option<Phase>> {
        if marker.role == Role::Reasoning {
            self.inner_think_tags += 1;
        } else if self.inner_think_tags > 0 {
            self.inner_think_tags -= 1;
        } else if !self.quoting.quotes_closer(*after, true)? {
            // If the real closer comes after all, it makes drafts of what stands before it.
            return Ok(Some(Phase::Unsure));
        }
        Ok(None)
    }

    /// Has a marker of this `length` removed, if its family is one that is split.
    fn split_at(&mut self, phase: Phase, family: &Family, length: usize, rules: &Rules) {
        let is_split = match rules.options.split {
            Split::Off => false,
            Split::Tokens => family.spelling == Spelling::Tokens,
            Split::All | Split::Opened => true,
        };
        if is_split {
            let start = if self.opens_reply() { 0 } else { self.at };
            let lane = if matches!(phase, Phase::Reasoning(_)) { Lane::Reasoning } else { Lane::Text };
            self.splitter.add_marker(start..self.at + length, lane);
        }
    }

    fn enter(&mut self, phase: Phase, family: &'static Family) {
        self.enclosures.catch_up();
        self.take_back_enclosed();
        self.enclosures = Enclosures::default();
        if let Phase::Reasoning(_) = phase {
            self.findings.start_reasoning();
            self.quoting.restart();
        } else {
            self.findings.pass_marker();
            self.quoting.end_reasoning(self.at);
            (self.failed_run, self.untagged_from) = (None, 0);
        }
        (self.phase, self.mode, self.family) = (phase, Mode::Text, Some(family));
    }

    fn opens_reply(&self) -> bool {
        !self.findings.has_text && self.findings.found.is_empty() && self.findings.drafts.is_empty()
    }

    /// A tag opens a channel at the start of a line. A token also does wherever it is not being talked about.
    fn may_open(&mut self, family: &'static Family) -> bool {
        let is_known = self.family == Some(family) && family.spelling == Spelling::Tokens;
        if self.findings.is_blank() {
            true
        } else if self.quoting.is_quoted() || self.quoting.follows_quote_mark() {
            false
        } else if matches!(self.mode, Mode::Unreadable(..)) {
            is_known
        } else {
            self.quoting.starts_line()
                || family.spelling == Spelling::Tokens && !self.quoting.mentions_token()
        }
    }

    fn is_closer_quoted(&mut self, after: &Cursor, is_orphan: bool) -> Read<bool> {
        let is_quoted = match self.mode {
            Mode::Unreadable(..) | Mode::Invented => false,
            _ => self.quoting.quotes_closer(*after, is_orphan)?,
        };
        if is_quoted {
            self.quoting.count_reasoning_closer();
        }
        Ok(is_quoted)
    }

    /// Whether a reasoning closer that no opener came before is real.
    fn is_orphan(&mut self, after: &Cursor) -> Read<bool> {
        if self.is_closer_quoted(after, true)? {
            return Ok(false);
        }
        let is_orphan = self.mentions == 0;
        self.mentions = self.mentions.saturating_sub(1);
        Ok(is_orphan)
    }

    /// Takes note of a reasoning opener that is only mentioned, whose closer is therefore no orphan.
    fn count_mention(&mut self, after: &Cursor) -> Read<()> {
        if self.quoting.is_quoted() {
            self.quoting.count_reasoning_opener();
        } else {
            // Quoting looks at the next byte, and a step that waited for it would count this twice.
            after.peek()?;
            self.mentions += usize::from(!self.quoting.quotes_closer(*after, true)?);
        }
        Ok(())
    }

    /// Only a sentence fused to it tells this opener from the word.
    fn eat_stripped_opener(&self, cursor: &mut Cursor, rules: &Rules) -> Result<bool, Wait> {
        let wait = if matches!(rules.options.split, Split::All) { Wait::Call } else { Wait::Text };
        let may_open = self.findings.is_blank() && matches!(self.phase, Phase::Unsure | Phase::Answer);
        Ok(may_open
            && cursor.eat(STRIPPED_OPENER).map_err(|_| wait)?
            && cursor.peek().map_err(|_| wait)?.is_some_and(|next| next.is_ascii_uppercase())
            && !is_code(*cursor).map_err(|_| wait)?)
    }
}

/// Whether the word at the cursor is the end of a name in a program, as in `analysisResult = 1`.
fn is_code(mut cursor: Cursor) -> Read<bool> {
    cursor.word("_")?;
    cursor.sees_any(&["(", " ="])
}

/// The same for an opener and its closer.
fn tag_hash(tag: &str) -> u64 {
    let name = tag.trim_start_matches(['<', '/']).split([' ', '>']).next().unwrap_or_default();
    crate::hash::stable_hash(&[name.as_bytes()])
}

/// Whether `marker` ends a channel of the `open` family.
fn ends(marker: Marker, open: &Family) -> bool {
    match marker.role {
        Role::Reasoning => false,
        Role::End | Role::AnswerEnd => marker.family == open,
        Role::ReasoningEnd | Role::Answer => marker.family == open || open == &OPENED,
    }
}
