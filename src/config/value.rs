//! Values as people type them.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::secret::Secret;

/// A value from any layer, before its key gives it a type.
pub enum Input {
    One(String),
    Many(Vec<String>),
}

type Parsed<T> = Result<T, String>;

impl Input {
    /// An env file may leave its quotes around a value.
    pub fn variable(value: &str) -> Self {
        let value = value.trim();
        let unquoted =
            ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        Self::One(unquoted.unwrap_or(value).to_owned())
    }

    pub fn text(&self) -> Parsed<&str> {
        match self {
            Self::One(text) => Ok(text.trim()),
            Self::Many(_) => Err("this takes one value, not a list".into()),
        }
    }

    /// One text is a list with commas or line ends between its items.
    /// A name, of which an empty one is none.
    pub fn name(&self) -> Parsed<Option<std::sync::Arc<str>>> {
        Ok(Some(self.text()?.trim()).filter(|name| !name.is_empty()).map(Into::into))
    }

    pub fn list(&self) -> Vec<String> {
        let items: Vec<&str> = match self {
            Self::One(text) => text.split([',', '\n']).collect(),
            Self::Many(items) => items.iter().map(String::as_str).collect(),
        };
        items.into_iter().map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    pub fn lowercase_list(&self) -> Vec<String> {
        self.list().iter().map(|item| item.trim_end_matches('/').to_lowercase()).collect()
    }

    pub fn secret(&self) -> Parsed<Option<Secret>> {
        Some(self.text()?).filter(|text| !text.is_empty()).map(Secret::new).transpose()
    }

    /// A blank among them is refused, since it is most likely a variable that was never filled in.
    pub fn secrets(&self) -> Parsed<Vec<Secret>> {
        let (items, has_blank) = (
            self.list(),
            matches!(self, Self::Many(items) if items.iter().any(|item| item.trim().is_empty())),
        );
        if has_blank || items.is_empty() && matches!(self, Self::One(_)) {
            return Err("a key is blank; for no keys, write []".into());
        }
        items.iter().map(|key| Secret::new(key)).collect()
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let given = self.text()?;
        let word = given.to_lowercase().replace('_', "-");
        choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            let nearest = nearest(&word, names.iter().copied()).unwrap_or_default();
            format!("{given:?} is not one of {}; the nearest is {nearest:?}", names.join(", "))
        })
    }

    pub fn switch(&self) -> Parsed<bool> {
        match &*self.text()?.to_lowercase() {
            "1" | "yes" | "on" => Ok(true),
            "0" | "no" | "off" => Ok(false),
            _ => self.choice(&[("true", true), ("false", false)]),
        }
    }

    pub fn count(&self, range: RangeInclusive<usize>) -> Parsed<usize> {
        let text = self.text()?;
        let number = text.replace(['_', ','], "").parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            format!("{text:?} is not a whole number from {} to {}", range.start(), range.end())
        })
    }

    pub fn bytes(&self) -> Parsed<usize> {
        let text = self.text()?;
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let scale = match &*unit.to_lowercase() {
            "" | "b" => 1,
            "kb" => 1000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "k" | "ki" | "kib" => 1 << 10,
            "m" | "mi" | "mib" => 1 << 20,
            "g" | "gi" | "gib" => 1 << 30,
            _ => 0,
        };
        let bytes = number.trim().replace('_', "").parse().map(|number: f64| number * f64::from(scale));
        let bytes = bytes.ok().filter(|bytes| (1.0..1e15).contains(bytes));
        bytes
            .map(|bytes| bytes as usize)
            .ok_or_else(|| format!("{text:?} is not a size, such as \"64MiB\" or \"500KB\""))
    }

    pub fn duration(&self) -> Parsed<Duration> {
        self.duration_or_zero()?.ok_or_else(|| not_a_duration(self.text().unwrap_or_default()))
    }

    /// Zero gives `None`.
    pub fn duration_or_zero(&self) -> Parsed<Option<Duration>> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let text = self.text()?;
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let duration = seconds.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok());
        let duration = duration.ok_or_else(|| not_a_duration(text))?;
        Ok((!duration.is_zero()).then(|| duration.min(YEAR)))
    }
}

fn not_a_duration(text: &str) -> String {
    format!("{text:?} is not a length of time, such as \"30s\" or \"10m\"")
}

pub fn nearest<T: AsRef<str>>(word: &str, choices: impl IntoIterator<Item = T>) -> Option<T> {
    choices.into_iter().min_by_key(|choice| strsim::damerau_levenshtein(word, choice.as_ref()))
}
