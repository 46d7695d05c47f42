//! Everything that the client gets goes through here, on its way to the encoder.
//!
//! The outbox makes one reply of all the rounds. It holds native calls until they are released, numbers
//! the calls, keeps blank text from standing beside them, sums the counts, and lets one ending through.

use std::mem::take;

use super::natives::Calls;
use super::transcript::Transcript;
use crate::conversation::{Call, Delta, Error, Event, Finish, Ids, MAX_CHOICES, Usage};
use crate::json::Json;
use crate::wire::Encoder;

/// How much text may wait for real text to give it a block, or for a call to end.
const MAX_WAITING_TEXT: usize = 64 << 10;

pub struct Outbox {
    encoder: Box<dyn Encoder>,
    ids: Ids,
    lanes: Vec<Lane>,
    queue: Queue,
    /// The most bytes of calls that are held.
    limit: usize,
    /// The client parses the text itself, blanks and all.
    passes_blanks: bool,
    phase: Phase,
    /// The counts of this round, and of all before it.
    usage: Usage,
    earlier_usage: Option<Usage>,
    /// If it is set, what the client gets is added to it.
    pub copy: Option<Box<Transcript>>,
}

/// One choice.
#[derive(Default)]
struct Lane {
    calls: Calls,
    waiting_text: String,
    waiting_reasoning: String,
    /// Text was the last thing sent.
    in_text: bool,
    has_calls: bool,
}

/// The events since a held call began, so that it can go out in its own frames. They are only a saving:
/// when they are in the way they go out without their calls, which then follow whole.
#[derive(Default)]
struct Queue {
    events: Vec<Event<'static>>,
    bytes: usize,
    /// Some held piece is not in it.
    is_broken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Empty,
    /// The reply began with the backend's first frames, so those can go out as they came.
    Following,
    /// The reply has ids and indexes of its own, into which each frame must be fitted.
    Leading,
    Ended,
}

impl Outbox {
    pub fn new(encoder: Box<dyn Encoder>, ids: Ids, limit: usize, passes_blanks: bool) -> Self {
        let (lanes, queue, usage) = Default::default();
        Self {
            encoder,
            ids,
            lanes,
            queue,
            limit,
            passes_blanks,
            phase: Phase::Empty,
            usage,
            earlier_usage: None,
            copy: None,
        }
    }

    fn lane(&mut self, choice: usize) -> &mut Lane {
        let choice = choice.min(MAX_CHOICES);
        if self.lanes.len() <= choice {
            self.lanes.resize_with(choice + 1, Lane::default);
        }
        &mut self.lanes[choice]
    }

    pub fn calls(&mut self, choice: usize) -> &Calls {
        &self.lane(choice).calls
    }

    pub fn has_sent_calls(&self) -> bool {
        self.lanes.iter().any(|lane| lane.has_calls)
    }

    pub fn is_holding(&self) -> bool {
        self.lanes.iter().any(|lane| lane.calls.held().next().is_some())
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }

    pub fn held_bytes(&self) -> usize {
        let calls = self.lanes.iter().flat_map(|lane| lane.calls.sent().chain(lane.calls.held()));
        calls.map(|call| call.arguments.len()).sum::<usize>() + self.queue.bytes + self.kept_bytes()
    }

    pub fn kept_bytes(&self) -> usize {
        self.encoder.kept_bytes()
    }

    /// Takes note of a delta's calls, which are held until they are released or replaced.
    pub fn hold(&mut self, delta: &Delta) {
        let limit = self.limit;
        delta.calls.iter().for_each(|piece| self.lane(delta.choice).calls.add(piece, limit));
    }

    /// Some clients complete a call that was cut off, and run it.
    pub fn spoil_unfinished(&mut self, choice: usize, out: &mut Vec<u8>) {
        let calls = self.lane(choice).calls.take_spoilers();
        if !calls.is_empty() {
            self.encode(&Event::of(Delta { choice, calls, ..Delta::default() }), out);
            self.phase = Phase::Leading;
        }
    }

    pub fn hold_to_the_end(&mut self, choice: usize) {
        self.lane(choice).calls.waits_for_verdict = true;
    }

    /// Lets the held calls go, with the event that is to be sent next.
    pub fn release(&mut self, choice: usize, is_framed: bool, out: &mut Vec<u8>) {
        let has_frames = is_framed && !self.queue.is_broken;
        let is_in_order = self.queue.events.is_empty() || !self.lane(choice).calls.is_interleaved;
        if has_frames && is_in_order {
            self.lane(choice).calls.mark_sent();
        } else {
            self.flush(out);
            self.lane(choice).calls.mark_due();
        }
        self.flush(out);
    }

