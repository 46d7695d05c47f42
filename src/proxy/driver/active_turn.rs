//! A turn in progress. However it ends, dropping it logs and counts it.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;

use super::link::Link;
use super::truncation;
use crate::proxy::limits::memory::Reservation;
use crate::proxy::telemetry::log;
use crate::proxy::telemetry::recent_turns::{Finished, LiveTurn};
use crate::turn::{Action, Input, Turn};

pub struct ActiveTurn {
    pub turn: Turn,
    /// When the backend began its stream.
    pub first_byte: Option<Instant>,
    link: Arc<Link>,
    live: Arc<LiveTurn>,
    request_bytes: usize,
    _request_room: Reservation,
}

impl ActiveTurn {
    pub fn new(
        turn: Turn,
        wire: &'static str,
        link: Arc<Link>,
        request_bytes: usize,
        room: Reservation,
    ) -> Self {
        let live = link.proxy.shared.recent_turns.begin(&link.request.id, wire, turn.model());
        Self { turn, first_byte: None, link, live, request_bytes, _request_room: room }
    }

    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }

    pub fn request_bytes(&self) -> usize {
        self.request_bytes
    }

    /// Gives the turn an input, and remembers what it has found out.
    pub fn advance(&mut self, input: Input, out: &mut Vec<u8>) -> Action {
        let action = self.turn.advance(input, out);
        self.live.set_activity(self.turn.activity());
        for observation in self.turn.take_observations() {
            log::observation(&self.link.request.id, self.turn.model(), observation);
            self.link.backend.record(observation, self.turn.model());
        }
        action
    }
}

impl Drop for ActiveTurn {
    fn drop(&mut self) {
        let Link { proxy, backend, request, .. } = &*self.link;
        let (report, elapsed) = (self.turn.take_report(), self.live.started.elapsed());
        proxy.shared.metrics.count_turn(&report);
        let name = proxy.has_several_backends().then_some(&*backend.name);
        name.inspect(|name| proxy.shared.metrics.count_backend_turn(name, &report));
        log::turn(backend, name, &request.id, &report, elapsed);
        truncation::warn_if_truncated(&self.link, &report, self.request_bytes);
        let finished = Finished {
            number: 0,
            id: request.id.clone(),
            backend: backend.name.clone(),
            ended: SystemTime::now(),
            elapsed,
            first_byte: self.first_byte.map(|time| time - self.live.started),
            report,
        };
        proxy.shared.recent_turns.end(&self.live, finished);
    }
}
