//! The items and the response object that streamed and whole replies share.

use super::{USAGE, decode};
use crate::json::{self, Json, Object, Raw, array, object};
use crate::wire::search::citations;
use crate::wire::{
    Action, Call, Failure, Finish, Search, Setup, Source, Usage, Whole, prefixed_id, unix_time,
};

pub fn is_call(item: Json) -> bool {
    matches!(item.get("type").word(), "function_call" | "custom_tool_call")
}

pub fn is_message(item: Json) -> bool {
    item.get("type").is("message")
}

pub fn is_text(part: Json) -> bool {
    part.get("type").is("output_text")
}

pub fn whole(reply: &Whole, setup: &Setup) -> String {
    let (source, answer) = (reply.source(), reply.answer());
    let given = || source.get("output").items().filter(|item| !(setup.withholds_calls && is_call(*item)));
    let parts = given().filter(|item| is_message(*item)).flat_map(|item| item.get("content").items());
    let given_text: String =
        parts.filter(|part| is_text(*part)).map(|part| part.get("text").text()).collect();
    let has_calls = !answer.calls.is_empty() || given().any(is_call);
    let mut text = Some(&*answer.text).filter(|text| !has_calls || !text.trim().is_empty());
    let keeps_text = text == Some(&given_text) && reply.searches.is_empty();
    let mut part = |base| text.take().map(|text| Raw::from(cited(text_part(base, text), &reply.searches)));

    let mut output: Vec<Raw> = reply.earlier_thoughts("output", "reasoning").map(Raw::from).collect();
    output.extend(reply.searches.iter().map(|found| search(found).into()));
    for item in given() {
        if !is_message(item) || keeps_text {
            output.push(item.into());
            continue;
        }
        let parts = item
            .get("content")
            .items()
            .filter_map(|old| if is_text(old) { part(old) } else { Some(old.into()) });
        let parts: Vec<_> = parts.collect();
        output.extend((!parts.is_empty()).then(|| Object::of(item).with("content", array(parts)).into()));
    }
    let rest = part(Json::NULL).filter(|_| !keeps_text && !answer.text.is_empty());
    output.extend(rest.map(|part| message(Json::NULL).with("content", array([part])).into()));
    output.extend(answer.calls.iter().map(|made| call(made).into()));
    ended(source, answer.finish, reply.usage, setup).with("output", array(output)).to_string()
}

/// A response object with the fields that clients need, and the client's own request echoed in it.
pub fn response<'a>(source: Json<'a>, setup: &'a Setup) -> Object<'a> {
    let named = Object::of(source).or("id", &*prefixed_id("resp_")).or("object", "response");
    let mut response =
        named.or("created_at", unix_time()).or("model", &*setup.model).or("output", json::EMPTY_ARRAY);
    if setup.is_rewritten {
        let keys = ["instructions", "tools", "tool_choice", "parallel_tool_calls", "text"];
        let defaults = ["null", "[]", "\"auto\"", "true", r#"{"format":{"type":"text"}}"#].map(Json::new);
        for ((key, asked), default) in
            keys.into_iter().zip(Json::new(&setup.request).pick(keys)).zip(defaults)
        {
            if response.has(key) || source.is_null() {
                response.set(key, asked.or(default));
            }
        }
    }
    response
}

/// The final response, but for its output. The backend's status stays if it still fits.
pub fn ended<'a>(
    source: Json<'a>,
    finish: Option<Finish>,
    usage: Option<Usage>,
    setup: &'a Setup,
) -> Object<'a> {
    let mut response = response(source, setup);
    let is_as_given = !source.is_null() && finish == Some(decode::finish(source, setup.max_tokens));
    if !is_as_given && matches!(finish, Some(Finish::Length | Finish::Broken)) {
        response = response
            .with("status", "incomplete")
            .with("incomplete_details", object! { "reason": "max_output_tokens" });
    } else if !is_as_given && !response.get("status").is("completed") {
        response = response.with("status", "completed").with("incomplete_details", Json::NULL);
    }
    let usage = usage.map(|counts| {
        let given = counts.or_zero().write(Object::of(source.get("usage")), USAGE);
        if given.is_intact() {
            given.or("total_tokens", counts.total())
        } else {
            given.with("total_tokens", counts.total())
        }
    });
    response.or("status", "completed").maybe("usage", usage)
}

pub fn message(source: Json) -> Object {
    let named = Object::of(source).or("id", &*prefixed_id("msg_")).or("type", "message");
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

pub fn call(call: &Call) -> Object<'_> {
    let (kind, prefix, key) = if call.is_custom {
        ("custom_tool_call", "ctc_", "input")
    } else {
        ("function_call", "fc_", "arguments")
    };
    let named = call.base().or("id", &*prefixed_id(prefix)).with("type", kind).with("call_id", &*call.id);
    let named = named.with("name", &*call.name).maybe("namespace", call.namespace.as_deref());
    named.without(&["arguments", "input"]).with(key, &*call.arguments).with("status", "completed")
}

pub fn search(search: &Search) -> Object<'static> {
    let action = match &search.action {
        Action::Open(url) => object! { "type": "open_page", "url": &**url },
        Action::Query(query) => {
            let sources =
                search.sources().iter().map(|source| object! { "type": "url", "url": &*source.url });
            object! { "type": "search", "query": &**query, "sources": array(sources) }
        }
    };
    let status = if search.outcome.is_ok() { "completed" } else { "failed" };
    object! { "id": &*prefixed_id("ws_"), "type": "web_search_call", "status": status, "action": action }
}

/// Reads back what [`search`] wrote. The item has no place for a page's text.
pub fn read_search(item: Json) -> Search {
    let [query, url, sources] = item.get("action").pick(["query", "url", "sources"]);
    let action =
        if url.is_string() { Action::Open(url.text().into()) } else { Action::Query(query.text().into()) };
    let urls = sources.items().map(|source| source.get("url")).chain(url.present());
    let sources = urls.map(|url| Source { url: url.text().into(), ..Source::default() }).collect();
    Search {
        action,
        outcome: if item.get("status").is("failed") { Err(Failure::Unavailable) } else { Ok(sources) },
    }
}
