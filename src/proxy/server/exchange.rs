//! Keeps a connection busy from when its request has come, or a good part of it, to the end of the reply.

use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::connections::{Busy, Connection};
use crate::proxy::limits::body::owning;
use crate::proxy::limits::memory::FREE_BYTES;

/// One request and its reply.
pub struct Exchange {
    connection: Arc<Connection>,
    busy: OnceLock<Busy>,
}

pub struct RequestBody<B> {
    source: B,
    /// The rest of a refused request may still be read after its reply, and that keeps nothing busy.
    exchange: Weak<Exchange>,
    bytes: usize,
}

impl Exchange {
    pub fn new(connection: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { connection, busy: OnceLock::new() })
    }

    pub fn request<B: Body>(self: &Arc<Self>, source: B) -> RequestBody<B> {
        if source.is_end_stream() {
            self.begin();
        }
        RequestBody { source, exchange: Arc::downgrade(self), bytes: 0 }
    }

    pub fn reply<B: Body>(self: Arc<Self>, source: B) -> impl Body<Data = B::Data, Error = B::Error> {
        self.begin();
        owning(source, self)
    }

    fn begin(&self) {
        self.busy.get_or_init(|| self.connection.busy());
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.get_mut();
        let frame = ready!(Pin::new(&mut this.source).poll_frame(context));
        if let Some(Ok(frame)) = &frame {
            this.bytes = this.bytes.saturating_add(frame.data_ref().map_or(0, Bytes::len));
        }
        // Past this size a request is bounded by the memory budget.
        let has_come = frame.is_none() || this.source.is_end_stream() || this.bytes >= FREE_BYTES;
        if has_come && let Some(exchange) = this.exchange.upgrade() {
            exchange.begin();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}
