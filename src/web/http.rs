//! The HTTP client for pages and providers, and the bounds on what all turns ask of them at once.

use reqwest::{Client, ClientBuilder, Response};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::error::root_cause;

/// The most that is read of a page or a provider's reply, after decompression.
pub const MAX_BYTES: usize = 10 << 20;
const SMALL_BYTES: usize = 128 << 10;

/// Waiting for a site takes little memory. So there are many more places than one turn can fill with sites that hang.
static REQUESTS: Semaphore = Semaphore::const_new(256);
static LARGE_BODIES: Semaphore = Semaphore::const_new(8);

/// A body, up to [`MAX_BYTES`]. A large one has room for as long as this lives.
pub struct Download {
    bytes: Vec<u8>,
    _room: Option<SemaphorePermit<'static>>,
}

/// A client that follows no redirect, since one could carry a key or reach a private address.
pub fn client(customise: impl Fn(ClientBuilder) -> ClientBuilder) -> Result<Client, String> {
    let agent = concat!("Mozilla/5.0 (compatible; toolcall-proxy/", env!("CARGO_PKG_VERSION"), ")");
    let builder = || {
        customise(Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).user_agent(agent))
    };
    // With no CA roots on the machine, plain HTTP must still work.
    builder()
        .build()
        .or_else(|_| builder().tls_certs_only([]).build())
        .map_err(|error| format!("web: {}", root_cause(error)))
}

/// Waits until one more page or provider may be asked. The place is kept until the answer has been dealt with.
pub async fn place() -> Option<SemaphorePermit<'static>> {
    REQUESTS.acquire().await.ok()
}

pub async fn download(mut response: Response) -> Result<Download, reqwest::Error> {
    let (mut bytes, mut room) = (Vec::new(), None);
    while bytes.len() < MAX_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        if room.is_none() && bytes.len() + chunk.len() > SMALL_BYTES {
            room = LARGE_BODIES.acquire().await.ok();
        }
        bytes.extend_from_slice(&chunk[..chunk.len().min(MAX_BYTES - bytes.len())]);
    }
    Ok(Download { bytes, _room: room })
}

impl Download {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_cut(&self) -> bool {
        self.bytes.len() == MAX_BYTES
    }
}
