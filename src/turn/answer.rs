//! One answer of the backend, event by event: each is edited to what the client may see of it.

use super::choice::ChoiceText;
use super::hold::{self, Hold, Progress};
use super::judge::{self, Next};
use super::outbox::Outbox;
use super::record::Activity;
use super::state::State;
use crate::conversation::{Delta, Error, Event, Finish, MAX_CHOICES};
use crate::extract::Ending;
use crate::wire::Read;

/// What an answer works on.
pub struct Sink<'a> {
    pub state: &'a mut State,
    pub outbox: &'a mut Outbox,
    pub out: &'a mut Vec<u8>,
}

pub struct RoundReader {
    choices: Vec<Slot>,
    /// The backend's frames are in the form that the client reads.
    keeps_frames: bool,
    has_events: bool,
    /// The model has written something.
    has_output: bool,
    /// The latest of that came in the backend's reasoning field.
    is_reasoning: bool,
    has_passed_bytes: bool,
    /// Bytes of the next event were not UTF-8.
    is_damaged: bool,
    status: Status,
}

enum Status {
    Reading,
    /// The reply does not end with this answer, whose rest only gives its token counts.
    Judged(Next),
    /// The backend has reported an error, in this JSON.
    Reported(String),
    Failed(Error),
}

/// How an answer ended.
pub enum End {
    /// The client's reply is complete.
    Finished,
    Judged(Next),
    Reported(String),
    Failed(Error),
    /// It was not in the wire's form, and has passed as it came.
    Passed,
}

/// What a delta needs to know of its event.
#[derive(Clone, Copy)]
struct Place {
    is_framed: bool,
    is_last: bool,
}

#[derive(Default)]
enum Slot {
    #[default]
    Unseen,
    /// With the finish reason that it has had already, if a call has come after that.
    Open(Box<ChoiceText>, Option<Finish>),
    Ended(Option<Finish>),
}

const CUT_SHORT: &str = "the backend's stream ended before the reply did; its model runner may have crashed";
const LOST_PIECE: &str = "a piece of the backend's call could not be read";

impl RoundReader {
    pub fn new(keeps_frames: bool) -> Self {
        Self {
            choices: Vec::new(),
            keeps_frames,
            has_events: false,
            has_output: false,
            is_reasoning: false,
            has_passed_bytes: false,
            is_damaged: false,
            status: Status::Reading,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Reported(_) | Status::Failed(_))
    }

    pub fn has_output(&self) -> bool {
        self.has_output || self.has_passed_bytes
    }

