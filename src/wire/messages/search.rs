//! A search that the proxy ran, as the blocks of a server's own tool.

use crate::conversation::{Ids, Search, SearchAction, SearchFailure, Source};
use crate::json::{Json, Object, Raw, array, object};

/// A search's two blocks: the use of the tool, and its result.
pub fn write(search: &Search, ids: &mut Ids) -> [Object<'static>; 2] {
    let id = ids.prefixed("srvtoolu_");
    let (name, input) = match &search.action {
        SearchAction::Query(query) => ("web_search", object! { "query": &**query }),
        SearchAction::Open(url) => ("web_fetch", object! { "url": &**url }),
    };
    let content: Raw = match (&search.outcome, &search.action) {
        (Err(failure), _) => {
            let code = match failure {
                SearchFailure::Unavailable => "unavailable",
                SearchFailure::TooManyRequests => "too_many_requests",
                SearchFailure::TooManyUses => "max_uses_exceeded",
                SearchFailure::BadInput => "invalid_tool_input",
            };
            object! { "type": &*format!("{name}_tool_result_error"), "error_code": code }.into()
        }
        // The client hands `encrypted_content` back unread, so it can carry the snippet to later turns.
        (Ok(sources), SearchAction::Query(_)) => array(sources.iter().map(|source| {
            let result =
                object! { "type": "web_search_result", "url": &*source.url, "title": &*source.title };
            result.with("encrypted_content", &*source.text).with("page_age", Json::NULL)
        })),
        (Ok(sources), SearchAction::Open(url)) => {
            let page = sources.first().cloned().unwrap_or_default();
            let text = object! { "type": "text", "media_type": "text/plain", "data": &*page.text };
            let document = object! { "type": "document", "title": &*page.title, "source": text };
            object! { "type": "web_fetch_result", "url": &**url, "content": document }.into()
        }
    };
    [
        object! { "type": "server_tool_use", "id": &*id, "name": name, "input": input },
        object! { "type": &*format!("{name}_tool_result"), "tool_use_id": &*id, "content": content },
    ]
}

/// Reads back what [`write`] wrote.
pub fn read(input: Json, content: Json) -> Search {
    let owned = |value: Json| value.text().into_owned();
    let source = |result: Json| {
        let [url, title, snippet, document] = result.pick(["url", "title", "encrypted_content", "content"]);
        let text = snippet.or(document.get("source").get("data"));
        Source { url: owned(url), title: owned(title.or(document.get("title"))), text: owned(text) }
    };
    let [query, url] = input.pick(["query", "url"]);
    let action =
        if url.is_string() { SearchAction::Open(owned(url)) } else { SearchAction::Query(owned(query)) };
    let outcome = match content.get("error_code") {
        code if !code.is_null() => Err(SearchFailure::Unavailable),
        _ if content.is_object() => Ok(vec![source(content)]),
        _ => Ok(content.items().map(source).collect()),
    };
    Search { action, outcome }
}
