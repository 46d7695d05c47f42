//! What a request asks for.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::message::{Message, Part};
use super::search::SearchRequest;
use super::tool::{Tool, ToolChoice};
use crate::json::{Json, Object};
use crate::text::estimate_tokens;

/// What is read of every request. It leaves the conversation unread, since most requests pass unchanged.
#[derive(Clone, Debug, Default)]
pub struct RequestSummary<'a> {
    pub model: Cow<'a, str>,
    pub is_streamed: bool,
    pub tools: Vec<Tool<'a>>,
    pub tool_choice: ToolChoice,
    pub wants_one_call: bool,
    /// How many choices are to be sampled beside the first.
    pub extra_choices: u64,
    pub format: Option<Format<'a>>,
    /// The request asks for the service's built-in search.
    pub search: Option<SearchRequest>,
    pub max_tokens: Option<u64>,
    pub context_tokens: Option<u64>,
    /// The client has chosen the size of the context window, or whether a long prompt is truncated.
    pub sets_context: bool,
    /// Tools come as `functions`, and a call goes out as `function_call`.
    pub is_legacy: bool,
    pub wants_usage: bool,
    /// Whether the request switches reasoning on or off, if it does either.
    pub wants_reasoning: Option<bool>,
    /// The conversation has calls to tools other than plain functions.
    pub has_special_calls: bool,
    /// Some tools are to be shown only once a search has found them, or the conversation refers to such.
    pub has_deferred_tools: bool,
    /// The client runs that search itself, so it may know tools that it has not declared.
    pub searches_tools: bool,
    /// A name that two different tools would share as functions.
    pub shared_name: Option<String>,
    /// The field that points at a conversation which the backend is to have stored.
    pub stored_history: Option<&'static str>,
    /// The system text starts with Claude Code's billing line.
    pub has_billing_line: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Request<'a> {
    pub summary: RequestSummary<'a>,
    /// The conversation, with the system text as its first message.
    pub messages: Vec<Message<'a>>,
    /// Temperature and the like, under the names that chat and Ollama share.
    pub sampling: Object<'a>,
    pub stop: Vec<Json<'a>>,
    pub thinking: Option<Thinking>,
    pub builtin_tools: Vec<BuiltinTool<'a>>,
    /// The fields that have no place here.
    pub extras: Vec<Extra<'a>>,
    /// The request as the client wrote it. Where there is one, a writer changes only what follows.
    pub source: Option<&'a Object<'a>>,
    pub edits: Edits,
    /// A schema of the proxy's own, which replaces the client's format.
    pub constraint: Option<Json<'a>>,
    /// The conversation as one text, for a backend that only completes text.
    pub raw_prompt: Option<RawPrompt>,
    pub context_size: Option<ContextSize>,
}

/// What the summary now says otherwise than the source, so that a writer must set it or take it out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Edits {
    pub tool_choice: bool,
    pub max_tokens: bool,
    /// These three are only ever taken out.
    pub stream: bool,
    pub format: bool,
    pub effort: bool,
}

/// What the proxy says about the context window, on a route that has a say in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContextSize {
    /// The size to load the model with.
    pub tokens: Option<u64>,
    /// That size is larger than the backend would choose.
    pub is_raised: bool,
    /// A prompt that does not fit is to be an error.
    pub forbids_truncation: bool,
}

/// The reply is to be JSON.
#[derive(Clone, Copy, Debug)]
pub enum Format<'a> {
    Json,
    Schema { schema: Json<'a>, name: Json<'a>, strict: Json<'a> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking {
    Off,
    On,
    Low,
    Medium,
    High,
}

/// A tool that the service would run, such as its web search.
#[derive(Clone, Debug)]
pub struct BuiltinTool<'a> {
    pub name: &'a str,
    pub is_web: bool,
    /// Its entry among the tools, or null on the wire that has a field for it.
    pub source: Json<'a>,
}

#[derive(Clone, Debug)]
pub struct Extra<'a> {
    pub name: &'a str,
    /// The answer depends on it.
    pub is_essential: bool,
}

