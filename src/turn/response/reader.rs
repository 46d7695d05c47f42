//! One response of the backend, event by event: each is edited to what the client may see of it.
//!
//! A finish reason ends nothing, since some backends give one with every delta. Its event waits in the
//! [`Tail`], and goes on without the reason if more output follows.

use std::mem::take;
use std::time::Duration;

use super::advice;
use super::outcome::{ChoiceReply, ErrorResponse, Interruption, Leftover, RoundOutcome};
use super::tail::Tail;
use super::text::{ChoiceText, FinishedText};
use super::writer::ResponseWriter;
use crate::backend::BackendError;
use crate::conversation::{Delta, Error, Event, Finish, MAX_CHOICES};
use crate::extract::{Ending, Reason};
use crate::turn::calls::{self, CallState, Release};
use crate::turn::io::{Activity, Wait};
use crate::turn::report::{Dropped, Notes, Report};
use crate::turn::round::{Round, TextBuffering};
use crate::wire::Read;

/// How long a terminator is waited for after a finish reason. Token counts may come between them.
const AFTER_FINISH: Duration = Duration::from_secs(3);
/// The same after a reason that may be one of several, when the next call must first be written.
const AFTER_DOUBTFUL_FINISH: Duration = Duration::from_secs(120);

const CUT_SHORT: &str = "the backend's stream ended before the reply did; its model runner may have crashed";
const LOST_PIECE: &str = "a piece of the backend's call could not be read";

/// What a reader reads for, and writes to.
pub struct Sink<'a> {
    pub round: Round<'a>,
    pub writer: &'a mut ResponseWriter,
    pub report: &'a mut Report,
    pub out: &'a mut Vec<u8>,
}

pub struct RoundReader {
    /// Which of the backend's responses this is, from 0.
    number: usize,
    /// The backend's frames are in the form that the client reads.
    keeps_frames: bool,
    buffering: TextBuffering,
    copy_limit: usize,
    choices: Vec<OpenChoice>,
    tail: Tail,
    status: Status,
    wait: Wait,
    /// Output has followed a finish reason.
    has_early_finish: bool,
    /// The latest finish reason may be early too: one was, or it came with a call.
    may_go_on: bool,
    has_events: bool,
    /// The model has written something.
    has_output: bool,
    /// The latest of that came in the backend's reasoning field.
    is_reasoning: bool,
    has_passed_bytes: bool,
    /// Bytes of the next event were not UTF-8.
    is_damaged: bool,
}

enum Status {
    Reading,
    /// The terminator has come.
    Ended,
    /// The backend has sent an error event, with this JSON.
    Refused(Vec<u8>),
    Broke(Error),
}

struct OpenChoice {
    text: ChoiceText,
    finish: Option<Finish>,
    /// No output has followed the finish reason.
    is_finished: bool,
}

impl RoundReader {
    pub fn new(round: Round, number: usize, is_stream: bool) -> Self {
        Self {
            number,
            keeps_frames: !round.is_translated() && is_stream == round.context.options.is_streamed,
            buffering: round.text_buffering(),
            copy_limit: round.copy_limit(),
            choices: Vec::new(),
            tail: Tail::default(),
            status: Status::Reading,
            wait: Wait::AsBefore,
            has_early_finish: false,
            may_go_on: false,
            has_events: false,
            has_output: false,
            is_reasoning: false,
            has_passed_bytes: false,
            is_damaged: false,
        }
    }

    /// Whether the reply has ended, well or not.
    pub fn is_over(&self) -> bool {
        !matches!(self.status, Status::Reading)
    }

    pub fn take_wait(&mut self) -> Wait {
        std::mem::replace(&mut self.wait, Wait::AsBefore)
    }

    pub fn take_tail(&mut self) -> Tail {
        take(&mut self.tail)
    }

    /// What the model is doing, once it has begun.
    pub fn activity(&self) -> Option<Activity> {
        self.has_output.then(|| match self.choices.first().map(|choice| &choice.text) {
            _ if self.is_reasoning => Activity::Reasoning,
            Some(text) if text.is_reasoning() => Activity::Reasoning,
            Some(text) if text.holds_call() || text.withholds_text() => Activity::Holding,
            _ => Activity::Writing,
        })
    }

    pub fn held_call(&self) -> (Option<&str>, usize) {
        self.choices.first().map_or((None, 0), |choice| choice.text.held_call())
    }

    pub fn held_bytes(&self) -> usize {
        self.choices.iter().map(|choice| choice.text.held_bytes()).sum()
    }

    /// Whether its bytes are passing unread, so that nothing of ours can be put between them.
    pub fn is_passing(&self) -> bool {
        self.has_passed_bytes && !self.has_events
    }

