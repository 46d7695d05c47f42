//! The items of a response's output.

use crate::conversation::{CallHeader, Ids, Search, SearchAction, SearchFailure, Source, ToolKind};
use crate::json::{self, Json, Object, Raw, array, object};
use crate::wire::fields::citations;

/// The kind of tool that this item calls, if it is a call for the client to run.
pub fn call_kind(item: Json) -> Option<ToolKind> {
    match item.get("type").word() {
        "function_call" => Some(ToolKind::Function),
        "custom_tool_call" => Some(ToolKind::Custom),
        "tool_search_call" if item.get("execution").is("client") => Some(ToolKind::ToolSearch),
        _ => None,
    }
}

pub fn is_call(item: Json) -> bool {
    call_kind(item).is_some()
}

pub fn is_message(item: Json) -> bool {
    item.get("type").is("message")
}

pub fn is_text(part: Json) -> bool {
    part.get("type").is("output_text")
}

pub fn message<'a>(source: Json<'a>, id: &str) -> Object<'a> {
    let named = Object::of(source).with_text("id", id).or("type", "message");
    named.or("role", "assistant").or("status", "completed")
}

pub fn text_part<'a>(source: Json<'a>, text: &str) -> Object<'a> {
    Object::of(source).or("type", "output_text").with_text("text", text).or("annotations", json::EMPTY_ARRAY)
}

pub fn annotations(searches: &[Search]) -> impl Iterator<Item = Object<'static>> {
    citations(searches).map(|citation| citation.with("type", "url_citation"))
}

pub fn cited<'a>(part: Object<'a>, searches: &[Search]) -> Object<'a> {
    let all =
        array(part.get("annotations").items().map(Raw::from).chain(annotations(searches).map(Raw::from)));
    part.maybe("annotations", (!searches.is_empty()).then_some(all))
}

/// The text of a reasoning item. llama.cpp puts it in the content, and Ollama in the summary.
pub fn reasoning_text(item: Json<'_>) -> String {
    let [kind, content, summary] = item.pick(["type", "content", "summary"]);
    let parts = if content.items().next().is_some() { content } else { summary };
    if kind.is("reasoning") {
        parts.items().map(|part| part.get("text").text()).collect()
    } else {
        String::new()
    }
}

/// Reasoning goes in the summary, which every client shows and sends back.
pub fn reasoning(id: &str, text: Option<&str>) -> Object<'static> {
    object! { "id": id, "type": "reasoning", "summary": array(text.map(summary_part)) }
}

pub fn summary_part(text: &str) -> Object<'static> {
    object! { "type": "summary_text", "text": text }
}

/// How a kind of call is spelt.
pub struct CallWords {
    pub item: &'static str,
    pub id_prefix: &'static str,
    /// The key of its arguments.
    pub key: &'static str,
    /// The name of the events that stream them, if it has any.
    pub events: Option<&'static str>,
}

pub fn call_words(kind: ToolKind) -> CallWords {
    let (item, id_prefix, key, events) = match kind {
        ToolKind::Custom => ("custom_tool_call", "ctc_", "input", Some("custom_tool_call_input")),
        ToolKind::ToolSearch => ("tool_search_call", "tsc_", "arguments", None),
        ToolKind::Function | ToolKind::Vendor => {
            ("function_call", "fc_", "arguments", Some("function_call_arguments"))
        }
    };
    CallWords { item, id_prefix, key, events }
}

/// A call's item, written over `source`.
pub fn call<'a>(source: Json<'a>, id: &str, header: &CallHeader, arguments: &str) -> Object<'a> {
    let words = call_words(header.kind);
    let item =
        Object::of(source).with_text("id", id).with("type", words.item).with_text("call_id", &header.id);
    match header.kind {
        ToolKind::ToolSearch => {
            let arguments = if json::is_valid(arguments) { arguments } else { "{}" };
            item.without(&["name"])
                .with("execution", "client")
                .with("arguments", Raw(arguments.to_owned().into()))
        }
        kind => {
            let item = item.without(if kind == ToolKind::Custom { &["arguments"] } else { &[] });
            item.with_text("name", &header.name)
                .maybe("namespace", header.namespace.as_deref())
                .with_text(words.key, arguments)
        }
    }
}

pub fn search(search: &Search, ids: &mut Ids) -> Object<'static> {
    let action = match &search.action {
        SearchAction::Open(url) => object! { "type": "open_page", "url": &**url },
        SearchAction::Query(query) => {
            let sources =
                search.sources().iter().map(|source| object! { "type": "url", "url": &*source.url });
            object! { "type": "search", "query": &**query, "sources": array(sources) }
        }
    };
    let status = if search.outcome.is_ok() { "completed" } else { "failed" };
    object! { "id": &*ids.prefixed("ws_"), "type": "web_search_call", "status": status, "action": action }
}

/// Reads back what [`search`] wrote. The item has no place for a page's text.
pub fn read_search(item: Json) -> Search {
    let [query, url, sources] = item.get("action").pick(["query", "url", "sources"]);
    let action = if url.is_string() {
        SearchAction::Open(url.text().into())
    } else {
        SearchAction::Query(query.text().into())
    };
    let urls = sources.items().map(|source| source.get("url")).chain(url.present());
    let sources = urls.map(|url| Source { url: url.text().into(), ..Source::default() }).collect();
    Search {
        action,
        outcome: if item.get("status").is("failed") { Err(SearchFailure::Unavailable) } else { Ok(sources) },
    }
}
