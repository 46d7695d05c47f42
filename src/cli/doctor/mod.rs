//! `doctor`: asks for one call directly and one through the proxy, and says what it saw.

mod own_proxy;
mod trial;
mod verdict;
mod wires;

use std::process::ExitCode;
use std::sync::Arc;

use http::HeaderMap;
use own_proxy::OwnProxy;
use serde::Serialize;
use trial::Trial;
use verdict::{Evidence, Verdict};
use wires::WireTrial;

use super::models::{self, QUICK};
use super::{launch, print};
use crate::config::Config;
use crate::json::object;
use crate::proxy::{self, Backend, Proxy, Survey};
use crate::turn::Mode;
use crate::web::{Domains, Web};
use crate::wire::CLIENT_WIRES;

#[derive(clap::Args)]
pub struct Options {
    /// The model to try [default: upstream.model, or the backend's first]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Findings {
    ok: bool,
    upstream: String,
    backends: Vec<BackendCheck>,
    backend: &'static str,
    models: Vec<String>,
    model: String,
    direct: Trial,
    proxied: Trial,
    verdict: Verdict,
    summary: String,
    remedy: String,
    advice: Vec<String>,
    web: Option<WebCheck>,
    wires: Vec<WireTrial>,
    window: Option<WindowCheck>,
}

#[derive(Serialize)]
struct BackendCheck {
    url: String,
    state: &'static str,
    summary: String,
    models: Vec<String>,
}

impl BackendCheck {
    fn new((backend, survey): (&Arc<Backend>, &Survey)) -> Self {
        Self {
            url: backend.name.to_string(),
            state: survey.state.name(),
            summary: survey.sentence(),
            models: survey.names(),
        }
    }
}

#[derive(Serialize)]
struct WindowCheck {
    tokens: u64,
    /// What a coding agent needs.
    agent_tokens: u64,
    fix: Option<String>,
}

#[derive(Serialize)]
struct WebCheck {
    search: &'static str,
    extract: &'static str,
    results: Option<usize>,
    error: Option<String>,
}

