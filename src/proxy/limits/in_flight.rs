//! `limits.in_flight`: how many requests are served at once.
//!
//! Unfinished requests must not keep others out. So one that is read whole takes its place only once it has come, and
//! those that are forwarded as they come may fill only a part of the places.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use http::header::EXPECT;
use hyper::body::Body as _;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::body::{discard, owning};
use crate::conversation::Error;
use crate::proxy::error;

pub struct Places {
    requests: Pool,
    uploads: Pool,
}

struct Pool {
    free: Arc<Semaphore>,
    size: usize,
}

/// A request's name in the log, and its place among those in flight until its reply has ended.
pub struct InFlight {
    pub id: String,
    _place: OwnedSemaphorePermit,
}

impl Places {
    pub fn new(limit: usize) -> Self {
        Self { requests: Pool::new(limit), uploads: Pool::new(limit - limit / 4) }
    }

    /// Admits a request whose body has been read.
    pub fn admit(&self, id: &str) -> Result<InFlight, Error> {
        Ok(InFlight { id: id.to_owned(), _place: self.requests.take()? })
    }

    /// Admits a request whose body may still be to come.
    pub fn admit_unread(&self, id: &str, request: Request) -> Result<(Request, InFlight), Error> {
        if request.body().is_end_stream() {
            return Ok((request, self.admit(id)?));
        }
        match self.admit(id).and_then(|in_flight| Ok((in_flight, self.uploads.take()?))) {
            Ok((in_flight, upload)) => Ok((request.map(|body| Body::new(owning(body, upload))), in_flight)),
            Err(error) => {
                if !request.headers().contains_key(EXPECT) {
                    tokio::spawn(discard(request.into_body()));
                }
                Err(error)
            }
        }
    }
}

impl Pool {
    fn new(size: usize) -> Self {
        Self { free: Semaphore::new(size).into(), size }
    }

    fn take(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.free.clone().try_acquire_owned().map_err(|_| error::busy(self.size))
    }
}
