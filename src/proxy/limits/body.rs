//! Bodies with limits. A timeout measures silence between pieces, so a slow body may take any time.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::BoxError;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep};

use super::memory::NoRoom;
use crate::conversation::Error;
use crate::proxy::error;

pub enum BodyError {
    TooLarge,
    Stalled,
    /// It is slow, and others wait for its room.
    Crowded,
    NoRoom(NoRoom),
    Broken(BoxError),
}

impl BodyError {
    pub fn of_backend(self, silence: Duration) -> Error {
        match self {
            Self::TooLarge => Error::backend(502, "the backend's reply is larger than limits.reply_bytes"),
            Self::Stalled | Self::Crowded => error::silent(silence),
            Self::NoRoom(no_room) => no_room.into(),
            Self::Broken(cause) => error::broken(&*cause),
        }
    }

    pub fn of_client(self, limit: usize, silence: Duration) -> Error {
        match self {
            Self::TooLarge => {
                Error::client(413, format!("the request is larger than {limit} bytes (limits.request_bytes)"))
            }
            Self::Stalled => error::slow_body(silence),
            Self::Crowded => Error::client(
                408,
                "the request's body stalled while others waited for its room (limits.memory_bytes or limits.connections)",
            ),
            Self::NoRoom(no_room) => no_room.into(),
            Self::Broken(_) => Error::client(400, "the request's body ended early"),
        }
    }
}

/// A body that is being read whole. Reading may be broken off and taken up again.
pub struct BodyCollector<B> {
    pub source: B,
    pub bytes: Vec<u8>,
    limit: usize,
    silence: Duration,
    /// Since when it has been waited for.
    silent_since: Option<Instant>,
    has_ended: bool,
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> BodyCollector<B> {
    pub fn new(source: B, limit: usize, silence: Duration) -> Self {
        Self { source, bytes: Vec::new(), limit, silence, silent_since: None, has_ended: false }
    }

    pub fn is_complete(&self) -> bool {
        self.has_ended || self.source.is_end_stream()
    }

    /// Its whole size, if that is declared or it has ended.
    pub fn size(&self) -> Option<usize> {
        let rest = if self.is_complete() { 0 } else { self.source.size_hint().exact()? };
        Some(usize::try_from(rest).unwrap_or(usize::MAX).saturating_add(self.bytes.len()))
    }

    /// Sets aside room for all of it.
    pub fn reserve(&mut self) {
        self.bytes.reserve_exact(
            self.size().map_or(0, |size| size.min(self.limit).saturating_sub(self.bytes.len())),
        );
    }

    /// Reads until it has `goal` bytes, or all. One that declares too large a size is refused unread.
    pub async fn read_until(&mut self, goal: usize) -> Result<(), BodyError> {
        if self.size() > Some(self.limit) {
            return Err(BodyError::TooLarge);
        }
        // A size is only a claim, so little is set aside on its word.
        if self.bytes.is_empty() && self.size() <= Some(1 << 20) {
            self.reserve();
        }
        while !self.is_complete() && self.bytes.len() < goal {
            let deadline = *self.silent_since.get_or_insert_with(Instant::now) + self.silence;
            let frame = tokio::time::timeout_at(deadline, self.source.frame())
                .await
                .map_err(|_| BodyError::Stalled)?;
            (self.silent_since, self.has_ended) = (None, frame.is_none());
            let frame = frame.transpose().map_err(|cause| BodyError::Broken(cause.into()))?;
            let data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
            if self.bytes.len() + data.len() > self.limit {
                return Err(BodyError::TooLarge);
            }
            self.bytes.extend_from_slice(&data);
        }
        Ok(())
    }
}

pub async fn read_all<B>(body: B, limit: usize, silence: Duration) -> Result<Vec<u8>, BodyError>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    let mut body = BodyCollector::new(body, limit, silence);
    body.read_until(usize::MAX).await.map(|()| body.bytes)
}

/// The most that is handed to hyper at once. It copies what it is given, and keeps that much room for good.
pub const PIECE: usize = 64 << 10;

/// A whole reply that goes out in pieces.
pub struct ChunkedBody {
    pub rest: Bytes,
}

impl Body for ChunkedBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let rest = &mut self.get_mut().rest;
        Poll::Ready((!rest.is_empty()).then(|| Ok(Frame::data(rest.split_to(rest.len().min(PIECE))))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}

/// The same body, which keeps `kept` until it has been sent and is dropped.
pub fn owning<B: Body, K>(body: B, kept: K) -> impl Body<Data = B::Data, Error = B::Error> {
    body.map_err(move |error| {
        let _kept = &kept;
        error
    })
}

/// Reads on for a moment, since many clients look for a reply only once they have sent everything.
pub async fn discard(mut body: axum::body::Body) {
    _ = tokio::time::timeout(Duration::from_secs(5), async { while let Some(Ok(_)) = body.frame().await {} })
        .await;
}

/// A body that passes through, and fails once its source has kept it waiting too long.
pub struct IdleTimeoutBody<B, F> {
    source: B,
    limit: Duration,
    stalled: fn(Duration) -> Error,
    /// Runs from when the source was first found to have nothing.
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    /// Called at each piece.
    on_progress: F,
}

impl<B, F> IdleTimeoutBody<B, F> {
    pub fn new(source: B, limit: Duration, stalled: fn(Duration) -> Error, on_progress: F) -> Self {
        Self { source, limit, stalled, timer: None, is_waiting: false, on_progress }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin, F: Fn() + Unpin> Body for IdleTimeoutBody<B, F> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(&mut this.source).poll_frame(context) {
            this.is_waiting = false;
            (this.on_progress)();
            return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
        }
        let timer = this.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(this.limit)));
        if !std::mem::replace(&mut this.is_waiting, true) {
            timer.as_mut().reset(Instant::now() + this.limit);
        }
        ready!(timer.as_mut().poll(context));
        Poll::Ready(Some(Err((this.stalled)(this.limit).into())))
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}
