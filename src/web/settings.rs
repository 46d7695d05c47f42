//! The `[web]` settings, and the choice of providers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::api::{Account, Provider, Xai};
use super::providers::{FALLBACK, PROVIDERS};
use crate::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub is_always_offered: bool,
    pub provider: Option<Pick>,
    pub search: Option<Pick>,
    pub extract: Option<Pick>,
    pub max_rounds: usize,
    pub results: usize,
    pub char_limit: usize,
    pub timeout: Duration,
    pub allow_hosts: Vec<String>,
    pub store_dir: Option<PathBuf>,
    pub store_bytes: usize,
    /// By provider name.
    pub accounts: BTreeMap<String, Account>,
    pub xai: Xai,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pick {
    Auto,
    Builtin,
    Named(&'static Provider),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            is_always_offered: false,
            provider: None,
            search: None,
            extract: None,
            max_rounds: 5,
            results: 5,
            char_limit: 15_000,
            timeout: Duration::from_secs(30),
            allow_hosts: Vec::new(),
            store_dir: None,
            store_bytes: 256 << 20,
            accounts: BTreeMap::new(),
            xai: Xai {
                model: "grok-build-0.1".into(),
                allowed_domains: Vec::new(),
                excluded_domains: Vec::new(),
                timeout: Duration::from_secs(90),
            },
        }
    }
}

impl Settings {
    /// Fills in the providers' usual variables, settles `auto`, and checks that each pick can work.
    pub fn detect(&mut self, variable: impl Fn(&str) -> Option<String>) -> Result<(), String> {
        // A provider that our own settings set up beats one that merely has a key in the environment.
        let mut candidates = self.ready();
        self.read_variables(variable)?;
        candidates.extend(self.ready());

        let searcher = match self.search.or(self.provider) {
            Some(Pick::Named(provider)) => provider,
            _ => candidates.first().copied().unwrap_or(FALLBACK),
        };
        if let Some(Pick::Named(provider)) = self.extract
            && !provider.reads_pages()
        {
            let able: Vec<_> = PROVIDERS.iter().filter(|one| one.reads_pages()).map(|one| one.name).collect();
            return Err(format!(
                "web.extract: {} can only search; use builtin, {}",
                provider.name,
                able.join(", ")
            ));
        }
        let extractor = match self.extract.or(self.provider) {
            Some(Pick::Named(provider)) => Some(provider).filter(|provider| provider.reads_pages()),
            Some(Pick::Auto) => candidates.into_iter().find(|provider| provider.reads_pages()),
            Some(Pick::Builtin) | None => None,
        };
        self.search = Some(Pick::Named(searcher));
        self.extract = Some(extractor.map_or(Pick::Builtin, Pick::Named));
        self.xai.check()?;
        self.active()
            .find(|provider| !self.is_ready(provider))
            .map_or(Ok(()), |provider| Err(what_it_needs(provider)))
    }

    fn read_variables(&mut self, variable: impl Fn(&str) -> Option<String>) -> Result<(), String> {
        let read = |name: Option<&str>, parse: fn(&str) -> Result<Secret, String>| {
            let value = name.and_then(|name| Some((name, variable(name)?)));
            value.map(|(name, value)| parse(&value).map_err(|cause| format!("{name}: {cause}"))).transpose()
        };
        for provider in PROVIDERS {
            let account = self.accounts.entry(provider.name.into()).or_default();
            account.url = account.url.take().or(read(provider.url_variable, super::base_url)?);
            account.key = account.key.take().or(read(provider.key_variable, Secret::new)?);
        }
        Ok(())
    }

    /// The providers that `auto` could pick now.
    fn ready(&self) -> Vec<&'static Provider> {
        PROVIDERS.iter().copied().filter(|provider| provider.is_detected && self.is_ready(provider)).collect()
    }

    fn is_ready(&self, provider: &Provider) -> bool {
        let account = self.account(provider);
        let is_self_hosted = provider.url_variable.is_some() && account.url.is_some();
        let needs_nothing = provider.url.is_some() && provider.key_variable.is_none();
        account.key.is_some() || is_self_hosted || needs_nothing
    }

    pub(super) fn account(&self, provider: &Provider) -> Account {
        self.accounts.get(provider.name).cloned().unwrap_or_default()
    }

    pub(super) fn searcher(&self) -> &'static Provider {
        if let Some(Pick::Named(provider)) = self.search { provider } else { FALLBACK }
    }

    pub(super) fn extractor(&self) -> Option<&'static Provider> {
        if let Some(Pick::Named(provider)) = self.extract { Some(provider) } else { None }
    }

    fn active(&self) -> impl Iterator<Item = &'static Provider> {
        [self.searcher()].into_iter().chain(self.extractor())
    }

    pub fn spends_key(&self) -> bool {
        let has_login = |url: &Secret| url.expose().contains('@');
        self.active()
            .map(|provider| self.account(provider))
            .any(|account| account.key.is_some() || account.url.iter().any(has_login))
    }
}

impl Xai {
    fn check(&self) -> Result<(), String> {
        match (self.allowed_domains.len(), self.excluded_domains.len()) {
            (0, ..=5) | (..=5, 0) => Ok(()),
            _ => Err(
                "xAI takes web.xai_allowed_domains or web.xai_excluded_domains, not both, and five at most"
                    .into(),
            ),
        }
    }
}

fn what_it_needs(provider: &Provider) -> String {
    let name = provider.name;
    match provider.key_variable {
        Some(variable) => format!("{name} needs a key: set web.{name}_api_key or {variable}"),
        None => format!(
            "{name} needs its address: set web.{name}_url or {}",
            provider.url_variable.unwrap_or_default()
        ),
    }
}
