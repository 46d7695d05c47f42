//! Everything that the client gets goes through here, on its way to the encoder.
//!
//! The writer makes one reply of all the rounds. It holds native calls until they are released, numbers
//! the calls, keeps blank text from standing beside them, sums the token counts, and lets one ending through.

use super::choice_output::ChoiceOutput;
use super::frame_queue::FrameQueue;
use super::tail::{ChoiceEnding, Item, Tail};
use crate::conversation::{Call, Delta, Error, Event, Ids, MAX_CHOICES, Usage};
use crate::json::Json;
use crate::turn::calls::CallBuffer;
use crate::turn::context::Context;
use crate::turn::report::Transcript;
use crate::wire::{Collector, Encoder, ReplyInfo};

pub struct ResponseWriter {
    /// Set once the reply has begun.
    encoder: Option<Box<dyn Encoder>>,
    stage: Stage,
    ids: Ids,
    /// Seconds since 1970.
    created: u64,
    choices: Vec<ChoiceOutput>,
    queue: FrameQueue,
    /// The most bytes of calls, or of a copy of the text, that are held.
    limit: usize,
    needs_call_ids: bool,
    /// The client parses the text itself, blanks and all.
    passes_blanks: bool,
    /// The counts of this round, and of all before it.
    usage: Usage,
    earlier_usage: Option<Usage>,
    /// How much the model has written in all rounds.
    output_bytes: usize,
    /// With `log.content`: what the client has got.
    transcript: Option<Box<Transcript>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Empty,
    /// The reply began with the backend's first frames, so those can go out as they came.
    Passthrough,
    /// The reply has ids and indexes of its own, into which each frame must be fitted.
    Reencode,
    Ended,
}

/// What the client has had so far.
#[derive(Clone, Copy, Default)]
pub struct Sent<'a> {
    /// A backend has taken the request, or the client has been sent its headers for another reason.
    pub has_begun: bool,
    pub has_calls: bool,
    /// The first choice's text in this round, if a copy is kept.
    pub text: &'a str,
}

impl ResponseWriter {
    pub fn new(context: &Context, ids: Ids, created: u64) -> Self {
        Self {
            encoder: None,
            stage: Stage::Empty,
            ids,
            created,
            choices: Vec::new(),
            queue: FrameQueue::default(),
            limit: context.settings.tools.options.held_bytes,
            needs_call_ids: context.wire.capabilities().needs_call_ids,
            passes_blanks: context.passes_text(),
            usage: Usage::default(),
            earlier_usage: None,
            output_bytes: 0,
            transcript: None,
        }
    }

    /// Begins the reply, unless it has begun. `is_rewritten` says that the backend's echo of the request may be wrong.
    pub fn begin(&mut self, context: &Context, is_rewritten: bool) {
        if self.has_begun() {
            return;
        }
        let options = &context.options;
        let info = ReplyInfo {
            request: context.body.text().clone(),
            model: options.model.clone(),
            is_legacy: options.is_legacy,
            wants_usage: options.wants_usage,
            max_tokens: options.max_tokens,
            is_rewritten,
            ids: self.ids.fork(),
            created: self.created,
        };
        self.encoder = Some(match options.is_streamed {
            true => context.wire.encoder(info),
            false => Box::new(Collector::new(context.wire, info)),
        });
        self.transcript = context.settings.keeps_content.then(Box::default);
    }

    pub fn has_begun(&self) -> bool {
        self.encoder.is_some()
    }

