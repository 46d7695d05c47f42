//! Stored responses on the way in and out, and the routes that read and delete one.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;

use super::passthrough;
use crate::conversation::Error;
use crate::json::Json;
use crate::proxy::driver::Driver;
use crate::proxy::headers;
use crate::proxy::limits::InFlight;
use crate::proxy::limits::blocking::run_if_large;
use crate::proxy::limits::memory::Reservation;
use crate::proxy::state::Proxy;
use crate::store::{History, Owner, Recording};

/// How long a deletion waits for the backend to drop its own copy.
const BACKEND_DELETE: Duration = Duration::from_secs(3);

/// A reply that is being stored.
pub struct Recorder {
    recording: Recording,
    request_id: String,
}

/// Puts the history that a request names into it, and finds `room` for that.
pub async fn expand(
    proxy: &Proxy,
    parts: &Parts,
    body: String,
    room: &mut Reservation,
    request_id: &str,
) -> Result<(String, Option<Recorder>), Error> {
    let (Some(store), Some(owner)) = (&proxy.shared.store, parts.extensions.get::<Owner>()) else {
        return Ok((body, None));
    };
    let history = History::load(store, owner.clone(), &body, proxy.config.limits.request_bytes).await?;
    let size = history.expanded_bytes();
    if size > body.len() {
        proxy.shared.budget.grow_request(room, size).await?;
    }
    let (body, recording) = run_if_large(size, || history.expand(body, fastrand::u64(..))).await?;
    Ok((body, recording.map(|recording| Recorder { recording, request_id: request_id.into() })))
}

impl Recorder {
    pub async fn whole(mut self, body: Vec<u8>) -> Vec<u8> {
        let body = self.recording.whole(body).await;
        self.warn_of_failure();
        body
    }

    pub fn stream(self, driver: Driver) -> Body {
        Body::from_stream(stream::unfold(Some(Box::new((self, driver))), async |state| {
            let mut state = state?;
            let (recorder, driver) = &mut *state;
            let Some(Ok(frame)) = driver.frame().await else {
                return Some((Ok(recorder.recording.rest()), None));
            };
            let piece = recorder.recording.piece(frame.into_data().unwrap_or_default()).await;
            recorder.warn_of_failure();
            Some((Ok::<_, Error>(piece), Some(state)))
        }))
    }

    fn warn_of_failure(&mut self) {
        if let Some(error) = self.recording.take_failure() {
            tracing::warn!(id = self.request_id, error = error.message, "the response could not be stored");
        }
    }
}

/// The response that this request reads or deletes, if it does either.
pub fn response_id(request: &Request) -> Option<String> {
    let path = request.uri().path();
    let id = path.strip_prefix("/v1").unwrap_or(path).strip_prefix("/responses/")?;
    let is_ours = matches!(*request.method(), Method::GET | Method::DELETE) && !id.contains('/');
    is_ours.then(|| percent_decode_str(id).decode_utf8_lossy().into())
}

pub async fn serve(
    proxy: &Arc<Proxy>,
    id: &str,
    request: Request,
    in_flight: InFlight,
) -> Result<Response, Error> {
    let not_found = |error: Error| if error.status == 400 { Error { status: 404, ..error } } else { error };
    let (parts, body) = request.into_parts();
    let (is_deletion, mut backend) = (parts.method == Method::DELETE, proxy.upstream());
    let mut own = Ok(None);
    if let (Some(store), Some(owner)) = (&proxy.shared.store, parts.extensions.get::<Owner>()) {
        own = store.response(owner, id).await;
        if let Ok(Some(response)) = &own {
            backend = proxy.backend_for(&Json::new(response).get("model").text());
        }
        if is_deletion {
            own = store.delete(owner, id).await;
        }
    }
    let forwarded = passthrough::forward(proxy, backend, parts, body, in_flight);
    let Some(own) = own.map_err(not_found)? else {
        let response = forwarded.await?;
        return match response.status() {
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
                Err(not_found(Error::lost_history("id")))
            }
            _ => Ok(response),
        };
    };
    if is_deletion {
        _ = tokio::time::timeout(BACKEND_DELETE, forwarded).await;
    }
    Ok(([(CONTENT_TYPE, headers::JSON)], own).into_response())
}
