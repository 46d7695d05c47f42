//! Serving, which is what the program does without a command.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::HeaderMap;

use crate::config::{Config, Log, Upstream};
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
    start_log(config.log);

    let address = listener.local_addr().unwrap_or(config.listen);
    let (search, extract) =
        proxy.web.as_ref().map(|web| (web.search_provider(), web.extract_provider())).unzip();
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(version, upstream = %config.upstream, search, extract, "listening on http://{address}");
    if config.api == Api::Completions {
        tokio::spawn(warn_of_second_template(proxy.clone()));
    }
    proxy::serve(listener, proxy::router(proxy.clone()), config.limits, stop).await;
    Ok(())
}

fn start_log(log: Log) {
    use tracing_subscriber::layer::SubscriberExt;
    use tracing_subscriber::util::SubscriberInitExt;
    use tracing_subscriber::{Layer, filter, fmt};

    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = if log.is_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    // Libraries log addresses and pages at their debug level, so only our own lines are kept.
    let ours = filter::Targets::new().with_target(env!("CARGO_CRATE_NAME"), log.level);
    _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
}

async fn warn_of_second_template(proxy: Arc<Proxy>) {
    let mut headers = HeaderMap::new();
    proxy.client.sign(&mut headers, "");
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
pub fn in_background(router: Router) -> Result<Upstream, String> {
    let listener = proxy::bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let port = listener.local_addr().map_err(|error| format!("cannot listen on loopback: {error}"))?.port();
    tokio::spawn(proxy::serve(listener, router, Config::default().limits, std::future::pending()));
    Ok(Upstream::local(port))
}

/// A client, with no key, of the server at `upstream`.
pub fn client_of(upstream: Upstream) -> Result<Client, String> {
    Client::new(&Config { upstream, ..Config::default() }, &proxy::fresh_id())
}
