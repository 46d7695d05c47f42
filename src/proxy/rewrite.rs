//! A rewritten route, up to the head of its reply.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use http::{HeaderValue, StatusCode};

use super::body::{ChunkedBody, PIECE};
use super::driver::{Driver, Opening};
use super::exchange::Exchange;
use super::heavy::offload;
use super::intake::read_request;
use super::state::{Proxy, Ticket, seed};
use super::{error, forward, headers};
use crate::conversation::Error;
use crate::turn::{Conclusion, Turn};
use crate::wire::Wire;

pub async fn serve(
    proxy: &Arc<Proxy>,
    wire: &'static dyn Wire,
    request: Request,
    ticket: Ticket,
) -> Result<Response, Error> {
    let (mut head, body, share) = read_request(proxy, request).await?;
    proxy.client.set_credentials(&mut head.headers, wire.path());
    let (size, shared) = (body.len(), proxy.clone());
    let settings = move |model: &str| {
        let policy = shared.config.settings_for(model);
        let model = policy.tools.model.as_deref().unwrap_or(model);
        let cached = shared.memory().cached(wire.path(), model, Instant::now());
        (policy, cached)
    };
    match offload(size, move || Turn::new(wire, body, seed(), settings)).await? {
        Ok(turn) => Ok(reply(Exchange::new(proxy.clone(), turn, head, (size, share), ticket), wire).await),
        Err(body) => {
            tracing::warn!(
                id = ticket.id,
                wire = wire.name(),
                "the request is not a plain JSON object, so it passes unread"
            );
            let _until_sent = share;
            Box::pin(forward::forward(proxy, wire.path(), &head, body.into(), ticket)).await
        }
    }
}

async fn reply(exchange: Arc<Exchange>, wire: &dyn Wire) -> Response {
    let mut driver = Driver::new(exchange.clone());
    let Opening { conclusion, mut heads, out, body } = poll_fn(|context| driver.poll_opening(context)).await;
    match &conclusion {
        Some(Conclusion::Refusal { answer, .. }) => heads.truncate(answer + 1),
        _ => heads.retain(|head| head.status.is_success()),
    }
    let mut head = heads.pop().unwrap_or_else(|| Response::new(()).into_parts().0);
    head.version = http::Version::HTTP_11;
    let body = match (conclusion, body) {
        (None, _) => {
            set_content_type(&mut head, wire.framing().content_type());
            // nginx would otherwise gather a stream, heartbeats included, before passing it on.
            head.headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
            Body::new(driver)
        }
        (Some(Conclusion::Error(error)), _) => return error::respond(&error, wire, &exchange.proxy.metrics),
        (Some(Conclusion::Unread), Some(body)) => {
            return forward::pass(&exchange.proxy, Response::from_parts(head, body), exchange.clone());
        }
        (Some(Conclusion::Refusal { status, body, is_rewritten, .. }), _) => {
            head.status = StatusCode::from_u16(status).unwrap_or(head.status);
            if is_rewritten {
                head.headers.insert(CONTENT_TYPE, headers::JSON);
            }
            whole(body, exchange)
        }
        (Some(Conclusion::Output | Conclusion::Unread), _) => {
            set_content_type(&mut head, "application/json");
            whole(out, exchange)
        }
    };
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(head, body)
}

/// A large reply keeps its turn's room in the budget until it has gone out.
fn whole(bytes: Vec<u8>, exchange: Arc<Exchange>) -> Body {
    if bytes.len() <= PIECE {
        bytes.into()
    } else {
        Body::new(ChunkedBody { rest: bytes.into(), _kept: exchange })
    }
}

/// The backend's own spelling of the type stays, with its charset.
fn set_content_type(head: &mut Parts, kind: &'static str) {
    if !head.headers.get(CONTENT_TYPE).is_some_and(|given| given.as_bytes().starts_with(kind.as_bytes())) {
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    }
}
