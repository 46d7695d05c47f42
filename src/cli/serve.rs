//! Serving, which is what the program does without a command.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;
use parking_lot::RwLock;

use super::{logging, models};
use crate::config::Config;
use crate::json::Json;
use crate::proxy::{self, Backend, LIST_TIMEOUT, Proxy, State, catalogue};
use crate::turn::Api;
use crate::wire::WireId;

/// `load` reads the settings again.
pub async fn run(config: Config, load: impl Fn() -> Result<Config, String>) -> Result<(), String> {
    config.check_serving()?;
    let (stop, mut reloads) = (proxy::shutdown_signal(), proxy::ReloadSignal::new());
    // Each stream takes two descriptors, and macOS starts a program with 256.
    _ = rlimit::increase_nofile_limit(1 << 20);
    let proxy = Proxy::new(config)?;
    let (config, listener) = (&proxy.config, proxy::bind(proxy.config.listen)?);
    let _flushed_at_exit = logging::start(config.log, std::io::stderr(), proxy.dropped_log_lines());

    let address = listener.local_addr().unwrap_or(config.listen);
    let (search, extract) =
        proxy.web.as_ref().map(|web| (web.search_provider(), web.extract_provider())).unzip();
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(version, upstream = %config.upstream.url, search, extract, "listening on http://{address}");
    let shown =
        if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address };
    tracing::info!("the status page is at http://{shown}/_proxy/");
    report_backends(&proxy);

    let current = Arc::new(RwLock::new(proxy.clone()));
    let shared = current.clone();
    let handler = move |request| proxy::handle(shared.read().clone(), request);
    let reload = async {
        loop {
            reloads.next().await;
            let running = current.read().clone();
            match load().and_then(|config| reloaded(&running, config)) {
                Ok(proxy) => {
                    report_backends(&proxy);
                    *current.write() = proxy;
                    tracing::info!("the settings were reloaded");
                }
                Err(error) => tracing::error!(error, "the settings were not reloaded, so the old ones stay"),
            }
        }
    };
    tokio::select! {
        () = proxy::serve(listener, handler, config.limits, proxy.queue(), stop, || proxy.stop_turns()) => Ok(()),
        never = reload => never,
    }
}

fn reloaded(running: &Proxy, mut config: Config) -> Result<Arc<Proxy>, String> {
    let fixed = config.keep_fixed(&running.config);
    config.check_serving()?;
    if !fixed.is_empty() {
        tracing::warn!(settings = fixed.join(","), "these settings change only with a restart");
    }
    running.reloaded(config)
}

/// Says what each backend is. Nothing depends on the answers, since a backend may well start later.
fn report_backends(proxy: &Arc<Proxy>) {
    for backend in &proxy.backends {
        tokio::spawn(report_backend(proxy.clone(), backend.clone()));
    }
    if proxy.config.api == Api::Fixed(WireId::Completions) {
        tokio::spawn(warn_of_second_template(proxy.upstream().clone()));
    }
}

async fn report_backend(proxy: Arc<Proxy>, backend: Arc<Backend>) {
    let mut headers = backend.own_headers();
    headers.insert(USER_AGENT, HeaderValue::from_static("toolcall-proxy (starting)"));
    let (survey, url) = (backend.survey_of(backend.models(&headers, LIST_TIMEOUT).await), &backend.name);
    let (state, names, fix) = (survey.state.name(), survey.names(), survey.advice());
    match survey.state {
        State::Answering => {
            tracing::info!(models = models::listed(&names), state, "found a backend at {url}")
        }
        _ if survey.is_in_doubt() => {
            return tracing::info!(state, fix, "the backend at {url} {}", survey.predicate());
        }
        _ => return tracing::warn!(state, fix, "the backend at {url} {}", survey.predicate()),
    }
    for (model, nearest) in catalogue::unlisted(&proxy, &backend, &names) {
        tracing::warn!(model, nearest, "the backend at {url} does not list this model");
    }
}

async fn warn_of_second_template(backend: Arc<Backend>) {
    let is_ollama =
        match backend.client.fetch("/api/version", backend.own_headers(), None, Duration::from_secs(3)).await
        {
            Ok((status, body)) => status.is_success() && Json::new(&body).get("version").is_string(),
            Err(_) => backend.name.ends_with(":11434"),
        };
    if is_ollama {
        let fix = "set upstream.api to ollama-raw";
        tracing::warn!(fix, "Ollama's /v1/completions applies the model's template again, around our prompt");
    }
}
