//! The response object, which streamed and whole replies share.

use crate::conversation::{Finish, Usage};
use crate::json::{self, Json, Object, Raw, object};
use crate::wire::protocol::ReplyInfo;

/// The request's settings that a response repeats, each with its default. Open Responses requires them all.
const SETTINGS: [(&str, &str); 21] = [
    ("instructions", "null"),
    ("tools", "[]"),
    ("tool_choice", r#""auto""#),
    ("parallel_tool_calls", "true"),
    ("text", "{}"),
    ("reasoning", "null"),
    ("previous_response_id", "null"),
    ("temperature", "1"),
    ("top_p", "1"),
    ("presence_penalty", "0"),
    ("frequency_penalty", "0"),
    ("top_logprobs", "0"),
    ("max_output_tokens", "null"),
    ("max_tool_calls", "null"),
    ("truncation", r#""disabled""#),
    ("store", "true"),
    ("background", "false"),
    ("service_tier", r#""default""#),
    ("metadata", "{}"),
    ("safety_identifier", "null"),
    ("prompt_cache_key", "null"),
];

/// The first of those are the ones that the proxy may have changed on the way to the backend.
const REWRITTEN_SETTINGS: usize = 5;

/// What is null until a response says otherwise.
const RESULTS: [&str; 4] = ["completed_at", "error", "incomplete_details", "usage"];

/// A response with the fields that clients need. Unless it is the backend's own and untouched, it has them all.
pub fn response<'a>(source: Json<'a>, is_edited: bool, info: &mut ReplyInfo) -> Object<'a> {
    let named = Object::of(source).or("id", &*info.ids.prefixed("resp_")).or("object", "response");
    let mut response =
        named.or("created_at", info.created).or("model", &*info.model).or("output", json::EMPTY_ARRAY);
    if !is_edited && !source.is_null() {
        return response;
    }
    let asked = Json::new(&info.request).pick(SETTINGS.map(|(key, _)| key));
    for (position, ((key, default), asked)) in SETTINGS.into_iter().zip(asked).enumerate() {
        if position < REWRITTEN_SETTINGS || !response.has(key) {
            response.set(key, Raw(echo(key, asked.or(Json::new(default))).0.into_owned().into()));
        }
    }
    RESULTS.into_iter().fold(response, |response, key| response.or(key, Json::NULL))
}

/// A setting with the members that a request may leave out and a response may not.
fn echo<'a>(key: &str, asked: Json<'a>) -> Raw<'a> {
    let with_nulls = |source, keys: &[&'static str]| {
        keys.iter().fold(Object::of(source), |object, key| object.or(key, Json::NULL))
    };
    match key {
        "tools" => json::array(asked.items().map(|tool| match tool.get("type").word() {
            "function" => with_nulls(tool, &["description", "parameters", "strict"]).into(),
            _ => Raw::from(tool),
        })),
        "text" => {
            let format = match asked.get("format") {
                format if format.get("type").is("json_schema") => {
                    with_nulls(format, &["description"]).or("strict", false)
                }
                format => Object::of(format).or("type", "text"),
            };
            Object::of(asked).with("format", format).into()
        }
        "tool_choice" if asked.get("type").is("allowed_tools") => Object::of(asked).or("mode", "auto").into(),
        "reasoning" if asked.is_object() => with_nulls(asked, &["effort", "summary"]).into(),
        _ => asked.into(),
    }
}

/// Ollama and llama.cpp report a reply that ran out of tokens as completed, so the count is checked.
pub fn read_finish(response: Json, max_tokens: Option<u64>) -> Finish {
    let [status, usage, details] = response.pick(["status", "usage", "incomplete_details"]);
    let is_spent = max_tokens.is_some_and(|limit| usage.get("output_tokens").number() >= Some(limit));
    match (status.word(), details.get("reason").word()) {
        ("incomplete", "content_filter") => Finish::Filtered,
        ("cancelled", _) => Finish::Aborted,
        ("incomplete", _) => Finish::Length,
        _ if is_spent => Finish::Length,
        _ => Finish::Stop,
    }
}

/// Gives a response its status and counts. The backend's status stays if it still fits.
pub fn ended<'a>(
    mut response: Object<'a>,
    source: Json<'a>,
    finish: Option<Finish>,
    counts: Option<Usage>,
    info: &ReplyInfo,
) -> Object<'a> {
    if source.is_null() || finish != Some(read_finish(source, info.max_tokens)) {
        let reason = match finish {
            Some(Finish::Length | Finish::Aborted) => Some("max_output_tokens"),
            Some(Finish::Filtered) => Some("content_filter"),
            Some(Finish::Stop | Finish::Calls) | None => None,
        };
        if reason.is_some() || !response.get("status").is("completed") {
            response.set("status", if reason.is_some() { "incomplete" } else { "completed" });
            response.set("incomplete_details", reason.map(|reason| object! { "reason": reason }));
        }
    }
    let usage = counts.map(|counts| usage(counts, source.get("usage"), response.is_intact()));
    response.or("status", "completed").maybe("usage", usage)
}

pub fn read_usage(usage: Json) -> Option<Usage> {
    let keys = ["input_tokens", "output_tokens", "input_tokens_details", "output_tokens_details"];
    let [input, output, of_input, of_output] = usage.pick(keys);
    Usage {
        input: input.number(),
        cached: of_input.get("cached_tokens").number(),
        output: output.number(),
        reasoning: of_output.get("reasoning_tokens").number(),
    }
    .present()
}

/// Codex fails without the total, and other clients without the details.
fn usage(counts: Usage, given: Json, is_untouched: bool) -> Object {
    if is_untouched && read_usage(given) == Some(counts) && counts.input.and(counts.output).is_some() {
        return Object::of(given).or("total_tokens", counts.total());
    }
    let detail = |key, name, count: Option<u64>| Object::of(given.get(key)).with(name, count.unwrap_or(0));
    Object::of(given)
        .with("input_tokens", counts.input.unwrap_or(0))
        .with("input_tokens_details", detail("input_tokens_details", "cached_tokens", counts.cached))
        .with("output_tokens", counts.output.unwrap_or(0))
        .with("output_tokens_details", detail("output_tokens_details", "reasoning_tokens", counts.reasoning))
        .with("total_tokens", counts.total())
}
