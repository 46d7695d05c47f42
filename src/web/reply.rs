//! Reads a provider's reply.

use serde_json::Value;

use super::error::Error;
use super::page::Page;

/// Far more than a hundred results with every field that a provider gives.
const MAX_VALUES: usize = 50_000;

pub struct Reply<'a> {
    pub text: &'a str,
    /// Null if the text is not JSON.
    pub json: Value,
}

impl Reply<'_> {
    /// The list at `pointer`, which may be absent. A reply that is no JSON object is an error.
    pub fn list(&self, pointer: &str) -> Result<&[Value], Error> {
        if !self.json.is_object() {
            return Err(unexpected());
        }
        Ok(self.json.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice))
    }

    /// As [`list`](Self::list), but a reply that has a complaint instead is never "no results".
    pub fn results(&self, pointer: &str) -> Result<&[Value], Error> {
        let complaint = ["detail", "message", "errors"]
            .iter()
            .find_map(|key| self.json.get(key).filter(|said| !said.is_null()));
        match complaint.filter(|_| self.json.pointer(pointer).is_none()) {
            Some(said) => {
                Err(Error::provider(said.to_string(), "check the provider's key, credit and status"))
            }
            None => self.list(pointer),
        }
    }

    pub fn pages(&self, pointer: &str, keys: [&str; 2]) -> Result<Vec<Page>, Error> {
        Ok(self.results(pointer)?.iter().map(|entry| page(entry, keys)).collect())
    }

    /// The entry for `url`, or the only one, since a provider may respell the URL or follow a redirect.
    pub fn entry(&self, pointer: &str, url: &str) -> Result<Option<&Value>, Error> {
        let entries = self.list(pointer)?;
        let is_it = |entry: &&Value| {
            ["url", "id"]
                .iter()
                .any(|key| text(&entry[key]).trim_end_matches('/') == url.trim_end_matches('/'))
        };
        Ok(entries.iter().find(is_it).or(entries.first().filter(|_| entries.len() == 1)))
    }
}

/// The text's value, unless it has too many parts: as a tree, each takes up to 200 times its bytes.
pub fn parse_json(text: &str) -> Option<Value> {
    let (mut values, mut in_string, mut bytes) = (0, false, text.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    if values > MAX_VALUES { None } else { serde_json::from_str(text).ok() }
}

pub fn unexpected() -> Error {
    Error::provider(
        "its reply is not in the form of its API",
        "check that its URL setting is the API's base URL",
    )
}

pub fn page(entry: &Value, [url, content]: [&str; 2]) -> Page {
    Page { url: text(&entry[url]), title: text(&entry["title"]), text: text(&entry[content]) }
}

/// A string, or a list of strings joined. Titles and snippets may be null.
pub fn text(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_limited_by_its_values_and_not_by_its_text() {
        assert!(parse_json(&format!("[{}0]", "[0],".repeat(MAX_VALUES))).is_none());
        assert!(parse_json(&format!(r#"["\"{}"]"#, "[0],".repeat(MAX_VALUES))).is_some());
    }
}
