//! What a turn does about a backend's error: ask in another way, or tell the client in its own words.

use super::answer::{self, RoundReader, Sink};
use super::machine::{Action, Conclusion, Turn};
use super::record::Outcome;
use super::round::{Goal, Round};
use super::state::{Reason, State};
use super::window::{self, Window};
use super::{again, judge, ladder};
use crate::backend::{self, ErrorClass, Loaded, Observation};
use crate::conversation::{Code, Delta, Error, ErrorKind, Event, Finish, Overflow};
use crate::extract::Ending;
use crate::json::Json;
use crate::wire::{self, BackendWire, Read};

/// An error in place of an answer, or in the middle of one.
pub struct Refusal {
    /// Which of the backend's answers it is, from 0.
    answer: usize,
    wire: &'static dyn BackendWire,
    status: u16,
    body: Vec<u8>,
    fault: ErrorClass,
    /// The answer that it broke off, if it came in a stream.
    stream: Option<RoundReader>,
}

impl Refusal {
    fn error(&self) -> Error {
        let code = wire::error_code(&self.body).map(Code::Given);
        Error { code, ..Error::backend(self.status, wire::error_text(&self.body)) }.logged_as(format!(
            "the backend answered {}: {}",
            self.status,
            self.fault.description()
        ))
    }

    /// Whether the model has written nothing yet.
    fn is_early(&self) -> bool {
        self.stream.as_ref().is_none_or(|answer| !answer.has_output())
    }

    /// Whether it only says again that the request will not do, which the first one says best.
    fn adds_nothing(&self) -> bool {
        matches!(
            self.fault,
            ErrorClass::MissingRoute | ErrorClass::Needs(_) | ErrorClass::ReplySchema | ErrorClass::Other
        ) && self.is_early()
    }
}

impl Turn {
    /// The backend's answer is an error, or is no reply at all. `stream` is the answer that it ended.
    pub(super) fn refused(
        &mut self,
        body: Vec<u8>,
        stream: Option<RoundReader>,
        out: &mut Vec<u8>,
    ) -> Action {
        // An error that comes under a status of success may give its own.
        let own_status = wire::error_status(&body).filter(|_| self.status < 300);
        let status = own_status.unwrap_or(if stream.is_some() { 500 } else { self.status });
        let fault = match backend::classify(status, &body) {
            ErrorClass::MissingRoute if stream.is_some() => ErrorClass::Final,
            fault => fault,
        };
        let wire = self.state.round.wire;
        let refusal = Refusal { answer: self.answers - 1, wire, status, body, fault, stream };
        let logged = self.logged(&refusal.error());
        if let Some(round) = self.state.record.rounds.last_mut() {
            round.refusal = Some(logged);
        }
        self.recover(refusal, out)
    }

    fn logged(&self, error: &Error) -> String {
        error.for_log(self.state.context.policy.keeps_content)
    }

    pub(super) fn recover(&mut self, refusal: Refusal, out: &mut Vec<u8>) -> Action {
        if self.needs_profile_for(&refusal) {
            self.pending_refusal = Some(refusal.into());
            return Action::Probe;
        }
        if refusal.fault == ErrorClass::Parser && self.state.context.may_adapt() {
            return self.parser_failed(refusal, out);
        }
        if self.cannot_load_window(&refusal) {
            return self.give_window_up(refusal, out);
        }
        // An error from a route that exists says more than one from a route that does not.
        let first = self.first_refusal.take();
        let first =
            first.filter(|first| first.fault != ErrorClass::MissingRoute || refusal.fault == first.fault);
        let Some((reason, round)) = self.next_round(&refusal) else {
            return match first.filter(|_| refusal.adds_nothing()) {
                Some(first) => self.pass_refusal(*first, out),
                None => self.pass_refusal(refusal, out),
            };
        };
        if refusal.stream.is_some() {
            self.outbox.iter_mut().for_each(|outbox| outbox.next_round());
        }
        if reason == Reason::Refused {
            let logged = self.logged(&refusal.error());
            self.state.record.refusal.get_or_insert(logged);
        }
        self.first_refusal = first.or((reason != Reason::Window).then(|| refusal.into()));
        self.state.go_on(reason, round);
        self.send(out)
    }

