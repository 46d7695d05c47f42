//! What a request says beside its conversation: its options and its tools.
//!
//! An agent says the same in every turn, and reading its tools is a large part of a turn's work. So it is cached.

use std::sync::Arc;

use parking_lot::Mutex;

use super::client_forms::ClientForms;
use crate::cache::Lru;
use crate::conversation::{RequestSummary, SearchRequest, Tool, ToolChoice};
use crate::extract::{self, Tools};
use crate::json::{Document, Json, Object};
use crate::wire::{Chat, ClientWire, WireId};

const CACHE_BYTES: usize = 2 << 20;
const MAX_TEXT_BYTES: usize = 256 << 10;
/// A look-up compares every key, so even a small one weighs this much.
const LEAST_WEIGHT: usize = CACHE_BYTES / 32;

/// The latest ones, each under its request's text less the conversation.
static CACHE: Mutex<Lru<(WireId, Declarations)>> = Mutex::new(Lru::new(CACHE_BYTES));

#[derive(Clone)]
pub struct Declarations {
    pub options: RequestOptions,
    pub tools: Tools,
    pub forms: ClientForms,
}

/// What a request asks for, beside its conversation and its tools.
#[derive(Clone)]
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

impl Declarations {
    pub fn of(wire: &dyn ClientWire, body: &Document) -> Self {
        let Some(text) = without_history(wire, body.object()) else {
            return Self::read(wire, &body.object(), body.text());
        };
        if let Some((_, known)) = CACHE.lock().get(&*text).filter(|(id, _)| *id == wire.id()) {
            return known.clone();
        }
        let declarations = Self::read(wire, &Object::of(Json::new(&text)), &text);
        // The text is kept as the key, for the tools, and at worst once more in the options.
        let weight = 3 * text.len() + declarations.list_bytes();
        CACHE.lock().insert(text.as_str(), (wire.id(), declarations.clone()), weight.max(LEAST_WEIGHT));
        declarations
    }

    /// About what its lists take, beside their text. A short entry takes many times that.
    fn list_bytes(&self) -> usize {
        let RequestOptions { search, tool_choice, .. } = &self.options;
        let searches = search.iter().flat_map(|request| request.search.iter().chain(&request.fetch));
        let domains = searches.flat_map(|options| [&options.allowed_domains, &options.blocked_domains]);
        let names: usize = domains.chain(&tool_choice.only).map(Vec::len).sum();
        // Each tool may have a form too.
        2 * (self.tools.iter().map(size_of_val).sum::<usize>() + names * size_of::<String>())
    }

    /// `fields` stand in `text`.
    fn read(wire: &dyn ClientWire, fields: &Object, text: &Arc<String>) -> Self {
        let summary = wire.summary(fields);
        Self {
            tools: Tools::new(summary.tools.iter().map(|tool| for_extractor(tool, text))),
            forms: ClientForms::new(&summary.tools),
            options: RequestOptions::new(summary),
        }
    }
}

/// The text that declarations are cached under, unless it is too large or they cannot be told from the conversation.
fn without_history(wire: &dyn ClientWire, fields: Object) -> Option<Arc<String>> {
    let rest = fields.without(&[wire.capabilities().history_field?]);
    (rest.size() <= MAX_TEXT_BYTES).then(|| rest.into_text().into())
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

    fn new(summary: RequestSummary) -> Self {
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
            involves_tools: !summary.tools.is_empty(),
        }
    }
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::turn::ClientRequest;
    use crate::wire;

    fn parse(path: &str, request: &Value) -> Declarations {
        ClientRequest::parse(wire::for_path(path).unwrap(), request.to_string()).ok().unwrap().declarations
    }

    #[test]
    fn a_request_gets_nothing_from_an_earlier_one_that_differs() {
        let (chat, ollama) = ("/v1/chat/completions", "/api/chat");
        let mut request = json!({"model": "m", "messages": []});
        assert_eq!(
            [chat, ollama, chat].map(|path| parse(path, &request).options.is_streamed),
            [false, true, false]
        );

        let result = json!([{"role": "tool", "content": "1"}]);
        for (messages, involves_tools) in [(result, true), (json!([]), false)] {
            request["messages"] = messages;
            assert_eq!(parse(chat, &request).options.involves_tools, involves_tools);
        }
        for title in ["a".to_owned(), "b".into(), "a".into(), "c".repeat(MAX_TEXT_BYTES)] {
            let schema = json!({"title": title});
            request["tools"] = json!([{"function": {"name": "f", "parameters": schema}}]);
            assert_eq!(parse(chat, &request).tools.find("f").unwrap().schema_text(), schema.to_string());
        }
    }

    #[test]
    fn long_lists_outweigh_the_cache() {
        let request = json!({"web_search_options": {"allowed_domains": vec!["a"; 60_000]}});
        assert!(request.to_string().len() < MAX_TEXT_BYTES);
        parse("/v1/chat/completions", &request);
        assert!(CACHE.lock().get(request.to_string()).is_none());
    }

    #[test]
    fn tools_that_the_conversation_declares_are_read() {
        let item = json!({"type": "additional_tools", "tools": [{"type": "function", "name": "f"}]});
        let count =
            |input| parse("/v1/responses", &json!({"model": "m", "input": input})).tools.iter().count();
        assert_eq!([json!([]), json!([item]), json!([])].map(count), [0, 1, 0]);
    }
}
