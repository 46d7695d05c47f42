//! The declared tools, and matching a written name to one.

use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use super::schema::Schema;

/// A tool that the model was offered.
#[derive(Clone, Debug)]
pub struct Tool {
    name: Text,
    /// Other names that it answers to.
    aliases: Vec<String>,
    source: Text,
    /// Finds the schema in `source`.
    find_schema: fn(&str) -> &str,
    schema: OnceLock<Box<serde_json::Value>>,
}

impl Tool {
    /// Declares a tool. `schema` is the JSON Schema of its arguments, as JSON text.
    ///
    /// The schema is read only if the tool is called, and only for types. An invalid one gives none.
    pub fn new(name: impl Into<String>, schema: impl Into<String>) -> Self {
        Self {
            name: Text::Own(name.into()),
            aliases: Vec::new(),
            source: Text::Own(schema.into()),
            find_schema: |source| source,
            schema: OnceLock::new(),
        }
    }

    /// A tool whose name and source are not copied where they are slices of `request`.
    pub(crate) fn within(
        request: &Arc<String>,
        name: &str,
        aliases: Vec<String>,
        source: &str,
        find_schema: fn(&str) -> &str,
    ) -> Self {
        let text = |part: &str| match crate::json::place(request.as_bytes(), part) {
            Some(range) => Text::Shared(request.clone(), range),
            None => Text::Own(part.to_owned()),
        };
        Self { name: text(name), aliases, source: text(source), find_schema, schema: OnceLock::new() }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn schema_text(&self) -> &str {
        (self.find_schema)(&self.source)
    }

    pub(super) fn schema(&self) -> Schema<'_> {
        Schema::new(self.schema.get_or_init(|| serde_json::from_str(self.schema_text()).unwrap_or_default()))
    }
}

#[derive(Clone, Debug)]
enum Text {
    Own(String),
    Shared(Arc<String>, Range<usize>),
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Own(text) => text,
            Self::Shared(whole, range) => &whole[range.clone()],
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tools(Vec<Tool>);

impl Tools {
    pub fn new(tools: Vec<Tool>) -> Self {
        Self(tools)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Tool::name)
    }

    /// An exact match, or else the only one that ignores case and a `functions.` prefix.
    pub fn find(&self, name: &str) -> Option<&Tool> {
        let exact = |name: &str| self.0.iter().find(|tool| tool.name() == name);
        let short = name.strip_prefix("functions.").unwrap_or(name);
        exact(name).or_else(|| exact(short)).or_else(|| {
            let fits = |tool: &&Tool| {
                tool.name.eq_ignore_ascii_case(short) || tool.aliases.iter().any(|alias| alias == short)
            };
            let mut close = self.0.iter().filter(fits);
            close.next().filter(|_| close.next().is_none())
        })
    }

    /// Whether `text` starts with a tool's exact name, or may once it has grown.
    pub fn may_start(&self, text: &str) -> bool {
        self.0.iter().any(|tool| text.starts_with(tool.name()) || tool.name.starts_with(text))
    }
}