    pub fn read(&mut self, read: Read, sink: &mut Sink) {
        match read {
            Read::Event(event) => self.read_event(event, sink),
            Read::Error(error) if !self.is_over() => self.status = Status::Refused(error.raw().into()),
            Read::Error(_) => {}
            Read::Comment(bytes) => self.pass(bytes, sink),
            Read::Unreadable(bytes) => {
                sink.report.unreadable_frames += 1;
                // The lost text may have opened a fence, or been part of a value.
                self.give_up(|_| true, sink);
                if !sink.writer.choice(0).calls.is_empty() {
                    self.lose_piece();
                }
                self.pass(bytes, sink);
            }
            Read::Damaged => {
                self.is_damaged = true;
                self.give_up(ChoiceText::holds_call, sink);
            }
        }
    }

    /// The other pieces might join into a valid call with another value. A client that gets the backend's
    /// own frames sees the fault for itself.
    fn lose_piece(&mut self) {
        if !self.keeps_frames && !self.is_over() {
            self.status = Status::Broke(Error::backend(502, LOST_PIECE));
        }
    }

    fn pass(&mut self, bytes: &[u8], sink: &mut Sink) {
        match self.status {
            _ if !self.keeps_frames => {}
            Status::Reading if self.tail.is_empty() || self.tail.is_full() => {
                self.has_passed_bytes |= !bytes.trim_ascii().is_empty() && !bytes.starts_with(b":");
                sink.out.extend_from_slice(bytes);
            }
            Status::Reading | Status::Ended => self.tail.push_bytes(bytes),
            Status::Refused(_) | Status::Broke(_) => {}
        }
    }

    #[cold]
    fn give_up(&mut self, is_affected: fn(&ChoiceText) -> bool, sink: &mut Sink) {
        if self.is_over() || !self.choices.iter().any(|choice| is_affected(&choice.text)) {
            return;
        }
        self.flush_tail(sink);
        for (index, choice) in self.choices.iter_mut().enumerate() {
            if is_affected(&choice.text) {
                sink.writer.send_text(index, &choice.text.give_up(), sink.out);
            }
        }
    }

    fn read_event(&mut self, mut event: Event, sink: &mut Sink) {
        self.has_events = true;
        if let Some(usage) = event.usage {
            sink.writer.count(usage);
            let total = sink.writer.total_usage();
            sink.report.input_tokens = sink.round.plan.wire.input_tokens(total);
            sink.report.output_tokens = total.output;
        }
        let has_calls = event.deltas.iter().any(|delta| !delta.calls.is_empty());
        if take(&mut self.is_damaged) && has_calls {
            self.lose_piece();
        }
        if self.is_over() {
            // A reply ends once, and nothing in it goes unvalidated. Token counts and the like may follow.
            let says_more = event.is_last
                || event.deltas.iter().any(|delta| delta.has_output() || delta.finish.is_some());
            if let Some(frame) = event.frame.filter(|_| !says_more) {
                self.pass(&frame.bytes, sink);
            }
            return;
        }
        if !self.keeps_frames {
            event.frame = None;
        }
        if has_calls && sink.round.is_translated() {
            forget_sources(&mut event);
        }
        let joins_tail = !self.tail.is_empty() && self.joins_tail(&event, sink);
        let is_ending =
            joins_tail || event.is_last || event.deltas.iter().any(|delta| delta.finish.is_some());
        let is_framed = event.frame.is_some();
        for delta in &mut event.deltas {
            event.is_edited |= self.edit(delta, is_framed, is_ending, sink);
        }
        if event.is_last {
            self.status = Status::Ended;
        }
        // A held token says nothing, and most of a long call is such.
        let is_silent = |delta: &Delta| delta.text.is_empty() && delta.reasoning.is_empty();
        if is_ending {
            self.tail.push(event);
        } else if !(event.is_edited && event.repeats_frame() && event.deltas.iter().all(is_silent)) {
            sink.writer.send(event, sink.out);
        }
    }

    /// Whether an event that follows a finish reason is part of the ending. Output shows that it was none.
    #[cold]
    fn joins_tail(&mut self, event: &Event, sink: &mut Sink) -> bool {
        let continues = |delta: &Delta| delta.has_output() && self.tail.speaks_of(delta.choice);
        if self.tail.is_full() || event.deltas.iter().any(continues) {
            self.flush_tail(sink);
            return false;
        }
        !event.deltas.iter().any(Delta::has_output)
    }

    fn flush_tail(&mut self, sink: &mut Sink) {
        for event in self.take_tail().into_unfinished() {
            sink.writer.send(event, sink.out);
        }
    }

