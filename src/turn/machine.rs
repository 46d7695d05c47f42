//! The turn itself: what each input leads to.

use std::sync::Arc;

use bytes::Bytes;

use super::answer::{End, RoundReader, Sink};
use super::choice::ChoiceText;
use super::context::{Context, Seed};
use super::inspect::{Inspection, inspect};
use super::judge::Next;
use super::outbox::Outbox;
use super::policy::{Api, Settings};
use super::record::{Activity, Outcome, Record, RoundRecord};
use super::recover::Refusal;
use super::round::{Goal, Round};
use super::state::{Reason, State};
use super::web::{Found, Task, Web};
use super::{request, window};
use crate::backend::{Cached, Observation, Profile};
use crate::conversation::{Call, CallHeader, Delta, Error, Event, Ids, SearchOptions};
use crate::extract::{self, Ending, Extraction};
use crate::json::{Json, Object};
use crate::wire::{BackendWire, Collector, Read, StreamDecoder, Wire};

/// What the driver is to do next. Each names the inputs that answer it.
pub enum Action {
    /// Find out what the backend is: [`Input::Profile`].
    Probe,
    /// Post this: [`Input::Head`] or [`Input::Failed`].
    Send {
        wire: &'static dyn BackendWire,
        body: Bytes,
    },
    /// Read the next piece of the answer: [`Input::Chunk`], [`Input::End`] or [`Input::Failed`].
    ReadChunk,
    /// The same, but the reply is complete, so the answer's end is not worth a long wait.
    Drain,
    /// Read the whole answer: [`Input::Body`] or [`Input::Failed`].
    ReadBody,
    /// Run these: [`Input::Found`].
    Search(Vec<(Task, SearchOptions)>),
    Finish(Conclusion),
}

pub enum Input {
    /// The first input.
    Start,
    Profile(Profile),
    Head(Head),
    Chunk(Bytes),
    End,
    Body(Vec<u8>),
    Failed(Error),
    /// The results, in the order of their tasks.
    Found(Vec<Found>),
}

/// The start of a backend's answer.
#[derive(Default)]
pub struct Head {
    pub status: u16,
    pub content_type: String,
    pub has_length: bool,
    pub is_compressed: bool,
}

/// What the client gets. Once the turn [is streaming](Turn::is_streaming), it can only be the output.
pub enum Conclusion {
    /// The turn's output, under the headers of the backend's last successful answer.
    Output,
    /// The backend's last answer, which has not been read, as it comes.
    Unread,
    /// The headers of one of the backend's answers, counted from 0, with this status and body.
    Refusal {
        answer: usize,
        status: u16,
        body: Vec<u8>,
        is_rewritten: bool,
    },
    Error(Error),
}

pub struct Turn {
    pub(super) state: State,
    ids: Ids,
    time: u64,
    pub(super) is_probed: bool,
    pub(super) has_asked_window: bool,
    /// The backend did not get the last request as the client wrote it.
    is_rewritten: bool,
    /// The driver has been told how the turn ends.
    is_over: bool,
    is_searching: bool,
    /// How many answers have begun, and the last one's status.
    pub(super) answers: usize,
    pub(super) status: u16,
    /// The error that the client gets if asking in another way is no use.
    pub(super) first_refusal: Option<Box<Refusal>>,
    /// An error that waits for a probe.
    pub(super) pending_refusal: Option<Box<Refusal>>,
    /// Set while a streamed answer is being read.
    stream: Option<Box<(StreamDecoder, RoundReader)>>,
    /// Set once the reply has begun.
    pub(super) outbox: Option<Outbox>,
    pub(super) lessons: Vec<Observation>,
}

