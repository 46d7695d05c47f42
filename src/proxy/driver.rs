//! The one loop that does what a turn asks, and gives it the results.
//!
//! Once a streamed reply has begun, the driver is its body. The backend is then read only when the client
//! takes more, so a slow client slows it, and dropping the driver cancels whatever is under way.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use axum::BoxError;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use hyper::body::{Body, Frame};
use tokio::time::{Instant, Sleep};

use super::body::PIECE;
use super::budget::FREE_BYTES;
use super::client::ReplyBody;
use super::exchange::Exchange;
use super::heavy::HEAVY;
use super::metrics::OpenStream;
use super::{error, headers, log, searches};
use crate::turn::{Action, Conclusion, Head, Input};

/// Well under the shortest idle limit of any known client, which is two minutes.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A connection serves again only if its answer is read to the end, which follows the last event at once.
const DRAIN: Duration = Duration::from_millis(500);

pub struct Driver {
    exchange: Arc<Exchange>,
    stage: Stage,
    /// The head of each of the backend's answers, until the client has been sent its own.
    heads: Vec<Parts>,
    /// Output that the client has not been sent yet.
    out: Vec<u8>,
    /// The rest of a large piece of output.
    rest: Bytes,
    /// How much more of a stream may be read in place, before looking at how much the turn holds.
    light_bytes: usize,
    /// Set once the client's reply is a stream.
    stream: Option<OpenStream>,
    /// It is not moved at each event. When it fires, the times below say what is due.
    timer: Pin<Box<Sleep>>,
    /// Whom the timer and a shutdown will wake. While that is the same, neither needs to be told again.
    waker: Option<Waker>,
    last_read: Instant,
    last_tick: Instant,
    last_write: Option<Instant>,
    /// The reply is complete, and the timer bounds the wait for the answer's end.
    is_draining: bool,
}

enum Stage {
    /// Reading a stream, which is polled in place since that is most of the proxy's work.
    Reading(ReplyBody),
    Working(BoxFuture<'static, Step>),
    Done(Option<Conclusion>, Option<ReplyBody>),
}

/// An action's result, and what the turn made of it.
struct Step {
    action: Action,
    out: Vec<u8>,
    head: Option<Parts>,
    body: Option<ReplyBody>,
}

/// What a turn has come to when its reply's head is due.
pub struct Opening {
    /// `None` if the reply is a stream, with the driver as its body.
    pub conclusion: Option<Conclusion>,
    pub heads: Vec<Parts>,
    pub out: Vec<u8>,
    /// The backend's last answer, if that is unread.
    pub body: Option<ReplyBody>,
}

impl Driver {
    pub fn new(exchange: Arc<Exchange>) -> Self {
        let limits = &exchange.proxy.config.limits;
        let first_tick = HEARTBEAT.min(limits.silence_timeout).min(limits.header_wait.unwrap_or(HEARTBEAT));
        let timer = Box::pin(tokio::time::sleep(first_tick));
        let stage = Stage::Working(Box::pin(advance(exchange.clone(), Input::Start, None, None)));
        let (heads, out, rest) = Default::default();
        Self {
            rest,
            light_bytes: if exchange.request_bytes < HEAVY { FREE_BYTES } else { 0 },
            exchange,
            stage,
            heads,
            out,
            stream: None,
            timer,
            waker: None,
            last_read: Instant::now(),
            last_tick: Instant::now(),
            last_write: None,
            is_draining: false,
        }
    }

    /// Drives the turn until it has ended, or has begun a stream.
    pub fn poll_opening(&mut self, context: &mut Context) -> Poll<Opening> {
        loop {
            // Only while work is under way can the turn be locked for long.
            let turn = if let Stage::Working(_) = self.stage {
                self.exchange.idle_turn()
            } else {
                Some(self.exchange.turn())
            };
            if turn.is_some_and(|turn| turn.is_streaming()) {
                self.stream = Some(self.exchange.proxy.metrics.open_stream());
                let heads = std::mem::take(&mut self.heads);
                return Poll::Ready(Opening { conclusion: None, heads, out: Vec::new(), body: None });
            }
            if let Stage::Done(conclusion, body) = &mut self.stage {
                let (conclusion, body, heads) =
                    (conclusion.take(), body.take(), std::mem::take(&mut self.heads));
                return Poll::Ready(Opening { conclusion, heads, out: self.take_output(), body });
            }
            ready!(self.poll_step(context));
        }
    }

