//! The declared tools, and matching a written name to one.

mod cost;
pub mod schema;
mod validate;

use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use cost::{PatternBudget, has_costly_patterns};
pub use schema::Schema;
pub use validate::{Validator, Validity, Violation, quoted};

use crate::extract::syntax::cursor::Cursor;
use crate::extract::syntax::formats;
use crate::text::truncate;

/// The most tools that are told apart by case alone, or that share an alias.
const MAX_ALIKE: usize = 256;
/// A name comes within this many bytes in every format.
const NAME_WITHIN: usize = 1024;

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
    has_costly_patterns: bool,
}

impl Tool {
    /// Declares a tool. `schema` is the JSON Schema of its arguments, as JSON text.
    ///
    /// The schema is read only if the tool is called. It gives values their types, and says which repairs a call
    /// needs. An invalid one gives neither.
    pub fn new(name: impl Into<String>, schema: impl Into<String>) -> Self {
        let schema = schema.into();
        Self {
            has_costly_patterns: has_costly_patterns(&schema),
            name: Text::Own(name.into()),
            aliases: Vec::new(),
            source: Text::Own(schema),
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
        Self {
            name: text(name),
            aliases,
            source: text(source),
            find_schema,
            schema: OnceLock::new(),
            has_costly_patterns: has_costly_patterns(source),
        }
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
pub struct Tools {
    list: Arc<List>,
    /// All the checks of a turn draw on it.
    budget: Arc<PatternBudget>,
}

/// What the turns that declare the same tools share.
#[derive(Debug, Default)]
struct List {
    tools: Vec<Tool>,
    /// Every name and alias, in order of its lowercase spelling.
    index: OnceLock<Vec<Entry>>,
    are_costly: bool,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    tool: usize,
    alias: Option<usize>,
}

impl Tools {
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Self {
        let tools = Vec::from_iter(tools);
        let are_costly = tools.iter().any(|tool| tool.has_costly_patterns);
        Self::with_full_budget(List { tools, index: OnceLock::new(), are_costly }.into())
    }

    /// These tools and then `more`, with a budget of their own.
    pub fn with(&self, more: Vec<Tool>) -> Self {
        if more.is_empty() {
            return Self::with_full_budget(self.list.clone());
        }
        Self::new(self.iter().cloned().chain(more))
    }

    fn with_full_budget(list: Arc<List>) -> Self {
        let budget = if list.are_costly { PatternBudget::large() } else { PatternBudget::small() };
        Self { list, budget: budget.into() }
    }

    /// The validator of a call to one of these tools, or to none.
    pub fn validator(&self, tool: Option<&Tool>) -> Validator {
        match tool {
            Some(tool) => Validator::with_budget(tool.schema_text(), self.budget.clone()),
            None => Validator::AcceptingAll,
        }
    }

    /// Whether a call of ordinary length may take long to validate.
    pub fn are_costly(&self) -> bool {
        self.list.are_costly
    }

    /// The tool that an attempt at a call names. A name comes early in every format, and a later word is a value's.
    pub fn named_in(&self, attempt: &str) -> Option<&Tool> {
        let words = truncate(attempt, NAME_WITHIN).split(|c| !is_in_name(c));
        words.filter(|word| !word.is_empty()).take(16).find_map(|word| self.find(word))
    }

    /// The same for an attempt that is still being written, whose last word may yet grow.
    pub fn named_so_far(&self, attempt: &str) -> Option<&Tool> {
        self.named_in(truncate(attempt, NAME_WITHIN).trim_end_matches(is_in_name))
    }

    pub fn is_empty(&self) -> bool {
        self.list.tools.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.list.tools.iter()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.list.tools.iter().map(Tool::name)
    }

    fn spelling(&self, entry: Entry) -> &str {
        let tool = &self.list.tools[entry.tool];
        entry.alias.map_or(tool.name(), |alias| &tool.aliases[alias])
    }

    /// The entries from where `name` would stand on.
    fn from(&self, name: &str) -> impl Iterator<Item = Entry> {
        let index = self.list.index.get_or_init(|| {
            let entries = |(tool, own): (usize, &Tool)| {
                [None]
                    .into_iter()
                    .chain((0..own.aliases.len()).map(Some))
                    .map(move |alias| Entry { tool, alias })
            };
            let mut index: Vec<_> = self.list.tools.iter().enumerate().flat_map(entries).collect();
            index.sort_by(|one, other| folded(self.spelling(*one)).cmp(folded(self.spelling(*other))));
            index
        });
        let start = index.partition_point(|entry| folded(self.spelling(*entry)).lt(folded(name)));
        index[start..].iter().take(MAX_ALIKE).copied()
    }

    /// An exact match, or else the only one that ignores case and a `functions.` prefix.
    pub fn find(&self, name: &str) -> Option<&Tool> {
        // Most names are right, and most lists short, so this mostly spares building the index.
        if let Some(tool) = self.list.tools.iter().take(MAX_ALIKE).find(|tool| tool.name() == name) {
            return Some(tool);
        }
        let alike =
            |name| self.from(name).take_while(move |entry| self.spelling(*entry).eq_ignore_ascii_case(name));
        let exact = |name| alike(name).find(|entry| entry.alias.is_none() && self.spelling(*entry) == name);
        let short = name.strip_prefix("functions.").unwrap_or(name);
        let entry = exact(name).or_else(|| exact(short)).or_else(|| {
            let mut close =
                alike(short).filter(|entry| entry.alias.is_none() || self.spelling(*entry) == short);
            close.next().filter(|first| close.all(|other| other.tool == first.tool))
        });
        entry.map(|entry| &self.list.tools[entry.tool])
    }

    /// As [`find`](Self::find), for a name that may have control tokens around it. What is left must be the whole name.
    pub fn find_marked(&self, name: &str) -> Option<&Tool> {
        self.find(name).or_else(|| self.find(without_markers(name)?))
    }

    /// Whether the word that starts `text` is a tool's exact name, or may be once it has grown.
    pub fn may_start(&self, text: &str) -> bool {
        let (word, is_whole) = Cursor::new(text, None).name().map_or((text, false), |word| (word, true));
        let mut names = self.from(word).map(|entry| self.spelling(entry));
        if is_whole {
            names.take_while(|name| name.eq_ignore_ascii_case(word)).any(|name| name == word)
        } else {
            names.next().is_some_and(|name| folded(name).take(word.len()).eq(folded(word)))
        }
    }
}

/// The one word that stands among control tokens and blanks.
fn without_markers(name: &str) -> Option<&str> {
    let (mut cursor, mut word) = (Cursor::ended(name), None);
    while cursor.space().and(cursor.peek()).ok()?.is_some() {
        if !formats::eat_control_token(&mut cursor).ok()? {
            let next = cursor.name().ok().filter(|next| !next.is_empty())?;
            if word.replace(next).is_some() {
                return None;
            }
        }
    }
    word
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}

fn folded(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().map(|byte| byte.to_ascii_lowercase())
}