    /// Edits a delta to what the client may see of it, and says whether that changed it.
    fn edit(&mut self, delta: &mut Delta, is_framed: bool, is_ending: bool, sink: &mut Sink) -> bool {
        if delta.choice >= self.choices.len() {
            self.open_choices(delta.choice.saturating_add(1), sink.round);
        }
        let Some(choice) = self.choices.get_mut(delta.choice) else { return false };
        if !is_framed && !delta.refusal.is_empty() {
            delta.text += take(&mut delta.refusal);
        }
        if sink.round.context.settings.keeps_content {
            sink.report.round().raw_output.get_or_insert_default().add(delta);
        }
        let has_output = delta.has_output();
        if has_output {
            self.has_output = true;
            sink.writer.count_output(delta);
            self.is_reasoning = !delta.reasoning.is_empty();
            if take(&mut choice.is_finished) {
                // The reason was early, so it says nothing of how the reply ends, unless that it was stopped.
                choice.finish.take_if(|finish| !finish.is_forced_stop());
                self.has_early_finish = true;
                self.wait = Wait::ForReply;
            }
        }

        choice.text.push_reasoning(&delta.reasoning);
        choice.text.push_refusal(&delta.refusal);
        let (released, reasoning) = choice.text.push(&delta.text);
        send_reasoning(delta.choice, reasoning, sink);
        if self.buffering == TextBuffering::StreamAndCopy {
            sink.writer.copy_text(delta.choice, released, self.copy_limit);
        }
        let is_edited = released != delta.text;
        if is_edited {
            delta.text = released.to_owned().into();
        }

        if !delta.calls.is_empty() {
            sink.writer.hold_calls(delta);
        }
        if delta.ends_call && !is_ending {
            sink.writer.spoil_unfinished(delta.choice, sink.out);
        }
        if let Some(finish) = delta.finish {
            self.note_finish(delta, finish, sink.round);
        } else if has_output && !is_ending && !sink.writer.choice(delta.choice).calls.is_empty() {
            release_calls(delta, is_framed, sink);
        }
        is_edited
    }

    #[cold]
    fn open_choices(&mut self, count: usize, round: Round) {
        if count <= MAX_CHOICES {
            let new = || OpenChoice {
                text: ChoiceText::new(round, self.buffering),
                finish: None,
                is_finished: false,
            };
            self.choices.reserve_exact(count.saturating_sub(self.choices.len()));
            self.choices.resize_with(count.max(self.choices.len()), new);
        }
    }

    #[cold]
    fn note_finish(&mut self, delta: &Delta, finish: Finish, round: Round) {
        let choice = &mut self.choices[delta.choice];
        let is_repeat = std::mem::replace(&mut choice.is_finished, true);
        // Of two reasons in a row the first stands, unless the second says that the reply is not whole.
        let is_stopped = choice.finish.is_some_and(Finish::is_forced_stop);
        if !is_stopped && (!is_repeat || !matches!(finish, Finish::Stop | Finish::Calls)) {
            choice.finish = Some(finish);
        }
        self.may_go_on = self.has_early_finish || !delta.calls.is_empty();
        if !is_repeat && self.is_finished(round) {
            self.wait = Wait::ForEnd(if self.may_go_on { AFTER_DOUBTFUL_FINISH } else { AFTER_FINISH });
        }
    }

    fn is_finished(&self, round: Round) -> bool {
        self.choices.len() as u64 > round.context.options.extra_choices
            && self.choices.iter().all(|choice| choice.is_finished)
    }

    /// The response has ended, cleanly or with this `error`. `rest` is what could not be read of it.
    ///
    /// Returns `None` if it was not in the wire's form, and has passed as it came.
    pub fn end(&mut self, rest: &[u8], error: Option<Error>, sink: &mut Sink) -> Option<RoundOutcome> {
        let is_unreadable = !self.has_events && (self.has_passed_bytes || !rest.trim_ascii().is_empty());
        let is_cut =
            self.may_go_on && !rest.trim_ascii().is_empty() || self.has_early_finish && error.is_some();
        let error = match (std::mem::replace(&mut self.status, Status::Ended), error) {
            (Status::Ended, _) => {
                self.pass(rest, sink);
                return Some(self.replied(sink));
            }
            (Status::Reading, _) if self.is_finished(sink.round) && !is_cut => {
                return Some(self.replied(sink));
            }
            (Status::Refused(body), _) => return Some(self.refused(body, sink)),
            (Status::Broke(error), _) | (Status::Reading, Some(error)) => error,
            (Status::Reading, None) if is_unreadable && self.keeps_frames && self.number == 0 => {
                sink.out.extend_from_slice(rest);
                return None;
            }
            (Status::Reading, None) if is_unreadable => {
                Error::backend(502, "the backend's reply could not be read")
            }
            (Status::Reading, None) => Error::backend(502, CUT_SHORT),
        };
        self.has_output |= is_unreadable;
        Some(RoundOutcome::Broke(error, self.interruption(sink)))
    }

