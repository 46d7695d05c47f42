//! Keeps long work off the serving thread.

use crate::conversation::Error;
use crate::workers::Workers;

/// Work on more bytes than this would hold up the other streams for a noticeable time.
pub const BLOCKING_BYTES: usize = 512 << 10;

/// Such work takes memory beside the bytes that it is on, so little of it runs at once.
static WORKERS: Workers = Workers::new(2);

/// Does `work` on these many `bytes`, on another thread if they are many.
pub async fn run_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    if bytes < BLOCKING_BYTES { Ok(work()) } else { run(work).await }
}

pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    WORKERS.run(work).await.map_err(|_| Error::proxy(500, "an internal error stopped this request"))
}