    fn take_output(&mut self) -> Vec<u8> {
        // Output follows a read or a tick at once, which spares a look at the clock.
        let now = self.last_read.max(self.last_tick);
        if !self.out.is_empty() && self.last_write.replace(now).is_none() {
            self.exchange.proxy.metrics.time_first_byte(self.exchange.started.elapsed());
        }
        std::mem::take(&mut self.out)
    }

    fn next_piece(&mut self) -> Bytes {
        self.rest.split_to(self.rest.len().min(PIECE))
    }

    /// Makes some progress, which may or may not give output.
    fn poll_step(&mut self, context: &mut Context) -> Poll<()> {
        match &mut self.stage {
            Stage::Reading(body) => {
                if let Poll::Ready(frame) = Pin::new(body).poll_frame(context) {
                    self.read(frame);
                    return Poll::Ready(());
                }
            }
            Stage::Working(work) => {
                if let Poll::Ready(Step { action, mut out, head, body }) = work.as_mut().poll(context) {
                    if self.out.is_empty() {
                        self.out = out;
                    } else {
                        self.out.append(&mut out);
                    }
                    self.heads.extend(head.filter(|_| self.stream.is_none()));
                    self.last_read = Instant::now();
                    self.note_drain(&action);
                    self.stage = Stage::of(&self.exchange, action, body);
                    return Poll::Ready(());
                }
            }
            Stage::Done(..) => return Poll::Ready(()),
        }
        let is_new_task = !self.waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker()));
        if is_new_task {
            self.exchange.wake_at_stop(context.waker());
        }
        if self.exchange.is_stopped() {
            self.give(Input::Failed(error::stopping()));
            return Poll::Ready(());
        }
        if is_new_task || self.timer.is_elapsed() {
            self.waker = None;
            if self.timer.as_mut().poll(context).is_ready() {
                self.tick();
                return Poll::Ready(());
            }
            self.waker = Some(context.waker().clone());
        }
        Poll::Pending
    }

    fn read(&mut self, frame: Option<Result<Frame<Bytes>, BoxError>>) {
        self.last_read = Instant::now();
        self.exchange.first_byte.get_or_init(|| self.last_read);
        let input = match frame {
            Some(Ok(frame)) => {
                let bytes = frame.into_data().unwrap_or_default();
                log::content(&self.exchange.proxy, &self.exchange.ticket.id, "from the backend", &bytes);
                Input::Chunk(bytes)
            }
            Some(Err(cause)) => Input::Failed(error::broken(&*cause)),
            None => Input::End,
        };
        let size = if let Input::Chunk(bytes) = &input { bytes.len() } else { 0 };
        match self.light_bytes.checked_sub(size + 1) {
            Some(left) => {
                self.light_bytes = left;
                self.give(input);
            }
            None => self.weigh(input),
        }
    }

    /// Any piece of a stream may be its last, when all that is held is settled against the request. So where
    /// either is large, every piece takes the way that can wait for room and leave this thread.
    #[cold]
    fn weigh(&mut self, input: Input) {
        let is_light = self.exchange.request_bytes < HEAVY && self.exchange.held_bytes() < FREE_BYTES;
        self.light_bytes = if is_light { FREE_BYTES } else { 0 };
        if let Stage::Reading(body) = std::mem::replace(&mut self.stage, Stage::Done(None, None)) {
            self.stage = Stage::Working(Box::pin(advance(self.exchange.clone(), input, None, Some(body))));
        }
    }

    /// Gives the turn something about the stream that is being read.
    fn give(&mut self, input: Input) {
        match self.exchange.advance(input, &mut self.out) {
            Action::ReadChunk => {}
            action @ Action::Drain => self.note_drain(&action),
            action => self.stage = Stage::of(&self.exchange, action, None),
        }
    }

    fn note_drain(&mut self, action: &Action) {
        if matches!(action, Action::Drain) && !std::mem::replace(&mut self.is_draining, true) {
            self.timer.as_mut().reset(self.last_read + DRAIN);
            self.waker = None;
        }
    }

    #[cold]
    fn tick(&mut self) {
        if self.is_draining && matches!(self.stage, Stage::Reading(_)) {
            return self.give(Input::End);
        }
        let (now, silence) = (Instant::now(), self.exchange.proxy.config.limits.silence_timeout);
        self.last_tick = now;
        if matches!(self.stage, Stage::Reading(_)) && now >= self.last_read + silence {
            self.give(Input::Failed(error::silent(silence)));
        }
        let mut due = self.last_write.unwrap_or(self.exchange.started) + HEARTBEAT;
        if now >= due {
            self.exchange.idle_turn().iter_mut().for_each(|turn| turn.heartbeat(&mut self.out));
            due = now + if self.out.is_empty() { Duration::from_secs(1) } else { HEARTBEAT };
        }
        if let Some(wait) = self.exchange.proxy.config.limits.header_wait.filter(|_| self.stream.is_none()) {
            match self.exchange.started + wait {
                begin if now < begin => due = due.min(begin),
                _ => self.exchange.idle_turn().iter_mut().for_each(|turn| turn.begin_early(&mut self.out)),
            }
        }
        let last_read = if matches!(self.stage, Stage::Reading(_)) { self.last_read } else { now };
        self.timer.as_mut().reset(due.min(last_read + silence));
    }
}

