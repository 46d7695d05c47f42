//! `launch`: runs an agent against a proxy that lives as long as it does.

mod agents;
mod child;
mod find;
mod home;
mod settings;

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use agents::{Agent, Target};
use tokio::process::Command;

use super::embedded::in_background;
use super::{logging, models, say};
use crate::config::{BackendConfig, Config, Upstream};
use crate::proxy::Proxy;

/// How the names of the temporary folder and of the log begin.
const TEMPORARY: &str = "toolcall-proxy-";

#[derive(clap::Args)]
#[command(
    after_help = "Here the proxy takes a free port, --upstream is by default the backend that is found on this \
                        machine, and ./config.toml is never read."
)]
pub struct Options {
    /// claude, codex, opencode, qwen, gemini or hermes. Any other program gets the usual variables.
    agent: Option<OsString>,
    /// The model to use [default: the backend's only or loaded one]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// A second model, for the agent's background work such as titles [default: the same]
    #[arg(long, value_name = "NAME")]
    small_model: Option<String>,
    /// The window to tell the agent of [default: the backend's, if it says]
    #[arg(long, value_name = "TOKENS", value_parser = crate::config::tokens)]
    window: Option<u64>,
    /// The agent's own arguments. Put -- before them if any starts with a dash.
    #[arg(value_name = "ARGS")]
    arguments: Vec<OsString>,
}

/// The settings that differ from a server's, before the user's are laid over them.
pub fn defaults() -> Config {
    Config {
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        upstream: BackendConfig::at(unset_upstream()),
        // A coding agent's prompt alone fills most of the usual limit.
        max_context: 65536,
        ..Config::default()
    }
}

/// No server has this port, so it stands for one that is to be found.
fn unset_upstream() -> Upstream {
    Upstream::local(0)
}

/// The window that the hungriest of the usual coding agents needs.
pub fn agent_prompt_tokens() -> Result<u64, String> {
    Ok(Agent::of(Path::new("claude"))?.prompt_tokens)
}

