//! Turns an agent's row in `agents.toml` into the command that runs it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;

use super::home::Home;
use super::settings::merge;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// The command that installs it.
    pub install: Option<String>,
    pub prompt_tokens: u64,
    pub takes_small_model: bool,
    /// What it does if it is told of no window.
    pub without_window: Option<String>,
    /// They go before the user's own, in groups that are kept or left out whole.
    arguments: Vec<Vec<String>>,
    pub reserved: Vec<String>,
    variables: BTreeMap<String, String>,
    settings: Value,
    file: Option<String>,
    pub home: Option<Home>,
    dotenv: Option<String>,
    system_settings: Vec<String>,
}

/// What the agent is to use.
pub struct Target<'a> {
    pub url: &'a str,
    pub key: &'a str,
    pub model: &'a str,
    pub small_model: Option<&'a str>,
    pub window: Option<u64>,
}

/// The values of the placeholders. One that is `None` takes its entry with it.
struct Values(Vec<(&'static str, Option<String>)>);

pub fn all() -> Result<BTreeMap<String, Agent>, String> {
    toml::from_str(include_str!("agents.toml"))
        .map_err(|error| format!("the table of agents is broken: {error}"))
}

impl Agent {
    /// The row for a program, which may be given as a path.
    pub fn of(program: &Path) -> Result<Self, String> {
        let mut agents = all()?;
        let mut other = agents.remove("other").unwrap_or_default();
        let is_script = program.extension().is_some_and(|end| !["exe", "cmd"].iter().any(|own| end == *own));
        let name = program.file_stem().filter(|_| !is_script).unwrap_or_default().to_string_lossy();
        let Some(mut agent) = agents.remove(&*name) else { return Ok(other) };
        other.variables.append(&mut agent.variables);
        Ok(Self { variables: other.variables, ..agent })
    }

    /// An administrator's settings, which ours would hide.
    pub fn system_settings(&self) -> Option<&String> {
        self.system_settings.iter().find(|path| Path::new(path).exists())
    }

    /// Sets up `command`, and writes the agent's settings into `folder`. Returns those.
    pub fn prepare(&self, command: &mut Command, target: &Target, folder: &Path) -> Result<Value, String> {
        let mut values = Values::of(target);
        // The user may have settings of their own in the variable that ours go in.
        let carrier = self.variables.iter().find(|(_, value)| *value == "{settings}");
        let theirs = carrier.and_then(|(name, _)| serde_json::from_str(&std::env::var(name).ok()?).ok());
        let mut settings = theirs.unwrap_or_default();
        let mut file = folder.join(self.file.as_deref().unwrap_or("settings.json"));
        if let Some(home) = &self.home {
            settings = home.users_settings()?;
            file = home
                .link_into(folder)
                .map_err(|error| format!("cannot link the agent's own files: {error}"))?;
            command.env(&home.variable, folder);
        }
        merge(&mut settings, values.fill_json(&self.settings).unwrap_or_default());
        write(&file, &settings.to_string())?;
        if let Some(dotenv) = self.dotenv.as_ref().and_then(|template| values.fill(template)) {
            write(&folder.join(".env"), &dotenv)?;
        }
        let hides_nothing = self.system_settings().is_none();
        let path = |path: &Path| hides_nothing.then(|| path.to_string_lossy().into_owned());
        values.0.extend([
            ("{settings}", Some(settings.to_string())),
            ("{file}", path(&file)),
            ("{folder}", path(folder)),
        ]);

        for group in &self.arguments {
            let filled: Option<Vec<_>> = group.iter().map(|argument| values.fill(argument)).collect();
            command.args(filled.unwrap_or_default());
        }
        for (name, value) in &self.variables {
            match values.fill(value) {
                Some(value) if value.is_empty() => command.env_remove(name),
                Some(value) => command.env(name, value),
                None => command,
            };
        }
        Ok(settings)
    }
}

fn write(file: &Path, text: &str) -> Result<(), String> {
    std::fs::write(file, text).map_err(|error| format!("cannot write {}: {error}", file.display()))
}

/// Agents expand `$NAME` and `{file:…}` in their settings. The proxy sends the real name whatever they say.
pub fn plain_name(model: &str) -> String {
    model.replace(|c: char| !c.is_alphanumeric() && !"._-:/@+".contains(c), "_")
}

impl Values {
    fn of(target: &Target) -> Self {
        Self(vec![
            ("{url}", Some(target.url.into())),
            ("{key}", Some(target.key.into())),
            ("{model}", Some(plain_name(target.model))),
            ("{small_model}", Some(plain_name(target.small_model.unwrap_or(target.model)))),
            ("{window}", target.window.map(|tokens| tokens.to_string())),
            ("{output}", target.window.map(|tokens| (tokens / 8).clamp(1024, 32_000).to_string())),
            // Compacting at three quarters of the window leaves room for the summary.
            (
                "{share_of_1m}",
                target.window.map(|tokens| (tokens as f64 * 0.75 / 1_048_576.0).min(0.5).to_string()),
            ),
        ])
    }

    /// What is filled in is not searched for placeholders again.
    fn fill(&self, mut template: &str) -> Option<String> {
        let mut filled = String::new();
        while let Some(first) = template.chars().next() {
            match self.0.iter().find(|(name, _)| template.starts_with(name)) {
                Some((name, value)) => {
                    filled.push_str(value.as_ref()?);
                    template = &template[name.len()..];
                }
                None => {
                    filled.push(first);
                    template = &template[first.len_utf8()..];
                }
            }
        }
        Some(filled)
    }

    fn fill_json(&self, template: &Value) -> Option<Value> {
        match template {
            Value::String(text) => match text.strip_prefix('#') {
                Some(number) => self.fill(number)?.parse().ok().map(Value::Number),
                None => self.fill(text).map(Value::from),
            },
            Value::Object(members) => {
                let member = |(key, value): (&String, _)| Some((self.fill(key)?, self.fill_json(value)?));
                let mut filled = serde_json::Map::new();
                for (key, value) in members.iter().filter_map(member) {
                    // Where the small model is the main one, their entries have the same key.
                    match (filled.get_mut(&key), value) {
                        (Some(Value::Object(same)), Value::Object(more)) => same.extend(more),
                        (_, value) => drop(filled.insert(key, value)),
                    }
                }
                (!filled.is_empty()).then_some(filled.into())
            }
            Value::Array(items) => Some(items.iter().filter_map(|item| self.fill_json(item)).collect()),
            other => Some(other.clone()),
        }
    }
}