    fn replied(&mut self, sink: &mut Sink) -> RoundOutcome {
        self.open_choices(1, sink.round);
        let mut replies = Vec::new();
        let mut notes = Notes::default();
        for (index, choice) in take(&mut self.choices).into_iter().enumerate() {
            let ending = match choice.finish {
                Some(Finish::Stop | Finish::Calls) => Ending::Stop,
                // A terminator without a finish reason may be a cut.
                Some(Finish::Length) | None => Ending::Length,
                Some(Finish::Filtered | Finish::Aborted) => Ending::Broken,
            };
            let text = finish_text(index, choice.text, (ending, choice.finish), sink);
            advice::add(sink.round, &text, ending, &mut notes);
            let reply = ChoiceReply::new(
                sink.round,
                text,
                &sink.writer.choice(index).calls,
                choice.finish,
                &mut notes,
            );
            notes.extend(reply.ending().map(|ending| (ending.into(), 1)).into_iter());
            calls::report_sent(sink.round, &reply.calls.sent, sink.report);
            replies.push(ChoiceReply { index, ..reply });
        }
        sink.report.add_notes(&notes);
        RoundOutcome::Replied(replies)
    }

    fn refused(&mut self, body: Vec<u8>, sink: &mut Sink) -> RoundOutcome {
        let interruption = self.interruption(sink);
        RoundOutcome::Refused(Box::new(ErrorResponse {
            error: BackendError::parse_event(body),
            wire: sink.round.plan.wire,
            number: self.number,
            interruption: Some(interruption),
        }))
    }

    /// No call can be made of what is still held.
    fn interruption(&mut self, sink: &mut Sink) -> Interruption {
        self.flush_tail(sink);
        let mut leftover = Leftover::default();
        for (index, choice) in take(&mut self.choices).into_iter().enumerate() {
            let text = finish_text(index, choice.text, (Ending::Broken, None), sink);
            text.add_notes(&mut leftover.notes);
            leftover.notes.add_times(Dropped::BrokenStream, sink.writer.choice(index).calls.held().count());
            leftover.texts.push((index, text.extraction.text));
        }
        Interruption {
            has_output: self.has_output || self.has_passed_bytes,
            keeps_frames: self.keeps_frames,
            leftover,
        }
    }
}

/// The fields that only one backend knows have no place on another wire.
#[cold]
fn forget_sources(event: &mut Event) {
    for piece in event.deltas.iter_mut().flat_map(|delta| &mut delta.calls) {
        if let Some(header) = &mut piece.header {
            header.source.clear();
        }
    }
}

fn release_calls(delta: &Delta, is_framed: bool, sink: &mut Sink) {
    let state = match delta.calls.last() {
        Some(piece) if piece.header.is_some() => CallState::Begun,
        Some(_) => CallState::Continued,
        None => CallState::Over,
    };
    match calls::release(sink.round, &sink.writer.choice(delta.choice).calls, is_framed, state) {
        Release::Now => sink.writer.release_early(delta.choice, is_framed, sink.out),
        Release::AtTheEnd => sink.writer.hold_to_the_end(delta.choice),
        Release::NotYet => {}
    }
}

fn finish_text(
    index: usize,
    text: ChoiceText,
    (ending, finish): (Ending, Option<Finish>),
    sink: &mut Sink,
) -> FinishedText {
    let output = sink.writer.choice(index);
    let mut finished = text.finish(sink.round, ending, !output.calls.is_empty(), &output.sent_text);
    send_reasoning(index, &finished.extraction.reasoning, sink);
    // The extractor is told only that the reply is not whole.
    for rejection in
        finished.extraction.rejections.iter_mut().filter(|rejection| rejection.reason == Reason::BrokenStream)
    {
        rejection.reason = match finish {
            Some(Finish::Filtered) => Reason::Filtered,
            Some(Finish::Aborted) => Reason::Aborted,
            _ => Reason::BrokenStream,
        };
    }
    sink.report.invented_bytes += finished.extraction.invented_bytes;
    if sink.round.context.settings.keeps_content && index == 0 {
        sink.report.round().rejections.clone_from(&finished.extraction.rejections);
    }
    if let Some(rejection) = finished.extraction.rejections.first() {
        sink.report.first_rejection.get_or_insert(*rejection);
    }
    finished
}

fn send_reasoning(choice: usize, reasoning: &str, sink: &mut Sink) {
    if !reasoning.is_empty() {
        sink.report.has_split_reasoning = true;
        sink.writer.send_reasoning(choice, reasoning, sink.out);
    }
}
