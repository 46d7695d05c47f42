//! Walks a reply, tracks quoting and reasoning, and runs the readers wherever a call may start.

mod channels;
pub mod findings;
mod framing;
pub mod shown;
pub mod split;
pub mod stream;

use crate::extract::outcome::Rejection;
use crate::extract::quoting::{self, Context, Enclosures, Quoting, TRIANGLE};
use crate::extract::read::block::{self, Attempt, Failure};
use crate::extract::rules::{Rules, Split, Untagged};
use crate::extract::syntax::channels::{Family, OPENED};
use crate::extract::syntax::cursor::{Cursor, Read, Stop};
use crate::extract::syntax::formats::{self, Form, Format, Reader};
use crate::extract::syntax::reason::{Ending, Reason};
use findings::{Failed, Findings, Found};
use shown::Quotation;
use split::Splitter;

/// Why the scanner stopped before the end of the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// What it has not passed may be a call.
    Call,
    /// What it has not passed is text, whichever way it goes on.
    Text,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No reasoning has been seen, so a closer may yet turn everything so far into it.
    Unsure,
    /// Inline reasoning.
    Reasoning(&'static Family),
    /// The backend's reasoning field, which has no end.
    Field,
    /// A channel that is addressed to the user.
    Addressed(&'static Family),
    Answer,
}

#[derive(Clone, Copy)]
enum Mode {
    Text,
    /// Straight after a call whose wrapper is still open.
    Wrapper(Wrapper),
    /// Inside a call that could not be read, with this many of its openers unclosed.
    Unreadable(&'static Format, usize),
    /// After a result that the model invented.
    Invented,
}

/// What a further payload in an open wrapper takes from the block before it.
#[derive(Clone, Copy)]
struct Wrapper {
    format: &'static Format,
    name: &'static str,
    has_new_vendor: bool,
}

pub struct Scanner {
    /// How far into the reply the scanner is.
    pub at: usize,
    pub findings: Findings,
    pub splitter: Splitter,
    phase: Phase,
    /// The family of the latest channel marker.
    family: Option<&'static Family>,
    /// Where that marker is, if it opened an answer.
    answer_from: Option<usize>,
    /// A draft that its channel's end cut short was read up to here, so no other is read before this.
    drafts_from: usize,
    /// A hash of the name of the tag that opened this reasoning, and how many of its kin are open inside it.
    think_tag: u64,
    inner_think_tags: usize,
    framing: Framing,
    mode: Mode,
    quoting: Quoting,
    enclosures: Enclosures,
    pub quotation: Quotation,
    /// Readers have rejected all quoted text before this, and do not read it again.
    quoted_from: usize,
    /// Reasoning openers that were only mentioned, whose closers are therefore no orphans.
    mentions: usize,
    /// Untagged readers have rejected everything before this, and do not read it again.
    untagged_from: usize,
    /// Why the current run of untagged calls is text as a whole.
    failed_run: Option<Reason>,
    /// Where that run's last reader gave up.
    failed_until: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Framing {
    None,
    /// Hunyuan's `<answer>`, around all that follows its reasoning.
    AnswerElement,
    /// Functionary's parts, each of which starts with `>>>` and its recipient. `all` is the user.
    Recipients,
}

impl Scanner {
    pub fn for_reply(split: Split) -> Self {
        let (phase, splitter) = match split {
            Split::Opened => (Phase::Reasoning(&OPENED), Splitter::in_reasoning()),
            _ => (Phase::Unsure, Splitter::default()),
        };
        Self {
            at: 0,
            findings: Findings::default(),
            splitter,
            phase,
            family: None,
            answer_from: None,
            drafts_from: 0,
            think_tag: 0,
            inner_think_tags: 0,
            framing: Framing::None,
            mode: Mode::Text,
            quoting: Quoting::default(),
            enclosures: Enclosures::default(),
            quotation: Quotation::default(),
            quoted_from: 0,
            mentions: 0,
            untagged_from: 0,
            failed_run: None,
            failed_until: 0,
        }
    }

    pub fn for_reasoning_field() -> Self {
        Self { phase: Phase::Field, ..Self::for_reply(Split::Off) }
    }

    pub fn saw_reasoning_field(&mut self) {
        if self.phase == Phase::Unsure {
            self.phase = Phase::Answer;
        } else if self.phase == Phase::Reasoning(&OPENED) && self.at == 0 {
            // The backend has done the splitting.
            (self.phase, self.splitter) = (Phase::Answer, Splitter::default());
        }
    }

    fn in_reasoning(&self) -> bool {
        matches!(self.phase, Phase::Reasoning(_) | Phase::Field)
    }

    /// Scans `text`, the reply from [`at`](Self::at) on, as far as it is decided.
    pub fn scan(&mut self, mut text: &str, ending: Option<Ending>, rules: &Rules) -> Option<Wait> {
        while !text.is_empty() {
            let mut cursor = Cursor::new(text, ending);
            if let Err(wait) = self.step(&mut cursor, rules) {
                return Some(wait);
            }
            self.at += cursor.at;
            text = cursor.rest();
        }
        None
    }

    /// Notes what only the reply's end shows.
    pub fn finish(&mut self, ending: Ending, rules: &Rules) {
        self.end_quotation(rules);
        self.enclosures.finish(ending);
        self.take_back_enclosed();
        if let Some(from) = self.quoting.maybe_open_from().filter(|_| ending == Ending::Length) {
            self.findings.quote_from(from);
        }
    }

    fn step(&mut self, cursor: &mut Cursor, rules: &Rules) -> Result<(), Wait> {
        let first = cursor.bytes()[0];
        if self.pass_framing(cursor, rules).map_err(|_| Wait::Call)? {
            return Ok(());
        }
        let may_be_marker = !first.is_ascii_whitespace()
            && (matches!(first, b'<' | b'[' | b']' | TRIANGLE)
                || first == b'f' && cursor.bytes().get(1).is_none_or(|next| *next == b'u')
                || self.in_stripped_analysis() && first == b'a'
                || self.quoting.starts_line()
                || self.quoting.starts_sentence()
                || matches!(self.mode, Mode::Wrapper(_)));
        if may_be_marker
            && (self.call(cursor, rules).map_err(|_| Wait::Call)? || self.channel_marker(cursor, rules)?)
        {
            self.end_quotation(rules);
            return Ok(());
        }
        // Plain words end stripped reasoning, and `>>>` a text to a recipient. Released text would run past either.
        let wait = if self.in_stripped_analysis() && rules.options.split == Split::All
            || self.framing == Framing::Recipients
        {
            Wait::Call
        } else {
            Wait::Text
        };
        self.text(cursor, rules).map_err(|_| wait)
    }

    fn text(&mut self, cursor: &mut Cursor, rules: &Rules) -> Read<()> {
        let stop_at = match self.framing {
            _ if self.in_stripped_analysis() => b'a',
            Framing::Recipients => b'>',
            _ => b'<',
        };
        let (first, was_prose_line) =
            (cursor.bytes()[0], self.quoting.starts_line() && !self.quoting.in_json());
        match self.mode {
            Mode::Unreadable(format, depth) => self.unreadable(cursor, format, depth, stop_at)?,
            Mode::Text | Mode::Wrapper(_) | Mode::Invented => self.follow_quoting(cursor, stop_at, rules)?,
        }
        if !matches!(self.mode, Mode::Invented) && !cursor.text[..cursor.at].trim_ascii().is_empty() {
            if was_prose_line && !b"{[".contains(&first) && self.at > self.failed_until {
                self.failed_run = None;
            }
            self.prose(rules);
        }
        self.take_back_enclosed();
        Ok(())
    }

    /// Rejects the calls that have turned out to be inside something.
    fn take_back_enclosed(&mut self) {
        if let Some(from) = self.enclosures.take_quoted_from()
            && self.findings.quote_from(from)
            && !matches!(self.mode, Mode::Unreadable(..))
        {
            self.mode = Mode::Text;
        }
    }

    /// Tells the enclosure rules of the call, or the attempt at one, that starts here.
    fn mark_call(&mut self) {
        if !self.in_reasoning() {
            self.enclosures.catch_up();
            self.take_back_enclosed();
            self.enclosures.call(self.at);
        }
    }

    fn follow_quoting(&mut self, cursor: &mut Cursor, stop_at: u8, rules: &Rules) -> Read<()> {
        let (was_quoted, started_line) = (self.quoting.is_quoted(), self.quoting.starts_line());
        let was_code = self.quoting.in_inline_code();
        let context = Context { offset: self.at, stop_at, any_element_quotes: rules.tools.is_empty() };
        if let Some(from) = self.quoting.step(cursor, context)?
            && self.findings.quote_from(from)
        {
            self.mode = Mode::Text;
        }
        let (passed, limit) = (&cursor.text[..cursor.at], rules.options.held_bytes);
        match passed {
            _ if self.in_reasoning() => {}
            "\n" => self.enclosures.prose(passed),
            _ if was_code => self.enclosures.word(),
            _ if was_quoted || self.quoting.in_json() && self.quoting.is_quoted() => self.enclosures.block(),
            _ => self.enclosures.prose(passed),
        }
        if was_quoted && !self.in_reasoning() {
            self.quotation.push(passed, self.at, limit);
        } else if !self.quotation.is_empty() {
            // The lines of a blockquote or an indented block are one quotation.
            if passed == "\n" || started_line && passed.trim_ascii().is_empty() {
                self.quotation.push(passed, self.at, limit);
            } else if started_line && passed == ">" {
                self.quotation.push(" ", self.at, limit);
            } else {
                self.end_quotation(rules);
            }
        }
        Ok(())
    }

    fn end_quotation(&mut self, rules: &Rules) {
        self.quotation.end(rules).into_iter().for_each(|call| self.findings.reject(call));
    }

    fn prose(&mut self, rules: &Rules) {
        if let Mode::Wrapper(_) = self.mode {
            self.mode = Mode::Text;
        }
        if rules.calls_must_end_reply() && !self.findings.found.is_empty() {
            let followed = std::mem::take(&mut self.findings.found);
            self.findings.reject_all(followed, Reason::TextFollows);
        }
        self.findings.prose(self.in_reasoning());
    }

    /// Passes over an unreadable call, up to its matching closer.
    fn unreadable(
        &mut self,
        cursor: &mut Cursor,
        format: &'static Format,
        depth: usize,
        also: u8,
    ) -> Read<()> {
        let depth = depth.saturating_add_signed(nesting_step(cursor, format, also)?);
        self.mode = if depth == 0 { Mode::Text } else { Mode::Unreadable(format, depth) };
        self.enclosures.unreadable(&cursor.text[..cursor.at]);
        if let Some(failed) = self.findings.failed.last_mut().filter(|failed| failed.span.end == self.at) {
            failed.span.end += cursor.at;
        }
        if depth == 0 {
            self.quoting.restart();
        }
        Ok(())
    }

    /// Tries the readers, and says whether the cursor moved past anything.
    fn call(&mut self, cursor: &mut Cursor, rules: &Rules) -> Read<bool> {
        if matches!(self.mode, Mode::Unreadable(..) | Mode::Invented) {
            return Ok(false);
        }
        if self.at < self.drafts_from && matches!(self.phase, Phase::Reasoning(_) | Phase::Addressed(_)) {
            return Ok(false);
        }
        if self.quoting.is_quoted() {
            return self.quoted_call(cursor, rules);
        }
        let start = *cursor;
        if self.quoting.starts_line()
            && self.findings.awaits_result()
            && !rules.calls_must_end_reply()
            && start.sees_any(formats::RESULT_OPENERS)?
        {
            self.findings.invented_from = Some(self.at);
            self.mode = Mode::Invented;
            return Ok(false);
        }
        // What follows a ReAct step with its result rests on that result, which no tool gave.
        if self.findings.found.last().is_some_and(Found::is_tentative) && start.sees("Observation:")? {
            self.untagged_from = usize::MAX;
        }
        let (attempt, is_fence) = self.attempt(cursor, rules);
        let (reason, format) = match attempt {
            Ok(block) if self.may_stand(block.form) => {
                self.mark_call();
                self.block(cursor, block, rules);
                self.take_back_enclosed();
                return Ok(true);
            }
            Err(Failure { stop: Stop::More, .. }) => return Err(Stop::More),
            Err(Failure { stop: Stop::Bad(reason), format: Some(format) }) if self.may_stand(format.form) => {
                (reason, format)
            }
            _ => match block::cut_at_opener(&start, cursor.at).filter(|_| self.quoting.starts_line()) {
                Some(format) => (Reason::CutOff, format),
                None => {
                    self.untagged_from = self.untagged_from.max(self.at + cursor.at);
                    *cursor = start;
                    return Ok(false);
                }
            },
        };
        self.mark_call();
        self.failure(cursor, format, reason, is_fence, rules);
        self.take_back_enclosed();
        Ok(cursor.at > 0)
    }

    /// In mid-line, a payload with no marker on either side is no attempt at a call.
    fn may_stand(&self, form: Form) -> bool {
        form < Form::Untagged || self.quoting.starts_line()
    }

    /// Passes over a call that starts on a quoted line, since its later lines would look like a call too.
    fn quoted_call(&mut self, cursor: &mut Cursor, rules: &Rules) -> Read<bool> {
        if !self.quoting.quotes_only_this_line()
            || self.at < self.quoted_from
            || !b"<[]".contains(&cursor.bytes()[0])
            || !formats::sees_opener(cursor)?
            || self.quoting.in_inline_code() && quoting::backtick_follows(*cursor)?
        {
            return Ok(false);
        }
        let mut ahead = *cursor;
        match block::read(&mut ahead, &rules.tools, &|format| format.form <= Form::OpenerMissing) {
            Ok(block) => {
                self.reject(block.format, Reason::Quoted, &ahead.text[..ahead.at], rules);
                self.enclosures.word();
                self.quoting.pass_text();
                cursor.at = ahead.at;
                self.leave_channel_end(cursor);
                Ok(true)
            }
            Err(Failure { stop: Stop::More, .. }) => Err(Stop::More),
            Err(_) => {
                self.quoted_from = self.at + ahead.at;
                Ok(false)
            }
        }
    }

    /// Runs the readers that this place admits, and says whether it was the fence's.
    fn attempt<'a>(&self, cursor: &mut Cursor<'a>, rules: &Rules) -> (Attempt<'a>, bool) {
        let start = *cursor;
        if let Mode::Wrapper(Wrapper { format, name, has_new_vendor }) = self.mode {
            match block::read_next(cursor, format, &rules.tools) {
                Err(Failure { stop: Stop::Prose, .. }) => *cursor = start,
                attempt => {
                    return (attempt.map(|block| block::Block { name, has_new_vendor, ..block }), false);
                }
            }
        }
        let starts_line = self.quoting.starts_line();
        let may_be_bare = (starts_line || self.quoting.starts_sentence())
            && !self.quoting.in_json()
            && !self.in_reasoning()
            && !rules.tools.is_empty()
            && self.at >= self.untagged_from;
        let may_be_fenced = may_be_bare && starts_line && rules.admits_untagged();
        let may_be_whole = may_be_fenced && self.findings.is_opening();
        let is_labelled = match start.sees("Action: ```json [") {
            Err(stop) if may_be_fenced => return (Err(stop.into()), false),
            seen => seen == Ok(true),
        };
        let may_be_last = may_be_fenced && (rules.options.untagged == Untagged::Loose || is_labelled);
        if (may_be_whole || may_be_last) && matches!(start.bytes()[0], b'`' | b'~' | b'A') {
            match block::read_fence(cursor, &rules.tools) {
                Err(Failure { stop: Stop::Prose, .. }) if start.bytes()[0] == b'A' => *cursor = start,
                attempt => return (attempt, true),
            }
        }
        let admits = |format: &Format| match format.form {
            Form::Tagged => match start.bytes()[0] {
                b'f' => self.quoting.starts_word(),
                b't' => starts_line,
                _ => true,
            },
            Form::OpenerMissing => !self.in_reasoning(),
            Form::Untagged if matches!(format.reader, Reader::ToolElement) => {
                may_be_bare && !self.quoting.in_markup()
            }
            Form::Untagged | Form::BeforeCloser => may_be_bare,
            Form::WholeReply => may_be_whole,
        };
        (block::read(cursor, &rules.tools, &admits), false)
    }

    fn block(&mut self, cursor: &mut Cursor, block: block::Block, rules: &Rules) {
        let (format, form, is_open) = (block.format, block.form, block.is_open);
        let wrapper = Wrapper { format, name: block.name, has_new_vendor: block.has_new_vendor };
        let is_mid_line = form == Form::OpenerMissing && !self.quoting.starts_line();
        self.leave_channel_end(cursor);
        let verdict = match self.failed_run {
            _ if self.is_shown(cursor, rules) => Err(Reason::Quoted),
            _ if is_mid_line && !cursor.text[..cursor.at].trim_ascii_end().ends_with('>') => {
                Err(Reason::MidLine)
            }
            Some(reason) if form >= Form::Untagged => Err(reason),
            _ if !self.findings.has_room_for(block.calls.len()) => Err(Reason::TooLarge),
            _ => rules.judge(block, self.quoting.starts_line(), cursor.repairs),
        };
        match verdict {
            Ok(verdict) => {
                let span = self.at..self.at + cursor.at;
                let found = Found::new(span, &cursor.text[..cursor.at], form, wrapper.name, verdict);
                if self.in_reasoning() {
                    self.findings.draft(found, rules.options.held_bytes);
                } else {
                    self.findings.call(found, is_mid_line);
                }
                if let Phase::Addressed(family) = self.phase
                    && family.opens_call(&cursor.at_start())
                {
                    self.phase = Phase::Answer;
                }
                self.quoting.pass_call(self.at);
                self.mode = if is_open { Mode::Wrapper(wrapper) } else { Mode::Text };
            }
            Err(reason) => {
                let goes_on = is_open && reason != Reason::Quoted && self.quoting.starts_line();
                self.reject(format, reason, &cursor.text[..cursor.at], rules);
                self.failed_run = Some(reason).filter(|_| form >= Form::Untagged);
                if self.quoting.starts_line() {
                    self.quoting.restart();
                } else {
                    self.quoting.pass_text();
                }
                self.mode = if goes_on { Mode::Wrapper(wrapper) } else { Mode::Text };
            }
        }
    }

    /// Records an attempt that failed at the cursor, and moves the cursor to where scanning goes on.
    fn failure(
        &mut self,
        cursor: &mut Cursor,
        format: &'static Format,
        reason: Reason,
        is_fence: bool,
        rules: &Rules,
    ) {
        let is_later_payload = matches!(self.mode, Mode::Wrapper(_))
            && cursor.at_start().sees(format.opener.marker()) != Ok(true);
        let read = &cursor.text[..cursor.at];
        if let Some(end) = self.channel_end(read, read.ceil_char_boundary(1)) {
            // The model gave up on a draft, so its closer is not inside an argument after all.
            (self.drafts_from, cursor.at) = (self.at + cursor.at, end);
            return self.prose(rules);
        }
        let reason_given = if self.is_shown(cursor, rules) { Reason::Quoted } else { reason };
        if reason == Reason::CutOff {
            cursor.at = cursor.text.len();
        }
        self.reject(format, reason_given, &cursor.text[..cursor.at], rules);
        if reason == Reason::CutOff {
            return;
        }
        if is_fence || format.form >= Form::Untagged {
            self.failed_run = Some(reason);
            self.untagged_from = self.at + cursor.at.max(1);
            self.failed_until = self.untagged_from;
            // Quoting follows a fence, or JSON that starts a line, by itself.
            if is_fence || read.starts_with(['{', '[']) {
                cursor.at = 0;
            } else if matches!(format.reader, Reader::McpElement) {
                self.mode = Mode::Unreadable(format, 1);
            } else {
                self.quoting.pass_broken_value();
            }
        } else {
            self.mode = Mode::Unreadable(format, open_depth(read, format, usize::from(is_later_payload)));
        }
    }

    /// Whether the call that has been read up to the cursor is only shown.
    fn is_shown(&self, cursor: &Cursor, rules: &Rules) -> bool {
        self.quoting.follows_quote_mark() || self.is_example(&cursor.at_start(), rules)
    }

    /// Records an attempt that stays text, as far as it has been `read`.
    fn reject(&mut self, format: &Format, reason: Reason, read: &str, rules: &Rules) {
        self.prose(rules);
        if self.in_reasoning() {
            return;
        }
        self.findings.reject(Rejection { reason, format: format.name_at(read), offset: self.at });
        if rules.hold_failures && reason.is_unreadable() {
            let is_untagged = format.form >= Form::Untagged && format.form != Form::BeforeCloser;
            self.findings.fail(Failed { span: self.at..self.at + read.len(), reason, is_untagged });
        }
    }
}

fn skip_to_marker(cursor: &mut Cursor, also: u8) {
    let rest = &cursor.bytes()[1..];
    cursor.at += 1 + rest
        .iter()
        .position(|byte| b"<[]".contains(byte) || [also, TRIANGLE].contains(byte))
        .unwrap_or(rest.len());
}

/// Passes over an opener (1), a closer (-1) or other text (0).
fn nesting_step(cursor: &mut Cursor, format: &Format, also: u8) -> Read<isize> {
    let may_be_marker = !format.closer.is_empty() && b"<[]".contains(&cursor.bytes()[0]);
    if may_be_marker && cursor.eat(format.closer)? {
        return Ok(-1);
    }
    if may_be_marker && cursor.eat(format.opener.marker())? {
        return Ok(1);
    }
    skip_to_marker(cursor, also);
    Ok(0)
}

/// How many openers are unclosed after `read`. A closer in it was inside a string, so one always is.
fn open_depth(read: &str, format: &Format, mut depth: usize) -> usize {
    let mut cursor = Cursor::ended(read);
    while cursor.at < read.len() {
        let step = nesting_step(&mut cursor, format, b'<').unwrap_or(0);
        depth = depth.saturating_add_signed(step).max(depth.min(1));
    }
    depth.max(1)
}
