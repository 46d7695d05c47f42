//! A turn together with the means to ask the backend. Dropping it logs and counts the turn.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response};
use tokio::time::Instant;

use super::client::ReplyBody;
use super::state::{Proxy, Ticket};
use super::status::Finished;
use super::{error, headers, log};
use crate::backend::{Lesson, Profile};
use crate::model::Error;
use crate::turn::{Action, Input, Turn};
use crate::wire::BackendWire;

/// Work on more bytes than this would hold up the other streams for a noticeable time.
const HEAVY: usize = 512 << 10;

pub struct Exchange {
    pub proxy: Arc<Proxy>,
    pub ticket: Ticket,
    pub started: Instant,
    /// When the backend began its stream.
    pub first_byte: OnceLock<Instant>,
    /// Its key among the turns in progress.
    key: u64,
    /// The lock is never contended. It lets heavy work move to another thread.
    turn: Mutex<Turn>,
    headers: HeaderMap,
    query: Option<String>,
    request_bytes: usize,
}

impl Exchange {
    pub fn new(
        proxy: Arc<Proxy>,
        turn: Turn,
        head: Parts,
        request_bytes: usize,
        ticket: Ticket,
    ) -> Arc<Self> {
        // The client's values are slices of the connection's read buffer, which copies let it reuse.
        let copy = |value: &HeaderValue| {
            let mut copy = HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
            copy.set_sensitive(value.is_sensitive());
            copy
        };
        let kept = head.headers.iter().filter(|(name, _)| **name != CONTENT_LENGTH);
        let mut headers: HeaderMap = kept.map(|(name, value)| (name.clone(), copy(value))).collect();
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let query = head.uri.query().map(str::to_owned);
        Arc::new_cyclic(|this| Self {
            key: proxy.history.begin(this.clone()),
            first_byte: OnceLock::new(),
            proxy,
            ticket,
            started: Instant::now(),
            turn: turn.into(),
            headers,
            query,
            request_bytes,
        })
    }

    pub fn turn(&self) -> MutexGuard<'_, Turn> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The turn, unless another thread is at work on it.
    pub fn idle_turn(&self) -> Option<MutexGuard<'_, Turn>> {
        self.turn.try_lock().ok()
    }

    /// Gives the turn an input, and remembers what it has found out.
    pub fn advance(&self, input: Input, out: &mut Vec<u8>) -> Action {
        let mut turn = self.turn();
        let action = turn.advance(input, out);
        for lesson in turn.take_lessons() {
            if let Lesson::Window(Some(tokens)) = lesson {
                log::raised_window(&self.ticket.id, &turn.record().model, tokens);
            }
            self.proxy.memory().learn(lesson, &turn.record().model, std::time::Instant::now());
        }
        action
    }

    /// The same, on another thread if the request and the input make it heavy.
    pub async fn advance_aside(self: &Arc<Self>, input: Input) -> Result<(Action, Vec<u8>), Error> {
        let size = self.request_bytes + if let Input::Body(body) = &input { body.len() } else { 0 };
        let this = self.clone();
        offload(size, move || {
            let mut out = Vec::new();
            (this.advance(input, &mut out), out)
        })
        .await
    }

    pub async fn probe(&self) -> Profile {
        let model = self.turn().record().model.clone();
        self.proxy.probes.profile(&model, &self.headers).await
    }

    pub async fn send(&self, wire: &dyn BackendWire, body: Bytes) -> Result<Response<ReplyBody>, Error> {
        log::content(&self.proxy, &self.ticket.id, "to the backend", &body);
        let (mut headers, mut query) = (self.headers.clone(), self.query.clone());
        if self.turn().record().backend_wire.is_some() {
            headers::use_bearer(&mut headers);
            headers.insert(CONTENT_TYPE, headers::JSON);
            // Anthropic's SDKs add this, which means nothing on another route.
            query = query.map(|query| {
                query.split('&').filter(|pair| *pair != "beta=true").collect::<Vec<_>>().join("&")
            });
            query.take_if(|query| query.is_empty());
        }
        let limit = self.proxy.config.limits.silence_timeout;
        let sending =
            self.proxy.client.send(Method::POST, (wire.path(), query.as_deref()), headers, body.into());
        tokio::time::timeout(limit, sending).await.map_err(|_| error::silent(limit))?
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let (mut turn, elapsed) = (self.turn(), self.started.elapsed());
        self.proxy.metrics.count_turn(turn.record());
        log::turn(&self.proxy, &self.ticket.id, turn.record(), elapsed);
        log::check_context(&self.proxy, &self.ticket.id, &turn, &self.headers, self.request_bytes);
        let finished = Finished {
            number: 0,
            id: self.ticket.id.clone(),
            ended: SystemTime::now(),
            elapsed,
            first_byte: self.first_byte.get().map(|time| *time - self.started),
            record: turn.take_record(),
        };
        self.proxy.history.end(self.key, finished);
    }
}

pub async fn offload<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    if bytes < HEAVY {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Error::proxy(500, "an internal error stopped this request"))
}
