//! Keeps a connection busy from when its request has come, or a good part of it, to the end of the reply.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::connections::{Busy, Connection};
use crate::proxy::limits::memory::FREE_BYTES;

/// One request and its reply.
pub struct Exchange {
    connection: Arc<Connection>,
    busy: OnceLock<Busy>,
}

/// The body of either.
pub struct ExchangeBody<B> {
    source: B,
    exchange: Arc<Exchange>,
    bytes: usize,
}

impl Exchange {
    pub fn new(connection: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { connection, busy: OnceLock::new() })
    }

    pub fn request<B: Body>(self: &Arc<Self>, source: B) -> ExchangeBody<B> {
        if source.is_end_stream() {
            self.begin();
        }
        ExchangeBody { source, exchange: self.clone(), bytes: 0 }
    }

    pub fn reply<B>(self: Arc<Self>, source: B) -> ExchangeBody<B> {
        self.begin();
        ExchangeBody { source, exchange: self, bytes: 0 }
    }

    fn begin(&self) {
        self.busy.get_or_init(|| self.connection.busy());
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for ExchangeBody<B> {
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
        if frame.is_none() || this.source.is_end_stream() || this.bytes >= FREE_BYTES {
            this.exchange.begin();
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