pub async fn run(mut config: Config, options: Options) -> Result<ExitCode, String> {
    let name = options
        .agent
        .ok_or("name an agent (claude, codex, opencode, qwen, gemini or hermes), or a command after --")?;
    let agent = Agent::of(Path::new(&name))?;
    let is_given = |flag: &&String| {
        options.arguments.iter().any(|word| word.to_string_lossy().split('=').next() == Some(flag))
    };
    if let Some(flag) = agent.reserved.iter().find(is_given) {
        return Err(format!(
            "{flag} could send {} past the proxy; name the model with launch's own --model, and put other \
             settings in the agent's own file",
            name.display()
        ));
    }
    let program = which::which(&name).map_err(|_| match &agent.install {
        Some(install) => format!("{} is not installed; get it with `{install}`", name.display()),
        None => format!("there is no program {} to run; check its name and PATH", name.display()),
    })?;

    (config.listen, config.access.drops_client_keys) = (defaults().listen, true);
    let small_model = options.small_model.as_deref();
    let (proxy, model) = set_up_proxy(config, small_model).await?;
    let (backend, sent) = (proxy.backend_for(&model), proxy.config.models.route(&model).sent);
    let profile = backend.probes.profile(sent.as_deref().unwrap_or(&model), &backend.own_headers()).await;
    let given = options.window.map(|tokens| models::Window { tokens, fix: "raise it, and --window".into() });
    let window = given.or_else(|| models::window(&proxy.config, &model, &profile));

    let no_file = |error| format!("cannot write to {}: {error}", std::env::temp_dir().display());
    let folder = private_folder().map_err(no_file)?;
    let (log, log_path) = tempfile::Builder::new()
        .prefix(TEMPORARY)
        .suffix(".log")
        .tempfile()
        .and_then(|file| Ok(file.keep()?))
        .map_err(no_file)?;
    let flushed = logging::start(proxy.config.log, log, proxy.dropped_log_lines());
    let url = in_background(proxy.clone())?.to_string();

    let key = proxy.config.access.api_keys.first().map_or("unused", |key| key.expose());
    let target = Target {
        url: &url,
        key,
        model: &model,
        small_model,
        window: window.as_ref().map(|window| window.tokens),
    };
    let mut command = Command::new(&program);
    let settings = agent.prepare(&mut command, &target, folder.path())?;
    command.args(&options.arguments).envs(without_web_proxy());

    if let Some(models::Window { tokens, fix }) =
        window.as_ref().filter(|window| window.tokens < agent.prompt_tokens)
    {
        let (name, needed) = (name.display(), agent.prompt_tokens);
        say(format!(
            "Warning: {name} needs a window of about {needed} tokens, and this one has {tokens}; {fix}."
        ));
    }
    if let (None, Some(assumption)) = (&window, &agent.without_window) {
        say(format!(
            "Warning: the backend does not say how large its window is, so {} will {assumption}; give it with --window.",
            name.display()
        ));
    }
    if let Some(path) = agent.system_settings() {
        say(format!(
            "Warning: launch must not hide {path}, so a provider in {}'s own settings may take it past the proxy.",
            name.display()
        ));
    }
    let size =
        window.map_or("window unknown".into(), |window| format!("window of up to {} tokens", window.tokens));
    say(format!("Backend: {} at {}", profile.server.name, backend.name));
    say(format!("Model:   {model} ({size})"));
    match small_model {
        Some(small) if agent.takes_small_model => {
            say(format!("Small:   {small} at {}", proxy.backend_for(small).name))
        }
        Some(_) => say(format!(
            "Warning: {} has no setting for a second model, so it will use only the first.",
            name.display()
        )),
        None => {}
    }
    say(format!("Status:  {url}/_proxy/"));
    say(format!("Log:     {}", log_path.display()));
    let started = SystemTime::now();
    let status = child::run(&mut command).await;
    if status.is_ok() && !proxy.shared.was_asked.load(Ordering::Relaxed) {
        say(format!(
            "Warning: no request from {} reached the proxy. If a model answered, it was not this one; look for \
             another provider in the agent's settings.",
            name.display()
        ));
    }
    if let Some(home) = &agent.home {
        match home.keep_saved(folder.path(), &settings, started) {
            Ok(lines) => lines.iter().for_each(say),
            Err(error) => {
                say(format!("Warning: {error}. What was saved is left in {}.", folder.keep().display()))
            }
        }
    }
    drop(flushed);
    if log_path.metadata().is_ok_and(|log| log.len() == 0) {
        _ = std::fs::remove_file(log_path);
    }
    status.map_err(|error| format!("cannot run {}: {error}", program.display()))
}

/// Finds the backend and the model, and makes a proxy that sends every request to that model or the small one.
async fn set_up_proxy(mut config: Config, small_model: Option<&str>) -> Result<(Arc<Proxy>, String), String> {
    if config.upstream.url.first == unset_upstream() {
        let has_others = config.backends().len() > 1;
        let usual = |error| if has_others { Ok(Config::default().upstream.url.first) } else { Err(error) };
        config.upstream.url = find::backend().await.or_else(usual)?.into();
    }
    let named = config.settings_for("").tools.model;
    config.models.all.model = None;
    let proxy = Proxy::new(config.clone())?;
    let surveys = models::surveys(&proxy).await;
    let model = match named {
        Some(name) => name.to_string(),
        None => find::model(&proxy, &surveys).await?,
    };
    [&*model]
        .into_iter()
        .chain(small_model)
        .try_for_each(|name| find::check_model(&proxy, &surveys, name))?;
    if let Some(small) = small_model {
        config.models.force_model(&[&agents::plain_name(&model)], &model);
        // Claude Code and Gemini CLI also ask for their vendors' small models by name.
        config.models.force_model(&[&agents::plain_name(small), "*haiku*", "gemini*flash*"], small);
    }
    config.models.force_model(&["*"], &model);
    Ok((proxy.reloaded(config)?, model))
}

/// An agent's settings may hold keys.
fn private_folder() -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(TEMPORARY).tempdir()
}

/// A web proxy that the user has set cannot reach our loopback port.
fn without_web_proxy() -> [(&'static str, String); 2] {
    let names = ["NO_PROXY", "no_proxy"];
    let given = names.into_iter().find_map(|name| std::env::var(name).ok().filter(|hosts| !hosts.is_empty()));
    let hosts = match given {
        Some(all) if all == "*" => all,
        Some(hosts) => hosts + ",127.0.0.1",
        None => "127.0.0.1".into(),
    };
    names.map(|name| (name, hosts.clone()))
}
