//! A route on which a model is asked, up to the head of its reply.

use std::future::poll_fn;
use std::mem::take;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use http::{HeaderValue, StatusCode, Uri};

use super::emulated::{self, Route};
use super::stored::{self, Recorder};
use super::{error_reply, passthrough};
use crate::conversation::Error;
use crate::proxy::driver::{ActiveTurn, Driver, Link, Opening};
use crate::proxy::headers;
use crate::proxy::limits::blocking::run_if_large;
use crate::proxy::limits::body::{ChunkedBody, PIECE, owning};
use crate::proxy::limits::request_body::read_request;
use crate::proxy::state::Proxy;
use crate::turn::{ClientRequest, Conclusion, PassedError};
use crate::wire::ClientWire;

pub async fn serve(
    proxy: &Arc<Proxy>,
    wire: &'static dyn ClientWire,
    request: Request,
    id: &str,
) -> Result<Response, Error> {
    let (mut parts, body, mut room) =
        read_request(&proxy.config.limits, &proxy.shared.budget, request).await?;
    let in_flight = proxy.shared.in_flight.admit(id)?;
    if emulated::is_load_for_another_server(proxy, &parts, &body).await {
        return Box::pin(emulated::answer(proxy, Route::Load, parts, body)).await;
    }
    let (body, recorder) = match wire.capabilities().stores_replies {
        true => Box::pin(stored::expand(proxy, &parts, body, &mut room, id)).await?,
        false => (body, None),
    };
    let (size, uri) = (body.len(), take(&mut parts.uri));
    let stream_type = wire.stream_type((&uri).into());
    // No backend knows this wire's query.
    parts.uri = if wire.backend_side().is_some() { uri.clone() } else { Uri::default() };
    let parse = move || ClientRequest::parse(wire, wire.normalise((&uri).into(), body)?);
    let request = run_if_large(size, parse).await??;

    let backend = proxy.backend_for(request.model()).clone();
    let settings = proxy.config.settings_for(request.model());
    let link = Arc::new(Link::new(proxy.clone(), backend, in_flight, &parts));
    drop(parts);
    let driver = Driver::new(ActiveTurn::new(request, settings, link, room));
    Ok(reply(proxy, wire, stream_type, driver, recorder).await)
}

async fn reply(
    proxy: &Proxy,
    wire: &dyn ClientWire,
    stream_type: &'static str,
    mut driver: Driver,
    recorder: Option<Recorder>,
) -> Response {
    let Opening { conclusion, mut heads, out, body } = poll_fn(|context| driver.poll_opening(context)).await;
    match &conclusion {
        Some(Conclusion::BackendError(passed)) => heads.truncate(passed.response + 1),
        _ => heads.retain(|head| head.status.is_success()),
    }
    let mut head = heads.pop().unwrap_or_else(|| Response::new(()).into_parts().0);
    head.version = http::Version::HTTP_11;
    let body = match (conclusion, body) {
        (None, _) => {
            set_content_type(&mut head, stream_type);
            // nginx would otherwise gather a stream, heartbeats included, before passing it on.
            head.headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
            match recorder {
                Some(recorder) => recorder.stream(driver),
                None => Body::new(driver),
            }
        }
        (Some(Conclusion::Error(error)), _) => {
            return error_reply::respond(&error, wire, &proxy.shared.metrics);
        }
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
            match recorder {
                Some(recorder) => whole(Box::pin(recorder.whole(out)).await, driver),
                None => whole(out, driver),
            }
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
        Body::new(owning(ChunkedBody { rest: bytes.into() }, driver))
    }
}

/// The backend's own form of the type stays, with its charset.
fn set_content_type(head: &mut Parts, kind: &'static str) {
    if !head.headers.get(CONTENT_TYPE).is_some_and(|given| given.as_bytes().starts_with(kind.as_bytes())) {
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    }
}