impl Turn {
    /// Reads a request, or gives it back if it is no JSON object. `settings` is told the model's name.
    pub fn new(
        wire: &'static dyn Wire,
        body: Vec<u8>,
        seed: Seed,
        settings: impl FnOnce(&str) -> (Settings, Cached),
    ) -> Result<Self, Vec<u8>> {
        let body = Arc::new(String::from_utf8(body).map_err(|error| error.into_bytes())?);
        let read = Object::parse(Json::new(&body)).map(|fields| {
            let summary = wire.summary(&fields);
            let (policy, cached) = settings(&summary.model);
            let web = policy.web.and_then(|policy| Web::new(policy, &summary));
            let web_tools = web.as_ref().map_or(&[][..], |web| &web.tools);
            (Context::new(wire, (&body, &fields), &summary, web_tools, (policy, cached)), web)
        });
        let Some((context, web)) = read else { return Err(Arc::unwrap_or_clone(body).into_bytes()) };
        let (round, model) = (Round::first(&context), context.model());
        let model = model[..model.floor_char_boundary(256)].to_owned();
        let record = Record {
            wire: wire.name(),
            model,
            mode: round.mode_name(),
            tools_offered: context.rules.tools.names().count(),
            ..Record::default()
        };
        Ok(Self {
            state: State::new(context, round, web, record),
            ids: Ids::from_seed(seed.random),
            time: seed.time,
            is_probed: false,
            has_asked_window: false,
            is_rewritten: false,
            is_over: false,
            is_searching: false,
            answers: 0,
            status: 0,
            first_refusal: None,
            pending_refusal: None,
            stream: None,
            outbox: None,
            lessons: Vec::new(),
        })
    }

    /// Takes the result of the last action, and appends to `out` what the client is to get of it.
    pub fn advance(&mut self, input: Input, out: &mut Vec<u8>) -> Action {
        let action = match input {
            Input::Start => self.send(out),
            Input::Profile(profile) => self.take_profile(profile, out),
            Input::Head(header) => self.begin_answer(&header, out),
            Input::Chunk(bytes) => self.read_chunk(&bytes, out),
            Input::End => self.end_stream(None, out),
            Input::Body(body) => self.read_body(body, out),
            Input::Failed(error) if self.stream.is_some() => self.end_stream(Some(error), out),
            Input::Failed(error) => self.fail(error, "", None, out),
            Input::Found(results) => self.add_results(results, out),
        };
        self.is_over = matches!(action, Action::Finish(_));
        self.is_searching = matches!(action, Action::Search(_));
        action
    }

    /// Begins a streamed reply before the backend has, so that the client goes on waiting. An error after
    /// this is an event. This may be called at any time.
    pub fn begin_early(&mut self, out: &mut Vec<u8>) {
        let context = &self.state.context;
        if context.asked.is_streamed && context.may_adapt() && self.outbox.is_none() && !self.is_over {
            // The request may yet be refused, and changed.
            self.is_rewritten = true;
            self.begin_reply();
            self.heartbeat(out);
        }
    }

    /// Writes a heartbeat, if the reply is a stream that has begun. This may be called at any time.
    pub fn heartbeat(&mut self, out: &mut Vec<u8>) {
        let is_passing = self.stream.as_ref().is_some_and(|stream| stream.1.is_passing());
        if let Some(outbox) = self.outbox.as_mut().filter(|_| !is_passing) {
            outbox.heartbeat(out);
        }
    }

    /// Whether the client's reply is a stream whose headers are due.
    pub fn is_streaming(&self) -> bool {
        self.state.context.asked.is_streamed && self.outbox.is_some()
    }

    pub fn record(&self) -> &Record {
        &self.state.record
    }

    /// The record of a turn that has ended, to be kept.
    pub fn take_record(&mut self) -> Record {
        let mut record = std::mem::take(&mut self.state.record);
        record.window = window::current(&self.state);
        record.delivered = self.outbox.as_mut().and_then(|outbox| outbox.copy.take()).map(|copy| *copy);
        record.request =
            self.state.context.policy.keeps_content.then(|| self.state.context.for_parse()).flatten();
        record.abridge();
        record
    }

    /// About how many bytes of the reply it holds.
    pub fn held_bytes(&self) -> usize {
        let unsettled =
            self.stream.as_ref().map_or(0, |stream| stream.0.held_bytes() + stream.1.held_bytes());
        unsettled + self.outbox.as_ref().map_or(0, Outbox::held_bytes)
    }

