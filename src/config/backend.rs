//! Where one backend is, and its key.

use std::fmt;

use super::address::Upstream;
use super::value::Input;
use crate::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct BackendConfig {
    pub url: Urls,
    pub api_key: Option<Secret>,
}

impl BackendConfig {
    pub fn at(url: Upstream) -> Self {
        Self { url: url.into(), api_key: None }
    }

    /// The key, and any password in the URL.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.api_key.iter().chain(self.url.iter().flat_map(Upstream::secrets))
    }
}

/// One URL, or several that are tried in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Urls {
    pub first: Upstream,
    spares: Vec<Upstream>,
}

impl Urls {
    pub(super) fn parse(input: &Input) -> Result<Self, String> {
        let mut texts = input.list();
        // A comma may also be part of one URL.
        if let Input::One(text) = input
            && !texts.iter().skip(1).all(|text| text.starts_with("http") && text.contains("://"))
        {
            texts = vec![text.trim().to_owned()];
        }
        let mut urls = texts.iter().map(|text| Upstream::parse(text));
        let first = urls.next().ok_or("this needs a URL, such as \"http://127.0.0.1:8080\"")??;
        let spares = urls.collect::<Result<Vec<_>, _>>()?;
        if spares.iter().any(|spare| spare.login != first.login) {
            return Err("the URLs of a list are one backend, so they need the same user and password".into());
        }
        Ok(Self { first, spares })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Upstream> {
        [&self.first].into_iter().chain(&self.spares)
    }
}

impl From<Upstream> for Urls {
    fn from(first: Upstream) -> Self {
        Self { first, spares: Vec::new() }
    }
}

impl fmt::Display for Urls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.first)?;
        self.spares.iter().try_for_each(|spare| write!(formatter, " or {spare}"))
    }
}
