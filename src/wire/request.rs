//! What a request asks for, and how it may be changed, in no wire's spelling.

use std::borrow::Cow;

use super::history::Message;
use super::search::SearchRequest;
use crate::json::{Json, Object, object};

/// The arguments under which a model is asked for a custom tool's free text.
const FREE_TEXT: &str = r#"{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}"#;
const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;

#[derive(Default)]
pub struct View<'a> {
    pub model: Cow<'a, str>,
    pub is_streamed: bool,
    pub tools: Vec<Declaration<'a>>,
    pub choice: Choice,
    pub wants_one_call: bool,
    /// How many choices are to be sampled beside the first.
    pub more_choices: u64,
    pub format: Option<Format<'a>>,
    /// The request asks for the service's built-in search.
    pub search: Option<SearchRequest>,
    pub max_tokens: Option<u64>,
    pub context_tokens: Option<u64>,
    /// Tools come as `functions`, and a call goes out as `function_call`.
    pub is_legacy: bool,
    pub wants_usage: bool,
}

/// A declared tool. Only its name is read until more is needed, since a request may declare hundreds.
#[derive(Clone)]
pub struct Declaration<'a> {
    pub name: Cow<'a, str>,
    pub namespace: Option<Cow<'a, str>>,
    /// It takes free text.
    pub is_custom: bool,
    /// The object that has its name, description and schema as members.
    pub fields: Json<'a>,
}

/// What `tool_choice` says.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub need: Need,
    /// The only tools that may be called.
    pub only: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Need {
    None,
    #[default]
    Auto,
    Required,
}

/// The reply is to be JSON.
#[derive(Clone, Copy)]
pub enum Format<'a> {
    Json,
    Schema(Json<'a>),
    /// A schema, in the only spelling that llama-cpp-python accepts.
    BareSchema(Json<'a>),
}

/// The changes to make to a request.
pub struct Edit<'a> {
    pub history: &'a [Message<'a>],
    /// `None` takes out the tools and every field about them.
    pub offer: Option<Offer<'a>>,
    /// What the reply must fit, where the wire can say so.
    pub format: Option<Format<'a>>,
    /// The proxy serves the built-in search, so the backend must not see it asked for.
    pub serves_search: bool,
}

pub struct Offer<'a> {
    /// Tools to declare after the client's.
    pub added: &'a [Declaration<'a>],
    pub keeps_choice: bool,
}

impl<'a> Declaration<'a> {
    /// Reads a tool in any wire's spelling. A built-in one has no name, and gives `None`.
    pub fn read(tool: Json<'a>) -> Option<Self> {
        let wrapper = tool.enter(&["function", "custom", "name"])?;
        let (kind, fields) = if wrapper.0 == "name" { (tool.get("type").word(), tool) } else { wrapper };
        // Anthropic calls an ordinary tool "custom".
        let is_custom = kind == "custom" && schema_in(fields).is_null();
        let name = fields.get("name");
        name.is_string().then(|| Self { name: name.text(), namespace: None, is_custom, fields })
    }

    pub fn description(&self) -> Json<'a> {
        self.fields.get("description")
    }

    /// The grammar of a custom tool's text, or nothing.
    pub fn grammar(&self) -> Cow<'a, str> {
        self.fields.get("format").get("definition").text()
    }

    /// The name that the model is shown.
    pub fn full_name(&self) -> Cow<'_, str> {
        full_name(self.namespace.as_deref().unwrap_or_default(), Cow::Borrowed(&self.name))
    }

    /// The schema of the arguments that the model is to write.
    pub fn parameters(&self) -> Json<'a> {
        Json::new(self.schema_finder()(self.fields.raw()))
    }

    /// What finds those [`parameters`](Self::parameters) in the text of its fields, for a later time.
    pub fn schema_finder(&self) -> fn(&str) -> &str {
        if self.is_custom {
            |_| FREE_TEXT
        } else {
            |fields| schema_in(Json::new(fields)).or(Json::new(NO_ARGUMENTS)).raw()
        }
    }

    /// The name and description, with the schema under `key`.
    pub fn object(&self, key: &'a str) -> Object<'a> {
        let named = object! { "name": &*self.full_name() }.maybe("description", self.description().present());
        named.with(key, self.parameters())
    }
}

