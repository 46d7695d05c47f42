//! A client's request, read as far as is needed to route it and to plan its turn.

use std::sync::Arc;

use super::client_forms::ClientForms;
use crate::conversation::{Error, Part, Request, RequestSummary, SearchRequest, Tool, ToolChoice};
use crate::extract;
use crate::json::{self, Json, Object};
use crate::wire::{Chat, ClientWire};

pub struct ClientRequest {
    pub(super) wire: &'static dyn ClientWire,
    pub(super) body: Arc<String>,
    pub(super) options: RequestOptions,
    pub(super) tools: Vec<extract::Tool>,
    pub(super) forms: ClientForms,
}

/// What a request asks for, beside its conversation and its tools.
pub struct RequestOptions {
    pub model: String,
    pub is_streamed: bool,
    pub tool_choice: ToolChoice,
    /// The choice allows a tool that the client runs itself.
    pub allows_own_tool: bool,
    pub wants_one_call: bool,
    pub extra_choices: u64,
    pub max_tokens: Option<u64>,
    pub context_tokens: Option<u64>,
    pub sets_context: bool,
    pub is_legacy: bool,
    pub wants_usage: bool,
    pub wants_reasoning: Option<bool>,
    pub wants_json: bool,
    pub search: Option<SearchRequest>,
    pub stored_history: Option<&'static str>,
    pub has_billing_line: bool,
    /// The size of the tools' definitions.
    pub tool_bytes: usize,
    pub has_deferred_tools: bool,
    pub searches_tools: bool,
    /// It has tools, or past calls, other than plain functions.
    pub has_special_tools: bool,
    /// It has tools or past calls, so that it matters whether the backend takes them.
    pub involves_tools: bool,
}

impl ClientRequest {
    /// `body` is as [`ClientWire::normalise`] gives it.
    pub fn parse(wire: &'static dyn ClientWire, body: String) -> Result<Self, Error> {
        let body = Arc::new(body);
        let request = Object::parse(Json::new(&body)).map(|fields| {
            let summary = wire.summary(&fields);
            let involves_tools = !summary.tools.is_empty() || has_past_calls(&wire.read_request(&fields));
            Self {
                wire,
                body: body.clone(),
                tools: summary.tools.iter().map(|tool| for_extractor(tool, &body)).collect(),
                forms: ClientForms::new(&summary.tools),
                options: RequestOptions::new(summary, involves_tools),
            }
        });
        request.ok_or_else(|| {
            Error::client(400, format!("the request is not a JSON object: {}", json::fault(&body)))
        })
    }

    pub fn wire(&self) -> &'static dyn ClientWire {
        self.wire
    }

    pub fn size(&self) -> usize {
        self.body.len()
    }

    /// The model that the client names.
    pub fn model(&self) -> &str {
        &self.options.model
    }
}

impl RequestOptions {
    /// Takes in what the settings' `overrides` will change, as far as the turn must plan for it.
    pub fn follow(&mut self, overrides: Json) {
        let fields = Object::of(overrides);
        let summary = Chat.summary(&fields);
        if fields.has("max_tokens") || fields.has("max_completion_tokens") {
            self.max_tokens = summary.max_tokens;
        }
        if summary.wants_reasoning == Some(false) {
            self.wants_reasoning = Some(false);
        }
    }

    fn new(summary: RequestSummary, involves_tools: bool) -> Self {
        let choice = summary.tool_choice;
        Self {
            model: summary.model.into_owned(),
            is_streamed: summary.is_streamed,
            allows_own_tool: !choice.lists_too_many() && choice.allows_any(&summary.tools),
            tool_choice: choice,
            wants_one_call: summary.wants_one_call,
            extra_choices: summary.extra_choices,
            max_tokens: summary.max_tokens,
            context_tokens: summary.context_tokens,
            sets_context: summary.sets_context,
            is_legacy: summary.is_legacy,
            wants_usage: summary.wants_usage,
            wants_reasoning: summary.wants_reasoning,
            wants_json: summary.format.is_some(),
            search: summary.search,
            stored_history: summary.stored_history,
            has_billing_line: summary.has_billing_line,
            tool_bytes: summary.tools.iter().map(|tool| tool.fields.raw().len()).sum(),
            has_deferred_tools: summary.has_deferred_tools,
            searches_tools: summary.searches_tools,
            has_special_tools: summary.has_special_calls || summary.tools.iter().any(Tool::is_special),
            involves_tools,
        }
    }
}

fn has_past_calls(request: &Request) -> bool {
    let mut parts = request.messages.iter().flat_map(|message| &message.parts);
    parts.any(|part| matches!(part, Part::Call(_) | Part::Result(_) | Part::Search(_)))
}

/// The tool as the extractor knows it. Its schema stays in `body`, if it stands there.
pub fn for_extractor(tool: &Tool, body: &Arc<String>) -> extract::Tool {
    let mut aliases = Vec::new();
    if let Some(namespace) = &tool.namespace {
        aliases.push(tool.name.to_string());
        if namespace.len() <= 256 {
            aliases.extend([".", "__", ""].map(|gap| [namespace, gap, &tool.name].concat()));
        }
    }
    extract::Tool::within(body, &tool.function_name(), aliases, tool.fields.raw(), tool.schema_finder())
}
