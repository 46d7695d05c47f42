//! What the scanner has found so far. Nothing in it is final until the reply ends.

use std::ops::Range;

use crate::extract::outcome::Rejection;
use crate::extract::rules::{Parsed, Verdict};
use crate::extract::syntax::formats::Form;
use crate::extract::syntax::reason::Reason;

const MAX_REJECTIONS: usize = 1024;
/// Each call is checked against the conversation. No model makes a tenth as many in earnest.
const MAX_CALLS: usize = 4096;

/// A block of calls, at its place in the reply.
pub struct Found {
    pub span: Range<usize>,
    pub source: String,
    pub form: Form,
    pub calls: Vec<Parsed>,
    /// Parts of `source` that stay text.
    pub refused: Vec<(Range<usize>, Reason)>,
    format: &'static str,
}

impl Found {
    pub fn new(span: Range<usize>, source: &str, form: Form, format: &'static str, verdict: Verdict) -> Self {
        Self { span, source: source.to_owned(), form, format, calls: verdict.calls, refused: verdict.refused }
    }

    /// Whether it is a call only as long as no text follows.
    pub fn is_tentative(&self) -> bool {
        self.form >= Form::Untagged
    }

    pub fn rejection(&self, reason: Reason) -> Rejection {
        Rejection { reason, format: self.format, offset: self.span.start }
    }
}

/// A call that could not be read, and is held since the model may be asked again.
pub struct Failed {
    /// For one without markers, this ends where its reader gave up.
    pub span: Range<usize>,
    pub reason: Reason,
    pub is_untagged: bool,
}

#[derive(Default)]
pub struct Findings {
    /// Calls in the answer. Tentative ones come last.
    pub found: Vec<Found>,
    /// The calls that end the reasoning so far.
    pub drafts: Vec<Found>,
    pub rejections: Vec<Rejection>,
    /// Where the model began to invent a result.
    pub invented_from: Option<usize>,
    pub failed: Vec<Failed>,
    /// Something other than whitespace and calls has come, reasoning included.
    pub has_text: bool,
    /// The same, reasoning aside.
    pub has_answer: bool,
    pub has_orphan_closer: bool,
    /// How many of `found` came before the latest text.
    before_text: usize,
    /// How many calls have been found in all.
    calls: usize,
    /// Where the calls start that lack an opener and began in mid-line, and so must end the reply.
    mid_line_from: Option<usize>,
}

impl Findings {
    /// The first byte that must not be released yet.
    pub fn held_from(&self) -> Option<usize> {
        let failed = self.failed.first().map(|failed| failed.span.start);
        self.found.first().map(|found| found.span.start).into_iter().chain(failed).min()
    }

    /// Whether the answer has not begun.
    pub fn is_blank(&self) -> bool {
        !self.has_answer && self.found.is_empty()
    }

    /// Whether a call here could still be part of the whole reply.
    pub fn is_opening(&self) -> bool {
        !self.has_answer && self.found.last().is_none_or(|found| found.form == Form::WholeReply)
    }

    /// Whether a result opener here would be an invented result rather than part of an explanation.
    pub fn awaits_result(&self) -> bool {
        self.found.last().is_some_and(|found| !found.is_tentative() || !self.has_answer)
    }

    pub fn has_room_for(&self, calls: usize) -> bool {
        self.calls + calls <= MAX_CALLS
    }

    pub fn reject(&mut self, rejection: Rejection) {
        if self.rejections.len() < MAX_REJECTIONS {
            self.rejections.push(rejection);
        }
    }

    pub fn fail(&mut self, failed: Failed) {
        if self.failed.len() < MAX_REJECTIONS {
            self.failed.push(failed);
        }
    }

    /// The attempt at `offset` has turned out to be no attempt, for this reason.
    pub fn excuse(&mut self, offset: usize, reason: Reason) {
        if let Some(rejection) = self.rejections.iter_mut().rfind(|rejection| rejection.offset == offset) {
            rejection.reason = reason;
        }
    }

    pub fn reject_all(&mut self, blocks: impl IntoIterator<Item = Found>, reason: Reason) {
        blocks.into_iter().for_each(|found| self.reject(found.rejection(reason)));
    }

    pub fn reject_tentative(&mut self, reason: Reason) {
        if self.found.last().is_some_and(Found::is_tentative) {
            let firm = self.found.iter().rposition(|found| !found.is_tentative()).map_or(0, |last| last + 1);
            let tentative = self.found.split_off(firm);
            self.reject_all(tentative, reason);
            (self.has_text, self.has_answer, self.before_text) = (true, true, firm);
        }
    }

    /// The text from `offset` on has turned out to be quoted. Says whether that took back a call.
    pub fn quote_from(&mut self, offset: usize) -> bool {
        self.failed.retain(|failed| failed.span.start < offset);
        let later = self.rejections.iter_mut().rev().take_while(|rejection| rejection.offset >= offset);
        for rejection in later.filter(|rejection| rejection.reason.is_unreadable()) {
            rejection.reason = Reason::Quoted;
        }
        let quoted = self.found.split_off(self.found.partition_point(|found| found.span.start < offset));
        if quoted.is_empty() {
            return false;
        }
        self.reject_all(quoted, Reason::Quoted);
        // A result that follows a quoted call is part of the example.
        self.invented_from = None;
        self.prose(false);
        true
    }

    pub fn reject_drafts(&mut self) {
        if !self.drafts.is_empty() {
            let drafts = std::mem::take(&mut self.drafts);
            self.reject_all(drafts, Reason::Draft);
        }
    }

    pub fn prose(&mut self, in_reasoning: bool) {
        self.reject_tentative(Reason::TextFollows);
        if let Some(from) = self.mid_line_from.take() {
            let is_weak = |found: &mut Found| found.form != Form::Tagged;
            let start = self.found.partition_point(|found| found.span.start < from);
            let weak: Vec<_> = self.found.extract_if(start.., is_weak).collect();
            self.reject_all(weak, Reason::MidLine);
        }
        self.reject_drafts();
        self.has_text = true;
        self.has_answer |= !in_reasoning;
        self.before_text = self.found.len();
    }

    pub fn call(&mut self, found: Found, is_mid_line: bool) {
        if !found.is_tentative() {
            self.reject_tentative(Reason::TextFollows);
        }
        if is_mid_line {
            self.mid_line_from.get_or_insert(found.span.start);
        }
        self.calls += found.calls.len();
        self.found.push(found);
    }

    pub fn draft(&mut self, found: Found, limit: usize) {
        if self.drafts.first().is_some_and(|first| found.span.end - first.span.start > limit) {
            self.reject_drafts();
        }
        self.calls += found.calls.len();
        self.drafts.push(found);
    }

    pub fn start_reasoning(&mut self) {
        self.prose(true);
    }

    /// Passes over a marker that ends a channel or opens the answer's.
    pub fn pass_marker(&mut self) {
        self.reject_tentative(Reason::TextFollows);
        self.has_text = true;
    }

    /// An orphan closer has come: calls so far were drafts, and failed ones no attempts at all.
    pub fn all_was_reasoning(&mut self) {
        let mut earlier = std::mem::take(&mut self.found);
        let from = if self.invented_from.is_some() { earlier.len() } else { self.before_text };
        let from =
            from.max(earlier.iter().rposition(|found| found.form != Form::Tagged).map_or(0, |last| last + 1));
        *self = Self {
            drafts: earlier.split_off(from),
            has_text: true,
            has_orphan_closer: true,
            ..Self::default()
        };
        self.reject_all(earlier, Reason::Draft);
    }
}
