//! Whether the backend is there. Any answer short of a server error shows that it is, so no key is spent.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::client::Client;

const TIMEOUT: Duration = Duration::from_secs(2);
const FRESH_FOR: Duration = Duration::from_secs(5);

/// The latest answer. Asking needs no key, so the lock lets only one request at a time reach the backend.
#[derive(Default)]
pub struct Readiness(Mutex<Option<(Instant, bool)>>);

impl Readiness {
    pub async fn now(&self, client: &Client) -> bool {
        self.within(Duration::ZERO, client).await
    }

    pub async fn lately(&self, client: &Client) -> bool {
        self.within(FRESH_FOR, client).await
    }

    async fn within(&self, age: Duration, client: &Client) -> bool {
        let ask = async {
            let mut latest = self.0.lock().await;
            if let Some((_, is_ready)) = latest.filter(|(asked, _)| asked.elapsed() < age) {
                return is_ready;
            }
            *latest = Some((Instant::now(), false));
            let answer = client.fetch("/v1/models", HeaderMap::new(), None, TIMEOUT).await;
            let is_ready = answer
                .is_ok_and(|(status, _)| !status.is_server_error() || status == StatusCode::NOT_IMPLEMENTED);
            latest.insert((Instant::now(), is_ready)).1
        };
        tokio::time::timeout(TIMEOUT, ask).await.unwrap_or(false)
    }
}
