//! The text between arriving and being released: when to scan it, and how much of it may go.

use super::findings::Findings;
use super::split::{Released, Splitter};
use super::{Scanner, Wait};
use crate::extract::outcome::Rejection;
use crate::extract::quoting::skip_plain;
use crate::extract::rules::Rules;
use crate::extract::syntax::channels;
use crate::extract::syntax::cursor::Cursor;
use crate::extract::syntax::reason::{Ending, Reason};

/// Up to this much undecided text is read again at every delta. Longer text is read again only
/// once it has grown by half, which keeps the work linear.
const SHORT: usize = 128;

pub struct Stream {
    pub scanner: Scanner,
    /// The reply from `base` on.
    buffer: String,
    base: usize,
    /// How much of the reply has been released. In reasoning this runs ahead of the scanner.
    sent: usize,
    /// How much of the reply is known not to be the start of a call.
    decided: usize,
    /// The reply's length at which to scan again.
    next_scan: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Scanning,
    /// The rest of the reply is text.
    Passing,
    /// The rest of the reply is an invented result, too long to keep.
    Dropping(usize),
}

/// A reply that has ended.
pub struct Remains {
    pub findings: Findings,
    pub splitter: Splitter,
    /// The unreleased text, and where in the reply it starts.
    pub text: String,
    pub offset: usize,
    pub dropped: usize,
    /// The model has a channel for its answer, in which a call is only shown.
    pub has_channels: bool,
}

impl Stream {
    pub fn new(scanner: Scanner) -> Self {
        Self {
            scanner,
            buffer: String::new(),
            base: 0,
            sent: 0,
            decided: 0,
            next_scan: 0,
            state: State::Scanning,
        }
    }

    fn end(&self) -> usize {
        self.base + self.buffer.len()
    }

    pub fn held_bytes(&self) -> usize {
        self.buffer.len() + self.scanner.quotation.len()
    }

    /// Where in the reply the held text starts.
    pub fn held_from(&self) -> usize {
        self.sent
    }

    pub fn held_text(&self) -> &str {
        &self.buffer[self.sent - self.base..]
    }

    pub fn is_holding(&self) -> bool {
        self.sent < self.end()
    }

    /// Takes a delta, and appends to `out` the text that can be shown.
    pub fn push(&mut self, mut delta: &str, rules: &Rules, out: &mut Released) {
        while self.state == State::Scanning && !delta.is_empty() {
            // Readers see the same text at the limit however the reply was cut.
            let room = rules.options.held_bytes.saturating_sub(self.buffer.len());
            let (piece, rest) = delta.split_at(delta.floor_char_boundary(room));
            let base = self.base;
            self.buffer.push_str(piece);
            if self.end() >= self.next_scan || !rest.is_empty() {
                self.scan(None, rules);
            }
            self.release(out);
            if piece.is_empty() && self.base == base {
                self.overflow(out);
            }
            delta = rest;
        }
        match &mut self.state {
            State::Scanning => {}
            State::Passing => out.text.push_str(delta),
            State::Dropping(dropped) => *dropped += delta.len(),
        }
    }

    fn scan(&mut self, ending: Option<Ending>, rules: &Rules) {
        let wait = self.scanner.scan(&self.buffer[self.scanner.at - self.base..], ending, rules);
        self.decided = self.decided.max(match wait {
            None => self.end(),
            Some(Wait::Call) => self.scanner.at,
            Some(Wait::Text) => {
                self.scanner.at + before_next_marker(&self.buffer[self.scanner.at - self.base..])
            }
        });
        let undecided = self.end() - self.scanner.at;
        self.next_scan = if undecided > SHORT { self.end() + undecided / 2 } else { 0 };
    }

    fn release(&mut self, out: &mut Released) {
        let findings = &self.scanner.findings;
        let decided = if self.scanner.in_inline_reasoning() {
            self.end_of_sure_reasoning()
        } else if !findings.has_text && (self.decided == self.scanner.at || !findings.found.is_empty()) {
            // Whitespace that opens a reply waits for real text.
            return;
        } else {
            self.decided
        };
        let until = findings.held_from().map_or(decided, |from| from.min(decided));
        if until > self.sent {
            self.scanner.splitter.pass(
                &self.buffer[self.sent - self.base..until - self.base],
                self.sent,
                out,
            );
            self.sent = until;
        }
        let keep_from = self.sent.min(self.scanner.at);
        self.buffer.drain(..keep_from - self.base);
        self.base = keep_from;
    }

    /// Reasoning is never held, but a closer inside an unfinished draft may be the real one.
    fn end_of_sure_reasoning(&self) -> usize {
        if self.decided == self.end() || self.scanner.in_stripped_analysis() {
            return self.decided;
        }
        let from = self.decided.max(self.sent);
        from + channels::before_marker(&self.buffer[from - self.base..])
    }

    fn overflow(&mut self, out: &mut Released) {
        if self.scanner.findings.invented_from.is_some() {
            self.state = State::Dropping(0);
        } else {
            self.give_up(Reason::TooLarge, out);
        }
    }

    /// Releases all that is held, and lets the rest of the reply pass as text.
    pub fn give_up(&mut self, reason: Reason, out: &mut Released) {
        let held = &self.buffer[self.sent - self.base..];
        let findings = &mut self.scanner.findings;
        let found = std::mem::take(&mut findings.found);
        if found.is_empty() && !self.buffer.trim().is_empty() {
            findings.reject(Rejection { reason, format: "unknown", offset: self.base });
        }
        findings.reject_all(found, reason);
        findings.prose(false);
        findings.invented_from = None;
        findings.failed.clear();
        self.scanner.splitter.pass(held, self.sent, out);
        (self.base, self.buffer, self.state) = (self.end(), String::new(), State::Passing);
        self.sent = self.base;
    }

    pub fn finish(mut self, ending: Ending, rules: &Rules) -> Remains {
        if self.state == State::Scanning {
            self.scan(Some(ending), rules);
            self.scanner.finish(ending, rules);
        }
        self.buffer.drain(..self.sent - self.base);
        let dropped = if let State::Dropping(dropped) = self.state { dropped } else { 0 };
        let has_channels = self.scanner.has_channels();
        let Scanner { findings, splitter, .. } = self.scanner;
        Remains { findings, splitter, text: self.buffer, offset: self.sent, dropped, has_channels }
    }
}

/// The length of the start of `text` in which no call can begin, its first character aside.
fn before_next_marker(text: &str) -> usize {
    let mut cursor = Cursor::new(text, None);
    loop {
        skip_plain(&mut cursor, [b'<'; 3]);
        if cursor.peek() != Ok(Some(b'`')) {
            return cursor.at;
        }
    }
}
