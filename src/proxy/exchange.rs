//! A turn together with the means to ask the backend. Dropping it logs and counts the turn.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Waker;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response};
use tokio::time::Instant;

use super::body::{BodyCollector, BodyError};
use super::budget::{FREE_BYTES, Reservation};
use super::client::ReplyBody;
use super::heavy::offload;
use super::state::{Proxy, Ticket};
use super::status::Finished;
use super::{error, headers, log};
use crate::backend::{Observation, Profile};
use crate::conversation::Error;
use crate::turn::{Action, Input, Turn};
use crate::wire::BackendWire;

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
    pub request_bytes: usize,
    _request_share: Reservation,
    reply_share: tokio::sync::Mutex<Reservation>,
    /// Set at shutdown, when the driver is woken.
    is_stopped: AtomicBool,
    driver: AtomicWaker,
    /// Another thread has an input, whose output would be lost if the turn ended now.
    is_advancing: AtomicBool,
}

impl Exchange {
    pub fn new(
        proxy: Arc<Proxy>,
        turn: Turn,
        head: Parts,
        (request_bytes, share): (usize, Reservation),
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
            key: proxy.recent_turns.begin(this.clone()),
            first_byte: OnceLock::new(),
            proxy,
            ticket,
            started: Instant::now(),
            turn: turn.into(),
            headers,
            query,
            request_bytes,
            _request_share: share,
            reply_share: Default::default(),
            is_stopped: AtomicBool::new(false),
            driver: AtomicWaker::new(),
            is_advancing: AtomicBool::new(false),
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
        for observation in turn.take_lessons() {
            if let Observation::Window(Some(tokens)) = observation {
                log::raised_window(&self.ticket.id, &turn.record().model, tokens);
            }
            self.proxy.memory().record(observation, &turn.record().model, std::time::Instant::now());
        }
        action
    }

    /// The same, once the budget has room, and on another thread if the request and the reply make it heavy.
    pub async fn advance_aside(self: &Arc<Self>, input: Input) -> Result<(Action, Vec<u8>), Error> {
        let reply_bytes = match &input {
            Input::Body(body) => body.len(),
            Input::Chunk(bytes) => self.held_bytes() + bytes.len(),
            _ => self.held_bytes(),
        };
        self.make_room(reply_bytes).await;
        let this = self.clone();
        self.is_advancing.store(true, Ordering::Relaxed);
        let outcome = offload(self.request_bytes + reply_bytes, move || {
            let mut out = Vec::new();
            (this.advance(input, &mut out), out)
        })
        .await;
        self.is_advancing.store(false, Ordering::Relaxed);
        outcome
    }

    pub fn held_bytes(&self) -> usize {
        self.turn().held_bytes()
    }

    async fn make_room(&self, reply_bytes: usize) {
        if reply_bytes > FREE_BYTES {
            self.proxy.budget.grow_reply(&mut *self.reply_share.lock().await, reply_bytes).await;
        }
    }

    /// Reads a whole answer, as fast as the budget has room for it.
    pub async fn read_body(&self, body: ReplyBody) -> Result<Vec<u8>, BodyError> {
        let limits = &self.proxy.config.limits;
        let (mut body, mut goal) =
            (BodyCollector::new(body, limits.reply_bytes, limits.silence_timeout), FREE_BYTES);
        while !body.is_complete() {
            self.make_room(goal).await;
            body.read_until(goal).await?;
            goal = body.size().unwrap_or(body.bytes.len() * 2).min(limits.reply_bytes) + 1;
        }
        Ok(body.bytes)
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Release);
        self.driver.wake();
    }

    pub fn wake_at_stop(&self, driver: &Waker) {
        self.driver.register(driver);
    }

    /// Whether the turn is to end now.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Acquire) && !self.is_advancing.load(Ordering::Relaxed)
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
        self.proxy.recent_turns.end(self.key, finished);
    }
}
