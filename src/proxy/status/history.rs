//! The turns in progress, and the latest that have ended.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use crate::proxy::exchange::Exchange;
use crate::turn::Record;

const MAX_TURNS: usize = 200;
/// Only `log.content` makes turns large enough to reach this.
const MAX_BYTES: usize = 8 << 20;

pub struct Finished {
    /// Turns are counted from 1, as they end.
    pub number: u64,
    pub id: String,
    pub ended: SystemTime,
    pub elapsed: Duration,
    /// When the backend began its stream, if it sent one.
    pub first_byte: Option<Duration>,
    pub record: Record,
}

#[derive(Default)]
pub struct RecentTurns(Mutex<Turns>);

#[derive(Default)]
struct Turns {
    live: BTreeMap<u64, Weak<Exchange>>,
    begun: u64,
    ended: u64,
    recent: VecDeque<Arc<Finished>>,
    bytes: usize,
}

impl Finished {
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.record.size()
    }
}

impl RecentTurns {
    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the key by which the turn is ended.
    pub(in crate::proxy) fn begin(&self, exchange: Weak<Exchange>) -> u64 {
        let turns = &mut *self.turns();
        turns.begun += 1;
        turns.live.insert(turns.begun, exchange);
        turns.begun
    }

    pub(in crate::proxy) fn end(&self, key: u64, turn: Finished) {
        let turns = &mut *self.turns();
        turns.live.remove(&key);
        turns.ended += 1;
        turns.bytes += turn.size();
        turns.recent.push_front(Arc::new(Finished { number: turns.ended, ..turn }));
        while turns.recent.len() > MAX_TURNS || turns.bytes > MAX_BYTES {
            turns.bytes -= turns.recent.pop_back().map_or(turns.bytes, |oldest| oldest.size());
        }
    }

    /// Oldest first.
    pub(in crate::proxy) fn live(&self) -> Vec<Arc<Exchange>> {
        self.turns().live.values().filter_map(Weak::upgrade).collect()
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Arc<Finished>> {
        self.turns().recent.iter().cloned().collect()
    }
}