    /// How far to climb depends on the server, and how far to raise the window on its size.
    fn needs_profile_for(&mut self, refusal: &Refusal) -> bool {
        let State { context, round, .. } = &self.state;
        match refusal.fault {
            ErrorClass::Overflow(_)
                if round.window.is_some() && context.profile.loaded == Loaded::Unlisted =>
            {
                // The request has just loaded the model.
                !std::mem::replace(&mut self.has_asked_window, true)
            }
            ErrorClass::Other => {
                refusal.status == 500 && refusal.is_early() && context.may_adapt() && !self.is_probed
            }
            _ => false,
        }
    }

    fn next_round(&mut self, refusal: &Refusal) -> Option<(Reason, Round)> {
        if !refusal.is_early() || !self.state.has_rounds_left() {
            return None;
        }
        if let ErrorClass::Overflow(_) = refusal.fault {
            self.keep_window();
            let round = window::raise(&self.state)?;
            return Some((Reason::Window, round));
        }
        again::after_error(&self.state, refusal.fault).or_else(|| {
            Some((Reason::Refused, ladder::climb(&mut self.state, refusal.status, refusal.fault)?))
        })
    }

    /// The backend has loaded the model with the window that this round asked for.
    pub(super) fn keep_window(&mut self) {
        let tokens = self.state.round.window.and_then(|window| window.tokens);
        if tokens.is_some() && tokens != self.state.context.cached.window {
            self.state.context.cached.window = tokens;
            self.lessons.push(Observation::Window(tokens));
        }
    }

    fn cannot_load_window(&self, refusal: &Refusal) -> bool {
        let Some(Window { tokens: Some(tokens), .. }) = self.state.round.window else { return false };
        let is_untried = self.state.context.cached.window != Some(tokens);
        let is_unexplained =
            refusal.status >= 500 && matches!(refusal.fault, ErrorClass::Other | ErrorClass::Final);
        refusal.is_early() && (refusal.fault == ErrorClass::ModelLoadFailed || is_untried && is_unexplained)
    }

    fn give_window_up(&mut self, mut refusal: Refusal, out: &mut Vec<u8>) -> Action {
        self.state.record.warnings.add("window_not_loaded", 1);
        self.state.record.refusal = Some(self.logged(&refusal.error()));
        let State { context, round, reasons, .. } = &mut self.state;
        let ceiling = round.window.and_then(|window| window.tokens).unwrap_or(0) / 2;
        context.cached.ceiling = Some(ceiling);
        self.lessons.push(Observation::Ceiling(ceiling));
        if reasons.last() == Some(&Reason::Window) {
            // The prompt is known not to fit the last window that did load, but one between them may do.
            round.window = round.window.map(|window| Window { tokens: context.cached.window, ..window });
            refusal.fault = ErrorClass::Overflow(Overflow::default());
            return self.recover(refusal, out);
        }
        // What an earlier turn loaded no longer fits in memory, and this prompt may not need it.
        context.cached.window = None;
        let window = Some(Window { tokens: None, forbids_cut: context.asked.involves_tools });
        let round = Round { window, ..round.clone() };
        self.lessons.push(Observation::Window(None));
        self.state.go_on(Reason::ModelLoadFailed, round);
        self.send(out)
    }

    /// The backend's own parser could not read what the model wrote.
    fn parser_failed(&mut self, mut refusal: Refusal, out: &mut Vec<u8>) -> Action {
        let has_sent_calls = self.outbox.as_ref().is_some_and(|outbox| outbox.has_sent_calls());
        let quoted = backend::quoted_reply(&refusal.body);
        let quoted = quoted.filter(|text| !self.extract(text, Ending::Length).calls.is_empty());
        let can_recover = quoted.is_some() || again::may_retry_parser(&self.state);
        if has_sent_calls || !can_recover || !self.state.may_ask_again() {
            return self.pass_refusal(refusal, out);
        }
        self.state.record.refusal = Some(self.logged(&refusal.error()));
        if let (Some(answer), Some(outbox)) = (&mut refusal.stream, &mut self.outbox) {
            self.state.shown = answer.discard();
            outbox.next_round();
        }
        let Some(text) = quoted else {
            self.state.go_on(Reason::Parser, again::after_parser_error(&self.state));
            return self.send(out);
        };
        self.state.record.warnings.add("call_from_error", 1);
        self.state.round.goal = Goal::Correction;
        self.begin_reply();
        // Nothing says that the model had finished.
        let delta = Delta { text: text.into(), finish: Some(Finish::Length), ..Delta::default() };
        self.read_whole(
            RoundReader::new(false),
            Read::Event(Event { is_last: true, ..Event::of(delta) }),
            out,
        )
    }

