//! Declared tools, and what a request says about calling them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use crate::hash::stable_hash;
use crate::json::{Json, Object, object};

/// The arguments under which a model is asked for a custom tool's free text.
const FREE_TEXT: &str = r#"{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}"#;
const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;
/// OpenAI's limit on a function's name.
const MAX_NAME: usize = 64;

/// Only a tool's name is read until more is needed, since a request may declare hundreds.
#[derive(Clone, Debug, Default)]
pub struct Tool<'a> {
    pub name: Cow<'a, str>,
    pub namespace: Option<Cow<'a, str>>,
    pub kind: ToolKind,
    /// The object that has its description and schema as members.
    pub fields: Json<'a>,
    /// The entry that declares it, which the tools of one namespace share, or null.
    pub source: Json<'a>,
    /// Its parameters have been left out to save room.
    pub is_stub: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolKind {
    #[default]
    Function,
    /// It takes free text.
    Custom,
    /// The client looks up more tools.
    ToolSearch,
    /// The client runs it, but only its vendor's models know its schema.
    Vendor,
}

/// What `tool_choice` says.
#[derive(Clone, Debug, Default)]
pub struct ToolChoice {
    pub mode: ToolChoiceMode,
    /// The only tools that may be called, by their [`function_name`].
    pub only: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolChoiceMode {
    None,
    #[default]
    Auto,
    Required,
}

impl<'a> Tool<'a> {
    /// The name that the model is shown.
    pub fn function_name(&self) -> Cow<'_, str> {
        function_name(self.namespace.as_deref(), &self.name)
    }

    /// Whether a backend that takes only functions needs it in another form.
    pub fn is_special(&self) -> bool {
        self.namespace.is_some() || matches!(self.kind, ToolKind::Custom | ToolKind::ToolSearch)
    }

    pub fn is_deferred(&self) -> bool {
        self.fields.get("defer_loading").is_true()
    }

    pub fn estimated_tokens(&self) -> usize {
        crate::text::estimate_tokens(self.fields.raw())
    }

    /// The schema of the arguments that the model is to write.
    pub fn parameters(&self) -> Json<'a> {
        Json::new(self.schema_finder()(self.fields.raw()))
    }

    /// What finds those [`parameters`](Self::parameters) in the text of its fields, for a later time.
    pub fn schema_finder(&self) -> fn(&str) -> &str {
        match self.kind {
            ToolKind::Custom => |_| FREE_TEXT,
            _ => |fields| Self::schema_in(Json::new(fields)).or(Json::new(NO_ARGUMENTS)).raw(),
        }
    }

    pub fn schema_in(fields: Json) -> Json {
        let [parameters, anthropic, mcp] = fields.pick(["parameters", "input_schema", "inputSchema"]);
        parameters.or(anthropic).or(mcp)
    }

    /// The tool as a function: its name and description, with its schema under `schema_key`.
    pub fn as_function(&self, schema_key: &'a str) -> Object<'a> {
        let [description, format] = self.fields.pick(["description", "format"]);
        let mut function =
            object! { "name": &*self.function_name() }.maybe("description", description.present());
        if self.kind == ToolKind::Custom {
            let grammar = format.get("definition").text();
            let rule = if grammar.is_empty() { "" } else { " It must follow this grammar:\n" };
            let words =
                format!("{}\nPass the whole text as the string `input`.{rule}{grammar}", description.text());
            function.set("description", words.trim_start());
        }
        function.with(schema_key, self.parameters())
    }
}

/// A tool's name with its namespace in front, in the length and the characters that OpenAI allows.
pub fn function_name<'a>(namespace: Option<&str>, name: &'a str) -> Cow<'a, str> {
    let Some(namespace) = namespace else { return name.into() };
    let namespace = &namespace[..namespace.floor_char_boundary(4 * MAX_NAME)];
    let joined = format!("{}__{name}", namespace.trim_end_matches('_'));
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if joined.len() <= MAX_NAME && joined.chars().all(is_allowed) {
        return joined.into();
    }
    // The end tells a model most, and the hash keeps apart the names that have the same end.

    let allowed: String = joined.chars().map(|c| if is_allowed(c) { c } else { '_' }).collect();
    let end = &allowed[allowed.len().saturating_sub(MAX_NAME - 9)..];
    format!("{end}_{:08x}", stable_hash(&[joined.as_bytes()]) as u32).into()
}

impl ToolChoice {
    /// Each declared tool is looked for in the list, so its length has a limit.
    pub const MAX_LISTED: usize = 1024;

    pub fn lists_too_many(&self) -> bool {
        self.only.as_ref().is_some_and(|only| only.len() > Self::MAX_LISTED)
    }

    /// Has a name that lacks its namespace, or has it before a dot, stand for the one tool that it can mean.
    pub fn resolved(mut self, tools: &[Tool]) -> Self {
        let Some(only) = &mut self.only else { return self };
        let declared: HashSet<_> = tools.iter().map(Tool::function_name).collect();
        let mut meanings: HashMap<_, Vec<_>> = HashMap::new();
        for tool in tools {
            let Some(namespace) = &tool.namespace else { continue };
            let dotted = (namespace.len() <= 4 * MAX_NAME).then(|| format!("{namespace}.{}", tool.name));
            for alias in dotted.into_iter().chain([tool.name.to_string()]) {
                meanings.entry(alias).or_default().push(tool);
            }
        }
        for name in only.iter_mut().filter(|name| !declared.contains(name.as_str())) {
            if let Some([tool]) = meanings.get(name).map(Vec::as_slice) {
                *name = tool.function_name().into_owned();
            }
        }
        self
    }

    pub fn allows_any(&self, tools: &[Tool]) -> bool {
        tools.iter().any(|tool| self.allows(&tool.function_name()))
    }

    pub fn allows(&self, name: &str) -> bool {
        self.mode != ToolChoiceMode::None
            && self.only.as_ref().is_none_or(|only| only.iter().any(|one| one == name))
    }

    /// The tool that must be called, if the choice names just one.
    pub fn named(&self) -> Option<&str> {
        match (self.mode, self.only.as_deref()) {
            (ToolChoiceMode::Required, Some([name])) => Some(name),
            _ => None,
        }
    }
}
