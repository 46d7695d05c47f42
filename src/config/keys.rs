//! Every key, and what it sets. The file, the environment and the flags all go through this table.

use tracing::Level;

use super::backend::Urls;
use super::entry::{self, TOOL_KEYS};
use super::table::{Setter, find, keys, unknown};
use super::value::{Input, nearest};
use super::{Config, PREFIX, address};
use crate::store::RedisUrl;
use crate::text_file;
use crate::turn::Api;
use crate::web::{self, Pick, Provider};
use crate::wire::WireId;

pub const APIS: [(&str, Api); 7] = [
    ("auto", Api::Auto),
    ("chat", Api::Auto),
    ("chat-only", Api::Fixed(WireId::Chat)),
    ("ollama", Api::Fixed(WireId::Ollama)),
    ("same", Api::Same),
    ("completions", Api::Fixed(WireId::Completions)),
    ("ollama-raw", Api::Fixed(WireId::Generate)),
];
const LEVELS: [(&str, Level); 4] =
    [("error", Level::ERROR), ("warn", Level::WARN), ("info", Level::INFO), ("debug", Level::DEBUG)];

// The least sizes that need no unit: for one message, for a call, and for what many requests share.
const BARE_MESSAGE: usize = 100;
const BARE_CALL: usize = 1 << 10;
const BARE_POOL: usize = 64 << 10;

static KEYS: &[(&str, Setter<Config>)] = keys! { |config, input|
    "listen": config.listen => address::listen(input.text()?)?,
    "threads": config.threads => input.count(1..=256)?,
    "upstream.url": config.upstream.url => Urls::parse(input)?,
    "upstream.api": config.api => input.choice(&APIS)?,
    "upstream.max_context": config.max_context => input.tokens()?,
    "upstream.model": config.models.all.model => input.name()?,
    "upstream.api_key": config.upstream.api_key => input.secret()?,
    "access.api_keys": config.access.api_keys => input.secrets()?,
    "access.allowed_hosts": config.access.allowed_hosts => input.lowercase_list(),
    "access.allowed_origins": config.access.allowed_origins => input.lowercase_list(),
    "access.allow_anonymous": config.access.allow_anonymous => input.switch()?,
    "access.show_turns": config.access.show_turns => input.switch()?,
    "limits.request_bytes": config.limits.request_bytes => input.bytes(BARE_MESSAGE)?,
    "limits.held_bytes": config.limits.held_bytes => input.bytes(BARE_CALL)?,
    "limits.frame_bytes": config.limits.frame_bytes => input.bytes(BARE_MESSAGE)?,
    "limits.reply_bytes": config.limits.reply_bytes => input.bytes(BARE_MESSAGE)?,
    "limits.memory_bytes": config.limits.memory_bytes => input.bytes(BARE_POOL)?,
    "limits.in_flight": config.limits.in_flight => input.count(1..=1_000_000)?,
    "limits.connections": config.limits.connections => input.count(1..=1_000_000)?,
    "limits.header_timeout": config.limits.header_timeout => input.duration()?,
    "limits.body_timeout": config.limits.body_timeout => input.duration()?,
    "limits.connect_timeout": config.limits.connect_timeout => input.duration()?,
    "limits.header_wait": config.limits.header_wait => input.duration_or_zero()?,
    "limits.silence_timeout": config.limits.silence_timeout => input.duration()?,
    "limits.write_timeout": config.limits.write_timeout => input.duration()?,
    "limits.shutdown_timeout": config.limits.shutdown_timeout => input.duration()?,
    "store.url": config.store.url => redis_url(input)?,
    "store.memory_bytes": config.store.memory_bytes => input.bytes_or_zero(BARE_POOL)?,
    "store.keep": config.store.keep => input.duration()?,
    "log.format": config.log.is_json => input.choice(&[("text", false), ("json", true)])?,
    "log.level": config.log.level => input.choice(&LEVELS)?,
    "log.content": config.log.content => input.switch()?,
};

static WEB_KEYS: &[(&str, Setter<web::Settings>)] = keys! { |web, input|
    "offer": web.is_always_offered => input.choice(&[("requested", false), ("always", true)])?,
    "provider": web.provider => Some(pick(input, false)?),
    "search": web.search => Some(pick(input, false)?),
    "extract": web.extract => Some(pick(input, true)?),
    "max_rounds": web.max_rounds => input.count(1..=20)?,
    "results": web.results => input.count(1..=20)?,
    "char_limit": web.char_limit => input.count(0..=1_000_000_000)?,
    "timeout": web.timeout => input.duration()?,
    "allow_hosts": web.allow_hosts => input.lowercase_list(),
    "store_dir": web.store_dir => input.path()?,
    "store_bytes": web.store_bytes => input.bytes(BARE_POOL)?,
    "xai_model": web.xai.model => input.text()?.to_owned(),
    "xai_allowed_domains": web.xai.allowed_domains => input.lowercase_list(),
    "xai_excluded_domains": web.xai.excluded_domains => input.lowercase_list(),
    "xai_timeout": web.xai.timeout => input.duration()?,
};

