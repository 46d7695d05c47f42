//! One entry of `[[models]]`, and the settings in it that `[tools]` has too.

use std::sync::Arc;

use super::backend::BackendConfig;
use super::fields::Patch;
use super::table::{Setter, find, keys, unknown};
use super::value::Input;
use crate::backend::is_same_model;
use crate::extract::{Split, UnknownNames, Untagged};
use crate::turn::{Api, Mode, Retries, ToolBudget, ToolSettings, WithoutTools};
use crate::wildcard;

const OWN_KEYS: [&str; 9] =
    ["match", "model", "url", "api", "api_key", "api_key_file", "max_context", "set", "remove"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub patterns: Vec<String>,
    pub overrides: Overrides,
    pub backend: Option<BackendConfig>,
    pub api: Option<Api>,
    pub max_context: Option<usize>,
    pub patch: Patch,
}

impl Entry {
    /// As in Ollama, `:latest` may be left out of a name that is given in full.
    pub fn matches(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.patterns.iter().any(|pattern| wildcard::matches(pattern, &name) || is_same_model(pattern, &name))
    }

    /// For each pattern that has one, the plain name that it matches: `qwen` for `qwen*`.
    pub fn plain_names(&self) -> impl Iterator<Item = &str> {
        let names = self.patterns.iter().map(|pattern| pattern.trim_matches('*'));
        names.filter(|name| !name.is_empty() && !name.contains('*'))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub model: Option<Arc<str>>,
    pub mode: Option<Mode>,
    unknown_names: Option<UnknownNames>,
    without_tools: Option<WithoutTools>,
    untagged: Option<Untagged>,
    retries: Option<Retries>,
    budget: Option<ToolBudget>,
    reasoning: Option<Option<Split>>,
    prompt: Option<Arc<str>>,
    after_results: Option<Arc<str>>,
}

const MODES: [(&str, Mode); 3] = [("auto", Mode::Auto), ("native", Mode::Native), ("prompt", Mode::Prompt)];
const UNKNOWN_NAMES: [(&str, UnknownNames); 2] =
    [("forward", UnknownNames::Forward), ("text", UnknownNames::Text)];
const WITHOUT_TOOLS: [(&str, WithoutTools); 3] =
    [("auto", WithoutTools::Auto), ("convert", WithoutTools::Convert), ("pass", WithoutTools::Pass)];
const UNTAGGED: [(&str, Untagged); 3] =
    [("strict", Untagged::Strict), ("loose", Untagged::Loose), ("off", Untagged::Off)];
const REASONING: [(&str, Option<Split>); 4] = [
    ("auto", None),
    ("split", Some(Split::All)),
    ("inline", Some(Split::Off)),
    ("opened", Some(Split::Opened)),
];

pub static TOOL_KEYS: &[(&str, Setter<Overrides>)] = keys! { |tools, input|
    "mode": tools.mode => Some(input.choice(&MODES)?),
    "unknown_names": tools.unknown_names => Some(input.choice(&UNKNOWN_NAMES)?),
    "without_tools": tools.without_tools => Some(input.choice(&WITHOUT_TOOLS)?),
    "untagged": tools.untagged => Some(input.choice(&UNTAGGED)?),
    "retries": tools.retries => Some(retries(input)?),
    "max_tokens": tools.budget => Some(budget(input)?),
    "reasoning": tools.reasoning => Some(input.choice(&REASONING)?),
    "prompt": tools.prompt => Some(prompt(input)?),
    "after_results": tools.after_results => Some(lines(input)?),
};

pub fn set(overrides: &mut Overrides, key: &str, input: &Input) -> Result<(), String> {
    if key == "model" {
        overrides.model = input.name()?;
        return Ok(());
    }
    let known = || TOOL_KEYS.iter().map(|(key, _)| *key).chain(OWN_KEYS).map(str::to_owned).collect();
    find(TOOL_KEYS, key).ok_or_else(|| unknown(key, known()))?(overrides, input)
}

fn retries(input: &Input) -> Result<Retries, String> {
    if input.text()?.eq_ignore_ascii_case("auto") {
        return Ok(Retries::Auto);
    }
    if input.as_switch() == Some(false) {
        return Ok(Retries::Count(0));
    }
    input.count(0..=5).map(Retries::Count).map_err(|why| why + ", or \"auto\"")
}

fn budget(input: &Input) -> Result<ToolBudget, String> {
    if input.text()?.eq_ignore_ascii_case("auto") {
        return Ok(ToolBudget::Auto);
    }
    if input.as_switch() == Some(false) {
        return Ok(ToolBudget::Off);
    }
    match input.tokens().map_err(|why| why + ", or \"auto\" or \"off\"")? {
        0 => Ok(ToolBudget::Off),
        tokens => Ok(ToolBudget::Tokens(tokens)),
    }
}

fn lines(input: &Input) -> Result<Arc<str>, String> {
    Ok(input.optional_text()?.unwrap_or_default().replace("\r\n", "\n").into())
}

fn prompt(input: &Input) -> Result<Arc<str>, String> {
    let is_complete = |prompt: &Arc<str>| prompt.is_empty() || prompt.contains("{tools}");
    Some(lines(input)?)
        .filter(is_complete)
        .ok_or("the prompt must have {tools} where the tools are to be listed".into())
}

impl Overrides {
    pub fn apply(&self, settings: &mut ToolSettings) {
        settings.mode = self.mode.unwrap_or(settings.mode);
        settings.options.unknown_names = self.unknown_names.unwrap_or(settings.options.unknown_names);
        settings.options.untagged = self.untagged.unwrap_or(settings.options.untagged);
        settings.without_tools = self.without_tools.unwrap_or(settings.without_tools);
        settings.retries = self.retries.unwrap_or(settings.retries);
        settings.budget = self.budget.unwrap_or(settings.budget);
        settings.reasoning = self.reasoning.unwrap_or(settings.reasoning);
        let wording = &mut settings.wording;
        for (given, words) in
            [(&self.prompt, &mut wording.prompt), (&self.after_results, &mut wording.after_results)]
        {
            if let Some(given) = given {
                *words = Some(given.clone()).filter(|given| !given.is_empty());
            }
        }
    }
}
