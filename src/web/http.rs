//! The HTTP client for pages and providers.

use reqwest::{Client, ClientBuilder, Response};

use super::error::root_cause;

/// The most that is read of a page or a provider's reply, after decompression.
pub const MAX_BYTES: usize = 10 << 20;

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

/// The body, and whether it was cut at [`MAX_BYTES`].
pub async fn body(mut response: Response) -> Result<(Vec<u8>, bool), reqwest::Error> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk[..chunk.len().min(MAX_BYTES - bytes.len())]);
        if bytes.len() == MAX_BYTES {
            return Ok((bytes, true));
        }
    }
    Ok((bytes, false))
}
