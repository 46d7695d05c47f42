//! Reads a config file, keeping the line of every key for its errors.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::backend::{BackendConfig, Urls};
use super::entry::{self, Entry};
use super::models::Models;
use super::value::{BACKSLASHES, Input};
use super::{Config, fields, keys};
use crate::text_file;

/// A byte offset in the file, and what is wrong there.
type Fault = (usize, String);

pub fn read(path: &Path, config: &mut Config) -> Result<(), String> {
    let text = text_file::read(path)?;
    apply(&text, path.parent().unwrap_or(path), config).map_err(|(at, cause)| {
        let line = text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}:{line}: {cause}", path.display())
    })
}

/// `folder` is the file's own, for its relative paths.
pub fn apply(text: &str, folder: &Path, config: &mut Config) -> Result<(), Fault> {
    table(&parse(text)?, "", folder, config)
}

/// The `[[models]]` entries that are part of the program, and no others.
pub fn built_in_models() -> Models {
    let table = parse(include_str!("models.toml")).unwrap_or_default();
    let built_in =
        table.values().flat_map(|value| model_entries(value, Path::new("")).unwrap_or_default()).collect();
    Models { built_in, ..Models::default() }
}

fn parse(text: &str) -> Result<DeTable<'_>, Fault> {
    // The error's own text would quote the line, which may hold a secret.
    DeTable::parse(text).map(Spanned::into_inner).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        let line = text.get(..at).unwrap_or_default().rsplit('\n').next().unwrap_or_default();
        let is_key = |word: &&str| keys::all().iter().any(|key| key.rsplit('.').next() == Some(word));
        let key = line
            .split('=')
            .next()
            .map(str::trim)
            .filter(is_key)
            .map(|key| format!("{key}: "))
            .unwrap_or_default();
        let cause = error.message().replace('\n', "; ");
        if line.contains('"') && line.contains('\\') {
            return (at, format!("{key}{cause}; {BACKSLASHES}"));
        }
        (at, format!("{key}{cause}"))
    })
}

fn table(members: &DeTable, prefix: &str, folder: &Path, config: &mut Config) -> Result<(), Fault> {
    for (name, value) in members {
        let key = [prefix, &spelling(name.get_ref())].concat();
        let fault = |cause| (name.span().start, format!("{key}: {cause}"));
        match value.get_ref() {
            _ if key == "models" => config.models.entries = model_entries(value, folder)?,
            _ if key == "model" => {
                return Err(fault("no such key; the nearest are upstream.model and [[models]]".into()));
            }
            DeValue::Table(inner) => table(inner, &format!("{key}."), folder, config)?,
            path if key.ends_with("_file") => {
                let path = locate(input(path).map_err(fault)?, folder).map_err(fault)?;
                keys::set(config, &key, &path).map_err(fault)?;
            }
            other => keys::set(config, &key, &input(other).map_err(fault)?).map_err(fault)?,
        }
    }
    Ok(())
}

/// A relative path is in `folder`, unless it names a file in the working directory, as older configs expect.
fn locate(given: Input, folder: &Path) -> Result<Input, String> {
    match given.path()? {
        Some(path) if !path.exists() => Ok(Input::One(folder.join(path).to_string_lossy().into_owned())),
        _ => Ok(given),
    }
}

fn model_entries(value: &Spanned<DeValue>, folder: &Path) -> Result<Vec<Entry>, Fault> {
    match value.get_ref() {
        DeValue::Array(entries) => entries.iter().map(|entry| model_entry(entry, folder)).collect(),
        _ => Ok(vec![model_entry(value, folder)?]),
    }
}

fn model_entry(table: &Spanned<DeValue>, folder: &Path) -> Result<Entry, Fault> {
    let (mut entry, mut api_key) = (Entry::default(), None);
    for (name, value) in table.get_ref().as_table().into_iter().flatten() {
        let (key, at) = (spelling(name.get_ref()), name.span().start);
        let fault = |cause| (at, format!("models.{key}: {cause}"));
        if key == "set" {
            fields::set(&mut entry.patch, value.get_ref()).map_err(fault)?;
            continue;
        }
        let input = input(value.get_ref()).map_err(fault)?;
        match &*key {
            "match" => entry.patterns = input.lowercase_list(),
            "url" => {
                entry.backend =
                    Some(BackendConfig { url: Urls::parse(&input).map_err(fault)?, api_key: None })
            }
            "api" => entry.api = Some(input.choice(&keys::APIS).map_err(fault)?),
            "max_context" => entry.max_context = Some(input.tokens().map_err(fault)?),
            "api_key" => api_key = input.secret().map_err(fault)?.map(|key| (at, key)).or(api_key),
            "api_key_file" => {
                let lines = locate(input, folder).and_then(|file| keys::read_keys(&file)).map_err(fault)?;
                api_key = Input::One(lines.join("\n")).secret().map_err(fault)?.map(|key| (at, key));
            }
            "remove" => fields::remove(&mut entry.patch, &input.list()).map_err(fault)?,
            key => entry::set(&mut entry.overrides, key, &input).map_err(fault)?,
        }
    }
    if let Some((at, key)) = api_key {
        let lacks_url =
            "models.api_key: a key goes only to the backend that it is for, so this entry needs a `url`";
        entry.backend.as_mut().ok_or((at, lacks_url.into()))?.api_key = Some(key);
    }
    if entry.patterns.is_empty() {
        return Err((table.span().start, "models: each entry needs a `match`, such as \"qwen*\"".into()));
    }
    Ok(entry)
}

fn spelling(key: &str) -> String {
    key.to_lowercase().replace('-', "_")
}

fn input(value: &DeValue) -> Result<Input, String> {
    let text = |value: &DeValue| match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        DeValue::Boolean(switch) => Ok(switch.to_string()),
        other => Err(format!("this cannot be of type {}", other.type_str())),
    };
    match value {
        DeValue::Array(items) => {
            items.iter().map(|item| text(item.get_ref())).collect::<Result<_, _>>().map(Input::Many)
        }
        one => text(one).map(Input::One),
    }
}
