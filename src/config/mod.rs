//! Settings. Flags beat the environment, which beats the file, which beats the defaults.

mod address;
mod backend;
mod entry;
mod fields;
mod file;
mod keys;
mod models;
mod placeholder;
mod table;
mod value;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

pub use address::Upstream;
pub use backend::{BackendConfig, Urls};
use models::Models;
use value::Input;
pub use value::nearest;

use crate::secret::Secret;
use crate::turn::{Api, Settings, WebSettings};
use crate::{store, web};

const PREFIX: &str = "TOOLCALL_PROXY_";
const DEFAULT_FILE: &str = "config.toml";

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub listen: SocketAddr,
    pub threads: usize,
    pub upstream: BackendConfig,
    /// These two are under `[upstream]`, and an entry of `[[models]]` may have its own.
    pub api: Api,
    pub max_context: usize,
    pub models: Models,
    pub access: Access,
    pub limits: Limits,
    pub log: Log,
    pub store: store::Settings,
    /// `None` until one of its keys is set.
    pub web: Option<web::Settings>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub api_keys: Vec<Secret>,
    /// From `api_keys_file`. They join the others once every layer is read.
    filed_keys: Vec<Secret>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub allow_anonymous: bool,
    /// The status page shows turns to other machines, though there are no keys.
    pub show_turns: bool,
    /// A client's own credentials never reach the backend. No key sets this: `launch` does.
    pub drops_client_keys: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub request_bytes: usize,
    pub held_bytes: usize,
    pub frame_bytes: usize,
    pub reply_bytes: usize,
    pub memory_bytes: usize,
    pub in_flight: usize,
    pub connections: usize,
    /// How long a client may take over its request's headers.
    pub header_timeout: Duration,
    pub body_timeout: Duration,
    pub connect_timeout: Duration,
    /// `None` waits for the backend's headers however long they take.
    pub header_wait: Option<Duration>,
    pub silence_timeout: Duration,
    pub write_timeout: Duration,
    pub shutdown_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Log {
    pub is_json: bool,
    pub level: tracing::Level,
    pub content: bool,
}

impl Default for Config {
    /// `config.toml` says why each default is what it is.
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, address::DEFAULT_PORT).into(),
            threads: 1,
            upstream: BackendConfig::at(Upstream::local(11434)),
            api: Api::Auto,
            max_context: 32768,
            models: file::built_in_models(),
            access: Access::default(),
            limits: Limits {
                request_bytes: 64 << 20,
                held_bytes: 8 << 20,
                frame_bytes: 16 << 20,
                reply_bytes: 64 << 20,
                memory_bytes: 256 << 20,
                in_flight: 4096,
                connections: 8192,
                header_timeout: Duration::from_secs(75),
                body_timeout: Duration::from_secs(60),
                connect_timeout: Duration::from_secs(10),
                header_wait: Some(Duration::from_secs(10)),
                silence_timeout: Duration::from_secs(2 * 3600),
                write_timeout: Duration::from_secs(600),
                shutdown_timeout: Duration::from_secs(25),
            },
            log: Log { is_json: false, level: tracing::Level::INFO, content: false },
            store: store::Settings::default(),
            web: None,
        }
    }
}

/// A setting given on the command line.
pub struct Flag<'a> {
    pub name: &'static str,
    pub key: &'static str,
    pub value: &'a str,
}

impl Config {
    /// Reads every layer. An error is one line that names the place, the key and the cause.
    pub fn load(file: Option<&Path>, variables: &[(String, String)], flags: &[Flag]) -> Result<Self, String> {
        Self::default().overlay(file, Some(Path::new(DEFAULT_FILE)), variables, flags)
    }

    /// Lays the user's settings over these. The `usual_file` is read if it exists and no other is named.
    pub fn overlay(
        self,
        file: Option<&Path>,
        usual_file: Option<&Path>,
        variables: &[(String, String)],
        flags: &[Flag],
    ) -> Result<Self, String> {
        let variable = |name: &str| variables.iter().find(|(known, value)| known == name && !is_unset(value));
        let mut config = self;
        let named = file.or_else(|| variable("TOOLCALL_PROXY_CONFIG").map(|(_, path)| Path::new(path)));
        if let Some(path) = named.or_else(|| usual_file.filter(|path| path.is_file())) {
            file::read(&value::expand_home(path), &mut config)?;
        }
        for (name, value) in variables.iter().filter(|(_, value)| !is_unset(value)) {
            if let Some(key) = keys::for_variable(name, value)? {
                keys::set(&mut config, &key, &Input::variable(value))
                    .map_err(|cause| format!("{name}: {cause}"))?;
            }
        }
        for Flag { name, key, value } in flags {
            keys::set(&mut config, key, &Input::variable(value))
                .map_err(|cause| format!("{name}: {cause}"))?;
        }
        config.access.api_keys.append(&mut config.access.filed_keys);
        if let Some(web) = &mut config.web {
            web.detect(|name| variable(name).map(|(_, value)| value.trim().to_owned()))?;
            // Those from the providers' own variables have not been through our keys.
            for provider in web::PROVIDERS {
                let key = web.accounts.get(provider.name).and_then(|account| account.key.as_ref());
                if let (Some(name), Some(key)) = (provider.key_variable, key) {
                    placeholder::refuse(key.expose()).map_err(|cause| format!("{name}: {cause}"))?;
                }
            }
        }
        Ok(config)
    }

