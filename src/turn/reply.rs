//! The filter between decoder and encoder: it edits each event to what the client may see.
//!
//! An event leaves here in one of three states. Unedited, it is written as its original bytes.
//! Edited, its source frame is patched to say what it now says. With no source, because the turn made
//! it or the backend's frames are not the client's kind, it is written afresh.

use std::borrow::Cow;

use super::decide::{Fallback, Judge};
use super::plan::Plan;
use super::report::{Outcome, Report};
use super::sample::Sample;
use super::{Found, Next};
use crate::extract::Ending;
use crate::json::Json;
use crate::wire::{Collector, Delta, Encoder, Event, Finish, MOST_CHOICES, Read, Usage};

pub struct Reply {
    pub plan: Plan,
    pub report: Report,
    pub fallback: Option<Fallback>,
    /// Made when the first round begins, with whether it writes a stream.
    encoder: Option<(Box<dyn Encoder>, bool)>,
    round: Round,
    /// The output tokens of earlier rounds, once there has been one.
    earlier_output: Option<u64>,
}

#[derive(Default)]
struct Round {
    choices: Vec<Slot>,
    state: State,
    usage: Usage,
    /// The backend's frames are not in the form that the client reads.
    is_foreign: bool,
    /// How many choices were asked for beside the first.
    more_choices: u64,
    has_events: bool,
    has_passed_bytes: bool,
}

#[derive(Default)]
enum Slot {
    #[default]
    Unseen,
    Open(Box<Sample>),
    Ended,
}

#[derive(Default)]
enum State {
    #[default]
    Reading,
    /// Another round follows, so the rest of this one only gives its token counts.
    Draining(Next),
    /// The reply has ended, and whatever still comes passes as it is.
    Over,
    /// The reply has ended early, and nothing more is read.
    Aborted,
}

impl Round {
    fn choice(&mut self, index: usize, plan: &Plan) -> Option<&mut Sample> {
        if (self.choices.len()..MOST_CHOICES).contains(&index) {
            self.choices.resize_with(index + 1, Slot::default);
        }
        let slot = self.choices.get_mut(index)?;
        if let Slot::Unseen = slot {
            *slot = Slot::Open(Sample::new(plan).into());
        }
        if let Slot::Open(choice) = slot { Some(choice) } else { None }
    }

    fn open(&self) -> Vec<usize> {
        (0..self.choices.len()).filter(|index| matches!(self.choices[*index], Slot::Open(_))).collect()
    }

    fn end(&mut self, index: usize) -> Option<Box<Sample>> {
        if let Slot::Open(choice) = std::mem::replace(self.choices.get_mut(index)?, Slot::Ended) {
            Some(choice)
        } else {
            None
        }
    }

    fn is_finished(&self) -> bool {
        self.choices.len() as u64 > self.more_choices
            && self.choices.iter().all(|slot| matches!(slot, Slot::Ended))
    }
}

impl Reply {
    pub fn new(plan: Plan) -> Self {
        let model = &plan.setup.model[..plan.setup.model.floor_char_boundary(256)];
        let report = Report {
            wire: plan.wire.name(),
            model: model.into(),
            mode: plan.mode_name(),
            ..Report::default()
        };
        Self { plan, report, fallback: None, encoder: None, round: Round::default(), earlier_output: None }
    }

    pub fn begin_round(&mut self, is_streamed: bool) -> bool {
        let is_raw = self.plan.policy.raw.is_some();
        let writes_stream = self.begin(if is_raw { self.plan.is_streamed } else { is_streamed });
        self.round = Round {
            is_foreign: is_raw || writes_stream != is_streamed,
            more_choices: self.plan.more_choices,
            ..Round::default()
        };
        writes_stream
    }

    fn begin(&mut self, is_streamed: bool) -> bool {
        let plan = &mut self.plan;
        let new = || {
            plan.setup.withholds_calls = plan.withholds_calls();
            let setup = plan.setup.clone();
            (
                if is_streamed {
                    plan.wire.encoder(setup)
                } else {
                    Box::new(Collector::new(plan.wire, setup))
                },
                is_streamed,
            )
        };
        self.encoder.get_or_insert_with(new).1
    }

    fn emit(&mut self, event: &Event, out: &mut Vec<u8>) {
        self.encoder.iter_mut().for_each(|(encoder, _)| encoder.event(event, out));
    }

    pub fn kept_bytes(&self) -> usize {
        self.encoder.as_ref().map_or(0, |(encoder, _)| encoder.kept_bytes())
    }

    pub fn is_aborted(&self) -> bool {
        matches!(self.round.state, State::Aborted)
    }

