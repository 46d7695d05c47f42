//! Tables of keys, each with what it sets.

use super::value::{Input, nearest};

pub type Setter<T> = fn(&mut T, &Input) -> Result<(), String>;

/// Builds a table of keys from rows of `"key": field => value`.
macro_rules! keys {
    (|$target:ident, $input:ident| $($key:literal: $field:expr => $value:expr,)*) => {
        &[$(($key, |$target, $input| {
            $field = $value;
            Ok(())
        })),*]
    };
}
pub(super) use keys;

pub fn find<T>(table: &[(&str, Setter<T>)], key: &str) -> Option<Setter<T>> {
    table.iter().find(|(name, _)| *name == key).map(|(_, setter)| *setter)
}

pub fn unknown(key: &str, known: Vec<String>) -> String {
    let last = |key: &str| key.rsplit('.').next().map(str::to_owned);
    // A key may be right and only stand under the wrong heading.
    let elsewhere = known.iter().find(|known| last(known) == last(key));
    // Or it may be the end of the right one, as `upstream.key` is.
    let (section, name) = key.split_once('.').unwrap_or_default();
    let longer = || {
        known.iter().find(|known| {
            !name.is_empty() && known.starts_with(section) && known.ends_with(&format!("_{name}"))
        })
    };
    let elsewhere = elsewhere.or_else(longer).cloned();
    let close = nearest(key, known).unwrap_or_default();
    let best = elsewhere.filter(|_| strsim::damerau_levenshtein(key, &close) > 1).unwrap_or(close);
    format!("no such key; the nearest is {best}")
}
