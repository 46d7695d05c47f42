//! The one loop that does what a turn asks, and gives it the results.
//!
//! Once a streamed reply has begun, the driver is its body. The backend is then read only when the client
//! takes more, so a slow client slows it, and dropping the driver cancels whatever is under way.

mod active_turn;
mod jobs;
mod link;
mod timers;
mod truncation;

use std::convert::Infallible;
use std::mem::take;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub use active_turn::ActiveTurn;
use axum::BoxError;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use hyper::body::{Body, Frame};
pub use link::Link;
use timers::{Due, Timers};

use super::backend::{Connection, ReplyBody};
use super::limits::blocking;
use super::limits::body::PIECE;
use super::limits::memory::{FREE_BYTES, Reservation};
use super::telemetry::metrics::OpenStream;
use super::{error, headers};
use crate::conversation::Error;
use crate::turn::{Action, Conclusion, Input, ResponseHead, Wait};

pub struct Driver {
    /// `None` while it is on another thread.
    turn: Option<Box<ActiveTurn>>,
    link: Arc<Link>,
    stage: Stage,
    timers: Timers,
    /// The head of each of the backend's responses, until the client has been sent its own, and the last one's body.
    heads: Vec<Parts>,
    body: Option<ReplyBody>,
    /// The last response's connection, until its reply has proved to be one.
    connection: Option<Connection>,
    /// The reply's room in the memory budget.
    room: Reservation,
    /// Output that the client has not been sent yet, and the rest of a large piece of it.
    out: Vec<u8>,
    rest: Bytes,
    /// How much more of a stream may be read in place, before looking at how much the turn holds.
    inline_budget: usize,
    /// Set once the client's reply is a stream.
    stream: Option<OpenStream>,
}

enum Stage {
    /// Reading a stream, which is polled in place since that is most of the proxy's work.
    Reading,
    Waiting(BoxFuture<'static, Arrival>),
    /// The turn is on another thread.
    Blocking(BoxFuture<'static, Result<Advanced, Error>>),
    Done(Option<Conclusion>),
}

/// What an action has come to.
enum Arrival {
    Input(Input),
    Response(http::Response<ReplyBody>),
    /// An input for which the budget has room.
    Reserved(Input, Reservation),
}

struct Advanced {
    turn: Box<ActiveTurn>,
    action: Action,
    out: Vec<u8>,
}

/// What a turn has come to when its reply's head is due.
pub struct Opening {
    /// `None` if the reply is a stream, with the driver as its body.
    pub conclusion: Option<Conclusion>,
    pub heads: Vec<Parts>,
    pub out: Vec<u8>,
    /// The body of the backend's last response, if that is unread.
    pub body: Option<ReplyBody>,
}

impl Driver {
    pub fn new(turn: ActiveTurn) -> Self {
        let link = turn.link().clone();
        let mut driver = Self {
            timers: Timers::new(&link.proxy.config.limits, link.proxy.shared.shutdown.clone()),
            inline_budget: if turn.is_light() { FREE_BYTES } else { 0 },
            turn: Some(Box::new(turn)),
            link,
            stage: Stage::Done(None),
            heads: Vec::new(),
            body: None,
            connection: None,
            room: Reservation::default(),
            out: Vec::new(),
            rest: Bytes::new(),
            stream: None,
        };
        driver.advance(Input::Start);
        driver
    }

    /// Drives the turn until it has ended, or has begun a stream.
    pub fn poll_opening(&mut self, context: &mut Context) -> Poll<Opening> {
        loop {
            if self.turn.as_ref().is_some_and(|active| active.turn.is_streaming()) {
                self.stream = Some(self.link.proxy.shared.metrics.open_stream());
                return Poll::Ready(Opening {
                    conclusion: None,
                    heads: take(&mut self.heads),
                    out: Vec::new(),
                    body: None,
                });
            }
            if let Stage::Done(conclusion) = &mut self.stage {
                let conclusion = conclusion.take();
                let (heads, body) = (take(&mut self.heads), self.body.take());
                return Poll::Ready(Opening { conclusion, heads, out: self.take_output(), body });
            }
            ready!(self.poll_step(context));
        }
    }

    fn take_output(&mut self) -> Vec<u8> {
        if !self.out.is_empty()
            && let Some(elapsed) = self.timers.note_write()
        {
            self.link.proxy.shared.metrics.time_first_byte(elapsed);
        }
        take(&mut self.out)
    }

    /// Makes some progress, which may or may not give output.
    fn poll_step(&mut self, context: &mut Context) -> Poll<()> {
        match &mut self.stage {
            Stage::Reading => {
                let frame =
                    self.body.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context));
                if let Poll::Ready(frame) = frame {
                    self.read(frame);
                    return Poll::Ready(());
                }
            }
            Stage::Waiting(work) => {
                if let Poll::Ready(arrival) = work.as_mut().poll(context) {
                    self.arrive(arrival);
                    return Poll::Ready(());
                }
            }
            // Nothing that is due can be done without the turn.
            Stage::Blocking(work) => {
                let advanced = ready!(work.as_mut().poll(context));
                self.take_back(advanced);
                return Poll::Ready(());
            }
            Stage::Done(_) => return Poll::Ready(()),
        }
        let due = ready!(self.timers.poll_due(context, matches!(self.stage, Stage::Reading)));
        self.act_on(due);
        Poll::Ready(())
    }

