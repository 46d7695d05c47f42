//! Values as people type them.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::placeholder;
use crate::secret::Secret;

/// A value from any layer, before its key gives it a type.
pub enum Input {
    One(String),
    Many(Vec<String>),
}

type Parsed<T> = Result<T, String>;

pub const BACKSLASHES: &str = r"in double quotes a backslash starts an escape, so put a Windows path in single quotes: 'C:\keys\key.txt'";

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

    /// Text that may be left out, which `false` does too.
    pub fn optional_text(&self) -> Parsed<Option<&str>> {
        let text = self.text()?;
        match &*text.to_lowercase() {
            "" | "false" => Ok(None),
            "true" => Err("this is not a switch; write the value itself".into()),
            _ => Ok(Some(text)),
        }
    }

    pub fn name(&self) -> Parsed<Option<std::sync::Arc<str>>> {
        Ok(self.optional_text()?.map(Into::into))
    }

    pub fn path(&self) -> Parsed<Option<PathBuf>> {
        // TOML reads "C:\temp\new" without complaint, as a tab and a line end.
        if matches!(self, Self::One(text) if text.trim_end().contains(char::is_control)) {
            return Err(format!("the path holds a control character; {BACKSLASHES}"));
        }
        let Some(text) = self.optional_text()? else { return Ok(None) };
        let path = expand_home(Path::new(text));
        if !path.exists() {
            placeholder::refuse(text)?;
        }
        Ok(Some(path))
    }

    /// One text is a list with commas or line ends between its items.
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
        let Some(text) = self.optional_text()? else { return Ok(None) };
        placeholder::refuse(text)?;
        Secret::new(text).map(Some)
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
        // A placeholder may have a comma in it.
        placeholder::refuse(&items.join(","))?;
        let mut keys = Vec::new();
        for key in &items {
            placeholder::refuse(key)?;
            if ["true", "false"].contains(&&*key.to_lowercase()) {
                return Err("this is not a switch; list the keys, or for no keys, write []".into());
            }
            keys.push(Secret::new(key)?);
        }
        Ok(keys)
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let given = self.text()?;
        let word = given.to_lowercase().replace('_', "-");
        let switch = self.as_switch();
        for (name, value) in choices {
            if *name == word || *name == "off" && switch == Some(false) {
                return Ok(*value);
            }
        }
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let listed = names.join(", ");
        if switch.is_some() {
            return Err(format!("this is not a switch; write one of {listed}"));
        }
        // The nearest to a word that is no misspelling may well mean its opposite.
        let is_close =
            |name: &&str| strsim::damerau_levenshtein(&word, name) <= word.chars().count().div_ceil(3);
        match nearest(&word, names).filter(is_close) {
            Some(name) => Err(format!("{given:?} is not one of {listed}; the nearest is {name:?}")),
            None => Err(format!("{given:?} is not one of {listed}")),
        }
    }

    pub fn as_switch(&self) -> Option<bool> {
        match &*self.text().ok()?.to_lowercase() {
            "true" | "1" | "yes" | "on" => Some(true),
            "false" | "0" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub fn switch(&self) -> Parsed<bool> {
        match self.as_switch() {
            Some(switch) => Ok(switch),
            None => self.choice(&[("true", true), ("false", false)]),
        }
    }

    pub fn count(&self, range: RangeInclusive<usize>) -> Parsed<usize> {
        self.whole_number(range, 1000)
    }

    /// The size of a window, where "32k" is 32,768 as on a model's card.
    pub fn tokens(&self) -> Parsed<usize> {
        match self.whole_number(0..=1 << 24, 1024)? {
            few @ 1..1024 => Err(format!(
                "{few} tokens hold no prompt; if thousands are meant, write \"{few}k\" or {}",
                few * 1024
            )),
            tokens => Ok(tokens),
        }
    }

    fn whole_number(&self, range: RangeInclusive<usize>, kilo: usize) -> Parsed<usize> {
        let text = self.text()?;
        let (digits, scale) = match text.strip_suffix(['k', 'K']) {
            Some(digits) => (digits.trim_end(), kilo),
            None => (text, 1),
        };
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        if has_decimal_comma(digits) {
            return Err(format!("{text:?} has a comma that does not mark thousands; write {expected}"));
        }
        let number = digits.replace(['_', ','], "").parse().ok().and_then(|number| scale.checked_mul(number));
        number.filter(|number| range.contains(number)).ok_or_else(|| format!("{text:?} is not {expected}"))
    }

    /// A number below `least_bare` needs a unit, since megabytes are more likely meant than bytes.
    pub fn bytes(&self, least_bare: usize) -> Parsed<usize> {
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
        match bytes.ok().filter(|bytes| (1.0..1e15).contains(bytes)).map(|bytes| bytes as usize) {
            Some(bytes) if unit.is_empty() && bytes < least_bare => Err(format!(
                "{text} has no unit; write \"{text}MiB\", or \"{text}B\" if so few bytes are meant"
            )),
            Some(bytes) => Ok(bytes),
            None => Err(format!("{text:?} is not a size, such as \"64MiB\" or \"500KB\"")),
        }
    }

    /// Zero, in any unit, and `false` give 0.
    pub fn bytes_or_zero(&self, least_bare: usize) -> Parsed<usize> {
        let is_zero = self.text()?.trim_end_matches(char::is_alphabetic).trim() == "0";
        if is_zero || self.as_switch() == Some(false) { Ok(0) } else { self.bytes(least_bare) }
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

/// No shell has done this for a path in a file, or after `=` in a flag.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) if !path.exists() => home.join(rest),
        _ => path.into(),
    }
}

fn has_decimal_comma(digits: &str) -> bool {
    digits.rsplit_once(',').is_some_and(|(_, last)| last.len() != 3 || digits.starts_with('0'))
}

fn not_a_duration(text: &str) -> String {
    format!("{text:?} is not a length of time, such as \"30s\" or \"10m\"")
}

pub fn nearest<T: AsRef<str>>(word: &str, choices: impl IntoIterator<Item = T>) -> Option<T> {
    choices.into_iter().min_by_key(|choice| strsim::damerau_levenshtein(word, choice.as_ref()))
}
