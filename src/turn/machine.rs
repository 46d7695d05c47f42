//! The turn itself: what each input leads to. This is the only file that sees all of a turn's parts.

use std::mem::{replace, take};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::client_request::ClientRequest;
use super::context::Context;
use super::decide::{self, Attempts, ClientError, Decision, Delivery, Effects, Next, ToolRun, context_size};
use super::io::{Action, Activity, Conclusion, Input, ResponseHead, Seed, Wait};
use super::plan::{RoundPlan, ToolsSent};
use super::report::{Outcome, Report, RetryReason, RoundReport, Truncation, Warning};
use super::response::{
    ChoiceEnding, ErrorResponse, Interruption, Leftover, ResponseWriter, RoundOutcome, RoundReader,
    RoundStream, Sink, Tail,
};
use super::round::Round;
use super::server_tools::{JobResult, ServerTools};
use super::settings::Settings;
use super::{calls, request};
use crate::backend::{BackendError, Cached, Observation};
use crate::conversation::{Delta, Error, Event, Ids};
use crate::json::Json;
use crate::prompt::Escaped;
use crate::text::truncate;
use crate::wire::{COMMON_WIRE, Read};

/// A connection serves again only if its response is read to the end, which follows the last event at once.
const DRAIN: Duration = Duration::from_millis(500);
/// Long enough for a client to have read what came before.
const BEFORE_LONE_ERROR: Duration = Duration::from_millis(200);
const MAX_MODEL_NAME: usize = 256;
const MAX_ERROR_MESSAGE: usize = 1200;

pub struct Turn {
    context: Context,
    phase: Phase,
    plan: RoundPlan,
    /// What was done to the last request: the markers that were escaped, and whether anything was changed at all.
    escaped: Arc<Escaped>,
    is_rewritten: bool,
    /// How many of the backend's responses have begun.
    responses: usize,
    attempts: Attempts,
    tools: ServerTools,
    writer: ResponseWriter,
    report: Report,
    observations: Vec<Observation>,
    ids: Ids,
}

/// What the turn is waiting for.
enum Phase {
    Start,
    /// A profile, before the plan can be sent.
    ProbingToSend,
    /// A profile, before this error can be decided on.
    ProbingToDecide(Box<ErrorResponse>),
    Sending,
    ReadingBody {
        status: u16,
    },
    Streaming(Box<RoundStream>),
    RunningTools,
    /// The end of a response whose reply the client has had whole.
    Draining(Box<RoundStream>),
    /// A moment, before this error ends the reply.
    Pausing(Box<Error>),
    Done,
}

impl Turn {
    pub fn new(request: ClientRequest, settings: Settings, cached: Cached, seed: Seed) -> Self {
        let tools = ServerTools::new(&request, &settings);
        let context = Context::new(request, settings, cached, &tools.definitions());
        let plan = RoundPlan::first(&context, tools.plan(Vec::new()));
        let mut ids = Ids::from_seed(seed.random);
        let report = Report {
            wire: context.wire.id().name(),
            model: truncate(context.model(), MAX_MODEL_NAME).into(),
            mode: plan.mode_name(),
            mode_setting: context.settings.tools.mode,
            tools_offered: context.rules.tools.names().count(),
            ..Report::default()
        };
        Self {
            phase: Phase::Start,
            plan,
            escaped: Arc::default(),
            is_rewritten: false,
            responses: 0,
            attempts: Attempts::new(&context.cached),
            tools,
            writer: ResponseWriter::new(&context, ids.fork(), seed.time),
            report,
            observations: Vec::new(),
            ids,
            context,
        }
    }

