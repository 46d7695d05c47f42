//! Serving, which is what the program does without a command.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::Response;
use http::HeaderValue;
use http::header::USER_AGENT;

use super::{logging, survey};
use crate::backend::listed_models;
use crate::config::{Config, Limits, Upstream};
use crate::json::Json;
use crate::proxy::{self, Client, Proxy};
use crate::turn::Api;

pub async fn run(config: Config) -> Result<(), String> {
    config.check_serving()?;
    let stop = proxy::shutdown_signal();
    let proxy = Proxy::new(config)?;
    let (config, listener) = (&proxy.config, proxy::bind(proxy.config.listen)?);
    // Each stream takes two descriptors, and macOS starts a program with 256.
    _ = rlimit::increase_nofile_limit(1 << 20);
    let _flushed_at_exit = logging::start(config.log, std::io::stderr(), proxy.dropped_log_lines());

    let address = listener.local_addr().unwrap_or(config.listen);
    let (search, extract) =
        proxy.web.as_ref().map(|web| (web.search_provider(), web.extract_provider())).unzip();
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(version, upstream = %config.upstream, search, extract, "listening on http://{address}");
    let shown =
        if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address };
    tracing::info!("the status page is at http://{shown}/_proxy/");
    tokio::spawn(report_backend(proxy.clone()));
    if config.api == Api::Completions {
        tokio::spawn(warn_of_second_template(proxy.clone()));
    }
    let shared = proxy.clone();
    proxy::serve(
        listener,
        move |request| proxy::handle(shared.clone(), request),
        config.limits,
        stop,
        || proxy.stop_turns(),
    )
    .await;
    Ok(())
}

/// Says what is at the upstream. Nothing depends on the answer, since a backend may well start later.
async fn report_backend(proxy: Arc<Proxy>) {
    let (upstream, mut headers) = (&proxy.config.upstream, survey::own_headers(&proxy.client));
    headers.insert(USER_AGENT, HeaderValue::from_static("toolcall-proxy (starting)"));
    match proxy.client.fetch("/v1/models", headers, None, survey::QUICK).await {
        Ok((status, body)) if status.is_success() => {
            let models: Vec<_> = listed_models(Json::new(&body)).map(|model| model.name.into()).collect();
            tracing::info!(models = survey::listed(&models), "found a backend at {upstream}");
        }
        Ok((status, _)) => {
            tracing::info!(
                status = status.as_u16(),
                "a server answers at {upstream}, but not with its models"
            );
        }
        Err(error) => tracing::warn!(error = error.message, "nothing answers at {upstream} yet"),
    }
}

async fn warn_of_second_template(proxy: Arc<Proxy>) {
    let headers = survey::own_headers(&proxy.client);
    let is_ollama = match proxy.client.fetch("/api/version", headers, None, Duration::from_secs(3)).await {
        Ok((status, body)) => status.is_success() && Json::new(&body).get("version").is_string(),
        Err(_) => proxy.config.upstream.to_string().ends_with(":11434"),
    };
    if is_ollama {
        let fix = "set upstream.api to ollama-raw";
        tracing::warn!(fix, "Ollama's /v1/completions applies the model's template again, around our prompt");
    }
}

/// Serves on a free loopback port for as long as the program runs, and returns that address.
pub fn in_background(proxy: Arc<Proxy>) -> Result<Upstream, String> {
    let limits = proxy.config.limits;
    handle_in_background(move |request| proxy::handle(proxy.clone(), request), limits)
}

pub fn handle_in_background<F: Future<Output = Response> + Send + 'static>(
    handler: impl Fn(Request) -> F + Clone + Send + 'static,
    limits: Limits,
) -> Result<Upstream, String> {
    let listener = proxy::bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let port = listener.local_addr().map_err(|error| format!("cannot listen on loopback: {error}"))?.port();
    tokio::spawn(proxy::serve(listener, handler, limits, std::future::pending(), || {}));
    Ok(Upstream::local(port))
}

/// A client, with no key, of the server at `upstream`.
pub fn client_of(upstream: Upstream) -> Result<Client, String> {
    Client::new(&Config { upstream, ..Config::default() }, &proxy::fresh_id())
}
