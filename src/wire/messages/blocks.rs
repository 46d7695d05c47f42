//! The blocks and fields that streamed and whole replies share, and the whole reply itself.

use super::{USAGE, decode};
use crate::json::{self, Json, Object, Raw, array, object};
use crate::wire::{Action, Call, Failure, Finish, Search, Setup, Source, Usage, Whole, prefixed_id};

pub fn whole(reply: &Whole, setup: &Setup) -> String {
    let (source, answer) = (reply.source(), reply.answer());
    let is = |block: &Json, kind| block.get("type").is(kind);
    let given =
        || source.get("content").items().filter(|block| !(setup.withholds_calls && is(block, "tool_use")));
    let given_text: String =
        given().filter(|block| is(block, "text")).map(|block| block.get("text").text()).collect();
    let has_calls = !answer.calls.is_empty() || given().any(|block| is(&block, "tool_use"));
    let mut text =
        Some(&*answer.text).filter(|text| if has_calls { !text.trim().is_empty() } else { !text.is_empty() });
    let keeps_text = text == Some(&given_text);

    let mut blocks: Vec<Raw> = reply.earlier_thoughts("content", "thinking").map(Raw::from).collect();
    blocks.extend(reply.searches.iter().flat_map(search).map(Raw::from));
    for block in given() {
        if !is(&block, "text") || keeps_text {
            blocks.push(block.into());
        } else {
            blocks.extend(text.take().map(|text| Object::of(block).with("text", text).into()));
        }
    }
    blocks.extend(text.filter(|_| !keeps_text).map(|text| object! { "type": "text", "text": text }.into()));
    blocks.extend(answer.calls.iter().map(|call| tool_use(call).with("input", call.object()).into()));

    let base = Object::parse(source).unwrap_or_else(|| message(setup)).with("content", array(blocks));
    let usage =
        usage(Object::of(source.get("usage")), reply.usage.unwrap_or_default().or_zero(), &reply.searches);
    with_stop(base, answer.finish).with("usage", usage).to_string()
}

/// A message with nothing in it yet.
pub fn message(setup: &Setup) -> Object<'static> {
    object! {
        "id": &*prefixed_id("msg_"), "type": "message", "role": "assistant", "model": &*setup.model,
        "content": json::EMPTY_ARRAY, "stop_reason": Json::NULL, "stop_sequence": Json::NULL,
        "usage": Usage::default().or_zero().write(Object::default(), USAGE),
    }
}

/// Sets the stop reason, unless the backend's own word still fits.
pub fn with_stop(base: Object, finish: Option<Finish>) -> Object {
    let reason = match finish {
        _ if finish == decode::finish(base.get("stop_reason")) => return base,
        Some(Finish::Calls) => "tool_use",
        Some(Finish::Length | Finish::Broken) => "max_tokens",
        _ => "end_turn",
    };
    base.with("stop_reason", reason).with("stop_sequence", Json::NULL)
}

pub fn usage<'a>(base: Object<'a>, counts: Usage, searches: &[Search]) -> Object<'a> {
    let count = |is_query| {
        let succeeded = searches.iter().filter(|search| search.outcome.is_ok());
        succeeded.filter(|search| matches!(search.action, Action::Query(_)) == is_query).count()
    };
    let uses = (!searches.is_empty())
        .then(|| object! { "web_search_requests": count(true), "web_fetch_requests": count(false) });
    counts.write(base, USAGE).or("output_tokens", 0_u64).maybe("server_tool_use", uses)
}

pub fn tool_use(call: &Call) -> Object<'_> {
    call.base().with("type", "tool_use").with("id", &*call.id).with("name", &*call.name)
}

/// A search's two blocks: the use of the tool, and its result.
pub fn search(search: &Search) -> [Object<'static>; 2] {
    let id = prefixed_id("srvtoolu_");
    let (name, input) = match &search.action {
        Action::Query(query) => ("web_search", object! { "query": &**query }),
        Action::Open(url) => ("web_fetch", object! { "url": &**url }),
    };
    let content: Raw = match (&search.outcome, &search.action) {
        (Err(failure), _) => {
            let code = match failure {
                Failure::Unavailable => "unavailable",
                Failure::TooManyRequests => "too_many_requests",
                Failure::TooManyUses => "max_uses_exceeded",
                Failure::BadInput => "invalid_tool_input",
            };
            object! { "type": &*format!("{name}_tool_result_error"), "error_code": code }.into()
        }
        // The client hands `encrypted_content` back unread, so it can carry the snippet to later turns.
        (Ok(sources), Action::Query(_)) => array(sources.iter().map(|source| {
            let result =
                object! { "type": "web_search_result", "url": &*source.url, "title": &*source.title };
            result.with("encrypted_content", &*source.text).with("page_age", Json::NULL)
        })),
        (Ok(sources), Action::Open(url)) => {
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

/// Reads back what [`search`] wrote.
pub fn read_search(input: Json, content: Json) -> Search {
    let owned = |value: Json| value.text().into_owned();
    let source = |result: Json| {
        let [url, title, snippet, document] = result.pick(["url", "title", "encrypted_content", "content"]);
        let text = snippet.or(document.get("source").get("data"));
        Source { url: owned(url), title: owned(title.or(document.get("title"))), text: owned(text) }
    };
    let [query, url] = input.pick(["query", "url"]);
    let action = if url.is_string() { Action::Open(owned(url)) } else { Action::Query(owned(query)) };
    let outcome = match content.get("error_code") {
        code if !code.is_null() => Err(Failure::Unavailable),
        _ if content.is_object() => Ok(vec![source(content)]),
        _ => Ok(content.items().map(source).collect()),
    };
    Search { action, outcome }
}