#[derive(Clone, Debug)]
pub struct RawPrompt {
    pub text: String,
    /// The token at which the backend must stop.
    pub end: &'static str,
}

/// The name of something that the answer depends on, and that the backend's wire cannot carry.
#[derive(Debug, PartialEq, Eq)]
pub struct Unsupported(pub String);

/// How a backend spells the things that servers of one wire differ in.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// The keys under which it reads a past turn's reasoning.
    pub reasoning_keys: &'static [&'static str],
    /// It reads a past reasoning item's content, and refuses one that has only a summary.
    pub ignores_summaries: bool,
    pub schema: SchemaFormat,
    pub thinking: ThinkingControl,
    /// It takes samplers that OpenAI lacks, such as `top_k`.
    pub takes_local_samplers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaFormat {
    /// `{"type": "json_schema", "json_schema": {"schema": …}}`.
    OpenAi,
    /// `{"type": "json_object", "schema": …}`.
    Bare,
    /// `{"type": "json", "value": …}`.
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThinkingControl {
    /// The model does not reason, and asking it to is an error.
    None,
    /// It is on or off.
    Switch,
    Levels,
    /// Levels, and a switch that is passed to the chat template.
    Template,
}

impl Dialect {
    pub const OPENAI: Self = Self {
        reasoning_keys: &["reasoning_content"],
        ignores_summaries: false,
        schema: SchemaFormat::OpenAi,
        thinking: ThinkingControl::Levels,
        takes_local_samplers: false,
    };
    pub const LOCAL: Self = Self { takes_local_samplers: true, ..Self::OPENAI };
}

impl Thinking {
    pub fn level(self) -> Option<&'static str> {
        match self {
            Self::Off | Self::On => None,
            Self::Low => Some("low"),
            Self::Medium => Some("medium"),
            Self::High => Some("high"),
        }
    }
}

impl RequestSummary<'_> {
    /// Whether the tools can be shown as functions, and each call be given back to the right one.
    pub fn check_function_names(&self) -> Result<(), Unsupported> {
        self.shared_name.as_ref().map_or(Ok(()), |name| Err(Unsupported(format!("two tools named {name}"))))
    }
}

impl<'a> Extra<'a> {
    /// One that the answer does not depend on.
    pub fn minor(name: &'a str) -> Self {
        Self { name, is_essential: false }
    }
}

impl<'a> Format<'a> {
    pub fn of(schema: Json<'a>) -> Self {
        Self::Schema { schema, name: Json::NULL, strict: Json::NULL }
    }
}

impl<'a> Request<'a> {
    /// The format that a writer must set, since the source does not have it.
    pub fn new_format(&self) -> Option<Format<'a>> {
        let translated = if self.source.is_none() { self.summary.format } else { None };
        self.constraint.map(Format::of).or(translated)
    }

    /// The choice that a writer must set, since the source does not have it.
    pub fn new_choice(&self) -> Option<&ToolChoice> {
        (self.source.is_none() || self.edits.tool_choice).then_some(&self.summary.tool_choice)
    }

    /// A count that errs on the high side, since a low one makes an agent compact too late.
    pub fn estimated_tokens(&self) -> usize {
        fn of_parts(parts: &[Part]) -> usize {
            let tokens = |part: &Part| match part {
                Part::Text(text) | Part::Reasoning(text) => estimate_tokens(&text.decoded()),
                Part::Call(call) => 8 + estimate_tokens(&call.name) + estimate_tokens(&call.arguments),
                Part::Result(result) => 8 + of_parts(&result.content),
                Part::Search(search) => {
                    search.sources().iter().map(|source| estimate_tokens(&source.text)).sum()
                }
                Part::Opaque(opaque) if !opaque.is_essential => 0,
                // About what a screenshot costs, whatever the size of its file.
                Part::Image(_) | Part::Opaque(_) => 1600,
            };
            parts.iter().map(tokens).sum()
        }
        let tools = self.summary.tools.iter().map(|tool| tool.estimated_tokens());
        self.messages.iter().map(|message| 4 + of_parts(&message.parts)).chain(tools).sum()
    }
}