impl Stage {
    /// `body` is the rest of the backend's latest answer.
    #[cold]
    fn of(exchange: &Arc<Exchange>, action: Action, body: Option<ReplyBody>) -> Self {
        let exchange = exchange.clone();
        match (action, body) {
            (Action::Finish(conclusion), body) => {
                let body = body.filter(|_| matches!(conclusion, Conclusion::Unread));
                Self::Done(Some(conclusion), body)
            }
            (Action::ReadChunk | Action::Drain, Some(body)) => Self::Reading(body),
            (Action::ReadBody, Some(body)) => Self::Working(Box::pin(async move {
                let limits = &exchange.proxy.config.limits;
                let input = match exchange.read_body(body).await {
                    Ok(body) => {
                        log::content(&exchange.proxy, &exchange.ticket.id, "from the backend", &body);
                        Input::Body(body)
                    }
                    Err(fault) => Input::Failed(fault.of_backend(limits.silence_timeout)),
                };
                advance(exchange, input, None, None).await
            })),
            (Action::ReadChunk | Action::Drain | Action::ReadBody, None) => {
                Self::Working(Box::pin(advance(exchange, Input::End, None, None)))
            }
            (Action::Probe, _) => Self::Working(Box::pin(async move {
                let profile = exchange.probe().await;
                advance(exchange, Input::Profile(profile), None, None).await
            })),
            (Action::Send { wire, body }, _) => Self::Working(Box::pin(async move {
                match exchange.send(wire, body).await.map(http::Response::into_parts) {
                    Ok((head, body)) => {
                        advance(exchange, Input::Head(summary(&head)), Some(head), Some(body)).await
                    }
                    Err(error) => advance(exchange, Input::Failed(error), None, None).await,
                }
            })),
            (Action::Search(tasks), _) => Self::Working(Box::pin(async move {
                let results = searches::run(&exchange, tasks).await;
                advance(exchange, Input::Found(results), None, None).await
            })),
        }
    }
}

async fn advance(
    exchange: Arc<Exchange>,
    input: Input,
    head: Option<Parts>,
    body: Option<ReplyBody>,
) -> Step {
    let failed = |error| (Action::Finish(Conclusion::Error(error)), Vec::new());
    let (action, out) = match input {
        // A head is light work, and the turn must not be seen to stream before the driver has its head.
        Input::Head(_) => {
            let mut out = Vec::new();
            (exchange.advance(input, &mut out), out)
        }
        _ => exchange.advance_aside(input).await.unwrap_or_else(failed),
    };
    Step { action, out, head, body }
}

fn summary(head: &Parts) -> Head {
    Head {
        status: head.status.as_u16(),
        content_type: head
            .headers
            .get(CONTENT_TYPE)
            .and_then(|kind| kind.to_str().ok())
            .unwrap_or_default()
            .into(),
        has_length: head.headers.contains_key(CONTENT_LENGTH),
        is_compressed: headers::is_compressed(&head.headers),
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
        if !driver.rest.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(driver.next_piece()))));
        }
        while driver.out.is_empty() {
            if let Stage::Done(..) = driver.stage {
                return Poll::Ready(None);
            }
            ready!(driver.poll_step(context));
        }
        driver.rest = driver.take_output().into();
        Poll::Ready(Some(Ok(Frame::data(driver.next_piece()))))
    }
}
