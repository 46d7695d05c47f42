//! A route on which a model is asked, up to the head of its reply.

use std::future::poll_fn;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use http::{HeaderValue, StatusCode};

use super::{error_reply, passthrough};
use crate::conversation::Error;
use crate::proxy::driver::{ActiveTurn, Driver, Link, Opening};
use crate::proxy::headers;
use crate::proxy::limits::InFlight;
use crate::proxy::limits::blocking::run_if_large;
use crate::proxy::limits::body::{ChunkedBody, PIECE};
use crate::proxy::limits::request_body::read_request;
use crate::proxy::state::{Proxy, seed};
use crate::turn::{ClientRequest, Conclusion, PassedError, Turn};
use crate::wire::ClientWire;

pub async fn serve(
    proxy: &Arc<Proxy>,
    wire: &'static dyn ClientWire,
    request: Request,
    in_flight: InFlight,
) -> Result<Response, Error> {
    let (mut parts, body, room) = read_request(&proxy.config.limits, &proxy.budget, request).await?;
    let size = body.len();
    let request = match run_if_large(size, move || ClientRequest::parse(wire, body)).await? {
        Ok(request) => request,
        Err(body) => {
            let name = wire.id().name();
            tracing::warn!(
                id = in_flight.id,
                wire = name,
                "the request is not a plain JSON object, so it passes unread"
            );
            let path = wire.backend_side().map_or(parts.uri.path(), |wire| wire.path());
            proxy.backend.client.set_credentials(&mut parts.headers, path);
            return Box::pin(passthrough::forward(proxy, path, &parts, body.into(), in_flight)).await;
        }
    };
    let backend = proxy.backend.clone();
    let settings = proxy.config.settings_for(request.model());
    let cached = backend.cached(wire, settings.tools.model.as_deref().unwrap_or(request.model()));
    let turn = Turn::new(request, settings, cached, seed());
    let link = Arc::new(Link::new(proxy.clone(), backend, in_flight, &parts));
    drop(parts);
    Ok(reply(proxy, wire, Driver::new(ActiveTurn::new(turn, wire.id().name(), link, size, room))).await)
}

async fn reply(proxy: &Proxy, wire: &dyn ClientWire, mut driver: Driver) -> Response {
    let Opening { conclusion, mut heads, out, body } = poll_fn(|context| driver.poll_opening(context)).await;
    match &conclusion {
        Some(Conclusion::BackendError(passed)) => heads.truncate(passed.response + 1),
        _ => heads.retain(|head| head.status.is_success()),
    }
    let mut head = heads.pop().unwrap_or_else(|| Response::new(()).into_parts().0);
    head.version = http::Version::HTTP_11;
    let body = match (conclusion, body) {
        (None, _) => {
            set_content_type(&mut head, wire.capabilities().framing.content_type());
            // nginx would otherwise gather a stream, heartbeats included, before passing it on.
            head.headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
            Body::new(driver)
        }
        (Some(Conclusion::Error(error)), _) => return error_reply::respond(&error, wire, &proxy.metrics),
        (Some(Conclusion::Unread), Some(body)) => {
            return passthrough::pass(proxy, Response::from_parts(head, body), driver);
        }
        (Some(Conclusion::BackendError(PassedError { status, body, has_new_body, .. })), _) => {
            head.status = StatusCode::from_u16(status).unwrap_or(head.status);
            if has_new_body {
                head.headers.insert(CONTENT_TYPE, headers::JSON);
            }
            whole(body, driver)
        }
        (Some(Conclusion::Output | Conclusion::Unread), _) => {
            set_content_type(&mut head, "application/json");
            whole(out, driver)
        }
    };
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(head, body)
}

/// A large reply keeps its turn's room in the budget until it has gone out.
fn whole(bytes: Vec<u8>, driver: Driver) -> Body {
    if bytes.len() <= PIECE {
        bytes.into()
    } else {
        Body::new(ChunkedBody { rest: bytes.into(), _kept: driver })
    }
}

/// The backend's own form of the type stays, with its charset.
fn set_content_type(head: &mut Parts, kind: &'static str) {
    if !head.headers.get(CONTENT_TYPE).is_some_and(|given| given.as_bytes().starts_with(kind.as_bytes())) {
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    }
}
