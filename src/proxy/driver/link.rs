//! The work that a turn's actions ask for. None of it needs the turn, which stays with the driver meanwhile.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response};

use crate::backend::Profile;
use crate::conversation::Error;
use crate::proxy::backend::{Backend, ReplyBody};
use crate::proxy::limits::InFlight;
use crate::proxy::limits::body::BodyCollector;
use crate::proxy::limits::memory::{FREE_BYTES, Reservation};
use crate::proxy::state::Proxy;
use crate::proxy::telemetry::log;
use crate::proxy::{error, headers};
use crate::wire::BackendWire;

/// One client request's way to its backend.
pub struct Link {
    pub proxy: Arc<Proxy>,
    pub backend: Arc<Backend>,
    pub request: InFlight,
    pub headers: HeaderMap,
    query: Option<String>,
}

impl Link {
    pub fn new(proxy: Arc<Proxy>, backend: Arc<Backend>, request: InFlight, parts: &Parts) -> Self {
        // The client's values are slices of the connection's read buffer, which copies let it reuse.
        let copy = |value: &HeaderValue| {
            let mut copy = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
            copy.set_sensitive(value.is_sensitive());
            copy
        };
        let kept = parts.headers.iter().filter(|(name, _)| **name != CONTENT_LENGTH);
        let mut headers: HeaderMap = kept.map(|(name, value)| (name.clone(), copy(value))).collect();
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        backend.client.set_credentials(&mut headers, parts.uri.path());
        Self { proxy, backend, request, headers, query: parts.uri.query().map(str::to_owned) }
    }

    pub async fn probe(&self, model: &str) -> Profile {
        self.backend.probes.profile(model, &self.headers).await
    }

    pub async fn send(
        &self,
        wire: &dyn BackendWire,
        body: Bytes,
        is_translated: bool,
    ) -> Result<Response<ReplyBody>, Error> {
        self.log_content("to the backend", &body);
        let mut headers = self.headers.clone();
        let mut query = self.query.clone();
        if is_translated {
            headers::use_bearer(&mut headers);
            headers.remove(headers::GOOGLE_KEY);
            headers.insert(CONTENT_TYPE, headers::JSON);
            // Anthropic's SDKs add this, which means nothing on another route.
            query = query.map(|query| {
                query.split('&').filter(|pair| *pair != "beta=true").collect::<Vec<_>>().join("&")
            });
            query.take_if(|query| query.is_empty());
        }
        let limit = self.proxy.config.limits.silence_timeout;
        let sending =
            self.backend.client.send(Method::POST, wire.path(), query.as_deref(), headers, body.into());
        tokio::time::timeout(limit, sending).await.map_err(|_| error::silent(limit))?
    }

    /// Reads a whole response, as fast as the budget has room for it.
    pub async fn read_body(&self, body: ReplyBody, room: &mut Reservation) -> Result<Vec<u8>, Error> {
        let limits = &self.proxy.config.limits;
        let mut body = BodyCollector::new(body, limits.reply_bytes, limits.silence_timeout);
        let mut goal = FREE_BYTES;
        while !body.is_complete() {
            self.proxy.shared.budget.grow_reply(room, goal).await;
            body.read_until(goal).await.map_err(|error| error.of_backend(limits.silence_timeout))?;
            goal = body.size().unwrap_or(body.bytes.len() * 2).min(limits.reply_bytes) + 1;
        }
        self.log_content("from the backend", &body.bytes);
        Ok(body.bytes)
    }

    /// Logs prompts and replies, if the setting for that is on.
    pub fn log_content(&self, direction: &'static str, bytes: &[u8]) {
        if self.proxy.config.log.content {
            log::content(&self.backend, &self.request.id, direction, bytes);
        }
    }
}