    #[cold]
    fn act_on(&mut self, due: Due) {
        let Some(active) = &mut self.turn else { return };
        match due {
            Due::Shutdown => self.feed(Input::Failed(error::stopping())),
            Due::End => self.reserve_and_advance(Input::WaitOver),
            Due::IdleTimeout(limit) => self.reserve_and_advance(Input::Failed(error::silent(limit))),
            Due::Begin => active.begin_early(&mut self.out),
            Due::Heartbeat => active.turn.heartbeat(&mut self.out),
        }
    }

    fn read(&mut self, frame: Option<Result<Frame<Bytes>, BoxError>>) {
        let now = self.timers.note_read();
        if let Some(active) = &mut self.turn {
            active.first_byte.get_or_insert(now);
        }
        let input = match frame {
            Some(Ok(frame)) => {
                let bytes = frame.into_data().unwrap_or_default();
                self.link.log_content("from the backend", &bytes);
                self.connection.take_if(|_| !bytes.is_empty() && !bytes.starts_with(b":"));
                Input::Chunk(bytes)
            }
            Some(Err(cause)) => Input::Failed(error::broken(&*cause)),
            None => {
                // A server that ends a stream with nothing in it has failed, and may be about to hang up.
                self.connection.iter().for_each(Connection::never_reuse);
                Input::End
            }
        };
        match self.inline_budget.checked_sub(input.size() + 1) {
            Some(left) => {
                self.inline_budget = left;
                self.feed(input);
            }
            None => self.reserve_and_advance(input),
        }
    }

    #[cold]
    fn arrive(&mut self, arrival: Arrival) {
        self.timers.note_read();
        match arrival {
            Arrival::Input(input @ Input::JobResults(_)) => {
                // They are held for as long as the model takes, which no small reply should wait for.
                self.room.count_as_large_reply();
                self.reserve_and_advance(input);
            }
            Arrival::Input(input) => self.advance(input),
            Arrival::Reserved(input, room) => {
                self.room = room;
                self.advance(input);
            }
            Arrival::Response(response) => {
                let (mut parts, body) = response.into_parts();
                self.connection = parts.extensions.remove().filter(|_| parts.status.is_success());
                let head = response_head(&parts);
                if self.stream.is_none() {
                    self.heads.push(parts);
                }
                self.body = Some(body);
                self.feed(Input::Head(head));
            }
        }
    }

    /// The last chunk starts work in proportion to the request and the buffered reply, and any chunk may be
    /// the last. If either is large, every chunk waits for room, and may go to the blocking pool.
    #[cold]
    fn reserve_and_advance(&mut self, input: Input) {
        let Some(active) = &self.turn else { return };
        let held = active.turn.held_bytes();
        let is_small = active.is_light() && held < FREE_BYTES;
        self.inline_budget = if is_small { FREE_BYTES } else { 0 };
        let bytes = held + input.size();
        let (link, mut room) = (self.link.clone(), take(&mut self.room));
        self.wait_for(async move {
            link.proxy.shared.budget.grow_reply(&mut room, bytes).await;
            Arrival::Reserved(input, room)
        });
    }

