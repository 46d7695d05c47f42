//! Accepts connections, and lets open ones finish at the end.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpSocket};

use super::connections::Connections;
use super::exchange::Exchange;
use super::signals::shutdown_signal;
use super::socket::Socket;
use crate::config::Limits;
use crate::proxy::limits::body::PIECE;
use crate::proxy::limits::memory::Queue;

pub fn bind(address: SocketAddr) -> Result<TcpListener, String> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows the same option would let two servers share a port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    listen().map_err(|error: io::Error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            format!("cannot listen on {address}: the port is in use; choose another with --listen")
        }
        _ => format!("cannot listen on {address}: {error}"),
    })
}

/// Serves until `stop`, and then for as long as requests are open, within the limit. Past that it calls
/// `end_replies`, and gives their endings a moment to go out.
pub async fn serve<F: Future<Output = Response> + Send + 'static>(
    listener: TcpListener,
    handler: impl Fn(Request) -> F + Clone + Send + 'static,
    limits: Limits,
    queue: Arc<Queue>,
    stop: impl Future<Output = ()>,
    end_replies: impl FnOnce(),
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.header_timeout);
    http.max_buf_size(PIECE).max_header_size(PIECE);
    let connections = Connections::new(&limits, queue);
    let (graceful, mut stop) = (GracefulShutdown::new(), pin!(stop));
    loop {
        let accept = async {
            let accepted = listener.accept().await?;
            // Room that was there before the accept may have gone, as idle connections became busy.
            connections.wait_for_room().await;
            io::Result::Ok(accepted)
        };
        let accepted = tokio::select! {
            accepted = accept => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((socket, _)) => {
                let (connection, has_closed_another) = connections.add();
                let socket = Socket::new(socket, connection.clone(), limits.write_timeout);
                let (handler, task) = (handler.clone(), connection.task.clone());
                // Boxed, so that a connection does not keep the room for a request while it streams or idles.
                let answer = move |request: Request<_>| {
                    let exchange = Exchange::new(connection.clone());
                    let request = request.map(|body| Body::new(exchange.request(body)));
                    let keep_busy = |response: Response| response.map(|body| exchange.reply(body));
                    handler(request).map(keep_busy).map(Ok::<_, Infallible>).boxed()
                };
                let serving = graceful.watch(http.serve_connection(TokioIo::new(socket), service_fn(answer)));
                _ = task.set(tokio::spawn(serving).abort_handle());
                if has_closed_another {
                    // Its file is free only once its task has run.
                    tokio::task::yield_now().await;
                }
            }
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    tracing::info!("stopping once open requests have finished");
    let mut closed = pin!(graceful.shutdown());
    tokio::select! {
        () = &mut closed => return,
        () = shutdown_signal() => tracing::warn!("stopping now, on a second signal"),
        () = tokio::time::sleep(limits.shutdown_timeout) => tracing::warn!("stopping now, at limits.shutdown_timeout"),
    }
    end_replies();
    _ = tokio::time::timeout(Duration::from_secs(1), closed).await;
}