    pub fn sent(&self) -> Sent<'_> {
        Sent {
            has_begun: self.has_begun(),
            has_calls: self.choices.iter().any(|choice| choice.has_sent_calls),
            text: self.choices.first().map_or("", |choice| &choice.sent_text),
        }
    }

    pub fn choice(&mut self, index: usize) -> &ChoiceOutput {
        output_of(&mut self.choices, index)
    }

    /// The latest of the backend's own calls that is held.
    pub fn held_call(&self) -> Option<&Call> {
        self.choices.iter().find_map(|choice| choice.calls.held().next_back()).map(|native| &native.call)
    }

    pub fn held_bytes(&self) -> usize {
        let choices = self.choices.iter().map(|choice| choice.calls.bytes() + choice.sent_text.len());
        choices.sum::<usize>() + self.queue.bytes() + self.kept_bytes()
    }

    /// How much the encoder keeps in order to repeat it at the end.
    pub fn kept_bytes(&self) -> usize {
        self.encoder.as_ref().map_or(0, |encoder| encoder.kept_bytes())
    }

    pub fn take_transcript(&mut self) -> Option<Transcript> {
        self.transcript.take().map(|transcript| *transcript)
    }

    /// Keeps a copy of text that is on its way to the client.
    pub fn copy_text(&mut self, choice: usize, text: &str, limit: usize) {
        let copy = &mut output_of(&mut self.choices, choice).sent_text;
        if copy.len() <= limit {
            copy.push_str(text);
        }
    }

    /// Takes note of a delta's calls, which are held until they are released or replaced.
    pub fn hold_calls(&mut self, delta: &Delta) {
        let calls = &mut output_of(&mut self.choices, delta.choice).calls;
        for piece in &delta.calls {
            calls.add(piece, self.limit);
        }
    }

    pub fn hold_to_the_end(&mut self, choice: usize) {
        self.calls(choice).hold_to_the_end();
    }

    /// Lets the held calls go, with the event that is to be sent next. The last may be unfinished.
    pub fn release_early(&mut self, choice: usize, is_framed: bool, out: &mut Vec<u8>) {
        self.calls(choice).stream_unfinished();
        self.release(choice, is_framed, out);
    }

    /// Makes sure that no client completes and runs a call that it has begun to get, and that has been cut off.
    pub fn spoil_unfinished(&mut self, choice: usize, out: &mut Vec<u8>) {
        let calls = self.calls(choice).take_spoilers();
        if !calls.is_empty() && self.stage != Stage::Ended {
            self.encode(&Event::of(Delta { choice, calls, ..Delta::default() }), out);
            self.stage = Stage::Reencode;
        }
    }

    pub fn send(&mut self, event: Event, out: &mut Vec<u8>) {
        let has_held_piece = |delta: &Delta| {
            let choice = self.choices.get(delta.choice);
            choice.is_some_and(|choice| delta.calls.iter().any(|piece| choice.calls.is_held(piece)))
        };
        if event.deltas.iter().any(has_held_piece) || !self.queue.is_empty() {
            if let [only] = &self.choices[..]
                && self.queue.can_take(&event, &only.calls, self.limit)
            {
                return self.queue.push(event);
            }
            self.flush(out);
            self.queue.mark_broken();
        }
        self.write(event, out);
    }

    pub fn send_text(&mut self, choice: usize, text: &str, out: &mut Vec<u8>) {
        if !text.is_empty() {
            self.send(Event::of(Delta { choice, text: text.into(), ..Delta::default() }), out);
        }
    }

    /// Sends reasoning that was split off the text. It has no frame, since the backend's say that it is text.
    pub fn send_reasoning(&mut self, choice: usize, reasoning: &str, out: &mut Vec<u8>) {
        if !reasoning.is_empty() {
            self.send(Event::of(Delta { choice, reasoning: reasoning.into(), ..Delta::default() }), out);
        }
    }

    pub fn count(&mut self, usage: Usage) {
        self.usage = usage.or(self.usage);
    }

    pub fn count_output(&mut self, delta: &Delta) {
        let calls = delta.calls.iter().map(|piece| piece.arguments.len()).sum::<usize>();
        self.output_bytes += delta.text.len() + delta.reasoning.len() + calls;
    }

    /// Puts estimates in place of the token counts that the backend has not given, and returns all the counts.
    pub fn estimate_usage(&mut self, input: u64, tail: &mut Tail) -> Usage {
        let given = self.total_usage();
        let output =
            given.output.filter(|tokens| *tokens > 0).unwrap_or(self.output_bytes.div_ceil(4) as u64);
        self.usage = Usage { input: Some(input), output: Some(output), ..given };
        self.earlier_usage = None;
        tail.set_usage(self.usage);
        self.usage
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

    pub fn heartbeat(&mut self, out: &mut Vec<u8>) {
        let Some(encoder) = &mut self.encoder else { return };
        match self.stage {
            Stage::Ended => return,
            Stage::Empty => self.stage = Stage::Reencode,
            Stage::Passthrough | Stage::Reencode => {}
        }
        encoder.heartbeat(out);
    }

    /// Ends a round that the reply does not end with. The client gets the text in its tail, but no held call.
    pub fn end_round(&mut self, mut tail: Tail, out: &mut Vec<u8>) {
        if !self.has_begun() {
            return;
        }
        for choice in &mut self.choices {
            choice.calls.discard_held();
        }
        self.flush(out);
        for event in tail.take_content() {
            self.write(Event { usage: None, ..event }, out);
        }
        for index in 0..self.choices.len() {
            self.spoil_unfinished(index, out);
            self.choices[index].calls = CallBuffer::default();
            self.choices[index].sent_text = String::new();
        }
        self.earlier_usage = Some(self.total_usage());
        self.usage = Usage::default();
        self.queue = FrameQueue::default();
        self.stage = Stage::Reencode;
    }

    /// Ends the reply, in the backend's own last frames where they still fit.
    pub fn finish(&mut self, mut tail: Tail, endings: Vec<ChoiceEnding>, out: &mut Vec<u8>) {
        let is_framed = tail.is_framed();
        if self.choices.iter().any(|choice| choice.calls.sent().any(|native| !native.is_closed())) {
            // The tail may have the last piece of a call that is to be spoilt.
            for event in tail.take_pieces() {
                self.send(event, out);
            }
        }
        for ending in endings {
            self.spoil_unfinished(ending.index, out);
            self.replace_held(ending.index, ending.calls, is_framed, out);
            tail.end_choice(ending.index, &ending.text, ending.finish);
        }
        self.write_tail(tail, out);
    }

    /// Writes what is left of a response after the reply's ending.
    pub fn write_tail(&mut self, tail: Tail, out: &mut Vec<u8>) {
        for item in tail.into_items() {
            match item {
                Item::Event(event) => self.write(event, out),
                Item::Bytes(bytes) => out.extend_from_slice(&bytes),
            }
        }
    }

    /// Ends the reply with an error, after all the text that was waiting. `source` is the backend's own event, or null.
    pub fn fail(&mut self, error: &Error, source: Json, out: &mut Vec<u8>) {
        if std::mem::replace(&mut self.stage, Stage::Ended) == Stage::Ended {
            return;
        }
        for choice in 0..self.choices.len() {
            if let Some(text) = self.choices[choice].take_last_text() {
                self.encode(&Event::of(Delta { choice, text: text.into(), ..Delta::default() }), out);
            }
        }
        if let Some(encoder) = &mut self.encoder {
            encoder.fail(error, source, out);
        }
    }

    fn calls(&mut self, choice: usize) -> &mut CallBuffer {
        &mut output_of(&mut self.choices, choice).calls
    }

    fn release(&mut self, choice: usize, is_framed: bool, out: &mut Vec<u8>) {
        let is_in_order = self.queue.is_empty() || !self.calls(choice).is_interleaved();
        if is_framed && self.queue.has_every_piece() && is_in_order {
            self.calls(choice).mark_sent();
        } else {
            self.flush(out);
            self.calls(choice).mark_due();
        }
        self.flush(out);
    }

    /// Gives the client `calls` in place of the held ones. If they start with those, those keep their frames.
    fn replace_held(&mut self, choice: usize, mut calls: Vec<Call>, is_framed: bool, out: &mut Vec<u8>) {
        let needs_ids = self.needs_call_ids || !is_framed;
        let natives = self.calls(choice);
        let count = natives.held().count();
        if count > 0
            && natives.have_own_ids(needs_ids)
            && natives.held().map(|native| &native.call).eq(calls.iter().take(count))
        {
            calls.drain(..count);
            self.release(choice, is_framed, out);
        }
        self.calls(choice).discard_held();
        self.flush(out);
        self.calls(choice).add_due(calls);
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        for event in self.queue.take() {
            self.write(event, out);
        }
    }

    fn write(&mut self, mut event: Event, out: &mut Vec<u8>) {
        let is_framed = event.frame.is_some();
        match self.stage {
            Stage::Ended => return,
            Stage::Empty if is_framed => self.stage = Stage::Passthrough,
            Stage::Empty => self.stage = Stage::Reencode,
            Stage::Reencode => event.is_edited = true,
            Stage::Passthrough => {}
        }
        for delta in &mut event.deltas {
            event.is_edited |= output_of(&mut self.choices, delta.choice).number_calls(delta, &mut self.ids);
            // An encoder writes text first, which would close the call that these pieces continue.
            let continued = delta.calls.iter().take_while(|piece| piece.header.is_none()).count();
            if !is_framed && continued > 0 {
                let calls = delta.calls.drain(..continued).collect();
                self.encode(&Event::of(Delta { choice: delta.choice, calls, ..Delta::default() }), out);
            }
            if !(self.passes_blanks && is_framed) {
                let is_over = delta.finish.is_some() || event.is_last;
                event.is_edited |=
                    output_of(&mut self.choices, delta.choice).place_text(delta, is_over, is_framed);
            }
        }
        let has_counts = event.usage.is_some() || event.is_last && self.usage.present().is_none();
        if self.earlier_usage.is_some() && has_counts {
            event.usage = self.total_usage().present();
        }
        self.encode(&event, out);
        if event.is_last {
            self.stage = Stage::Ended;
        }
    }

    fn encode(&mut self, event: &Event, out: &mut Vec<u8>) {
        if let Some(transcript) = &mut self.transcript {
            for delta in &event.deltas {
                transcript.add(delta);
            }
        }
        if let Some(encoder) = &mut self.encoder {
            encoder.write(event, out);
        }
    }
}

/// The choices past the limit share one.
fn output_of(choices: &mut Vec<ChoiceOutput>, index: usize) -> &mut ChoiceOutput {
    let index = index.min(MAX_CHOICES);
    if choices.len() <= index {
        choices.reserve_exact(index + 1 - choices.len());
        choices.resize_with(index + 1, ChoiceOutput::default);
    }
    &mut choices[index]
}