pub async fn run(config: Config, options: Options) -> Result<ExitCode, String> {
    let findings = examine(config, options.model).await;
    match &findings {
        Ok(findings) if options.json => {
            print(serde_json::to_string_pretty(findings).map_err(|error| error.to_string())?)
        }
        Ok(findings) => describe(findings),
        Err(error) if options.json => print(object! { "ok": false, "error": &**error }),
        Err(_) => {}
    }
    Ok(if findings?.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn examine(mut config: Config, model: Option<String>) -> Result<Findings, String> {
    let proxy = Proxy::new(config.clone())?;
    let health = proxy.upstream().client.fetch("/_proxy/health", HeaderMap::new(), None, QUICK).await;
    if health.is_ok_and(|(_, body)| body == proxy::HEALTHY) {
        return Err(format!(
            "{} is a toolcall-proxy; give --upstream the backend's own URL",
            config.upstream.url
        ));
    }
    let surveys = models::surveys(&proxy).await;
    let listed = models::names(&proxy, &surveys)?;
    let no_model = match listed {
        Some(_) => "the backend lists no models; pull or load one, or name it with --model".to_owned(),
        None => format!("the backend at {} {}, or pass --model", config.upstream.url, surveys[0].sentence()),
    };
    let models = listed.unwrap_or_default();
    let first = || models.iter().find(|name| models::is_for_chat(name)).cloned();
    let set = || config.settings_for("").tools.model.as_deref().map(str::to_owned);
    let model = model.or_else(set).or_else(first).ok_or(no_model)?;

    config.models.force_model(&["*"], &model);
    let proxy = proxy.reloaded(config.clone())?;
    models::check_model(&proxy, &surveys, &model)?;
    let (target, sent) = (proxy.backend_for(&model), config.models.route(&model).sent);
    let (headers, model) = (target.own_headers(), sent.as_deref().unwrap_or(&model).to_owned());
    let backend = target.probes.profile(&model, &headers).await;
    let direct = Trial::run(&target.client, &headers, &model, "directly").await;
    let own = OwnProxy::start(config.clone())?;
    let proxied = Trial::run(&own.client, &own.headers, &model, "through the proxy").await;
    let mut wires = Vec::new();
    // Where the plainest call fails, the others would only fail slowly.
    for wire in if proxied.calls.is_empty() { &[] } else { CLIENT_WIRES } {
        wires.push(WireTrial::run(&own, *wire, &model).await);
    }
    let mut evidence = Evidence {
        backend: &backend,
        direct: &direct,
        proxied: &proxied,
        mode: config.settings_for(&model).tools.mode,
        counts_tools: None,
        prompt_mode_works: false,
        details: Default::default(),
    };
    if direct.is_plain_answer() {
        evidence.counts_tools = direct.counts_tools(&target.client, &headers, &model).await;
    }
    if proxied.calls.is_empty()
        && evidence.mode != Mode::Prompt
        && (direct.error.is_none() || direct.is_refusal)
    {
        let mut config = config.clone();
        config.models.force_mode(Mode::Prompt);
        let own = OwnProxy::start(config)?;
        evidence.prompt_mode_works =
            !Trial::run(&own.client, &own.headers, &model, "in prompt mode").await.calls.is_empty();
    }
    evidence.details = verdict::details(&proxy, &headers, &model, &backend).await;
    let (verdict, summary) = evidence.verdict();
    let (remedy, mut advice) = (evidence.remedy(verdict), evidence.advice());
    let failed_wires = wires.iter().filter(|trial| trial.error.is_some()).count();
    if failed_wires > 0 {
        advice.push(format!("Read the backend's own log: a streamed loop, which agents need, failed on {failed_wires} of the wires."));
    }
    let web = match &proxy.web {
        Some(web) => Some(check_web(web).await),
        None => None,
    };
    let agent_tokens = launch::agent_prompt_tokens()?;
    let window = models::window(&config, &model, &target.probes.profile(&model, &headers).await);
    let window = window.map(|models::Window { tokens, fix }| WindowCheck {
        tokens,
        agent_tokens,
        fix: (tokens < agent_tokens).then_some(fix),
    });
    let backend = backend.server.name;
    let ok = !proxied.calls.is_empty()
        && failed_wires < CLIENT_WIRES.len()
        && web.as_ref().is_none_or(|web| web.error.is_none());
    Ok(Findings {
        ok,
        upstream: target.name.to_string(),
        backends: proxy.backends.iter().zip(&surveys).map(BackendCheck::new).collect(),
        backend,
        models,
        model,
        direct,
        proxied,
        verdict,
        summary,
        remedy,
        advice,
        web,
        wires,
        window,
    })
}

async fn check_web(web: &Web) -> WebCheck {
    let found = web.search("weather in Lisbon", None, &Domains::default()).await;
    let error =
        found.as_ref().err().map(|error| format!("{error}; {}", error.fix.as_deref().unwrap_or_default()));
    WebCheck {
        search: web.search_provider(),
        extract: web.extract_provider(),
        results: found.ok().map(|hits| hits.len()),
        error,
    }
}

fn describe(findings: &Findings) {
    let Findings { upstream, backend, models, model, summary, remedy, .. } = findings;
    let mut lines = vec![
        format!("Backend:  {backend} at {upstream}"),
        format!("Models:   {}", models::listed(models)),
        format!("Model:    {model}"),
        String::new(),
        format!("Directly:           {}", findings.direct),
        format!(
            "  The raw reply:    {}",
            &findings.direct.raw[..findings.direct.raw.floor_char_boundary(1000)]
        ),
        format!("Through the proxy:  {}", findings.proxied),
    ];
    let others = findings.backends.iter().filter(|other| other.url != *upstream);
    lines.splice(1..1, others.map(|BackendCheck { url, summary, .. }| format!("Also:     {url} {summary}")));
    lines.extend(findings.wires.iter().map(|trial| format!("  {trial}")));
    lines.extend([String::new(), format!("Verdict:  {summary}"), format!("Proxy:    {remedy}")]);
    lines.push(match &findings.window {
        None => "Window:   The backend does not say how large it is.".into(),
        Some(WindowCheck { tokens, agent_tokens, fix }) => {
            let verdict = fix.as_ref().map_or("so it fits".into(), |fix| format!("so {fix}"));
            format!("Window:   Up to {tokens} tokens. A coding agent needs about {agent_tokens}, {verdict}.")
        }
    });
    lines.extend(findings.advice.iter().map(|advice| format!("Try:      {advice}")));
    lines.extend(findings.web.iter().map(|WebCheck { search, extract, results, error }| {
        let outcome =
            error.clone().unwrap_or_else(|| format!("a test search gave {} results", results.unwrap_or(0)));
        format!("Web:      search by {search}, pages by {extract}; {outcome}")
    }));
    // A backend's words must not steer the terminal.
    lines.iter().for_each(|line| print(line.replace(char::is_control, " ")));
}
