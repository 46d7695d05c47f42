//! Whether the backend is there. Any response short of a server error shows that it is, so no key is spent.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::client::Client;

const TIMEOUT: Duration = Duration::from_secs(2);
const FRESH_FOR: Duration = Duration::from_secs(5);

/// The latest response. Asking needs no key, so the lock lets only one request at a time reach the backend.
pub struct Readiness {
    client: Client,
    latest: Mutex<Option<(Instant, bool)>>,
}

impl Readiness {
    pub fn new(client: Client) -> Self {
        Self { client, latest: Mutex::default() }
    }

    pub async fn now(&self) -> bool {
        self.within(Duration::ZERO).await
    }

    pub async fn lately(&self) -> bool {
        self.within(FRESH_FOR).await
    }

    async fn within(&self, age: Duration) -> bool {
        let ask = async {
            let mut latest = self.latest.lock().await;
            if let Some((_, is_ready)) = latest.filter(|(asked, _)| asked.elapsed() < age) {
                return is_ready;
            }
            *latest = Some((Instant::now(), false));
            let response = self.client.fetch("/v1/models", HeaderMap::new(), None, TIMEOUT).await;
            let is_ready = response
                .is_ok_and(|(status, _)| !status.is_server_error() || status == StatusCode::NOT_IMPLEMENTED);
            latest.insert((Instant::now(), is_ready)).1
        };
        tokio::time::timeout(TIMEOUT, ask).await.unwrap_or(false)
    }
}
