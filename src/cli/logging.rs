//! Writes the log on a thread of its own, so that a full pipe or a slow disk never stops the proxy.

use std::io::{self, BufWriter, Write};
use std::sync::atomic::Ordering;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, filter, fmt};

use crate::config::Log;

const PAUSE: Duration = Duration::from_millis(10);
/// How many lines may wait, and how long each may be.
const QUEUE: (usize, usize) = (2048, 8 << 10);
/// The same under `log.content`, which logs whole requests.
const CONTENT_QUEUE: (usize, usize) = (512, 256 << 10);

/// Lines that find the queue full are counted in `dropped`. The rest are flushed when the guard is dropped.
pub fn start(log: Log, out: impl Write + Send + 'static, dropped: Counter) -> WorkerGuard {
    let (max_lines, line_bytes) = if log.content { CONTENT_QUEUE } else { QUEUE };
    let builder = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(max_lines);
    let (queue, guard) = builder.finish(Batched(BufWriter::new(out)));
    let writer = Enqueue { queue, line_bytes, is_json: log.is_json, dropped };
    let lines =
        fmt::layer().with_writer(move || writer.clone()).with_target(false).log_internal_errors(false);
    let lines = if log.is_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    // Libraries log addresses and pages at their debug level, so only our own lines are kept.
    let ours = filter::Targets::new().with_target(env!("CARGO_CRATE_NAME"), log.level);
    _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
    guard
}

#[derive(Clone)]
struct Enqueue {
    queue: NonBlocking,
    line_bytes: usize,
    is_json: bool,
    dropped: Counter,
}

impl Write for Enqueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if line.len() > self.line_bytes {
            self.queue.write_all(truncated(&line[..self.line_bytes], self.is_json).as_bytes())?;
        } else {
            self.queue.write_all(line)?;
        }
        // Threads may get here out of order, and a counter must not fall.
        let dropped = self.queue.error_counter().dropped_lines();
        self.dropped.inner().fetch_max(dropped as u64, Ordering::Relaxed);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What is logged for a line of which only the `start` fits. A JSON log stays JSON.
fn truncated(start: &[u8], is_json: bool) -> String {
    let start = String::from_utf8_lossy(start);
    if is_json {
        format!("{}\n", serde_json::json!({"truncated": start}))
    } else {
        format!("{start} [truncated]\n")
    }
}

struct Batched<W>(W);

impl<W: Write> Write for Batched<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    /// It is called whenever the queue is empty. Lines that come during the pause need not wake this thread.
    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect(|()| std::thread::sleep(PAUSE))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::*;

    #[test]
    fn a_long_line_is_cut_and_keeps_its_format() {
        for (is_json, expected) in
            [(false, "{\"a\" [truncated]\n{}\n"), (true, "{\"truncated\":\"{\\\"a\\\"\"}\n{}\n")]
        {
            let mut file = tempfile::tempfile().unwrap();
            let (queue, guard) = NonBlocking::new(file.try_clone().unwrap());
            let mut writer = Enqueue { queue, line_bytes: 4, is_json, dropped: Counter::default() };
            writer.write_all(b"{\"a\":1}\n").and(writer.write_all(b"{}\n")).unwrap();
            drop(guard);
            let mut logged = String::new();
            file.rewind().and(file.read_to_string(&mut logged)).unwrap();
            assert_eq!(logged, expected);
        }
    }
}
