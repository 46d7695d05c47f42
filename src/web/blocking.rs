//! Work on pages, which would hold up every stream if it ran on their thread.

use super::error::Error;
use crate::workers::Workers;

/// A page's tree takes many times the page's memory, so few are built at once.
static WORKERS: Workers = Workers::new(4);

pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    WORKERS.run(work).await.map_err(|_| Error::page("it could not be processed"))
}
