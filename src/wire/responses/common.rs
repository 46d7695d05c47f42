//! The response object, which streamed and whole replies share.

use crate::conversation::{Finish, Usage};
use crate::json::{self, Json, Object, Raw, object};
use crate::wire::protocol::ReplyInfo;

/// A response with the fields that clients need. It echoes the client's request, if the backend's may not.
pub fn response<'a>(source: Json<'a>, echoes: bool, info: &mut ReplyInfo) -> Object<'a> {
    let named = Object::of(source).or("id", &*info.ids.prefixed("resp_")).or("object", "response");
    let mut response =
        named.or("created_at", info.created).or("model", &*info.model).or("output", json::EMPTY_ARRAY);
    if echoes || source.is_null() {
        let keys = ["instructions", "tools", "tool_choice", "parallel_tool_calls", "text"];
        let defaults = ["null", "[]", "\"auto\"", "true", r#"{"format":{"type":"text"}}"#].map(Json::new);
        for ((key, asked), default) in keys.into_iter().zip(Json::new(&info.request).pick(keys)).zip(defaults)
        {
            if response.has(key) || source.is_null() {
                response.set(key, Raw(asked.or(default).raw().to_owned().into()));
            }
        }
    }
    response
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
    response.or("status", "completed").maybe("usage", counts.map(|counts| usage(counts, source.get("usage"))))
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
fn usage(counts: Usage, given: Json) -> Object {
    if read_usage(given) == Some(counts) && counts.input.and(counts.output).is_some() {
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
