//! Bodies with limits. A timeout measures silence between pieces, so a slow body may take any time.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::BoxError;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep};

use super::error;
use crate::model::Error;

pub enum Fault {
    TooLarge,
    Stalled,
    Broken(BoxError),
}

impl Fault {
    pub fn of_backend(self, silence: Duration) -> Error {
        match self {
            Self::TooLarge => Error::backend(502, "the backend's reply is larger than limits.reply_bytes"),
            Self::Stalled => error::silent(silence),
            Self::Broken(cause) => error::broken(&*cause),
        }
    }

    pub fn of_client(self, limit: usize, silence: Duration) -> Error {
        match self {
            Self::TooLarge => {
                Error::client(413, format!("the request is larger than {limit} bytes (limits.request_bytes)"))
            }
            Self::Stalled => error::slow_body(silence),
            Self::Broken(_) => Error::client(400, "the request's body ended early"),
        }
    }
}

/// Reads a body whole. One that declares too large a size is refused unread.
pub async fn read_all<B>(mut body: B, limit: usize, silence: Duration) -> Result<Vec<u8>, Fault>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    let declared = usize::try_from(body.size_hint().lower())
        .ok()
        .filter(|size| *size <= limit)
        .ok_or(Fault::TooLarge)?;
    // A size is only a claim, so little is set aside on its word.
    let mut bytes = Vec::with_capacity(declared.min(1 << 20));
    while !body.is_end_stream()
        && let Some(frame) = tokio::time::timeout(silence, body.frame()).await.map_err(|_| Fault::Stalled)?
    {
        let data = frame.map_err(|cause| Fault::Broken(cause.into()))?.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limit {
            return Err(Fault::TooLarge);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// Reads on for a moment, since many clients look for a reply only once they have sent everything.
pub async fn discard(mut body: axum::body::Body) {
    _ = tokio::time::timeout(Duration::from_secs(5), async { while let Some(Ok(_)) = body.frame().await {} })
        .await;
}

/// A body that passes through, and fails once its source has kept it waiting too long.
pub struct Watched<B, F> {
    source: B,
    limit: Duration,
    stalled: fn(Duration) -> Error,
    /// Runs from when the source was first found to have nothing.
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    /// Called at each piece. What it owns lives as long as the body.
    on_progress: F,
}

impl<B, F> Watched<B, F> {
    pub fn new(source: B, limit: Duration, stalled: fn(Duration) -> Error, on_progress: F) -> Self {
        Self { source, limit, stalled, timer: None, is_waiting: false, on_progress }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin, F: Fn() + Unpin> Body for Watched<B, F> {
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