fn schema_in(fields: Json) -> Json {
    let [parameters, anthropic, mcp] = fields.pick(["parameters", "input_schema", "inputSchema"]);
    parameters.or(anthropic).or(mcp)
}

pub(super) fn full_name<'a>(namespace: &str, name: Cow<'a, str>) -> Cow<'a, str> {
    if namespace.is_empty() { name } else { format!("{namespace}.{name}").into() }
}

impl Choice {
    /// Reads `tool_choice` in any wire's spelling.
    pub(super) fn read(choice: Json) -> Self {
        let need = |word: Json| match word.word() {
            "none" => Need::None,
            "required" | "any" => Need::Required,
            _ => Need::Auto,
        };
        let name = |tool: Json| {
            let [kind, namespace] = tool.pick(["type", "namespace"]);
            let named =
                Declaration::read(tool).map(|tool| full_name(&namespace.text(), tool.name).into_owned());
            named.or_else(|| kind.word().starts_with("web_search").then(|| "web_search".to_owned()))
        };
        let [kind, listed] = choice.pick(["type", "allowed_tools"]);
        if kind.is("allowed_tools") {
            let [mode, tools] = listed.or(choice).pick(["mode", "tools"]);
            return Self { need: need(mode), only: Some(tools.items().filter_map(name).collect()) };
        }
        match name(choice) {
            Some(name) => Self { need: Need::Required, only: Some(vec![name]) },
            None => Self { need: need(kind.or(choice)), only: None },
        }
    }

    pub fn allows(&self, name: &str) -> bool {
        self.need != Need::None && self.only.as_ref().is_none_or(|only| only.iter().any(|one| one == name))
    }
}

impl<'a> Format<'a> {
    /// Reads the `{"type": …}` object that OpenAI's and Anthropic's wires share.
    pub(super) fn read(format: Json<'a>) -> Option<Self> {
        let [kind, nested, flat] = format.pick(["type", "json_schema", "schema"]);
        let schema = nested.get("schema").or(flat).present();
        kind.word().starts_with("json").then(|| schema.map_or(Self::Json, Self::Schema))
    }

    pub(super) fn schema(self) -> Option<Json<'a>> {
        if let Self::Schema(schema) | Self::BareSchema(schema) = self { Some(schema) } else { None }
    }

    /// As OpenAI's `response_format`.
    pub(super) fn response_format(self) -> Object<'a> {
        match self {
            Self::Json => object! { "type": "json_object" },
            Self::BareSchema(schema) => object! { "type": "json_object", "schema": schema },
            Self::Schema(schema) => {
                object! { "type": "json_schema", "json_schema": object! { "name": "reply", "schema": schema } }
            }
        }
    }
}

impl Edit<'_> {
    /// Applies the edit's tools. `is_search` knows the built-in search, and `spell` writes a tool.
    pub(super) fn tools<'a>(
        &self,
        request: Object<'a>,
        is_search: impl Fn(Json) -> bool,
        spell: impl Fn(&Declaration) -> String,
    ) -> Object<'a> {
        const FIELDS: [&str; 5] =
            ["tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"];
        let Some(offer) = &self.offer else { return request.without(&FIELDS) };
        let added: Vec<_> = offer.added.iter().map(spell).collect();
        let kept = request.get("tools").items().filter(|tool| !(self.serves_search && is_search(*tool)));
        let tools: Vec<_> = kept.chain(added.iter().map(|tool| Json::new(tool))).collect();
        if tools.is_empty() {
            return request.without(&FIELDS[..3]);
        }
        let tools = crate::json::array(tools);
        request.with("tools", tools).without(if offer.keeps_choice { &[] } else { &["tool_choice"] })
    }
}

/// The members of `request` that are among `keys`.
pub(super) fn subset<'a>(request: &'a Object, keys: &[&'a str]) -> Object<'a> {
    keys.iter().fold(Object::default(), |subset, key| subset.maybe(key, request.get(key).present()))
}
