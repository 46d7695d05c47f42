//! Drives a turn through its rounds, as the body of the client's reply.
//!
//! The backend is read only when the client takes more, so a slow client slows it, and dropping
//! the relay cancels whatever request or search is under way.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::BoxError;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use hyper::body::{Body, Frame};
use tokio::time::{Instant, Sleep};

use super::body::read_all;
use super::client::ReplyBody;
use super::error::Error;
use super::exchange::{Exchange, Setback};
use super::metrics::OpenStream;
use super::{log, searches};
use crate::turn::Next;

/// Well under the shortest idle limit of any known client, which is two minutes.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Relay {
    exchange: Arc<Exchange>,
    stage: Stage,
    /// Set if the client's reply is a stream.
    stream: Option<OpenStream>,
    /// It is not moved at each event. When it fires, the two times below say what is due.
    timer: Pin<Box<Sleep>>,
    last_read: Instant,
    last_write: Option<Instant>,
}

enum Stage {
    Reading(ReplyBody),
    /// Doing something between reads, which gives output and the next stage.
    Busy(BoxFuture<'static, (Vec<u8>, Stage)>),
    Failed(Setback),
    Done,
}

impl Relay {
    /// Starts on the first round's answer, and says whether the client's reply is a stream.
    pub fn new(exchange: Arc<Exchange>, headers: &HeaderMap, body: ReplyBody) -> (Self, bool) {
        let (stage, is_streamed) = Stage::answered(&exchange, headers, body);
        let stream = is_streamed.then(|| exchange.proxy.metrics.open_stream());
        let timer = Box::pin(tokio::time::sleep(HEARTBEAT.min(exchange.proxy.config.limits.silence_timeout)));
        (Self { exchange, stage, stream, timer, last_read: Instant::now(), last_write: None }, is_streamed)
    }

    /// What ended an unstreamed reply, which can still be told by its status.
    pub fn take_setback(&mut self) -> Option<Setback> {
        if let Stage::Failed(setback) = std::mem::replace(&mut self.stage, Stage::Done) {
            Some(setback)
        } else {
            None
        }
    }

    pub fn poll_next(&mut self, context: &mut Context) -> Poll<Option<Vec<u8>>> {
        let (mut out, now) = (Vec::new(), Instant::now());
        while out.is_empty() {
            let progress = match &mut self.stage {
                Stage::Reading(body) => {
                    Pin::new(body).poll_frame(context).map(|frame| self.read(frame, now, &mut out))
                }
                Stage::Busy(work) => work.as_mut().poll(context).map(|(written, next)| {
                    out = written;
                    self.stage = next;
                    self.last_read = now;
                }),
                Stage::Failed(setback) if self.stream.is_some() || self.exchange.turn().has_fallback() => {
                    self.exchange.turn().fail(&setback.message(), &mut out);
                    self.stage = Stage::Done;
                    Poll::Ready(())
                }
                Stage::Failed(_) | Stage::Done => return Poll::Ready(None),
            };
            if progress.is_pending() {
                ready!(self.timer.as_mut().poll(context));
                self.tick(&mut out);
            }
        }
        if self.last_write.replace(now).is_none() {
            self.exchange.proxy.metrics.time_first_byte(self.exchange.started.elapsed());
        }
        Poll::Ready(Some(out))
    }

    fn read(&mut self, frame: Option<Result<Frame<Bytes>, BoxError>>, now: Instant, out: &mut Vec<u8>) {
        self.last_read = now;
        let next = match frame {
            Some(Ok(frame)) => frame.data_ref().and_then(|bytes| {
                log::content(&self.exchange, "from the backend", bytes);
                self.exchange.turn().read(bytes, out)
            }),
            Some(Err(cause)) => {
                Some(self.exchange.turn().end_round(Some(&Error::broken(&*cause).message), out))
            }
            None => Some(self.exchange.turn().end_round(None, out)),
        };
        if let Some(next) = next {
            self.stage = Stage::after(&self.exchange, next);
        }
    }

    fn tick(&mut self, out: &mut Vec<u8>) {
        let (now, silence) = (Instant::now(), self.exchange.proxy.config.limits.silence_timeout);
        let is_reading = matches!(self.stage, Stage::Reading(_));
        if is_reading && now >= self.last_read + silence {
            let next = self.exchange.turn().end_round(Some(&Error::silent(silence).message), out);
            self.stage = Stage::after(&self.exchange, next);
        }
        let due = self.last_write.unwrap_or(self.exchange.started) + HEARTBEAT;
        if let Some(mut turn) = self.exchange.idle_turn().filter(|_| now >= due) {
            turn.heartbeat(out);
        }
        // Holding may begin at any moment once a heartbeat is due, so the timer then runs each second.
        let wake = if now < due { due } else { now + Duration::from_secs(1) };
        self.timer.as_mut().reset(if is_reading {
            wake.min(self.last_read + silence)
        } else {
            wake.min(now + silence)
        });
    }
}

impl Stage {
    /// The stage that reads a successful answer, and whether the client's reply is a stream.
    fn answered(exchange: &Arc<Exchange>, headers: &HeaderMap, body: ReplyBody) -> (Self, bool) {
        let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let (answer_streams, reply_streams) = exchange.turn().begin_round(kind);
        if answer_streams {
            return (Self::Reading(body), reply_streams);
        }
        let exchange = exchange.clone();
        let read = async move {
            let limits = &exchange.proxy.config.limits;
            let body = read_all(body, limits.reply_bytes, limits.silence_timeout).await;
            let body = body.map_err(|fault| fault.of_backend(limits.silence_timeout))?;
            log::content(&exchange, "from the backend", &body);
            let read = exchange.work(body.len(), move |turn| {
                let mut out = Vec::new();
                (turn.read_whole(&body, &mut out), out)
            });
            read.await.map(|(next, out)| (out, Self::after(&exchange, next)))
        };
        (Self::busy(async { Ok(read.await?) }), reply_streams)
    }

    fn after(exchange: &Arc<Exchange>, next: Next) -> Self {
        let exchange = exchange.clone();
        match next {
            Next::Finish => Self::Done,
            Next::Ask => Self::busy(async move {
                let (head, body) = exchange.ask().await?.into_parts();
                Ok((Vec::new(), Self::answered(&exchange, &head.headers, body).0))
            }),
            Next::Run(tasks) => Self::busy(async move {
                let (results, mut out) = (searches::run(&exchange, tasks).await, Vec::new());
                exchange.turn().found(results, &mut out);
                Ok((out, Self::after(&exchange, Next::Ask)))
            }),
        }
    }

    fn busy(work: impl Future<Output = Result<(Vec<u8>, Self), Setback>> + Send + 'static) -> Self {
        Self::Busy(Box::pin(async {
            work.await.unwrap_or_else(|setback| (Vec::new(), Self::Failed(setback)))
        }))
    }
}

impl Body for Relay {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.get_mut().poll_next(context).map(|out| out.map(|out| Ok(Frame::data(out.into()))))
    }
}