    /// Takes from the `running` settings those that cannot change without a restart, and names any that differed.
    pub fn keep_fixed(&mut self, running: &Self) -> Vec<&'static str> {
        let mut differing = Vec::new();
        macro_rules! keep {
            ($($key:literal: $($field:ident).+,)*) => {$(
                if self.$($field).+ != running.$($field).+ {
                    self.$($field).+.clone_from(&running.$($field).+);
                    differing.push($key);
                }
            )*};
        }
        keep! {
            "listen": listen,
            "threads": threads,
            "store": store,
            "limits.memory_bytes": limits.memory_bytes,
            "limits.in_flight": limits.in_flight,
            "limits.connections": limits.connections,
            "limits.header_timeout": limits.header_timeout,
            "limits.write_timeout": limits.write_timeout,
            "limits.shutdown_timeout": limits.shutdown_timeout,
            "log.format": log.is_json,
            "log.level": log.level,
        }
        differing
    }

    /// Refuses the combinations that would make serving unsafe or endless.
    pub fn check_serving(&self) -> Result<(), String> {
        let mut urls = self.backends().into_iter().flat_map(|backend| backend.url.iter());
        if let Some(url) = urls.find(|url| url.is_at(self.listen)) {
            let key =
                if self.upstream.url.iter().any(|own| own == url) { "upstream.url" } else { "models.url" };
            return Err(format!(
                "{key} ({url}) is this proxy's own address; point it at the backend, or change listen"
            ));
        }
        let is_open = !self.listen.ip().is_loopback() && self.access.api_keys.is_empty();
        if is_open && self.spends_own_key() && !self.access.allow_anonymous {
            return Err(format!(
                "anyone who can reach {} could spend this proxy's own keys; set access.api_keys, or set \
                 access.allow_anonymous = true if that is meant",
                self.listen
            ));
        }
        Ok(())
    }

    /// Every backend once, with `upstream` first.
    pub fn backends(&self) -> Vec<&BackendConfig> {
        let mut backends = vec![&self.upstream];
        for backend in self.models.entries.iter().filter_map(|entry| entry.backend.as_ref()) {
            let backend = self.own_or_upstream(Some(backend));
            if !backends.contains(&backend) {
                backends.push(backend);
            }
        }
        backends
    }

    /// The backend for the model that a client names.
    pub fn backend_for<'a>(&'a self, model: &'a str) -> &'a BackendConfig {
        self.own_or_upstream(self.models.route(model).backend)
    }

    /// An entry that only repeats the upstream's URL means the upstream.
    pub fn own_or_upstream<'a>(&'a self, own: Option<&'a BackendConfig>) -> &'a BackendConfig {
        own.filter(|own| own.url != self.upstream.url || own.api_key.is_some()).unwrap_or(&self.upstream)
    }

    pub fn spends_own_key(&self) -> bool {
        self.backends().iter().any(|backend| backend.secrets().next().is_some())
            || self.web.as_ref().is_some_and(web::Settings::spends_key)
    }

    pub fn settings_for(&self, model: &str) -> Settings {
        let route = self.models.route(model);
        let (backend, mut tools) = (self.own_or_upstream(route.backend), route.tool_settings());
        let usual_api = if backend.url == self.upstream.url { self.api } else { Api::Auto };
        tools.options.held_bytes = self.limits.held_bytes;
        let web = self
            .web
            .as_ref()
            .map(|web| WebSettings { is_always_offered: web.is_always_offered, max_rounds: web.max_rounds });
        Settings {
            tools,
            web,
            api: route.api().unwrap_or(usual_api),
            overrides: route.field_overrides(),
            max_context: route.max_context().unwrap_or(self.max_context) as u64,
            is_local: backend.url.iter().all(Upstream::is_local),
            keeps_content: self.log.content,
            frame_bytes: self.limits.frame_bytes,
            reply_bytes: self.limits.reply_bytes,
        }
    }
}

/// Reads a flag's number of tokens as `upstream.max_context` is read.
pub fn tokens(text: &str) -> Result<u64, String> {
    Input::variable(text).tokens().map(|tokens| tokens as u64)
}

fn is_unset(value: &str) -> bool {
    Input::variable(value).text().is_ok_and(str::is_empty)
}

#[cfg(test)]
mod tests;
