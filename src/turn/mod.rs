//! One client reply: what to hold, which calls to make, and whether to ask again.
//!
//! A [`Turn`] is a synchronous state machine between a wire's decoder and its encoder. Its driver
//! sends the [`request`](Turn::request), feeds it the backend's answer, and does as [`Next`] says.
//! Replays, retries, forced calls and web searches are all just further rounds.

mod calls;
mod decide;
mod plan;
mod policy;
mod reply;
mod report;
mod sample;
mod web;

use std::sync::Arc;

use bytes::Bytes;
use plan::Plan;
pub use plan::is_refusal;
pub use policy::{Backend, Kind, Mode, Policy, ToolPolicy, WebPolicy};
use reply::Reply;
pub use report::{Outcome, Purpose, Report, Tally};
pub use web::{Found, Task};

use crate::extract::{Ending, Extraction};
use crate::json::{Json, Object};
use crate::wire::{Protocol, Reader, Terms, Wire};

/// What the driver is to do once a round has ended.
pub enum Next {
    Finish,
    /// Send the turn's next request.
    Ask,
    /// Run these, give their results to [`Turn::found`], and then ask.
    Run(Vec<(Task, Terms)>),
}

pub struct Turn {
    reply: Reply,
    /// Set while a round's answer is being read.
    reader: Option<Reader>,
}

impl Turn {
    /// Reads a request, or gives it back if it is no JSON object. `policy` is told the model's name.
    pub fn new(
        wire: &'static dyn Wire,
        body: Vec<u8>,
        policy: impl FnOnce(&str) -> Policy,
    ) -> Result<Self, Vec<u8>> {
        let body = Arc::new(String::from_utf8(body).map_err(|error| error.into_bytes())?);
        let plan = Object::parse(Json::new(&body)).map(|request| {
            let view = wire.view(&request);
            Plan::new(wire, &body, &request, &view, policy(&view.model))
        });
        match plan {
            Some(plan) => Ok(Self { reply: Reply::new(plan), reader: None }),
            None => Err(Arc::unwrap_or_clone(body).into_bytes()),
        }
    }

    pub fn report(&self) -> &Report {
        &self.reply.report
    }

    /// Whether the first request depends on what the backend can take.
    pub fn wants_probe(&self) -> bool {
        self.reply.plan.wants_probe()
    }

    pub fn may_probe(&self) -> bool {
        self.reply.plan.policy.tools.mode != Mode::Native
    }

    pub fn learn(&mut self, backend: Backend) {
        self.reply.plan.learn(backend);
    }

    pub fn backend(&self) -> &Backend {
        &self.reply.plan.backend
    }

    /// What the backend is asked in.
    pub fn protocol(&self) -> &dyn Protocol {
        self.reply.plan.protocol()
    }

    pub fn is_raw(&self) -> bool {
        self.reply.plan.policy.raw.is_some()
    }

    /// The next round's request, or why it cannot be written.
    pub fn request(&mut self) -> Result<Bytes, String> {
        let body = self.reply.plan.request()?;
        self.reply.report.mode = self.reply.plan.mode_name();
        Ok(Bytes::from_owner(Shared(body)))
    }

    /// The backend answered with an error. Says whether to ask again in another way.
    pub fn replays_after(&mut self, status: u16, body: &[u8]) -> bool {
        self.reply.plan.replay_after(status, body)
    }

    /// Why each round after the first was asked for.
    pub fn replays(&self) -> &[Purpose] {
        &self.reply.plan.purposes
    }

    /// The backend has begun a successful answer. Says whether it is a stream, and whether the reply is.
    pub fn begin_round(&mut self, content_type: &str) -> (bool, bool) {
        let plan = &self.reply.plan;
        let is_streamed = plan.protocol().framing().is_stream(content_type, plan.is_streamed);
        self.reader = Some(Reader::new(plan.protocol(), &plan.setup, plan.policy.frame_bytes));
        (is_streamed, self.reply.begin_round(is_streamed))
    }

    /// Takes part of a streamed answer. If the reply ends with it, says so.
    pub fn read(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Option<Next> {
        let Self { reply, reader } = self;
        if reader.as_mut()?.feed(bytes, |read| reply.take(read, out)).is_err() {
            reply.fail("the backend sent an event larger than limits.frame_bytes", Json::NULL, out);
        } else if reply.kept_bytes() > reply.plan.policy.reply_bytes {
            reply.fail("the backend's reply is larger than limits.reply_bytes", Json::NULL, out);
        }
        reply.is_aborted().then_some(Next::Finish)
    }

    /// Takes all of an unstreamed answer.
    pub fn read_whole(&mut self, body: &[u8], out: &mut Vec<u8>) -> Next {
        match self.reader.take().and_then(|mut reader| reader.whole(body)) {
            Some(event) => self.reply.event(event, out),
            None => return self.reply.end_round(body, None, out),
        }
        self.reply.end_round(&[], None, out)
    }

    /// A streamed answer has ended, cleanly or with this `fault`.
    pub fn end_round(&mut self, fault: Option<&str>, out: &mut Vec<u8>) -> Next {
        let rest = self.reader.take().map(|mut reader| reader.end(|read| self.reply.take(read, out)));
        self.reply.end_round(&rest.unwrap_or_default(), fault, out)
    }

    /// Takes the results of [`Next::Run`], in the order of its tasks.
    pub fn found(&mut self, results: Vec<Found>, out: &mut Vec<u8>) {
        self.reply.found(results, out);
    }

    /// A round has failed. Ends the reply with an earlier round's text if that stands in for it, and
    /// otherwise with an error.
    pub fn fail(&mut self, message: &str, out: &mut Vec<u8>) {
        self.reply.fail(message, Json::NULL, out);
    }

    /// Whether [`fail`](Self::fail) would still end in an ordinary reply.
    pub fn has_fallback(&self) -> bool {
        self.reply.fallback.is_some()
    }

    /// The driver has answered the client by itself.
    pub fn set_outcome(&mut self, outcome: Outcome) {
        self.reply.report.outcome = outcome;
    }

    /// Writes a heartbeat, if it is the proxy that keeps the client waiting.
    pub fn heartbeat(&mut self, out: &mut Vec<u8>) {
        self.reply.heartbeat(out);
    }
}

/// What a turn for `request` would find in this reply. Its text is all that the client would get.
pub fn rehearse(
    wire: &'static dyn Wire,
    request: String,
    reply: &str,
    ending: Ending,
    policy: impl FnOnce(&str) -> Policy,
) -> Extraction {
    let Ok(turn) = Turn::new(wire, request.into_bytes(), policy) else { return Extraction::default() };
    let mut choice = sample::Sample::new(&turn.reply.plan);
    let shown = choice.push(reply).to_owned();
    let extraction = choice.settle(ending, &turn.reply.plan).extraction;
    Extraction { text: shown + &extraction.text, ..extraction }
}

/// The request's text, which is sent and also kept for later rounds.
struct Shared(Arc<String>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
