//! A turn in progress. However it ends, dropping it logs and counts it.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;

use super::link::Link;
use super::truncation;
use crate::proxy::limits::blocking::BLOCKING_BYTES;
use crate::proxy::limits::memory::Reservation;
use crate::proxy::state::seed;
use crate::proxy::telemetry::log;
use crate::proxy::telemetry::recent_turns::{Finished, LiveTurn};
use crate::turn::{Action, Activity, ClientRequest, Input, SavedTurn, Settings, Turn};

/// No pattern is slow on less than this.
const SHORT_CALL: usize = 512;

pub struct ActiveTurn {
    pub turn: Turn,
    /// When the backend began its stream.
    pub first_byte: Option<Instant>,
    link: Arc<Link>,
    live: Arc<LiveTurn>,
    /// With `log.content`.
    saved: Option<Box<SavedTurn>>,
    request_bytes: usize,
    _request_room: Reservation,
}

impl ActiveTurn {
    pub fn new(request: ClientRequest, settings: Settings, link: Arc<Link>, room: Reservation) -> Self {
        let (wire, request_bytes, seed) = (request.wire(), request.size(), seed());
        let cached = link.backend.cached(wire, settings.tools.model.as_deref().unwrap_or(request.model()));
        let saved = settings.keeps_content.then(|| SavedTurn::new(&request, &settings, cached, seed).into());
        let turn = Turn::new(request, settings, cached, seed);
        let live = link.proxy.shared.recent_turns.begin(
            &link.request.id,
            wire.id().name(),
            turn.model(),
            &link.backend.name,
        );
        Self { turn, first_byte: None, link, live, saved, request_bytes, _request_room: room }
    }

    pub fn begin_early(&mut self, out: &mut Vec<u8>) {
        if let Some(saved) = self.saved.as_mut().filter(|_| !self.turn.is_streaming()) {
            saved.note_early_beginning();
        }
        self.turn.begin_early(out);
    }

    pub fn link(&self) -> &Arc<Link> {
        &self.link
    }

    /// Whether what little the turn may hold without asking is sure to be quick work.
    pub fn is_light(&self) -> bool {
        self.request_bytes < BLOCKING_BYTES && !self.turn.has_costly_checks()
    }

    /// Whether an input of this size may keep the thread for a noticeable time.
    pub fn is_long_work(&self, input_bytes: usize) -> bool {
        let reply_bytes = self.turn.held_bytes() + input_bytes;
        self.request_bytes + reply_bytes >= BLOCKING_BYTES
            || self.turn.has_costly_checks() && reply_bytes >= SHORT_CALL
    }

    /// Gives the turn an input, and remembers what it has found out.
    pub fn advance(&mut self, input: Input, out: &mut Vec<u8>) -> Action {
        if let Some(saved) = &mut self.saved {
            saved.note_input(&input);
        }
        let action = self.turn.advance(input, out);
        if let Some(saved) = &mut self.saved {
            saved.note_action(&action);
        }
        let activity = self.turn.activity();
        self.live.set_activity(activity);
        if activity == Activity::Holding {
            self.live.set_held_call(self.turn.held_call());
        }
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
            saved: self.saved.take(),
        };
        proxy.shared.recent_turns.end(&self.live, finished);
    }
}