    pub fn activity(&self) -> Activity {
        match (self.stream.as_ref().and_then(|stream| stream.1.activity()), &self.outbox) {
            _ if self.is_searching => Activity::Searching,
            (Some(_), Some(outbox)) if outbox.is_holding() => Activity::Holding,
            (Some(activity), _) => activity,
            (None, _) if self.state.reasons.is_empty() => Activity::Waiting,
            (None, _) => Activity::AskingAgain,
        }
    }

    /// What the turn has found out about the backend since this was last called.
    pub fn take_lessons(&mut self) -> Vec<Observation> {
        std::mem::take(&mut self.lessons)
    }

    /// If the backend cuts prompts without a word: its window where that is known, and whether it may be asked.
    pub fn silent_window(&self) -> Option<(Option<u64>, bool)> {
        let (context, round) = (&self.state.context, &self.state.round);
        let may_cut =
            round.quirks(context).cuts_prompts && !round.window.is_some_and(|window| window.forbids_cut);
        may_cut.then(|| (window::current(&self.state), context.may_adapt()))
    }

    /// What the turn would find in this text. The extraction's text is all that the client would get.
    pub fn extract(&self, text: &str, ending: Ending) -> Extraction {
        let mut choice = ChoiceText::new(&self.state);
        let [shown, reasoning] = <[&str; 2]>::from(choice.push(text)).map(str::to_owned);
        let extraction = choice.settle(ending, false, &self.state).extraction;
        Extraction {
            text: shown + &extraction.text,
            reasoning: reasoning + &extraction.reasoning,
            ..extraction
        }
    }

    /// A call as the client would get it, the turn's own repairs, and what is still wrong.
    pub fn inspect(&self, call: &extract::Call) -> (Call, Vec<&'static str>, Vec<String>) {
        let (context, validity) = (&self.state.context, call.validity.clone());
        let header = CallHeader { name: call.name.clone(), ..CallHeader::default() };
        let mut call = Call { header, arguments: call.arguments.clone() };
        let Inspection { repairs, validity, .. } = inspect(context, &mut call, Some(validity));
        context.forms.apply(&call.header.name.clone(), &mut call);
        let faults = validity.violations().iter().map(|violation| violation.message.clone());
        (call, repairs.to_vec().into_iter().map(extract::Repair::name).collect(), faults.collect())
    }

    fn needs_probe(&self) -> bool {
        let (context, round) = (&self.state.context, &self.state.round);
        let asked = &context.asked;
        if self.is_probed || !context.may_adapt() {
            false
        } else if round.wire.is_raw() {
            // Only the limit on the reply depends on the server.
            context.policy.api == Api::Completions && asked.max_tokens.is_none()
        } else {
            asked.involves_tools
                || round.is_translated(context)
                || asked.stored_history.is_some()
                || asked.has_billing_line
                || asked.wants_reasoning
                || context.cached.window.is_some()
                || context.has_reasoning_content()
        }
    }

    fn take_profile(&mut self, profile: Profile, out: &mut Vec<u8>) -> Action {
        self.is_probed = true;
        self.state.context.set_profile(profile);
        if let Some(refusal) = self.pending_refusal.take() {
            return self.recover(*refusal, out);
        }
        let first = Round::first(&self.state.context);
        if self.answers > 0 {
            self.state.round.tools = first.tools;
        } else {
            let guarded = window::plan(&self.state.context).map(|window| first.with_window(window));
            // What Ollama's own route cannot carry goes as it is.
            let can_carry = |round: &Round| request::prepare(&self.state, round).is_ok();
            self.state.round = guarded.filter(can_carry).unwrap_or(first);
        }
        self.send(out)
    }

