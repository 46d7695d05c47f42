//! Serving, which is what the program does without a command.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;

use super::{logging, models};
use crate::config::Config;
use crate::json::Json;
use crate::proxy::{self, ListError, Proxy};
use crate::turn::Api;
use crate::wire::WireId;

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
    tracing::info!(version, upstream = %config.upstream.url, search, extract, "listening on http://{address}");
    let shown =
        if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address };
    tracing::info!("the status page is at http://{shown}/_proxy/");
    tokio::spawn(report_backend(proxy.clone()));
    if config.upstream.api == Api::Fixed(WireId::Completions) {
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
    let (upstream, mut headers) = (&proxy.config.upstream.url, proxy.backend.own_headers());
    headers.insert(USER_AGENT, HeaderValue::from_static("toolcall-proxy (starting)"));
    match proxy.backend.models(&headers).await {
        Ok(listed) => {
            let names: Vec<_> = listed.into_iter().map(|model| model.name).collect();
            tracing::info!(models = models::listed(&names), "found a backend at {upstream}");
        }
        Err(ListError::Unreachable(error)) => {
            tracing::warn!(error = error.message, "nothing answers at {upstream} yet")
        }
        Err(error) => {
            let status =
                if let ListError::Refused { status, .. } = error { Some(status.as_u16()) } else { None };
            tracing::info!(status, "a server answers at {upstream}, but not with its models");
        }
    }
}

async fn warn_of_second_template(proxy: Arc<Proxy>) {
    let headers = proxy.backend.own_headers();
    let is_ollama =
        match proxy.backend.client.fetch("/api/version", headers, None, Duration::from_secs(3)).await {
            Ok((status, body)) => status.is_success() && Json::new(&body).get("version").is_string(),
            Err(_) => proxy.config.upstream.url.to_string().ends_with(":11434"),
        };
    if is_ollama {
        let fix = "set upstream.api to ollama-raw";
        tracing::warn!(fix, "Ollama's /v1/completions applies the model's template again, around our prompt");
    }
}