    /// Gives the client `calls`, in place of the held ones. If they start with those, those keep their frames.
    pub fn settle(
        &mut self,
        choice: usize,
        mut calls: Vec<Call>,
        needs_ids: bool,
        is_framed: bool,
        out: &mut Vec<u8>,
    ) {
        let natives = &self.lane(choice).calls;
        let held = natives.held().count();
        if held > 0
            && natives.have_own_ids(needs_ids || !is_framed)
            && natives.held().eq(calls.iter().take(held))
        {
            calls.drain(..held);
            self.release(choice, is_framed, out);
        }
        self.lane(choice).calls.discard_held();
        self.flush(out);
        self.lane(choice).calls.add_due(calls);
    }

    pub fn send(&mut self, event: Event, out: &mut Vec<u8>) {
        let is_held = |delta: &Delta| {
            let calls = self.lanes.get(delta.choice).map(|lane| &lane.calls);
            calls.is_some_and(|calls| delta.calls.iter().any(|piece| calls.is_held(piece)))
        };
        let has_held = event.deltas.iter().any(is_held);
        if has_held || !self.queue.events.is_empty() {
            if self.may_queue(&event) {
                self.queue.bytes += event.frame.as_ref().map_or(0, |frame| frame.bytes.len());
                return self.queue.events.push(event.into_owned());
            }
            self.flush(out);
            self.queue.is_broken = true;
        }
        self.write(event, out);
    }

    /// Words never wait behind a call, and nor does the rest of a call that the client has begun to get.
    fn may_queue(&self, event: &Event) -> bool {
        let can_wait = |delta: &Delta| {
            let calls = self.lanes.first().map(|lane| &lane.calls);
            delta.choice == 0
                && delta.text.trim().is_empty()
                && delta.reasoning.is_empty()
                && delta.calls.iter().all(|piece| calls.is_some_and(|calls| calls.is_held(piece)))
        };
        let has_room = !self.queue.is_broken && self.queue.bytes < self.limit && self.lanes.len() == 1;
        has_room && event.frame.is_some() && !event.is_last && event.deltas.iter().all(can_wait)
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        self.queue.bytes = 0;
        take(&mut self.queue.events).into_iter().for_each(|event| self.write(event, out));
    }

    fn write(&mut self, mut event: Event, out: &mut Vec<u8>) {
        match self.phase {
            Phase::Ended => return,
            Phase::Empty if event.frame.is_some() => self.phase = Phase::Following,
            Phase::Empty => self.phase = Phase::Leading,
            Phase::Leading => event.is_edited = true,
            Phase::Following => {}
        }
        let is_framed = event.frame.is_some();
        for delta in &mut event.deltas {
            event.is_edited |= self.number_calls(delta);
            // An encoder writes text first, which would close the call that these pieces continue.
            let continued = delta.calls.iter().take_while(|piece| piece.header.is_none()).count();
            if !is_framed && continued > 0 {
                let calls = delta.calls.drain(..continued).collect();
                self.encode(&Event::of(Delta { choice: delta.choice, calls, ..Delta::default() }), out);
            }
            if !(self.passes_blanks && is_framed) {
                let is_over = delta.finish.is_some() || event.is_last;
                event.is_edited |= self.lane(delta.choice).place_text(delta, is_over, is_framed);
            }
        }
        if self.earlier_usage.is_some()
            && (event.usage.is_some() || event.is_last && self.usage.present().is_none())
        {
            event.usage = self.total_usage().present();
        }
        self.encode(&event, out);
        if event.is_last {
            self.phase = Phase::Ended;
        }
    }

    fn encode(&mut self, event: &Event, out: &mut Vec<u8>) {
        if let Some(copy) = &mut self.copy {
            event.deltas.iter().for_each(|delta| copy.add(delta));
        }
        self.encoder.write(event, out);
    }

    /// Leaves in a delta the pieces that the client is to get, and says whether that changed it.
    fn number_calls(&mut self, delta: &mut Delta) -> bool {
        let Some(lane) =
            self.lanes.get_mut(delta.choice.min(MAX_CHOICES)).filter(|lane| !lane.calls.is_empty())
        else {
            return false;
        };
        let mut is_edited = false;
        delta.calls.retain_mut(|piece| {
            let number = lane.calls.number(piece);
            is_edited |= number != Some(piece.index);
            piece.index = number.unwrap_or_default();
            number.is_some()
        });
        let due = lane.calls.take_due(&mut self.ids);
        is_edited |= !due.is_empty();
        delta.calls.extend(due);
        lane.has_calls |= !delta.calls.is_empty();
        is_edited
    }

