//! Long work on other threads, a few pieces at a time.

use tokio::sync::Semaphore;
use tokio::task::JoinError;

pub struct Workers(Semaphore);

impl Workers {
    pub const fn new(count: usize) -> Self {
        Self(Semaphore::const_new(count))
    }

    /// Work that has begun keeps its worker to the end, even if its caller has gone.
    pub async fn run<T: Send + 'static>(
        &'static self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let worker = self.0.acquire().await;
        let work = move || {
            let _until_done = worker;
            work()
        };
        tokio::task::spawn_blocking(work).await
    }
}
