//! A turn together with the means to ask the backend. Dropping it logs and counts the turn.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use tokio::time::Instant;

use super::client::ReplyBody;
use super::error::Error;
use super::routes::Ticket;
use super::{Proxy, log};
use crate::turn::{Purpose, Turn};

/// Work on more bytes than this would hold up the other streams for a noticeable time.
const HEAVY: usize = 512 << 10;

pub struct Exchange {
    pub proxy: Arc<Proxy>,
    pub ticket: Ticket,
    pub started: Instant,
    /// The lock is never contended. It lets heavy work move to another thread.
    turn: Mutex<Turn>,
    headers: HeaderMap,
    query: Option<String>,
    request_bytes: usize,
}

/// A round that did not begin.
pub enum Setback {
    Own(Error),
    Backend(Box<Response<Vec<u8>>>),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Own(error)
    }
}

impl Setback {
    pub fn message(&self) -> String {
        match self {
            Self::Own(error) => error.message.clone(),
            Self::Backend(response) => {
                let said = crate::wire::error_text(response.body());
                format!("the backend answered {}: {said}", response.status())
            }
        }
    }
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
        Arc::new(Self {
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

    /// Does `work` on the turn, on another thread if the request and `more_bytes` make it heavy.
    pub async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        more_bytes: usize,
        work: impl FnOnce(&mut Turn) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let this = self.clone();
        offload(self.request_bytes + more_bytes, move || work(&mut this.turn())).await
    }

    pub async fn probe(self: &Arc<Self>) {
        let Some(model) =
            Some(self.turn()).filter(|turn| turn.wants_probe()).map(|turn| turn.report().model.clone())
        else {
            return;
        };
        let backend = self.proxy.probes.backend(&model, &self.headers).await;
        _ = self.work(0, |turn| turn.learn(backend)).await;
    }

    /// Sends the turn's next request, and again in another form if the backend refuses its tools.
    pub async fn ask(self: &Arc<Self>) -> Result<Response<ReplyBody>, Setback> {
        let limits = &self.proxy.config.limits;
        loop {
            let (path, body) = self.work(0, |turn| (turn.protocol().path(), turn.request())).await?;
            let body = body.map_err(|message| Error::new(StatusCode::BAD_REQUEST, message))?;
            log::content(self, "to the backend", &body);
            let sending = self.proxy.client.send(
                Method::POST,
                (path, self.query.as_deref()),
                self.headers.clone(),
                body.into(),
            );
            let sent = tokio::time::timeout(limits.silence_timeout, sending).await;
            let response = sent.map_err(|_| Error::silent(limits.silence_timeout))??;
            if response.status().is_success() {
                let turn = self.turn();
                if turn.replays().last() == Some(&Purpose::Refused) {
                    self.proxy.probes.remember_refusal(&turn.report().model);
                }
                return Ok(response);
            }
            let (head, body) = self.proxy.client.read_error(response, limits).await?.into_parts();
            log::content(self, "from the backend", &body);
            if !self.turn().replays_after(head.status.as_u16(), &body) {
                log::missing_route(self, path, head.status, &body);
                return Err(Setback::Backend(Response::from_parts(head, body).into()));
            }
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let turn = self.turn();
        self.proxy.metrics.count_turn(turn.report(), turn.replays());
        log::turn(self, &turn, self.started.elapsed());
        log::check_context(&self.proxy, &self.ticket.id, &turn, &self.headers);
    }
}

pub async fn offload<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    if bytes < HEAVY {
        return Ok(work());
    }
    let failed = |_| Error::new(StatusCode::INTERNAL_SERVER_ERROR, "an internal error stopped this request");
    tokio::task::spawn_blocking(work).await.map_err(failed)
}