    fn pass_refusal(&mut self, refusal: Refusal, out: &mut Vec<u8>) -> Action {
        let (client, mut error) = (self.state.context.wire, refusal.error());
        let Refusal { answer, wire, status, body, fault, stream } = refusal;
        let text = String::from_utf8_lossy(&body);
        let is_own_wire = wire.name() == client.name();
        let mut is_foreign = !is_own_wire || client.is_foreign_error(Json::new(&text));
        self.state.record.missing_route = (fault == ErrorClass::MissingRoute).then(|| wire.path());
        if let ErrorClass::Overflow(Overflow { tokens, window }) = fault {
            self.state.record.warnings.add("overflow", 1);
            if is_foreign || self.state.context.may_adapt() {
                let window = window.or_else(|| window::current(&self.state));
                (error.status, error.code) = (400, Some(Code::Overflow(Overflow { tokens, window })));
                is_foreign |= status != 400 || !text.contains(client.overflow_words());
                if client.streams_overflow() && self.state.context.asked.is_streamed {
                    self.begin_reply();
                }
            }
        }
        let is_overflow = matches!(error.code, Some(Code::Overflow(_)));
        if let Some(answer) = stream {
            let source = if answer.keeps_frames() && !(is_overflow && is_foreign) { &*text } else { "" };
            let status = if is_overflow { 400 } else { wire::error_status(&body).unwrap_or(502) };
            return self.fail(Error { status, ..error }, source, Some(answer), out);
        }
        let (error, is_success) = (error.of_kind(ErrorKind::Refused), (200..300).contains(&status));
        if self.is_streaming() && is_overflow {
            return self.fail(error, "", None, out);
        }
        if self.is_streaming()
            || self.state.fallback.is_some()
            || is_success && !is_overflow && (is_foreign || self.outbox.is_some())
        {
            let message = format!("the backend answered {status}: {}", error.message);
            let status = if status >= 400 { status } else { 502 };
            return self.fail(Error { status, message, ..error }, "", None, out);
        }
        self.state.record.refusal = Some(self.logged(&error));
        let is_rewritten = is_foreign && error.status >= 400;
        self.state.record.outcome =
            if error.status < 300 { Outcome::Unreadable } else { Outcome::BackendError(status) };
        let body = if is_rewritten { client.write_error(&error).into_bytes() } else { body };
        Action::Finish(Conclusion::Refusal { answer, status: error.status, body, is_rewritten })
    }

    /// A round has failed. The reply ends with an earlier round's text if that stands in for it, and
    /// otherwise with the error. `source` is the backend's own report of it, if that is in the client's wire.
    pub(super) fn fail(
        &mut self,
        mut error: Error,
        source: &str,
        answer: Option<RoundReader>,
        out: &mut Vec<u8>,
    ) -> Action {
        let is_streaming = self.is_streaming();
        if let Some(outbox) = &mut self.outbox {
            let mut sink = Sink { state: &mut self.state, outbox, out };
            match sink.state.fallback.take() {
                // Part of a call has passed, and a clean ending would have the client run it.
                Some(first) if sink.outbox.has_sent_calls() => answer::show(0, first.text, &mut sink),
                Some(first) => {
                    let calls = judge::deliver(sink.state, first.calls, 0);
                    let finish =
                        if calls.is_empty() { first.finish.unwrap_or(Finish::Length) } else { Finish::Calls };
                    sink.outbox.end_with(first.text, calls, finish, sink.out);
                    let State { context, round, record, .. } = &mut self.state;
                    (record.lacks_required_call, record.round_error) = (
                        round.requires_call(context) && !record.has_client_calls,
                        Some(error.for_log(context.policy.keeps_content)),
                    );
                    return self.conclude();
                }
                None => {}
            }
            answer.into_iter().for_each(|mut answer| answer.abandon(&mut sink));
            if is_streaming {
                outbox.fail(&error, if source.is_empty() { Json::NULL } else { Json::new(source) }, out);
            }
        }
        error.message.truncate(error.message.floor_char_boundary(1200));
        self.state.record.outcome = Outcome::Failed(Error { message: self.logged(&error), ..error.clone() });
        Action::Finish(if is_streaming { Conclusion::Output } else { Conclusion::Error(error) })
    }
}
