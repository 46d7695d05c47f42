//! Servers and clients that a command keeps for its own use.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;

use crate::config::{BackendConfig, Config, Limits, Upstream};
use crate::proxy::{self, Backend, Client, Proxy, Queue};

/// Serves on a free loopback port for as long as the program runs, and returns that address.
pub fn in_background(proxy: Arc<Proxy>) -> Result<Upstream, String> {
    let (limits, queue) = (proxy.config.limits, proxy.queue());
    handle_in_background(move |request| proxy::handle(proxy.clone(), request), limits, queue)
}

pub fn handle_in_background<F: Future<Output = Response> + Send + 'static>(
    handler: impl Fn(Request) -> F + Clone + Send + 'static,
    limits: Limits,
    queue: Arc<Queue>,
) -> Result<Upstream, String> {
    let listener = proxy::bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let port = listener.local_addr().map_err(|error| format!("cannot listen on loopback: {error}"))?.port();
    tokio::spawn(proxy::serve(listener, handler, limits, queue, std::future::pending(), || {}));
    Ok(Upstream::local(port))
}

/// The server at `url`, asked with no key.
pub fn backend_at(url: Upstream) -> Result<Backend, String> {
    Backend::new(BackendConfig::at(url), &Config::default().limits, &proxy::fresh_id(), true)
}

pub fn client_of(url: Upstream) -> Result<Client, String> {
    Ok(backend_at(url)?.client)
}
