//! Work on pages, which would hold up every stream if it ran on their thread.

use super::error::Error;

pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::page("it could not be processed"))
}
