//! Forwards a request and its reply byte for byte, at any size, without buffering either.

use std::pin::pin;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use tokio::sync::Notify;

use super::body::IdleTimeoutBody;
use super::client::ReplyBody;
use super::error;
use super::state::{Proxy, Ticket};
use crate::conversation::Error;

pub async fn forward(
    proxy: &Proxy,
    path: &str,
    head: &Parts,
    body: Body,
    ticket: Ticket,
) -> Result<Response, Error> {
    let (limits, progress) = (&proxy.config.limits, Arc::new(Notify::new()));
    let uploading = progress.clone();
    let body = Body::new(IdleTimeoutBody::new(body, limits.body_timeout, error::slow_body, move || {
        uploading.notify_one()
    }));
    let mut sending =
        pin!(proxy.client.send(head.method.clone(), (path, head.uri.query()), head.headers.clone(), body));
    // The backend's silence counts only from the last piece of an upload.
    let response = loop {
        tokio::select! {
            response = &mut sending => break response?,
            () = progress.notified() => {}
            () = tokio::time::sleep(limits.silence_timeout) => return Err(error::silent(limits.silence_timeout)),
        }
    };
    tracing::debug!(id = ticket.id, method = %head.method, path, status = response.status().as_u16(), "forwarded");
    Ok(pass(proxy, response, ticket))
}

/// The backend's reply as it comes. `kept` is dropped when it ends.
pub fn pass(proxy: &Proxy, response: Response<ReplyBody>, kept: impl Send + Unpin + 'static) -> Response {
    let limit = proxy.config.limits.silence_timeout;
    let owns_kept = move || _ = &kept;
    let mut response =
        response.map(|body| Body::new(IdleTimeoutBody::new(body, limit, error::silent, owns_kept)));
    *response.version_mut() = http::Version::HTTP_11;
    response
}