    /// Takes the result of the last action, and appends to `out` what the client is to get of it.
    pub fn advance(&mut self, input: Input, out: &mut Vec<u8>) -> Action {
        match (replace(&mut self.phase, Phase::Done), input) {
            (Phase::Streaming(stream), Input::Chunk(bytes)) => self.read_chunk(stream, &bytes, out),
            (Phase::Start, Input::Start) if self.plan.depends_on_server(&self.context) => {
                self.probe(Phase::ProbingToSend)
            }
            (Phase::Start, Input::Start) => self.replan(out),
            (Phase::ProbingToSend, Input::Profile(profile)) => {
                self.context.set_profile(profile);
                self.replan(out)
            }
            (Phase::ProbingToDecide(response), Input::Profile(profile)) => {
                self.context.set_profile(profile);
                self.decide(RoundOutcome::Refused(response), Tail::default(), out)
            }
            (Phase::Sending, Input::Head(head)) => self.read_head(&head, out),
            (Phase::ReadingBody { status }, Input::Body(body)) => self.read_body(status, body, out),
            (Phase::Streaming(stream), Input::End) => self.end_stream(stream, None, out),
            (Phase::Streaming(stream), Input::WaitOver) if stream.is_inside_frame() => {
                self.phase = Phase::Streaming(stream);
                Action::ReadChunk(Wait::ForReply)
            }
            (Phase::Streaming(stream), Input::WaitOver) => {
                self.report.note(Warning::NoTerminator);
                self.end_stream(stream, None, out)
            }
            (Phase::Streaming(stream), Input::Failed(error)) => self.end_stream(stream, Some(error), out),
            (Phase::RunningTools, Input::JobResults(results)) => self.add_tool_results(results, out),
            (Phase::Draining(stream), Input::Chunk(bytes)) => self.drain(stream, Some(&bytes), out),
            (Phase::Draining(stream), _) => self.drain(stream, None, out),
            (Phase::Pausing(error), _) => {
                self.writer.fail(&error, Json::NULL, out);
                Action::Finish(Conclusion::Output)
            }
            (Phase::Done, _) => Action::Finish(Conclusion::Output),
            (_, Input::Failed(error)) => self.break_round(error, out),
            (_, _) => self.break_round(Error::proxy(500, "an internal error stopped this request"), out),
        }
    }

    /// Begins a streamed reply before the backend has, so that the client goes on waiting. An error after
    /// this is an event. This may be called at any time.
    pub fn begin_early(&mut self, out: &mut Vec<u8>) {
        if self.context.options.is_streamed && !self.writer.has_begun() && !matches!(self.phase, Phase::Done)
        {
            // The request may yet be refused, and rewritten.
            self.writer.begin(&self.context, true);
            self.writer.heartbeat(out);
        }
    }

    /// Writes a heartbeat, if the reply is a stream that has begun. This may be called at any time.
    pub fn heartbeat(&mut self, out: &mut Vec<u8>) {
        if !matches!(&self.phase, Phase::Streaming(stream) if stream.reader.is_passing()) {
            self.writer.heartbeat(out);
        }
    }

    /// Whether the client's reply is a stream whose headers are due.
    pub fn is_streaming(&self) -> bool {
        self.context.options.is_streamed && self.writer.has_begun()
    }

    /// The model that the backend is asked for.
    pub fn model(&self) -> &str {
        truncate(self.context.model(), MAX_MODEL_NAME)
    }

    /// Whether a call of ordinary length may take long to validate.
    pub fn has_costly_checks(&self) -> bool {
        self.context.rules.tools.are_costly()
    }

    /// About how many bytes of the reply it holds.
    pub fn held_bytes(&self) -> usize {
        let unread = if let Phase::Streaming(stream) = &self.phase { stream.held_bytes() } else { 0 };
        unread + self.writer.held_bytes() + self.tools.held_bytes()
    }

    pub fn activity(&self) -> Activity {
        match &self.phase {
            Phase::RunningTools => Activity::Searching,
            Phase::Streaming(_) if self.writer.held_call().is_some() => Activity::Holding,
            Phase::Streaming(stream) if let Some(activity) = stream.reader.activity() => activity,
            _ if self.attempts.last().is_some() => Activity::Retrying,
            _ => Activity::Waiting,
        }
    }

    /// The declared tool that a held call is to, once that shows, and the call's size so far.
    pub fn held_call(&self) -> (Option<&str>, usize) {
        match (self.writer.held_call(), &self.phase) {
            (Some(call), _) => (self.context.tool_of(call).map(|tool| tool.name()), call.arguments.len()),
            (None, Phase::Streaming(stream)) => stream.reader.held_call(),
            (None, _) => (None, 0),
        }
    }

    /// What the turn has found out about the backend since this was last called.
    pub fn take_observations(&mut self) -> Vec<Observation> {
        take(&mut self.observations)
    }

    /// The report of a turn that is over.
    pub fn take_report(&mut self) -> Report {
        let context = &self.context;
        let mut report = take(&mut self.report);
        report.window = self.plan.window(context);
        if self.plan.may_be_truncated(context) {
            report.truncation = Truncation::Possible { may_probe: !context.is_passthrough() };
        }
        report.delivered = self.writer.take_transcript();
        report.abridge();
        report
    }

