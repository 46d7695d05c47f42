//! The proxy that `doctor` starts for its trials.

use std::sync::Arc;

use http::HeaderMap;

use crate::cli::embedded::{client_of, in_background};
use crate::config::{Access, Config};
use crate::proxy::{self, Client, Proxy};

/// A proxy with the user's settings, and a client of it.
pub struct OwnProxy {
    pub proxy: Arc<Proxy>,
    pub client: Client,
    pub headers: HeaderMap,
}

impl OwnProxy {
    pub fn start(config: Config) -> Result<Self, String> {
        let key = crate::secret::Secret::new(&[proxy::fresh_id(), proxy::fresh_id()].concat())?;
        let headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, key.header("Bearer "))]);
        // It spends the user's key, so for its short life it has a key of its own.
        let mut access = Access::default();
        access.api_keys.push(key);
        let proxy = Proxy::new(Config { access, web: None, ..config })?;
        Ok(Self { client: client_of(in_background(proxy.clone())?)?, proxy, headers })
    }
}
