//! A rewritten route, up to the head of its reply.

use std::future::poll_fn;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, EXPECT};
use http::{HeaderValue, StatusCode};

use super::body::{Fault, discard, read_all};
use super::client::ReplyBody;
use super::error::Error;
use super::exchange::{Exchange, Setback, offload};
use super::relay::Relay;
use super::routes::Ticket;
use super::{Proxy, forward, headers};
use crate::turn::{Outcome, Turn};
use crate::wire::Wire;

pub async fn serve(
    proxy: &Arc<Proxy>,
    wire: &'static dyn Wire,
    request: Request,
    ticket: Ticket,
) -> Result<Response, Error> {
    let ((mut head, mut incoming), limits) = (request.into_parts(), &proxy.config.limits);
    let body = read_all(&mut incoming, limits.request_bytes, limits.body_timeout).await;
    if matches!(body, Err(Fault::TooLarge)) && !head.headers.contains_key(EXPECT) {
        tokio::spawn(discard(incoming));
    }
    let body = body.map_err(|fault| fault.of_client(limits.request_bytes, limits.body_timeout))?;
    proxy.client.sign(&mut head.headers, wire.path());

    let (size, shared) = (body.len(), proxy.clone());
    let turn = match offload(size, move || Turn::new(wire, body, |model| shared.config.policy(model))).await?
    {
        Ok(turn) => turn,
        Err(body) => {
            tracing::warn!(
                id = ticket.id,
                wire = wire.name(),
                "the request is not a plain JSON object, so it passes unread"
            );
            return Box::pin(forward::forward(proxy, wire.path(), &head, body.into(), ticket)).await;
        }
    };
    let exchange = Exchange::new(proxy.clone(), turn, head, size, ticket);
    exchange.probe().await;
    match exchange.ask().await {
        Ok(response) if headers::is_compressed(response.headers()) => {
            exchange.turn().set_outcome(Outcome::Unreadable);
            Ok(forward::pass(proxy, response, exchange))
        }
        Ok(response) => reply(exchange, wire, response).await,
        Err(setback) => refuse(&exchange, wire, setback),
    }
}

async fn reply(
    exchange: Arc<Exchange>,
    wire: &dyn Wire,
    response: Response<ReplyBody>,
) -> Result<Response, Error> {
    let (mut head, body) = response.into_parts();
    let (mut relay, is_streamed) = Relay::new(exchange.clone(), &head.headers, body);
    head.version = http::Version::HTTP_11;
    head.headers.remove(CONTENT_LENGTH);
    if exchange.turn().is_raw() {
        let kind =
            if is_streamed { HeaderValue::from_static(wire.framing().content_type()) } else { headers::JSON };
        head.headers.insert(CONTENT_TYPE, kind);
    }
    if is_streamed {
        // nginx would otherwise gather a stream, heartbeats included, before passing it on.
        head.headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        return Ok(Response::from_parts(head, Body::new(relay)));
    }
    let body = poll_fn(|context| relay.poll_next(context)).await.unwrap_or_default();
    if let Some(setback) = relay.take_setback() {
        return refuse(&exchange, wire, setback);
    }
    if let Outcome::Failed(message) = &exchange.turn().report().outcome {
        return Err(Error { is_logged: true, ..Error::new(StatusCode::BAD_GATEWAY, message) });
    }
    Ok(Response::from_parts(head, body.into()))
}

/// Answers with an error status, since nothing has been sent yet.
fn refuse(exchange: &Exchange, wire: &dyn Wire, setback: Setback) -> Result<Response, Error> {
    let mut turn = exchange.turn();
    match setback {
        Setback::Own(error) => {
            turn.set_outcome(Outcome::Failed(error.message.clone()));
            Err(Error { is_logged: true, ..error })
        }
        Setback::Backend(response) => {
            let (mut head, body) = response.into_parts();
            turn.set_outcome(Outcome::BackendError(head.status.as_u16()));
            let Some(mended) = crate::wire::mend_error(wire, head.status.as_u16(), &body, turn.is_raw())
            else {
                return Ok(Response::from_parts(head, body.into()));
            };
            head.headers.remove(CONTENT_LENGTH);
            head.headers.insert(CONTENT_TYPE, headers::JSON);
            Ok(Response::from_parts(head, mended.into()))
        }
    }
}
