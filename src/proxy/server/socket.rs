//! A client's connection, which fails once the client has taken none of its reply for `limits.write_timeout`.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use super::connections::Connection;

pub struct Socket {
    stream: TcpStream,
    connection: Arc<Connection>,
    limit: Duration,
    /// Runs while a write is blocked.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub fn new(stream: TcpStream, connection: Arc<Connection>, limit: Duration) -> Self {
        _ = stream.set_nodelay(true);
        Self { stream, connection, limit, timer: None }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.connection.note_read(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

/// It offers no vectored writes, so hyper copies an event's three small slices together, which is cheaper.
impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, connection, limit, timer } = self.get_mut();
        connection.note_write(bytes.len());
        if let Poll::Ready(written) = Pin::new(stream).poll_write(context, bytes) {
            *timer = None;
            return Poll::Ready(written);
        }
        ready!(timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(*limit))).as_mut().poll(context));
        tracing::warn!(
            setting = "limits.write_timeout",
            "a client has stopped reading its reply, and is cut off"
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
