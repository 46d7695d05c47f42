//! A client's connection, which fails once the client has taken none of its reply for `limits.write_timeout`.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep};

use super::connections::{Busy, Connection};

/// While others wait for memory or a connection, a client may take nothing for only this long.
const CROWDED_LIMIT: Duration = Duration::from_secs(10);

pub struct Socket {
    stream: TcpStream,
    connection: Arc<Connection>,
    limit: Duration,
    blocked: Option<Blocked>,
}

/// A write that is waiting for the client. It may be the end of a reply that hyper has taken whole.
struct Blocked {
    since: Instant,
    timer: Pin<Box<Sleep>>,
    _busy: Busy,
}

impl Socket {
    pub fn new(stream: TcpStream, connection: Arc<Connection>, limit: Duration) -> Self {
        _ = stream.set_nodelay(true);
        Self { stream, connection, limit, blocked: None }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.connection.must_wait_for_closing() {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.connection.note_read(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

/// It offers no vectored writes, so hyper copies an event's three small slices together, which is cheaper.
impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, connection, limit, blocked } = self.get_mut();
        connection.note_write(bytes.len());
        if let Poll::Ready(written) = Pin::new(stream).poll_write(context, bytes) {
            *blocked = None;
            return Poll::Ready(written);
        }
        let Blocked { since, timer, .. } = blocked.get_or_insert_with(|| Blocked {
            since: Instant::now(),
            timer: Box::pin(tokio::time::sleep(CROWDED_LIMIT.min(*limit))),
            _busy: connection.busy(),
        });
        let setting = loop {
            ready!(timer.as_mut().poll(context));
            match limit.checked_sub(since.elapsed()) {
                None => break "limits.write_timeout",
                Some(_) if connection.is_crowded() => break "limits.memory_bytes or limits.connections",
                Some(left) => timer.as_mut().reset(Instant::now() + left.min(Duration::from_secs(1))),
            }
        };
        tracing::warn!(setting, "a client has stopped reading its reply, and is cut off");
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