    /// Gives the turn an input, on another thread if the request and the reply make that long work.
    #[cold]
    fn advance(&mut self, input: Input) {
        let Some(mut turn) = self.turn.take_if(|active| active.is_long_work(input.size())) else {
            return self.feed(input);
        };
        let work = move || {
            let mut out = Vec::new();
            let action = turn.advance(input, &mut out);
            Advanced { turn, action, out }
        };
        self.stage = Stage::Blocking(blocking::run(work).boxed());
    }

    #[cold]
    fn take_back(&mut self, advanced: Result<Advanced, Error>) {
        match advanced {
            Ok(Advanced { turn, action, mut out }) => {
                self.turn = Some(turn);
                out.splice(..0, self.out.drain(..));
                self.out = out;
                self.timers.note_read();
                self.start(action);
            }
            Err(error) => self.stage = Stage::Done(Some(Conclusion::Error(error))),
        }
    }

    /// Gives the turn an input on this thread.
    fn feed(&mut self, input: Input) {
        let Some(active) = &mut self.turn else { return };
        match active.advance(input, &mut self.out) {
            Action::ReadChunk(Wait::AsBefore) if matches!(self.stage, Stage::Reading) => {}
            action => self.start(action),
        }
    }

    /// Begins to do what the turn asks.
    #[cold]
    fn start(&mut self, action: Action) {
        let link = self.link.clone();
        if !matches!(action, Action::ReadChunk(_) | Action::ReadBody | Action::Finish(Conclusion::Unread)) {
            self.body = None;
        }
        match action {
            Action::ReadChunk(wait) => {
                self.stage = Stage::Reading;
                match wait {
                    Wait::ForReply => self.timers.end_within(None),
                    Wait::ForEnd(limit) => self.timers.end_within(Some(limit)),
                    Wait::AsBefore => {}
                }
            }
            Action::ReadBody => {
                let (body, mut room) = (self.body.take(), take(&mut self.room));
                self.wait_for(async move {
                    let Some(body) = body else { return Arrival::Reserved(Input::End, room) };
                    let input = link.read_body(body, &mut room).await.map_or_else(Input::Failed, Input::Body);
                    Arrival::Reserved(input, room)
                });
            }
            Action::Probe { model } => {
                self.wait_for(async move { Arrival::Input(Input::Profile(link.probe(&model).await)) })
            }
            Action::Send { wire, body, is_translated } => self.wait_for(async move {
                match link.send(wire, body, is_translated).await {
                    Ok(response) => Arrival::Response(response),
                    Err(error) => Arrival::Input(Input::Failed(error)),
                }
            }),
            Action::RunJobs(jobs) => {
                self.wait_for(async move { Arrival::Input(Input::JobResults(jobs::run(&link, jobs).await)) })
            }
            Action::Pause(time) => {
                self.wait_for(tokio::time::sleep(time).map(|()| Arrival::Input(Input::Resume)))
            }
            Action::Finish(conclusion) => self.stage = Stage::Done(Some(conclusion)),
        }
    }

    fn wait_for(&mut self, work: impl Future<Output = Arrival> + Send + 'static) {
        self.stage = Stage::Waiting(Box::pin(work));
    }
}

fn response_head(parts: &Parts) -> ResponseHead {
    let content_type = parts.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    ResponseHead {
        status: parts.status.as_u16(),
        content_type: content_type.unwrap_or_default().into(),
        has_length: parts.headers.contains_key(CONTENT_LENGTH),
        is_compressed: headers::is_compressed(&parts.headers),
    }
}

impl Body for Driver {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let driver = self.get_mut();
        if driver.rest.is_empty() {
            while driver.out.is_empty() {
                if let Stage::Done(_) = driver.stage {
                    return Poll::Ready(None);
                }
                ready!(driver.poll_step(context));
            }
            driver.rest = driver.take_output().into();
        }
        let piece = driver.rest.split_to(driver.rest.len().min(PIECE));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}
