//! A backend's URLs, and which of them could lately not be reached.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use hyper_util::client::legacy::connect::CaptureConnection;
use parking_lot::Mutex;

use crate::config::{Upstream, Urls};

/// For this long, a URL that could not be reached is tried last.
const DEAD_FOR: Duration = Duration::from_secs(30);
/// A URL counts as dead too if a request gives up after waiting this long for a connection to it.
const SLOW_CONNECT: Duration = Duration::from_secs(1);

pub struct Addresses {
    pub urls: Urls,
    /// For each URL, when it last failed.
    failures: Vec<Mutex<Option<Instant>>>,
}

/// One try at one URL.
pub struct Attempt<'a> {
    pub connection: CaptureConnection,
    failure: &'a Mutex<Option<Instant>>,
    started: Instant,
}

impl Addresses {
    pub fn new(urls: Urls) -> Self {
        Self { failures: urls.iter().map(|_| Mutex::default()).collect(), urls }
    }

    pub fn has_spares(&self) -> bool {
        self.failures.len() > 1
    }

    /// The URLs to try, each with its position.
    pub fn in_order(&self) -> Vec<(usize, &Upstream)> {
        let mut urls: Vec<_> = self.urls.iter().enumerate().collect();
        urls.sort_by_cached_key(|(position, _)| {
            self.failures[*position].lock().is_some_and(|time| time.elapsed() < DEAD_FOR)
        });
        urls
    }

    pub fn attempt(&self, position: usize, connection: CaptureConnection) -> Attempt<'_> {
        Attempt { connection, failure: &self.failures[position], started: Instant::now() }
    }
}

impl Attempt<'_> {
    pub fn failed(&self) {
        *self.failure.lock() = Some(Instant::now());
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if self.connection.connection_metadata().is_some() {
            *self.failure.lock() = None;
        } else if self.started.elapsed() > SLOW_CONNECT {
            self.failed();
        }
    }
}

/// A body that several attempts share. Only one that makes a connection reads it.
#[derive(Clone)]
pub struct UnreadBody(Arc<Mutex<Body>>);

impl UnreadBody {
    pub fn new(body: Body) -> Self {
        Self(Mutex::new(body).into())
    }
}

impl hyper::body::Body for UnreadBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut *self.0.lock()).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().size_hint()
    }
}
