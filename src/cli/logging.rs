//! Writes the log on a thread of its own, so that a full pipe or a slow disk never stops the proxy.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, filter, fmt};

use crate::config::Log;

const PAUSE: Duration = Duration::from_millis(10);
const MAX_LINES: usize = 2048;
/// Only `log.content` makes lines long enough to reach this first.
const MAX_BYTES: usize = 16 << 20;

/// Lines that find the queue full are counted in `dropped`. The rest are flushed when the guard is dropped.
pub fn start(log: Log, out: impl Write + Send + 'static, dropped: Counter) -> WorkerGuard {
    let waiting = Arc::new(AtomicUsize::new(0));
    let out = Dequeue { out: BufWriter::new(out), waiting: waiting.clone() };
    let (queue, guard) = NonBlockingBuilder::default().buffered_lines_limit(MAX_LINES + 1).finish(out);
    let writer = Enqueue { queue, waiting, dropped };
    let lines =
        fmt::layer().with_writer(move || writer.clone()).with_target(false).log_internal_errors(false);
    let lines = if log.is_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    // Libraries log addresses and pages at their debug level, so only our own lines are kept.
    let ours = filter::Targets::new().with_target(env!("CARGO_CRATE_NAME"), log.level);
    _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
    guard
}

/// A line's share of the queue, which bounds both their number and their size. Any line fits an empty queue.
fn weight(line: &[u8]) -> usize {
    line.len().clamp(MAX_BYTES / MAX_LINES, MAX_BYTES / 2)
}

#[derive(Clone)]
struct Enqueue {
    queue: NonBlocking,
    waiting: Arc<AtomicUsize>,
    dropped: Counter,
}

impl Write for Enqueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let add = |waiting| Some(waiting + weight(line)).filter(|sum| *sum <= MAX_BYTES);
        if self.waiting.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok() {
            return self.queue.write(line);
        }
        self.dropped.inc();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Dequeue<W> {
    out: W,
    waiting: Arc<AtomicUsize>,
}

impl<W: Write> Write for Dequeue<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let written = self.out.write_all(line);
        self.waiting.fetch_sub(weight(line), Ordering::Relaxed);
        written.map(|()| line.len())
    }

    /// It is called whenever the queue is empty. Lines that come during the pause need not wake this thread.
    fn flush(&mut self) -> io::Result<()> {
        self.out.flush().inspect(|()| std::thread::sleep(PAUSE))
    }
}