    /// What the model is doing, once it has begun.
    pub fn activity(&self) -> Option<Activity> {
        self.has_output.then(|| match self.choices.first() {
            _ if self.is_reasoning => Activity::Reasoning,
            Some(Slot::Open(choice, _)) if choice.is_reasoning() => Activity::Reasoning,
            Some(Slot::Open(choice, _)) if choice.is_holding() || choice.withholds_text() => {
                Activity::Holding
            }
            _ => Activity::Writing,
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.choices
            .iter()
            .map(|slot| if let Slot::Open(choice, _) = slot { choice.held_bytes() } else { 0 })
            .sum()
    }

    pub fn keeps_frames(&self) -> bool {
        self.keeps_frames
    }

    /// Whether its bytes are passing unread, so that nothing of ours can be put between them.
    pub fn is_passing(&self) -> bool {
        self.has_passed_bytes && !self.has_events
    }

    pub fn take(&mut self, read: Read, sink: &mut Sink) {
        match read {
            Read::Event(event) => self.event(event, sink),
            Read::Error(report) if matches!(self.status, Status::Reading) && !sink.outbox.has_ended() => {
                self.status = Status::Reported(report.raw().to_owned());
            }
            Read::Error(_) => {}
            Read::Comment(bytes) => self.pass(bytes, sink),
            Read::Unreadable(bytes) => {
                sink.state.record.unreadable_frames += 1;
                // The lost text may have opened a fence, or been part of a value.
                self.give_up(|_| true, sink);
                if !sink.outbox.calls(0).is_empty() {
                    self.lose_piece(sink);
                }
                self.pass(bytes, sink);
            }
            Read::Damaged => {
                self.is_damaged = true;
                self.give_up(ChoiceText::is_holding, sink);
            }
        }
    }

    /// The other pieces might join into a valid call with another value. A client that gets the backend's
    /// own frames sees the fault for itself.
    fn lose_piece(&mut self, sink: &Sink) {
        if !self.keeps_frames && matches!(self.status, Status::Reading) && !sink.outbox.has_ended() {
            self.status = Status::Failed(Error::backend(502, LOST_PIECE));
        }
    }

    fn pass(&mut self, bytes: &[u8], sink: &mut Sink) {
        if self.keeps_frames && matches!(self.status, Status::Reading) {
            self.has_passed_bytes |= !bytes.trim_ascii().is_empty() && !bytes.starts_with(b":");
            sink.out.extend_from_slice(bytes);
        }
    }

    #[cold]
    fn give_up(&mut self, is_affected: fn(&ChoiceText) -> bool, sink: &mut Sink) {
        for (index, slot) in self.choices.iter_mut().enumerate() {
            if let Slot::Open(choice, _) = slot
                && is_affected(choice)
            {
                show(index, choice.give_up(), sink);
            }
        }
    }

    /// Some backends give a finish reason with each call, so a call opens a choice that has ended again.
    fn choice(&mut self, delta: &Delta, state: &State) -> Option<&mut ChoiceText> {
        if (self.choices.len()..MAX_CHOICES).contains(&delta.choice) {
            self.choices.resize_with(delta.choice + 1, Slot::default);
        }
        let slot = self.choices.get_mut(delta.choice)?;
        match *slot {
            Slot::Unseen => *slot = Slot::Open(ChoiceText::new(state).into(), None),
            Slot::Ended(finish) if !delta.calls.is_empty() => {
                *slot = Slot::Open(ChoiceText::new(state).into(), finish)
            }
            _ => {}
        }
        if let Slot::Open(choice, _) = slot { Some(choice) } else { None }
    }

    /// Ends a choice, and returns it with its finish reason.
    fn close(&mut self, index: usize, finish: Option<Finish>) -> Option<(Box<ChoiceText>, Option<Finish>)> {
        let slot = self.choices.get_mut(index)?;
        match std::mem::replace(slot, Slot::Ended(finish)) {
            Slot::Open(choice, earlier) => Some((choice, finish.or(earlier))),
            _ => None,
        }
    }

    fn is_finished(&self, state: &State) -> bool {
        self.choices.len() as u64 > state.context.asked.extra_choices
            && self.choices.iter().all(|slot| matches!(slot, Slot::Ended(_)))
    }

    fn event(&mut self, mut event: Event, sink: &mut Sink) {
        self.has_events = true;
        if let Some(usage) = event.usage {
            sink.outbox.count(usage);
            let total = sink.outbox.total_usage();
            sink.state.record.input_tokens = sink.state.round.wire.input_tokens(total);
            sink.state.record.output_tokens = total.output;
        }
        if std::mem::take(&mut self.is_damaged) && event.deltas.iter().any(|delta| !delta.calls.is_empty()) {
            self.lose_piece(sink);
        }
        if !matches!(self.status, Status::Reading) {
            return;
        }
        if sink.outbox.has_ended() {
            return self.pass(event.frame.as_ref().map_or(&[], |frame| &frame.bytes), sink);
        }
        if !self.keeps_frames {
            event.frame = None;
        }
        if event.deltas.iter().any(|delta| !delta.calls.is_empty())
            && sink.state.round.is_translated(&sink.state.context)
        {
            let pieces = event.deltas.iter_mut().flat_map(|delta| &mut delta.calls);
            pieces.filter_map(|piece| piece.header.as_mut()).for_each(|header| header.source.clear());
        }
        if event.is_last {
            self.speak_of_open_choices(&mut event);
        }
        let place = Place { is_framed: event.frame.is_some(), is_last: event.is_last };
        for delta in &mut event.deltas {
            event.is_edited |= self.edit(delta, place, sink);
        }
        if let Status::Judged(_) = self.status {
            (event.is_last, event.usage, event.is_edited) = (false, None, true);
        }
        // A held token says nothing, and most of a long call is such.
        let is_silent = |delta: &Delta| delta.text.is_empty() && delta.reasoning.is_empty();
        if !(event.is_edited && event.repeats_frame() && event.deltas.iter().all(is_silent)) {
            sink.outbox.send(event, sink.out);
        }
    }

    /// A terminator ends every choice, with a finish reason or without.
    #[cold]
    fn speak_of_open_choices(&self, event: &mut Event) {
        for choice in 0..self.choices.len().max(1) {
            let has_ended = matches!(self.choices.get(choice), Some(Slot::Ended(_)));
            if !has_ended && event.deltas.iter().all(|delta| delta.choice != choice) {
                event.deltas.push(Delta { choice, ..Delta::default() });
            }
        }
    }

    /// Edits a delta to what the client may see of it, and says whether that changed it.
    fn edit(&mut self, delta: &mut Delta, place: Place, sink: &mut Sink) -> bool {
        let Some(choice) = self.choice(delta, sink.state) else {
            // Some backends repeat the finish reason in their usage chunk.
            return delta.choice < MAX_CHOICES && delta.finish.take().is_some();
        };
        if !place.is_framed && !delta.refusal.is_empty() {
            delta.text += std::mem::take(&mut delta.refusal);
        }
        let has_output = !(delta.text.is_empty() && delta.reasoning.is_empty() && delta.calls.is_empty());
        if sink.state.context.policy.keeps_content {
            let rounds = sink.state.record.rounds.last_mut();
            rounds
                .and_then(|round| round.written.as_mut())
                .into_iter()
                .for_each(|written| written.add(delta));
        }
        choice.push_reasoning(&delta.reasoning);
        let withholds_text = choice.withholds_text();
        let (shown, reasoning) = choice.push(&delta.text);
        think(delta.choice, reasoning, sink);
        let mut is_edited = shown != delta.text;
        if is_edited {
            delta.text = shown.to_owned().into();
        }
        if has_output {
            (self.has_output, self.is_reasoning) = (true, !delta.reasoning.is_empty());
        }
        let is_over = place.is_last || delta.finish.is_some();
        if !delta.calls.is_empty() {
            sink.outbox.hold(delta);
        }
        if delta.ends_call || is_over && delta.calls.is_empty() {
            sink.outbox.spoil_unfinished(delta.choice, sink.out);
        }
        if is_over {
            is_edited |= self.finish(delta, place, sink);
        } else if has_output && !withholds_text && !sink.outbox.calls(delta.choice).is_empty() {
            let progress = match delta.calls.last() {
                Some(piece) if piece.header.is_some() => Progress::Begun,
                Some(_) => Progress::Continued,
                None => Progress::Over,
            };
            match hold::decide(sink.state, sink.outbox.calls(delta.choice), place.is_framed, progress) {
                Hold::Release => sink.outbox.release(delta.choice, place.is_framed, sink.out),
                Hold::ToTheEnd => sink.outbox.hold_to_the_end(delta.choice),
                Hold::Wait => {}
            }
        }
        is_edited
    }

    /// Has a choice judged, and puts the verdict into its last delta.
    #[cold]
    fn finish(&mut self, delta: &mut Delta, place: Place, sink: &mut Sink) -> bool {
        let Some((choice, finish)) = self.close(delta.choice, delta.finish) else { return false };
        let ending = match finish {
            Some(Finish::Stop | Finish::Calls) => Ending::Stop,
            // A terminator without a finish reason may be a cut.
            Some(Finish::Length) | None => Ending::Length,
            Some(Finish::Filtered | Finish::Aborted) => Ending::Broken,
        };
        sink.state
            .record
            .rounds
            .last_mut()
            .into_iter()
            .for_each(|round| round.is_cut = ending == Ending::Length);
        let settled = choice.settle(ending, !sink.outbox.calls(delta.choice).is_empty(), sink.state);
        think(delta.choice, &settled.extraction.reasoning, sink);
        let natives = sink.outbox.calls(delta.choice);
        let verdict = judge::judge(sink.state, settled, natives, finish);
        sink.outbox.settle(
            delta.choice,
            verdict.calls,
            sink.state.context.wire.needs_call_ids(),
            place.is_framed,
            sink.out,
        );
        let (given, has_text) = (delta.finish.take(), !verdict.text.is_empty());
        if has_text {
            delta.text.to_mut().push_str(&verdict.text);
        }
        let is_translated = sink.state.round.is_translated(&sink.state.context);
        match verdict.next {
            // Other wires have no word for this but an error.
            Next::Finish(Some(Finish::Aborted)) if is_translated => {
                self.status = Status::Judged(Next::Fail("the backend gave up on its reply"));
            }
            Next::Finish(None) if is_translated => delta.finish = Some(Finish::Length),
            Next::Finish(finish) => delta.finish = finish,
            next => self.status = Status::Judged(next),
        }
        has_text || delta.finish != given
    }

    /// The answer has ended, cleanly or with this `error`. `rest` is what could not be read of it.
    pub fn end(&mut self, rest: &[u8], error: Option<Error>, sink: &mut Sink) -> End {
        let is_unreadable = !self.has_events && (self.has_passed_bytes || !rest.trim_ascii().is_empty());
        match (std::mem::replace(&mut self.status, Status::Reading), error) {
            (Status::Judged(next), _) => End::Judged(next),
            (Status::Reported(report), _) => End::Reported(report),
            (Status::Failed(error), _) => End::Failed(error),
            _ if sink.outbox.has_ended() => {
                self.pass(rest, sink);
                End::Finished
            }
            _ if self.is_finished(sink.state) => {
                sink.outbox.send(Event::last(), sink.out);
                End::Finished
            }
            (_, Some(error)) => End::Failed(error),
            _ if is_unreadable && self.keeps_frames && sink.state.reasons.is_empty() => {
                self.pass(rest, sink);
                End::Passed
            }
            _ if is_unreadable => End::Failed(Error::backend(502, "the backend's reply could not be read")),
            _ => End::Failed(Error::backend(502, CUT_SHORT)),
        }
    }

    /// Forgets what is held, since another round takes this one's place. Returns the text that was shown.
    pub fn discard(&mut self) -> String {
        self.close(0, None).map(|(choice, _)| choice.into_shown()).unwrap_or_default()
    }

    /// Shows the text that is still held, as no call can be made of it now.
    pub fn abandon(&mut self, sink: &mut Sink) {
        for index in 0..self.choices.len() {
            let Some((choice, _)) = self.close(index, None) else { continue };
            let extraction = choice.settle(Ending::Broken, false, sink.state).extraction;
            judge::count(&mut sink.state.record, &extraction);
            sink.state.record.dropped.add("broken_stream", sink.outbox.calls(index).held().count());
            think(index, &extraction.reasoning, sink);
            show(index, extraction.text, sink);
        }
    }
}

/// Sends reasoning that was split off the text. It has no frame, since the backend's say that it is text.
fn think(choice: usize, reasoning: &str, sink: &mut Sink) {
    if !reasoning.is_empty() {
        sink.state.record.has_split_reasoning = true;
        sink.outbox
            .send(Event::of(Delta { choice, reasoning: reasoning.into(), ..Delta::default() }), sink.out);
    }
}

pub fn show(choice: usize, text: String, sink: &mut Sink) {
    if !text.is_empty() {
        sink.outbox.send(Event::of(Delta { choice, text: text.into(), ..Delta::default() }), sink.out);
    }
}
