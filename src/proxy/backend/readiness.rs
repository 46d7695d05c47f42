//! Whether the backend is there. Any response short of a server error shows that it is, so no key is spent.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::sync::Mutex;

use super::client::Client;

const TIMEOUT: Duration = Duration::from_secs(2);

/// Asking needs no key, so the lock lets only one request at a time reach the backend.
pub struct Readiness {
    client: Client,
    asking: Mutex<()>,
}

impl Readiness {
    pub fn new(client: Client) -> Self {
        Self { client, asking: Mutex::default() }
    }

    pub async fn now(&self) -> bool {
        let ask = async {
            let _asking = self.asking.lock().await;
            let response = self.client.fetch("/v1/models", HeaderMap::new(), None, TIMEOUT).await;
            response
                .is_ok_and(|(status, _)| !status.is_server_error() || status == StatusCode::NOT_IMPLEMENTED)
        };
        tokio::time::timeout(TIMEOUT, ask).await.unwrap_or(false)
    }
}
