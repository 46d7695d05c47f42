//! The command line.

mod demo;
mod doctor;
mod embedded;
mod health;
mod launch;
mod logging;
mod models;
mod parse;
mod serve;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::{Config, Flag};

/// Turns tool calls that a model writes as text into real, structured calls.
///
/// With no command, it serves: point your client's base URL at it instead of at the backend.
/// Every setting is also a key in config.toml and a TOOLCALL_PROXY_* variable.
#[derive(Parser)]
#[command(name = "toolcall-proxy", version)]
struct Cli {
    #[command(flatten)]
    settings: Settings,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
struct Settings {
    /// Address or port to listen on [default: 127.0.0.1:11435]
    #[arg(long, global = true, value_name = "ADDR")]
    listen: Option<String>,
    /// The backend's URL [default: http://127.0.0.1:11434]
    #[arg(long, global = true, value_name = "URL")]
    upstream: Option<String>,
    /// Settings file [default: ./config.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The model to ask the backend for, whatever a request names
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// How tools reach the model: auto, native or prompt [default: auto]
    #[arg(long, global = true)]
    mode: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Run an agent against your local model, through a proxy of its own
    Launch(launch::Options),
    /// Show what the proxy does, against a built-in scripted backend
    Demo {
        /// Stay up afterwards, for your own client
        #[arg(long)]
        serve: bool,
    },
    /// Print, as JSON, what the proxy would make of a model's reply
    Parse(parse::Options),
    /// Find out whether a model's tool calls come through, and if not, why
    Doctor(doctor::Options),
    /// Exit with 0 if the proxy at the listen address is up
    Health {
        /// Require its backend to be reachable too
        #[arg(long)]
        ready: bool,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the program. An error is one line on standard error, and the exit status 1.
pub fn run() -> ExitCode {
    match dispatch(Cli::parse()) {
        Ok(code) => code,
        Err(message) => {
            say(format!("toolcall-proxy: {message}"));
            ExitCode::FAILURE
        }
    }
}

fn dispatch(Cli { mut settings, command }: Cli) -> Result<ExitCode, String> {
    match command {
        Some(Command::Launch(mut options)) => {
            if settings.listen.is_some() {
                return Err("launch takes a free port of its own, so leave --listen out".into());
            }
            settings.model = options.model.take().or(settings.model);
            // It runs in other people's repositories, whose config.toml is not the user's.
            let config = launch::defaults().overlay(
                settings.config.as_deref(),
                None,
                &variables(),
                &settings.flags(),
            )?;
            return block_on(config, |config| launch::run(config, options));
        }
        None => block_on(settings.load()?, |config| serve::run(config, || settings.load()))?,
        Some(Command::Demo { serve }) => block_on(settings.load()?, |config| demo::run(config, serve))?,
        Some(Command::Parse(options)) => parse::run(&settings.load()?, &options)?,
        Some(Command::Doctor(options)) => {
            return block_on(settings.load()?, |config| doctor::run(config, options));
        }
        Some(Command::Health { ready }) => block_on(settings.load()?, |config| health::run(config, ready))?,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "toolcall-proxy", &mut script);
            print(String::from_utf8_lossy(&script));
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Settings {
    fn load(&self) -> Result<Config, String> {
        Config::load(self.config.as_deref(), &variables(), &self.flags())
    }

    fn flags(&self) -> Vec<Flag<'_>> {
        let flags = [
            ("--listen", "listen", &self.listen),
            ("--upstream", "upstream.url", &self.upstream),
            ("--model", "upstream.model", &self.model),
            ("--mode", "tools.mode", &self.mode),
        ];
        flags
            .into_iter()
            .filter_map(|(name, key, value)| Some(Flag { name, key, value: value.as_ref()? }))
            .collect()
    }
}

fn variables() -> Vec<(String, String)> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

fn block_on<T, F: Future<Output = Result<T, String>>>(
    config: Config,
    work: impl FnOnce(Config) -> F,
) -> Result<T, String> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    if config.threads > 1 {
        builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(config.threads);
    }
    let runtime = builder
        .enable_all()
        .max_blocking_threads(16)
        // The allocator keeps megabytes for each thread that has done large work, until that thread ends.
        .thread_keep_alive(Duration::from_millis(100))
        .build()
        .map_err(|error| format!("cannot start: {error}"))?;
    let outcome = runtime.block_on(work(config));
    runtime.shutdown_background();
    outcome
}

/// Prints a line. A reader that has gone, such as `head`, is no error.
fn print(text: impl std::fmt::Display) {
    _ = writeln!(std::io::stdout(), "{text}");
}

/// Tells the user something on standard error. A backend's words in it must not steer the terminal.
fn say(line: impl AsRef<str>) {
    _ = writeln!(std::io::stderr(), "{}", line.as_ref().replace(char::is_control, " "));
}
