//! Bounds the connections from clients, and the memory of those that are idle. The longest idle is closed first.
//!
//! A connection is idle from its start, or once a reply has been written, until a request or a good part of it has come.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::config::Limits;
use crate::proxy::limits::body::PIECE;
use crate::proxy::limits::memory::Queue;

/// Files that are left for the log, the store, probes and web pages.
const OTHER_FILES: u64 = 64;
/// When every connection is busy, this many more are let in, so that a health check or a refusal gets through.
const SPARE: usize = 16;
const MOST_CLOSING: usize = 64;
/// What a connection takes before it has read or written anything.
const FRESH_BYTES: usize = 4 << 10;

pub struct Connections {
    most: usize,
    most_idle_bytes: usize,
    table: Mutex<Table>,
    queue: Arc<Queue>,
}

#[derive(Default)]
struct Table {
    /// Those that are neither busy nor idle have been closed, and have yet to run to let go of their memory.
    open: usize,
    busy: usize,
    /// By the order in which they fell idle, each with the bytes that it holds.
    idle: BTreeMap<usize, (usize, Arc<OnceLock<AbortHandle>>)>,
    idle_bytes: usize,
    last_place: usize,
}

pub struct Connection {
    all: Arc<Connections>,
    pub task: Arc<OnceLock<AbortHandle>>,
    /// Its key among the idle ones, or 0.
    place: AtomicUsize,
    busy_marks: AtomicUsize,
    /// hyper's two buffers grow to these sizes, and never shrink.
    read_buffer: AtomicUsize,
    write_buffer: AtomicUsize,
}

/// Marks a connection as busy for as long as it lives.
pub struct Busy(Arc<Connection>);

impl Connections {
    pub fn new(limits: &Limits, queue: Arc<Queue>) -> Arc<Self> {
        let most_idle_bytes = (limits.memory_bytes / 4).max(16 << 20);
        Arc::new(Self { most: most_connections(limits), most_idle_bytes, table: Mutex::default(), queue })
    }

    pub async fn wait_for_room(&self) {
        while !self.has_room() {
            let _waiter = self.queue.wait_for_connection();
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn has_room(&self) -> bool {
        let table = self.table.lock();
        table.open < self.most + SPARE || !table.idle.is_empty()
    }

    /// Counts a new connection, and says whether another had to be closed for it.
    pub fn add(self: &Arc<Self>) -> (Arc<Connection>, bool) {
        let mut table = self.table.lock();
        table.open += 1;
        let has_closed = table.open > self.most && table.close_longest_idle();
        drop(table);
        let [place, busy_marks, read_buffer, write_buffer] = [0; 4].map(AtomicUsize::new);
        let connection = Connection {
            all: self.clone(),
            task: Arc::default(),
            place,
            busy_marks,
            read_buffer,
            write_buffer,
        };
        connection.count_as_idle();
        (connection.into(), has_closed)
    }
}

impl Table {
    fn closing(&self) -> usize {
        self.open.saturating_sub(self.busy + self.idle.len())
    }

    fn close_longest_idle(&mut self) -> bool {
        let Some((_, (bytes, task))) = self.idle.pop_first() else { return false };
        self.idle_bytes -= bytes;
        task.get().inspect(|task| task.abort());
        true
    }

    fn remove_idle(&mut self, place: usize) {
        self.idle_bytes -= self.idle.remove(&place).map_or(0, |(bytes, _)| bytes);
    }
}

impl Connection {
    pub fn busy(self: &Arc<Self>) -> Busy {
        if self.busy_marks.fetch_add(1, Ordering::Relaxed) == 0 {
            let mut table = self.all.table.lock();
            table.busy += 1;
            table.remove_idle(self.place.swap(0, Ordering::Relaxed));
        }
        Busy(self.clone())
    }

    /// In a burst, thousands could read their headers before the first that was closed for them has gone.
    pub fn must_wait_for_closing(&self) -> bool {
        self.place.load(Ordering::Relaxed) != 0 && self.all.table.lock().closing() > MOST_CLOSING
    }

    /// Whether others are waiting for a connection, or for memory that this one's turn may hold.
    pub fn is_crowded(&self) -> bool {
        !self.all.queue.is_empty()
    }

    pub fn note_read(&self, bytes: usize) {
        let before = self.read_buffer.load(Ordering::Relaxed);
        if before < PIECE && bytes > 0 {
            self.read_buffer.store(before + bytes, Ordering::Relaxed);
            if self.place.load(Ordering::Relaxed) != 0 {
                self.count_as_idle();
            }
        }
    }

    pub fn note_write(&self, bytes: usize) {
        if bytes > self.write_buffer.load(Ordering::Relaxed) {
            self.write_buffer.store(bytes, Ordering::Relaxed);
        }
    }

    /// One that is idle already keeps its place, so sending headers slowly does not make it younger.
    fn count_as_idle(&self) {
        let bytes = FRESH_BYTES
            + self.read_buffer.load(Ordering::Relaxed)
            + self.write_buffer.load(Ordering::Relaxed);
        let table = &mut *self.all.table.lock();
        if self.place.load(Ordering::Relaxed) == 0 {
            table.last_place += 1;
            self.place.store(table.last_place, Ordering::Relaxed);
        }
        let place = self.place.load(Ordering::Relaxed);
        table.remove_idle(place);
        table.idle.insert(place, (bytes, self.task.clone()));
        table.idle_bytes += bytes;
        while table.idle_bytes > self.all.most_idle_bytes && table.close_longest_idle() {}
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut table = self.all.table.lock();
        table.open -= 1;
        table.remove_idle(*self.place.get_mut());
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.0.busy_marks.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.0.all.table.lock().busy -= 1;
            self.0.count_as_idle();
        }
    }
}

/// `limits.connections`, or fewer if the file limit is low. Each connection may need another to the backend.
pub fn most_connections(limits: &Limits) -> usize {
    let by_files = usize::try_from(file_limit().saturating_sub(OTHER_FILES) / 2).unwrap_or(usize::MAX);
    limits.connections.min(by_files).max(1)
}

#[cfg(unix)]
fn file_limit() -> u64 {
    rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX)
}

#[cfg(windows)]
fn file_limit() -> u64 {
    u64::MAX
}
