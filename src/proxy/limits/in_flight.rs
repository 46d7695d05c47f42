//! `limits.in_flight`: how many requests are served at once.
//!
//! A request gives up its place while it waits for more of its client's body, so that unfinished requests cannot
//! keep others out. The limits on connections and on memory bound those.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use axum::BoxError;
use axum::body::Body;
use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::conversation::Error;
use crate::proxy::error;

#[derive(Clone)]
pub struct Places {
    free: Arc<Semaphore>,
    limit: usize,
}

/// A request's name in the log, and its place among those in flight until its reply has ended.
pub struct InFlight {
    pub id: String,
    place: Arc<Place>,
}

struct Place {
    all: Places,
    permit: Mutex<Option<OwnedSemaphorePermit>>,
}

/// A request's body, which fails if its place has been taken when more of it comes.
struct Upload {
    source: Body,
    place: Weak<Place>,
}

impl Places {
    pub fn new(limit: usize) -> Self {
        Self { free: Semaphore::new(limit).into(), limit }
    }

    pub fn admit(&self, id: &str) -> Result<InFlight, Error> {
        let place = Place { all: self.clone(), permit: Mutex::default() };
        place.take()?;
        Ok(InFlight { id: id.to_owned(), place: place.into() })
    }
}

impl InFlight {
    /// The request's body, to be read in place of `source`.
    pub fn upload(&self, source: Body) -> Body {
        Body::new(Upload { source, place: Arc::downgrade(&self.place) })
    }
}

impl Place {
    fn take(&self) -> Result<(), Error> {
        let mut permit = self.permit.lock();
        if permit.is_none() {
            let free = self.all.free.clone();
            *permit = Some(free.try_acquire_owned().map_err(|_| error::busy(self.all.limit))?);
        }
        Ok(())
    }

    fn give_up(&self) {
        *self.permit.lock() = None;
    }
}

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = Pin::new(&mut self.source).poll_frame(context);
        match self.place.upgrade() {
            Some(place) if frame.is_pending() => place.give_up(),
            Some(place) => place.take()?,
            // The request has been answered, and its rest is only being thrown away.
            None => {}
        }
        frame.map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}