fn redis_url(input: &Input) -> Result<Option<RedisUrl>, String> {
    input.optional_text()?.map(|text| RedisUrl::parse(address::checked_url(text)?)).transpose()
}

fn pick(input: &Input, is_for_pages: bool) -> Result<Pick, String> {
    let named = web::PROVIDERS.iter().map(|provider| (provider.name, Pick::Named(provider)));
    let builtin = is_for_pages.then_some(("builtin", Pick::Builtin));
    input.choice(&[("auto", Pick::Auto)].into_iter().chain(builtin).chain(named).collect::<Vec<_>>())
}

pub fn all() -> Vec<String> {
    let provider_keys = |provider: &&Provider| {
        let key = provider.key_variable.map(|_| format!("web.{}_api_key", provider.name));
        [format!("web.{}_url", provider.name)].into_iter().chain(key)
    };
    let mut keys: Vec<_> = KEYS.iter().map(|(key, _)| (*key).to_owned()).collect();
    keys.extend(TOOL_KEYS.iter().map(|(key, _)| format!("tools.{key}")));
    keys.extend(WEB_KEYS.iter().map(|(key, _)| format!("web.{key}")));
    keys.extend(web::PROVIDERS.iter().flat_map(provider_keys));
    let files: Vec<_> = keys.iter().filter(|key| is_secret(key)).map(|key| format!("{key}_file")).collect();
    [keys, files].concat()
}

fn is_secret(key: &str) -> bool {
    key.ends_with("api_key") || key.ends_with("api_keys") || key == "store.url"
}

pub fn set(config: &mut Config, key: &str, input: &Input) -> Result<(), String> {
    if !all().iter().any(|known| known == key) {
        return Err(unknown(key, all()));
    }
    if let Some(secret) = key.strip_suffix("_file") {
        let lines = read_keys(input)?;
        if secret == "access.api_keys" {
            config.access.filed_keys = Input::Many(lines).secrets()?;
            return Ok(());
        }
        return set(config, secret, &Input::One(lines.join("\n")));
    }
    match (key.split_once('.'), find(KEYS, key)) {
        (_, Some(setter)) => setter(config, input),
        (Some(("tools", key)), _) => entry::set(&mut config.models.all, key, input),
        (other, _) => set_web(config.web.get_or_insert_default(), other.unwrap_or_default().1, input),
    }
}

/// A file's keys, one to a line, less its comments.
pub fn read_keys(file: &Input) -> Result<Vec<String>, String> {
    let path = &file.path()?.ok_or("name a file, or leave this key out")?;
    let text = text_file::read(path)?;
    let words = |line: &str| {
        line.split_whitespace().take_while(|word| !word.starts_with('#')).collect::<Vec<_>>().join(" ")
    };
    let keys: Vec<_> = text.lines().map(words).filter(|key| !key.is_empty()).collect();
    // A file with no client keys would open the proxy to everyone.
    if keys.is_empty() { Err(format!("{} is empty", path.display())) } else { Ok(keys) }
}

fn set_web(web: &mut web::Settings, key: &str, input: &Input) -> Result<(), String> {
    if let Some(setter) = find(WEB_KEYS, key) {
        return setter(web, input);
    }
    let (name, field) = key.split_once('_').unwrap_or_default();
    let account = web.accounts.entry(name.to_owned()).or_default();
    match field {
        "url" => account.url = Some(web::base_url(address::checked_url(input.text()?)?)?),
        _ => account.key = input.secret()?,
    }
    Ok(())
}

/// The key that an environment variable sets, if it is one of ours.
pub fn for_variable(name: &str, value: &str) -> Result<Option<String>, String> {
    // Kubernetes makes such variables for a Service that has this program's name.
    let is_foreign = |rest: &str| {
        rest == "CONFIG" || rest.contains("SERVICE_") || rest.contains("_TCP") || value.starts_with("tcp://")
    };
    let Some(rest) = name.strip_prefix(PREFIX).filter(|rest| !is_foreign(rest)) else { return Ok(None) };
    let spelling = |key: &String| key.replace('.', "_").to_uppercase();
    all().into_iter().find(|key| spelling(key) == rest).map(Some).ok_or_else(|| {
        let rest = if matches!(rest, "PORT" | "HOST") { "LISTEN" } else { rest };
        let names: Vec<_> = all().iter().map(spelling).collect();
        let longer = names.iter().find(|known| known.starts_with(rest) || known.ends_with(rest)).cloned();
        format!(
            "{name}: no such setting; the nearest is {PREFIX}{}",
            longer.or(nearest(rest, names)).unwrap_or_default()
        )
    })
}