    fn round(&self) -> Round<'_> {
        Round { context: &self.context, plan: &self.plan, escaped: &self.escaped }
    }

    fn sink<'a>(&'a mut self, out: &'a mut Vec<u8>) -> Sink<'a> {
        let round = Round { context: &self.context, plan: &self.plan, escaped: &self.escaped };
        Sink { round, writer: &mut self.writer, report: &mut self.report, out }
    }

    fn logged(&self, error: &Error) -> String {
        error.for_log(self.context.settings.keeps_content)
    }

    // Planning a round, and writing its request.

    fn probe(&mut self, phase: Phase) -> Action {
        self.phase = phase;
        Action::Probe { model: self.model().into() }
    }

    /// All is now known of the backend that will be.
    fn replan(&mut self, out: &mut Vec<u8>) -> Action {
        self.plan = if self.attempts.last().is_none() {
            decide::first_plan(&self.context, &self.attempts, self.tools.plan(Vec::new()))
        } else {
            RoundPlan { tools: ToolsSent::at_first(&self.context, self.plan.wire), ..self.plan.clone() }
        };
        self.send(out)
    }

    fn start_round(&mut self, reason: RetryReason, plan: RoundPlan, out: &mut Vec<u8>) -> Action {
        self.attempts.add(reason);
        self.plan = plan;
        self.send(out)
    }

    fn send(&mut self, out: &mut Vec<u8>) -> Action {
        if !self.context.is_probed && self.plan.depends_on_server(&self.context) {
            return self.probe(Phase::ProbingToSend);
        }
        self.offer_tool_search();
        let (wire, is_translated) = (self.plan.wire, self.plan.is_translated(&self.context));
        self.report.mode = self.plan.mode_name();
        self.report.backend_wire = is_translated.then(|| wire.id().name());
        let request = match request::write(&self.context, &self.plan) {
            Ok(request) => request,
            Err(error) => return self.break_round(error, out),
        };
        self.is_rewritten = !Arc::ptr_eq(&request.body, self.context.body.text());
        self.escaped = request.escaped.into();
        self.report.rounds.reserve_exact(1);
        self.report.rounds.push(RoundReport {
            reason: self.attempts.last(),
            wire: wire.id().name(),
            mode: self.plan.mode_name(),
            notes: request.changes,
            left_out: request.left_out,
            overridden: request.overridden,
            raw_output: self.context.settings.keeps_content.then(Box::default),
            ..RoundReport::default()
        });
        self.phase = Phase::Sending;
        Action::Send { wire, body: Bytes::from_owner(SharedBody(request.body)), is_translated }
    }

    /// The proxy's search for tools joins the turn when a plan first needs it.
    fn offer_tool_search(&mut self) {
        let name = self.plan.selection.as_ref().and_then(|selection| selection.search_name());
        let Some(name) = name.filter(|name| !self.plan.server_tools.serves(name)) else { return };
        for definition in self.tools.add_tool_search(name, &self.context) {
            self.context.declare(&definition);
        }
        let server_tools = self.tools.plan(self.plan.server_tools.messages.clone());
        self.plan = RoundPlan { server_tools, ..self.plan.clone() };
    }

    // Reading its response.

    fn read_head(&mut self, head: &ResponseHead, out: &mut Vec<u8>) -> Action {
        self.responses += 1;
        self.report.round().status = Some(head.status);
        let is_success = (200..300).contains(&head.status);
        if is_success && head.is_compressed {
            if self.round().is_translated() || self.writer.has_begun() {
                let error =
                    Error::backend(502, "the backend's reply is compressed, though it was asked not to be");
                return self.break_round(error, out);
            }
            self.report.outcome = Outcome::Unreadable;
            return Action::Finish(Conclusion::Unread);
        }
        let framing = self.plan.wire.framing();
        if is_success && framing.is_stream(&head.content_type, head.has_length, self.plan.is_streamed) {
            self.phase = Phase::Streaming(self.accept_stream());
            return Action::ReadChunk(Wait::ForReply);
        }
        self.phase = Phase::ReadingBody { status: head.status };
        Action::ReadBody
    }

    /// The backend has taken the request, so the reply begins.
    fn accept(&mut self) {
        self.observations.extend(self.attempts.on_accepted(&self.context, &self.plan));
        self.writer.begin(&self.context, self.is_rewritten);
    }

    fn accept_stream(&mut self) -> Box<RoundStream> {
        self.accept();
        Box::new(RoundStream::new(self.round(), self.responses - 1))
    }

    fn read_chunk(&mut self, mut stream: Box<RoundStream>, bytes: &[u8], out: &mut Vec<u8>) -> Action {
        if let Err(error) = stream.feed(bytes, &mut self.sink(out)) {
            return self.end_stream(stream, Some(error), out);
        }
        if !stream.reader.is_over() {
            let wait = stream.reader.take_wait();
            self.phase = Phase::Streaming(stream);
            return Action::ReadChunk(wait);
        }
        let outcome = stream.reader.end(&[], None, &mut self.sink(out));
        let has_replied = matches!(outcome, Some(RoundOutcome::Replied(_)));
        match self.end_round(outcome, stream.reader.take_tail(), out) {
            Action::Finish(Conclusion::Output) if has_replied => {
                self.phase = Phase::Draining(stream);
                Action::ReadChunk(Wait::ForEnd(DRAIN))
            }
            action => action,
        }
    }

    fn end_stream(
        &mut self,
        mut stream: Box<RoundStream>,
        error: Option<Error>,
        out: &mut Vec<u8>,
    ) -> Action {
        let outcome = stream.end(error, &mut self.sink(out));
        self.end_round(outcome, stream.reader.take_tail(), out)
    }

    /// Passes on what follows the terminator. `bytes` is `None` at the response's end.
    fn drain(&mut self, mut stream: Box<RoundStream>, bytes: Option<&[u8]>, out: &mut Vec<u8>) -> Action {
        let goes_on = bytes.is_some_and(|bytes| stream.feed(bytes, &mut self.sink(out)).is_ok());
        if !goes_on {
            stream.pass_rest(&mut self.sink(out));
        }
        self.writer.write_tail(stream.reader.take_tail(), out);
        if !goes_on {
            return Action::Finish(Conclusion::Output);
        }
        self.phase = Phase::Draining(stream);
        Action::ReadChunk(Wait::AsBefore)
    }

    fn read_body(&mut self, status: u16, body: Vec<u8>, out: &mut Vec<u8>) -> Action {
        if (200..300).contains(&status) {
            match self.round().decoder().whole(&body) {
                read @ Read::Event(_) => {
                    self.accept();
                    let mut reader = RoundReader::new(self.round(), self.responses - 1, false);
                    let mut sink = self.sink(out);
                    reader.read(read, &mut sink);
                    let outcome = reader.end(&[], None, &mut sink);
                    return self.end_round(outcome, reader.take_tail(), out);
                }
                // Lines that were labelled as one JSON value.
                Read::Unreadable(_) if body.trim_ascii().windows(3).any(|joint| joint == b"}\n{") => {
                    let mut stream = self.accept_stream();
                    let error = stream.feed(&body, &mut self.sink(out)).err();
                    return self.end_stream(stream, error, out);
                }
                _ => {}
            }
        }
        let error = match self.plan.wire.id() == COMMON_WIRE.id() {
            true => BackendError::parse_on_common_route(status, body),
            false => BackendError::parse(status, body),
        };
        let response =
            ErrorResponse { error, wire: self.plan.wire, number: self.responses - 1, interruption: None };
        self.end_round(Some(RoundOutcome::Refused(response.into())), Tail::default(), out)
    }

    fn break_round(&mut self, error: Error, out: &mut Vec<u8>) -> Action {
        self.decide(RoundOutcome::Broke(error, Interruption::default()), Tail::default(), out)
    }

    /// With no `outcome`, the response was not in the wire's form and has passed as it came.
    fn end_round(&mut self, outcome: Option<RoundOutcome>, tail: Tail, out: &mut Vec<u8>) -> Action {
        let Some(outcome) = outcome else {
            self.report.outcome = Outcome::Unreadable;
            return Action::Finish(Conclusion::Output);
        };
        if let RoundOutcome::Refused(response) = &outcome {
            self.report.round().error = Some(self.logged(&response.error.to_error()));
        }
        self.decide(outcome, tail, out)
    }

    // Deciding, and applying the decision.

    fn decide(&mut self, outcome: RoundOutcome, tail: Tail, out: &mut Vec<u8>) -> Action {
        let attempts = take(&mut self.attempts);
        let Decision { next, mut effects } =
            decide::decide(self.round(), self.writer.sent(), attempts, outcome);
        let text = take(&mut effects.text);
        self.apply(effects);
        match next {
            Next::Deliver(deliveries) => self.deliver(deliveries, tail, out),
            Next::Retry(reason, plan) => {
                self.writer.end_round(tail, out);
                self.writer.send_text(0, &text, out);
                self.start_round(reason, *plan, out)
            }
            Next::RunTools(run) => {
                self.writer.end_round(tail, out);
                self.writer.begin(&self.context, self.is_rewritten);
                self.writer.send_text(0, &text, out);
                self.run_tools(run, out)
            }
            Next::Probe(response) => self.probe(Phase::ProbingToDecide(response)),
            Next::Fail(error, leftover) => {
                self.writer.end_round(tail, out);
                self.fail(error, leftover, out)
            }
        }
    }

    fn apply(&mut self, effects: Effects) {
        self.attempts = effects.attempts;
        self.observations.extend(effects.observations);
        self.report.add_notes(&effects.notes);
        self.report.missing_route = effects.missing_route;
        self.report.round_error = effects.round_error.map(|error| self.logged(&error));
        if let Some(message) = effects.recovered_from.map(|error| self.logged(&error)) {
            self.report.backend_error.get_or_insert(message);
        }
    }

    fn deliver(&mut self, deliveries: Vec<Delivery>, mut tail: Tail, out: &mut Vec<u8>) -> Action {
        self.writer.begin(&self.context, self.is_rewritten);
        let sink = self.sink(out);
        let mut endings = Vec::new();
        for Delivery { index, reasoning, text, calls, finish } in deliveries {
            sink.writer.send_reasoning(index, &reasoning, sink.out);
            endings.push(ChoiceEnding {
                index,
                text,
                calls: calls::deliver(sink.round, calls, sink.report),
                finish,
            });
        }
        if self.writer.total_usage().input.unwrap_or(0) == 0 && self.round().owes_token_counts() {
            let usage = self.writer.estimate_usage(self.plan.estimated_tokens(&self.context), &mut tail);
            self.report.input_tokens = usage.input;
            self.report.output_tokens = usage.output;
            self.report.has_estimated_tokens = true;
        }
        self.writer.finish(tail, endings, out);
        let has_calls = self.writer.sent().has_calls;
        self.report.lacks_required_call = !has_calls && self.round().requires_call();
        self.report.outcome = if has_calls { Outcome::Calls } else { Outcome::Text };
        Action::Finish(Conclusion::Output)
    }

    fn run_tools(&mut self, run: ToolRun, out: &mut Vec<u8>) -> Action {
        for checked in &run.calls {
            self.report.add_call(checked.format, &checked.call.header.name);
        }
        let jobs = self.tools.start(
            &self.context,
            &run.full_text,
            run.calls.into_iter().map(|checked| checked.call).collect(),
        );
        if jobs.is_empty() {
            return self.add_tool_results(Vec::new(), out);
        }
        self.phase = Phase::RunningTools;
        Action::RunJobs(jobs)
    }

    fn add_tool_results(&mut self, results: Vec<JobResult>, out: &mut Vec<u8>) -> Action {
        let results = self.tools.finish(results, &mut self.ids);
        self.writer.send(Event::of(Delta { searches: results.for_client, ..Delta::default() }), out);
        let server_tools =
            self.tools.plan([self.plan.server_tools.messages.clone(), results.messages].concat());
        let plan = self.plan.after_tools(&self.context, server_tools, results.found_tools);
        self.start_round(results.reason, context_size::guarded(&self.context, &self.attempts, plan), out)
    }

    fn fail(&mut self, error: ClientError, leftover: Leftover, out: &mut Vec<u8>) -> Action {
        self.report.add_notes(&leftover.notes);
        let (mut error, event) = match error {
            ClientError::Passed { response, error } => {
                self.report.backend_error = Some(self.logged(&error));
                self.report.outcome = if response.status < 300 {
                    Outcome::Unreadable
                } else {
                    Outcome::BackendError(error.status)
                };
                return Action::Finish(Conclusion::BackendError(response));
            }
            ClientError::Own { error, event } => (error, event),
            ClientError::InStream(error) => {
                self.writer.begin(&self.context, self.is_rewritten);
                (error, None)
            }
        };
        error.message = truncate(&error.message, MAX_ERROR_MESSAGE).into();
        self.report.outcome = Outcome::Failed(Error { message: self.logged(&error), ..error.clone() });
        if !self.is_streaming() {
            return Action::Finish(Conclusion::Error(error));
        }
        for (choice, text) in leftover.texts {
            self.writer.send_text(choice, &text, out);
        }
        if self.context.wire.capabilities().needs_lone_error {
            self.phase = Phase::Pausing(error.into());
            return Action::Pause(BEFORE_LONE_ERROR);
        }
        self.writer.fail(&error, event.as_deref().map_or(Json::NULL, Json::new), out);
        Action::Finish(Conclusion::Output)
    }
}

/// The request's text, which is sent and also kept for later rounds.
struct SharedBody(Arc<String>);

impl AsRef<[u8]> for SharedBody {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
