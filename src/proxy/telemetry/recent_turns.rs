//! The turns in progress, and the latest that have ended.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::text::truncate;
use crate::turn::{Activity, Report, SavedTurn};

const MAX_TURNS: usize = 200;
/// Only `log.content` makes turns large enough to reach this.
const MAX_BYTES: usize = 32 << 20;

/// What the status page knows of a turn in progress.
pub struct LiveTurn {
    key: u64,
    pub id: String,
    pub wire: &'static str,
    pub model: String,
    pub started: Instant,
    pub backend: Arc<str>,
    activity: AtomicU8,
    held_call: Mutex<HeldCall>,
}

#[derive(Clone, Default)]
pub struct HeldCall {
    pub tool: String,
    pub bytes: usize,
}

pub struct Finished {
    /// Turns are counted from 1, as they end.
    pub number: u64,
    pub id: String,
    pub backend: Arc<str>,
    pub ended: SystemTime,
    pub elapsed: Duration,
    /// When the backend began its stream, if it sent one.
    pub first_byte: Option<Duration>,
    pub report: Report,
    pub saved: Option<Box<SavedTurn>>,
}

#[derive(Default)]
pub struct RecentTurns(Mutex<Turns>);

#[derive(Default)]
struct Turns {
    live: BTreeMap<u64, Arc<LiveTurn>>,
    begun: u64,
    ended: u64,
    recent: VecDeque<Arc<Finished>>,
    bytes: usize,
}

impl LiveTurn {
    pub fn set_activity(&self, activity: Activity) {
        self.activity.store(activity as u8, Ordering::Relaxed);
    }

    pub fn set_held_call(&self, (tool, bytes): (Option<&str>, usize)) {
        let held = &mut *self.held_call.lock();
        truncate(tool.unwrap_or_default(), 64).clone_into(&mut held.tool);
        held.bytes = bytes;
    }

    pub fn held_call(&self) -> Option<HeldCall> {
        Some(self.held_call.lock().clone())
            .filter(|held| held.bytes > 0 && self.activity() == Activity::Holding)
    }

    pub fn activity(&self) -> Activity {
        let stored = self.activity.load(Ordering::Relaxed);
        Activity::ALL.into_iter().find(|activity| *activity as u8 == stored).unwrap_or(Activity::Waiting)
    }
}

impl Finished {
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.report.size() + self.saved.as_ref().map_or(0, |saved| saved.size())
    }
}

impl RecentTurns {
    pub fn begin(&self, id: &str, wire: &'static str, model: &str, backend: &Arc<str>) -> Arc<LiveTurn> {
        let turns = &mut *self.0.lock();
        turns.begun += 1;
        let live = Arc::new(LiveTurn {
            key: turns.begun,
            id: id.into(),
            wire,
            model: model.into(),
            started: Instant::now(),
            backend: backend.clone(),
            held_call: Mutex::default(),
            activity: AtomicU8::new(Activity::Waiting as u8),
        });
        turns.live.insert(live.key, live.clone());
        live
    }

    pub fn end(&self, live: &LiveTurn, turn: Finished) {
        let turns = &mut *self.0.lock();
        turns.live.remove(&live.key);
        turns.ended += 1;
        turns.bytes += turn.size();
        turns.recent.push_front(Arc::new(Finished { number: turns.ended, ..turn }));
        while turns.recent.len() > MAX_TURNS || turns.bytes > MAX_BYTES {
            turns.bytes -= turns.recent.pop_back().map_or(turns.bytes, |oldest| oldest.size());
        }
    }

    /// Oldest first.
    pub fn live(&self) -> Vec<Arc<LiveTurn>> {
        self.0.lock().live.values().cloned().collect()
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Arc<Finished>> {
        self.0.lock().recent.iter().cloned().collect()
    }
}