    pub fn take(&mut self, read: Read, out: &mut Vec<u8>) {
        match read {
            Read::Token(bytes, token) => {
                let Some(text) = token.text.exact_text() else { return self.unreadable(bytes, out) };
                let is_usual = matches!(self.round.state, State::Reading) && !self.round.is_foreign;
                match (self.round.choices.first_mut(), &mut self.encoder) {
                    (Some(Slot::Open(choice)), Some((encoder, _))) if is_usual => {
                        let shown = choice.push(&text);
                        if !shown.is_empty() || text.is_empty() {
                            encoder.event(&token.event(bytes, shown, shown != text), out);
                        }
                    }
                    _ => self.event(token.event(bytes, &text, false), out),
                }
            }
            Read::Event(event) => self.event(event, out),
            Read::Aside(bytes) => self.pass(bytes, out),
            Read::Unreadable(bytes) => self.unreadable(bytes, out),
        }
    }

    fn pass(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        if !self.round.is_foreign && matches!(self.round.state, State::Reading | State::Over) {
            self.round.has_passed_bytes |= !bytes.trim_ascii().is_empty() && !bytes.starts_with(b":");
            out.extend_from_slice(bytes);
        }
    }

    fn unreadable(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        self.report.unreadable_frames += 1;
        for index in self.round.open() {
            let text = self.round.choice(index, &self.plan).map(Sample::give_up).unwrap_or_default();
            self.show(index, text, out);
        }
        self.pass(bytes, out);
    }

    fn show(&mut self, choice: usize, text: String, out: &mut Vec<u8>) {
        if !text.is_empty() {
            self.emit(&Event::of(Delta { choice, text: text.into(), ..Delta::default() }), out);
        }
    }

    pub fn event(&mut self, mut event: Event, out: &mut Vec<u8>) {
        self.round.has_events = true;
        if let Some(Usage { input, output }) = event.usage {
            self.round.usage =
                Usage { input: input.or(self.round.usage.input), output: output.or(self.round.usage.output) };
            self.report.usage = self.usage();
        }
        if !matches!(self.round.state, State::Reading) {
            return self.pass(event.source.map_or(&[], |frame| frame.bytes), out);
        }
        if self.round.is_foreign {
            (event.source, event.token) = (None, None);
        }
        if let Some(message) = &event.error {
            return self.fail(message, event.source.map_or(Json::NULL, |frame| frame.data), out);
        }
        let is_bare = event.deltas.is_empty();
        if event.is_last {
            let unspoken = |index: &usize| event.deltas.iter().all(|delta| delta.choice != *index);
            let unspoken: Vec<_> = self.round.open().into_iter().filter(unspoken).collect();
            event.deltas.extend(unspoken.into_iter().map(|choice| Delta { choice, ..Delta::default() }));
        }
        for delta in &mut event.deltas {
            event.is_edited |= self.edit(delta, event.is_last);
        }
        if let State::Draining(_) = self.round.state {
            (event.is_last, event.usage) = (false, None);
            event.source = event.source.filter(|_| !is_bare);
        } else if event.is_last || event.usage.is_some() && self.earlier_output.is_some() {
            event.usage = Some(self.usage()).filter(|usage| *usage != Usage::default());
            event.is_edited |= self.earlier_output.is_some();
        }
        self.emit(&event, out);
        if event.is_last {
            self.round.state = State::Over;
            self.conclude();
        }
    }

    /// Edits a delta to what the client may see of it, and says whether that changed it.
    fn edit(&mut self, delta: &mut Delta, is_last: bool) -> bool {
        let Some(choice) = self.round.choice(delta.choice, &self.plan) else { return false };
        choice.push_reasoning(&delta.reasoning);
        delta.fragments.iter().for_each(|piece| choice.push_native(piece));
        let mut is_edited = self.plan.setup.withholds_calls && !delta.fragments.is_empty();
        let shown = choice.push(&delta.text);
        let mut text = (shown != delta.text).then(|| shown.to_owned());

        if let Some(choice) =
            (is_last || delta.finish.is_some()).then(|| self.round.end(delta.choice)).flatten()
        {
            let ending = match delta.finish {
                Some(Finish::Stop | Finish::Calls) => Ending::Stop,
                // A terminator without a finish reason may be a cut.
                Some(Finish::Length) | None => Ending::Length,
                Some(Finish::Broken) => Ending::Broken,
            };
            let settled = choice.settle(ending, &self.plan);
            let decision = self.judge().decide(settled, delta.finish);
            if !decision.text.is_empty() {
                text.get_or_insert_with(|| delta.text.to_string()).push_str(&decision.text);
            }
            is_edited |= decision.finish != delta.finish || !decision.calls.is_empty();
            (delta.calls, delta.finish) = (decision.calls, decision.finish);
            match decision.next {
                Next::Finish if self.round.is_finished() => self.conclude(),
                Next::Finish => {}
                next => (self.round.state, is_edited) = (State::Draining(next), true),
            }
        }
        if let Some(text) = text.filter(|text| *text != delta.text) {
            (delta.text, is_edited) = (Cow::Owned(text), true);
        }
        is_edited
    }