    pub fn count(&mut self, usage: Usage) {
        self.usage = usage.or(self.usage);
    }

    /// Output is summed over the rounds. Input is the last round's, since agents size their history by it.
    pub fn total_usage(&self) -> Usage {
        let Some(earlier) = self.earlier_usage else { return self.usage };
        let sum = |one: Option<u64>, other| one.into_iter().chain(other).reduce(u64::saturating_add);
        let prompt = if self.usage.input.is_some() { self.usage } else { earlier };
        Usage {
            output: sum(earlier.output, self.usage.output),
            reasoning: sum(earlier.reasoning, self.usage.reasoning),
            ..prompt
        }
    }

    pub fn next_round(&mut self) {
        (self.earlier_usage, self.usage) = (Some(self.total_usage()), Usage::default());
        self.lanes.iter_mut().for_each(|lane| lane.calls = Calls::default());
        self.queue = Queue::default();
        if self.phase != Phase::Ended {
            self.phase = Phase::Leading;
        }
    }

    pub fn heartbeat(&mut self, out: &mut Vec<u8>) {
        match self.phase {
            Phase::Ended => return,
            Phase::Empty => self.phase = Phase::Leading,
            Phase::Following | Phase::Leading => {}
        }
        self.encoder.heartbeat(out);
    }

    /// Ends the reply with what an earlier round said.
    pub fn end_with(&mut self, text: String, calls: Vec<Call>, finish: Finish, out: &mut Vec<u8>) {
        self.next_round();
        self.lane(0).calls.add_due(calls);
        let delta = Delta { text: text.into(), finish: Some(finish), ..Delta::default() };
        self.write(Event { is_last: true, ..Event::of(delta) }, out);
    }

    /// Ends the reply with an error, after all the text that was waiting. No held call is sent.
    pub fn fail(&mut self, error: &Error, source: Json, out: &mut Vec<u8>) {
        self.flush(out);
        if std::mem::replace(&mut self.phase, Phase::Ended) == Phase::Ended {
            return;
        }
        for (choice, lane) in self.lanes.iter_mut().enumerate() {
            if let Some(text) = lane.last_text() {
                self.encoder.write(&Event::of(Delta { choice, text: text.into(), ..Delta::default() }), out);
            }
        }
        self.encoder.fail(error, source, out);
    }
}

impl Lane {
    /// Holds text that would be a blank block, or would cut into a call. Says whether that changed the delta.
    fn place_text(&mut self, delta: &mut Delta, is_over: bool, is_framed: bool) -> bool {
        if self.has_calls && !is_framed {
            self.place_reasoning(delta, is_over);
        }
        self.in_text &= delta.reasoning.is_empty() && delta.searches.is_empty();
        let would_cut_call = self.has_calls && !is_framed && delta.calls.is_empty();
        let must_wait = !self.in_text && (would_cut_call || delta.text.trim().is_empty());
        let mut is_edited = false;
        if must_wait && self.waiting_text.len() < MAX_WAITING_TEXT {
            is_edited = !delta.text.is_empty();
            self.waiting_text.push_str(&take(&mut delta.text));
        } else if !delta.text.is_empty() {
            self.in_text = true;
            is_edited = !self.waiting_text.is_empty();
            if is_edited {
                delta.text = (take(&mut self.waiting_text) + &delta.text).into();
            }
        }
        if is_over && let Some(text) = self.last_text() {
            (delta.text, is_edited) = (text.into(), true);
        }
        self.in_text &= delta.calls.is_empty();
        is_edited
    }

    /// Reasoning would end the call that the client is getting, so it waits for the choice's end.
    fn place_reasoning(&mut self, delta: &mut Delta, is_over: bool) {
        self.waiting_reasoning.push_str(&take(&mut delta.reasoning));
        if is_over || self.waiting_reasoning.len() >= MAX_WAITING_TEXT {
            delta.reasoning = take(&mut self.waiting_reasoning).into();
        }
    }

    /// Blank text is dropped beside calls: some templates leave out a past call whose message has content.
    fn last_text(&mut self) -> Option<String> {
        let text = take(&mut self.waiting_text);
        let is_dropped = if self.has_calls { text.trim().is_empty() } else { text.is_empty() };
        (!is_dropped).then_some(text)
    }
}
