//! Work on pages, which would hold up every stream if it ran on their thread.

use tokio::sync::Semaphore;

use super::error::Error;

/// A page's tree takes many times the page's memory, so few are built at once.
static WORKERS: Semaphore = Semaphore::const_new(4);

pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    let worker = WORKERS.acquire().await;
    let work = move || {
        let _until_done = worker;
        work()
    };
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::page("it could not be processed"))
}
