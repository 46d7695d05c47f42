//! Forwards a request and its reply byte for byte, at any size, without buffering either.

use std::pin::pin;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use http::request::Parts;
use tokio::sync::Notify;

use crate::conversation::Error;
use crate::proxy::backend::{Backend, ReplyBody};
use crate::proxy::error;
use crate::proxy::limits::InFlight;
use crate::proxy::limits::body::{IdleTimeoutBody, owning};
use crate::proxy::state::Proxy;

pub async fn forward(
    proxy: &Proxy,
    backend: &Backend,
    mut parts: Parts,
    body: Body,
    in_flight: InFlight,
) -> Result<Response, Error> {
    backend.client.set_credentials(&mut parts.headers, parts.uri.path());
    forward_as_it_is(proxy, backend, &parts, body, in_flight).await
}

/// The same, with the credentials that the request has.
pub async fn forward_as_it_is(
    proxy: &Proxy,
    backend: &Backend,
    parts: &Parts,
    body: Body,
    in_flight: InFlight,
) -> Result<Response, Error> {
    let (limits, progress) = (&proxy.config.limits, Arc::new(Notify::new()));
    let (path, uploading) = (parts.uri.path(), progress.clone());
    let body = Body::new(IdleTimeoutBody::new(body, limits.body_timeout, error::slow_body, move || {
        uploading.notify_one()
    }));
    let mut sending =
        pin!(backend.client.send(parts.method.clone(), path, parts.uri.query(), parts.headers.clone(), body));
    // The backend's silence counts only from the last piece of an upload.
    let response = loop {
        tokio::select! {
            response = &mut sending => break response?,
            () = progress.notified() => {}
            () = tokio::time::sleep(limits.silence_timeout) => return Err(error::silent(limits.silence_timeout)),
        }
    };
    tracing::debug!(id = in_flight.id, method = %parts.method, path, status = response.status().as_u16(), "forwarded");
    Ok(pass(proxy, response, in_flight))
}

/// The backend's reply as it comes. `kept` is dropped when it ends.
pub fn pass(proxy: &Proxy, response: Response<ReplyBody>, kept: impl Send + 'static) -> Response {
    let limit = proxy.config.limits.silence_timeout;
    let mut response =
        response.map(|body| Body::new(owning(IdleTimeoutBody::new(body, limit, error::silent, || {}), kept)));
    *response.version_mut() = http::Version::HTTP_11;
    response
}