    fn judge(&mut self) -> Judge<'_> {
        Judge { plan: &mut self.plan, report: &mut self.report, fallback: &mut self.fallback }
    }

    fn conclude(&mut self) {
        self.report.outcome = if self.report.has_client_calls { Outcome::Calls } else { Outcome::Text };
    }

    /// Output is summed over the rounds. Input is the last round's, since agents size their history by it.
    fn usage(&self) -> Usage {
        let Usage { input, output } = self.round.usage;
        let outputs = [self.earlier_output.filter(|earlier| *earlier > 0), output];
        Usage {
            input: input.or(self.report.usage.input),
            output: outputs.into_iter().flatten().reduce(u64::saturating_add),
        }
    }

    /// The backend's answer has ended. `rest` is what could not be read of it.
    pub fn end_round(&mut self, rest: &[u8], fault: Option<&str>, out: &mut Vec<u8>) -> Next {
        let round = &mut self.round;
        let is_unreadable =
            !round.has_events && (round.has_passed_bytes || !rest.trim_ascii().is_empty()) && fault.is_none();
        match std::mem::replace(&mut round.state, State::Reading) {
            State::Draining(next) => {
                self.earlier_output = Some(self.usage().output.unwrap_or(0));
                self.round = Round::default();
                self.encoder.iter_mut().for_each(|(encoder, _)| encoder.next_round());
                return next;
            }
            State::Aborted => {}
            State::Over => self.pass(rest, out),
            State::Reading if round.is_finished() => {}
            State::Reading if is_unreadable && !round.is_foreign && self.earlier_output.is_none() => {
                self.pass(rest, out);
                self.report.outcome = Outcome::Unreadable;
            }
            State::Reading if is_unreadable => {
                self.fail("the backend's reply could not be read", Json::NULL, out)
            }
            State::Reading => self.fail(fault.unwrap_or(CUT_SHORT), Json::NULL, out),
        }
        self.round.state = State::Aborted;
        Next::Finish
    }

    pub fn fail(&mut self, message: &str, source: Json, out: &mut Vec<u8>) {
        if matches!(std::mem::replace(&mut self.round.state, State::Aborted), State::Over | State::Aborted) {
            return;
        }
        // Part of a native call may have passed, and a clean ending would have the client run it.
        let has_relayed = |slot: &Slot| matches!(slot, Slot::Open(sample) if sample.has_natives());
        if !self.plan.setup.withholds_calls && self.round.choices.iter().any(has_relayed) {
            let text = self.fallback.take().map(|first| first.text).unwrap_or_default();
            self.show(0, text, out);
        }
        if let Some(Fallback { text, finish, .. }) = self.fallback.take() {
            self.report.lacks_required_call = self.plan.forces_call();
            self.report.round_error = Some(message.to_owned());
            let delta =
                Delta { text: text.into(), finish: finish.or(Some(Finish::Length)), ..Delta::default() };
            self.emit(&Event { is_last: true, usage: Some(self.usage()), ..Event::of(delta) }, out);
            return self.conclude();
        }
        for index in self.round.open() {
            let Some(choice) = self.round.end(index) else { continue };
            let extraction = choice.settle(Ending::Broken, &self.plan).extraction;
            self.judge().count(&extraction);
            self.show(index, extraction.text, out);
        }
        self.encoder.iter_mut().for_each(|(encoder, _)| encoder.error(message, source, out));
        self.report.outcome = Outcome::Failed(message[..message.floor_char_boundary(1200)].to_owned());
    }

    pub fn found(&mut self, results: Vec<Found>, out: &mut Vec<u8>) {
        let Some(web) = &mut self.plan.web else { return };
        for search in web.finish(results, &mut self.plan.searched) {
            self.encoder.iter_mut().for_each(|(encoder, _)| encoder.search(&search, out));
        }
    }

    pub fn heartbeat(&mut self, out: &mut Vec<u8>) {
        let withholds = self.plan.setup.withholds_calls;
        let holds = |slot: &Slot| matches!(slot, Slot::Open(sample) if sample.is_holding(withholds));
        let is_waiting = match self.round.state {
            State::Reading if self.round.is_finished() => false,
            State::Reading => self.earlier_output.is_some() || self.round.choices.iter().any(holds),
            State::Draining(_) => true,
            State::Over | State::Aborted => false,
        };
        if let Some((encoder, _)) = self.encoder.as_mut().filter(|_| is_waiting) {
            encoder.heartbeat(out);
        }
    }
}

const CUT_SHORT: &str = "the backend's stream ended before the reply did; its model runner may have crashed";