    pub(super) fn send(&mut self, out: &mut Vec<u8>) -> Action {
        if self.needs_probe() {
            return Action::Probe;
        }
        let State { context, round, record, .. } = &mut self.state;
        record.mode = round.mode_name();
        record.backend_wire = round.is_translated(context).then(|| round.wire.name());
        match request::prepare(&self.state, &self.state.round) {
            Ok(prepared) => {
                self.is_rewritten = !Arc::ptr_eq(&prepared.body, &self.state.context.body);
                self.state.escaped = prepared.escaped.into();
                let State { context, round, record, .. } = &mut self.state;
                record.rounds.reserve_exact(1);
                record.rounds.push(RoundRecord {
                    reason: record.reasons.last().copied(),
                    wire: round.wire.name(),
                    mode: round.mode_name(),
                    changes: prepared.changes.clone(),
                    left_out: prepared.left_out.clone(),
                    before: record.counts(),
                    written: context.policy.keeps_content.then(Box::default),
                    ..RoundRecord::default()
                });
                (record.changes, record.left_out) = (prepared.changes, prepared.left_out);
                Action::Send { wire: self.state.round.wire, body: Bytes::from_owner(Shared(prepared.body)) }
            }
            Err(error) => self.fail(error, "", None, out),
        }
    }

    fn begin_answer(&mut self, header: &Head, out: &mut Vec<u8>) -> Action {
        (self.answers, self.status) = (self.answers + 1, header.status);
        self.state.record.rounds.last_mut().into_iter().for_each(|round| round.status = Some(header.status));
        let (context, round) = (&self.state.context, &self.state.round);
        if !(200..300).contains(&header.status) {
            return Action::ReadBody;
        }
        if header.is_compressed && (round.is_translated(context) || self.outbox.is_some()) {
            let error =
                Error::backend(502, "the backend's reply is compressed, though it was asked not to be");
            return self.fail(error, "", None, out);
        }
        if header.is_compressed {
            self.state.record.outcome = Outcome::Unreadable;
            return Action::Finish(Conclusion::Unread);
        }
        if !round.wire.framing().is_stream(&header.content_type, header.has_length, context.asked.is_streamed)
        {
            return Action::ReadBody;
        }
        self.begin_stream();
        Action::ReadChunk
    }

    fn begin_stream(&mut self) {
        let reader = self.reader();
        self.stream = Some(Box::new((reader, self.accept_answer(true))));
    }

    fn reader(&self) -> StreamDecoder {
        let context = &self.state.context;
        StreamDecoder::new(self.state.round.wire, context.asked.max_tokens, context.policy.frame_bytes)
    }

    /// The backend has taken the request, so the reply begins.
    fn accept_answer(&mut self, is_stream: bool) -> RoundReader {
        let State { context, round, reasons, .. } = &self.state;
        let is_translated = round.is_translated(context);
        if !is_translated {
            self.lessons.push(Observation::RouteServed(context.wire.path()));
        } else if reasons.contains(&Reason::MissingRoute) {
            self.lessons.push(Observation::RouteMissing(context.wire.path()));
        }
        let answer = RoundReader::new(!is_translated && is_stream == context.asked.is_streamed);
        self.keep_window();
        self.begin_reply();
        answer
    }

    pub(super) fn begin_reply(&mut self) {
        if self.outbox.is_some() {
            return;
        }
        let context = &self.state.context;
        let info = context.reply_info(self.ids.fork(), self.time, self.is_rewritten);
        let encoder = match context.asked.is_streamed {
            true => context.wire.encoder(info),
            false => Box::new(Collector::new(context.wire, info)),
        };
        let limit = context.policy.tools.options.held_bytes;
        let mut outbox = Outbox::new(encoder, self.ids.fork(), limit, context.passes_text());
        outbox.copy = context.policy.keeps_content.then(Box::default);
        self.outbox = Some(outbox);
    }

