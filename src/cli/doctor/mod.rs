//! `doctor`: asks for one call directly and one through the proxy, and says what it saw.

mod trial;
mod verdict;

use std::process::ExitCode;

use http::HeaderMap;
use serde::Serialize;
use trial::{QUICK, Trial};
use verdict::{Evidence, Verdict};

use super::print;
use super::serve::{client_of, in_background};
use crate::config::{Access, Config};
use crate::json::{Json, object};
use crate::proxy::{self, Client, Proxy};
use crate::turn::Mode;
use crate::web::{Domains, Web};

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

async fn examine(config: Config, model: Option<String>) -> Result<Findings, String> {
    let proxy = Proxy::new(config.clone())?;
    let mut headers = HeaderMap::new();
    proxy.client.sign(&mut headers, "");
    if proxy
        .client
        .fetch("/_proxy/health", HeaderMap::new(), None, QUICK)
        .await
        .is_ok_and(|(_, body)| body == proxy::HEALTHY)
    {
        return Err(format!(
            "{} is a toolcall-proxy; give --upstream the backend's own URL",
            config.upstream
        ));
    }
    let listed = models(&proxy.client, &headers).await?;
    let no_model = match listed {
        Some(_) => "the backend lists no models; pull or load one, or name it with --model".to_owned(),
        None => format!(
            "{} has no list of models; check that it is the backend's base URL, or pass --model",
            config.upstream
        ),
    };
    let models = listed.unwrap_or_default();
    let first = || models.iter().find(|name| !name.contains("embed")).cloned();
    let set = || config.policy("").tools.model.as_deref().map(str::to_owned);
    let model = model.or_else(set).or_else(first).ok_or(no_model)?;
    let backend = proxy.probes.profile(&model, &headers).await;

    let direct = Trial::run(&proxy.client, &headers, &model, "directly").await;
    let proxied = through(config.clone(), &model, "through the proxy").await?;
    let mut evidence = Evidence {
        backend: &backend,
        direct: &direct,
        proxied: &proxied,
        mode: config.policy(&model).tools.mode,
        counts_tools: None,
        prompt_mode_works: false,
        details: Default::default(),
    };
    if direct.is_plain_answer() {
        evidence.counts_tools = direct.counts_tools(&proxy.client, &headers, &model).await;
    }
    if proxied.calls.is_empty()
        && evidence.mode != Mode::Prompt
        && (direct.error.is_none() || direct.is_refusal)
    {
        let mut config = config.clone();
        config.models.force_mode(Mode::Prompt);
        evidence.prompt_mode_works = !through(config, &model, "in prompt mode").await?.calls.is_empty();
    }
    evidence.details = verdict::details(&proxy, &headers, &model, &backend).await;
    let (verdict, summary) = evidence.verdict();
    let (remedy, advice) = (evidence.remedy(verdict), evidence.advice());
    let web = match &proxy.web {
        Some(web) => Some(check_web(web).await),
        None => None,
    };
    let backend = backend.server.name;
    let ok = !proxied.calls.is_empty() && web.as_ref().is_none_or(|web| web.error.is_none());
    Ok(Findings {
        ok,
        upstream: config.upstream.to_string(),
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
    })
}

async fn models(client: &Client, headers: &HeaderMap) -> Result<Option<Vec<String>>, String> {
    for (route, list, name) in [("/v1/models", "data", "id"), ("/api/tags", "models", "name")] {
        let (status, body) =
            client.fetch(route, headers.clone(), None, QUICK).await.map_err(|error| error.message)?;
        match status.as_u16() {
            200 if Json::new(&body).is_object() => {
                return Ok(Some(
                    Json::new(&body).get(list).items().map(|model| model.get(name).text().into()).collect(),
                ));
            }
            401 | 403 => return Err(format!("the backend answered {status}; set upstream.api_key")),
            503 => return Err("the backend is still loading; try again in a moment".into()),
            _ => {}
        }
    }
    Ok(None)
}

/// Asks through a proxy of our own, with these settings.
async fn through(mut config: Config, model: &str, label: &str) -> Result<Trial, String> {
    config.models.force_model(model);
    let key = crate::secret::Secret::new(&[proxy::fresh_id(), proxy::fresh_id()].concat())?;
    let headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, key.header("Bearer "))]);
    // It spends the user's key, so for its short life it has a key of its own.
    let mut access = Access::default();
    access.api_keys.push(key);
    let proxy = Proxy::new(Config { access, web: None, ..config })?;
    Ok(Trial::run(&client_of(in_background(proxy::router(proxy))?)?, &headers, model, label).await)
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
    let others = models.len().saturating_sub(8);
    let more = if others > 0 { format!(" and {others} more") } else { String::new() };
    let mut lines = vec![
        format!("Backend:  {backend} at {upstream}"),
        format!("Models:   {}{more}", models[..models.len() - others].join(", ")),
        format!("Model:    {model}"),
        String::new(),
        format!("Directly:           {}", findings.direct),
        format!(
            "  The raw reply:    {}",
            &findings.direct.raw[..findings.direct.raw.floor_char_boundary(1000)]
        ),
        format!("Through the proxy:  {}", findings.proxied),
        String::new(),
        format!("Verdict:  {summary}"),
        format!("Proxy:    {remedy}"),
    ];
    lines.extend(findings.advice.iter().map(|advice| format!("Try:      {advice}")));
    lines.extend(findings.web.iter().map(|WebCheck { search, extract, results, error }| {
        let outcome =
            error.clone().unwrap_or_else(|| format!("a test search gave {} results", results.unwrap_or(0)));
        format!("Web:      search by {search}, pages by {extract}; {outcome}")
    }));
    // A backend's words must not steer the terminal.
    lines.iter().for_each(|line| print(line.replace(char::is_control, " ")));
}