    fn read_chunk(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Action {
        let (Some(stream), Some(outbox)) = (&mut self.stream, &mut self.outbox) else {
            return Action::ReadChunk;
        };
        let ((reader, answer), mut sink) = (&mut **stream, Sink { state: &mut self.state, outbox, out });
        let error = if reader.feed(bytes, |read| answer.take(read, &mut sink)).is_err() {
            Error::backend(502, "the backend sent an event larger than limits.frame_bytes")
        } else if sink.outbox.kept_bytes() > sink.state.context.policy.reply_bytes {
            Error::backend(502, "the backend's reply is larger than limits.reply_bytes")
        } else if answer.has_failed() {
            return self.end_stream(None, out);
        } else {
            // A client may leave as soon as it has seen the ending.
            if sink.outbox.has_ended() {
                self.conclude();
                return Action::Drain;
            }
            return Action::ReadChunk;
        };
        self.end_stream(Some(error), out)
    }

    fn end_stream(&mut self, error: Option<Error>, out: &mut Vec<u8>) -> Action {
        let (Some(stream), Some(outbox)) = (self.stream.take(), &mut self.outbox) else {
            return Action::Finish(Conclusion::Output);
        };
        let ((mut reader, mut answer), mut sink) = (*stream, Sink { state: &mut self.state, outbox, out });
        let rest = reader.end(|read| answer.take(read, &mut sink));
        let end = answer.end(&rest, error, &mut sink);
        self.end_answer(end, answer, out)
    }

    fn read_body(&mut self, body: Vec<u8>, out: &mut Vec<u8>) -> Action {
        if !(200..300).contains(&self.status) {
            return self.refused(body, None, out);
        }
        match self.reader().whole(&body) {
            Read::Event(event) => {
                let answer = self.accept_answer(false);
                self.read_whole(answer, Read::Event(event), out)
            }
            // Lines that were labelled as one JSON value.
            Read::Unreadable(_) if body.trim_ascii().windows(3).any(|joint| joint == b"}\n{") => {
                self.begin_stream();
                match self.read_chunk(&body, out) {
                    Action::ReadChunk | Action::Drain => self.end_stream(None, out),
                    action => action,
                }
            }
            _ => self.refused(body.clone(), None, out),
        }
    }

    pub(super) fn read_whole(&mut self, mut answer: RoundReader, read: Read, out: &mut Vec<u8>) -> Action {
        let Some(outbox) = &mut self.outbox else { return Action::Finish(Conclusion::Output) };
        let mut sink = Sink { state: &mut self.state, outbox, out };
        answer.take(read, &mut sink);
        let end = answer.end(&[], None, &mut sink);
        self.end_answer(end, answer, out)
    }

    fn end_answer(&mut self, end: End, answer: RoundReader, out: &mut Vec<u8>) -> Action {
        let next = match end {
            End::Finished | End::Judged(Next::Finish(_)) => return self.conclude(),
            End::Passed => {
                self.state.record.outcome = Outcome::Unreadable;
                return Action::Finish(Conclusion::Output);
            }
            End::Reported(report) => return self.refused(report.into_bytes(), Some(answer), out),
            End::Failed(error) => return self.fail(error, "", Some(answer), out),
            End::Judged(Next::Fail(why)) => return self.fail(Error::backend(502, why), "", None, out),
            End::Judged(next) => next,
        };
        self.first_refusal = None;
        self.outbox.iter_mut().for_each(Outbox::next_round);
        match next {
            Next::Search(tasks) => Action::Search(tasks),
            Next::AskAgain(reason, round) => {
                self.state.go_on(reason, round);
                self.send(out)
            }
            Next::Finish(_) | Next::Fail(_) => self.conclude(),
        }
    }

    fn add_results(&mut self, results: Vec<Found>, out: &mut Vec<u8>) -> Action {
        let mut round = Round { goal: Goal::Answer, corrections: Vec::new(), ..self.state.round.clone() };
        if let (Some(web), Some(outbox)) = (&mut self.state.web, &mut self.outbox) {
            let searches = web.finish(results, &mut round.searched, &mut self.ids);
            outbox.send(Event::of(Delta { searches, ..Delta::default() }), out);
        }
        self.state.go_on(Reason::Searched, round);
        self.send(out)
    }

    pub(super) fn conclude(&mut self) -> Action {
        let State { record, climb, .. } = &mut self.state;
        if record.outcome == Outcome::Cancelled && record.round_error.is_none() {
            self.lessons.push(climb.take_lesson());
        }
        record.outcome = if record.has_client_calls { Outcome::Calls } else { Outcome::Text };
        Action::Finish(Conclusion::Output)
    }
}

/// The request's text, which is sent and also kept for later rounds.
struct Shared(Arc<String>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
