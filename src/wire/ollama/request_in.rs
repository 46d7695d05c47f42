//! Reads Ollama's requests.

use super::common::KEEP_ALIVE;
use crate::conversation::{Format, Request, RequestSummary};
use crate::json::Object;
use crate::wire::chat::request_in;
use crate::wire::fields;

const KNOWN: &[&str] = &["model", "messages", "stream", "tools", "format", "options", "think", KEEP_ALIVE];

pub fn summary<'a>(body: &'a Object) -> RequestSummary<'a> {
    let [max_tokens, context_tokens] =
        body.get("options").pick(["num_predict", "num_ctx"]).map(fields::read_count);
    let format = body.get("format");
    RequestSummary {
        model: body.get("model").text(),
        is_streamed: !body.get("stream").is_false(),
        tools: body.get("tools").items().filter_map(fields::read_tool).collect(),
        format: if format.is_object() {
            Some(Format::of(format))
        } else {
            format.is("json").then_some(Format::Json)
        },
        max_tokens: max_tokens.filter(|limit| *limit > 0),
        context_tokens,
        sets_context: !body.get("options").get("num_ctx").or(body.get("truncate")).is_null(),
        wants_reasoning: fields::wants_reasoning([body.get("think")]),
        ..RequestSummary::default()
    }
}

pub fn read<'a>(body: &'a Object) -> Request<'a> {
    let options = body.get("options");
    let given =
        options.members().filter(|(name, value)| !value.is_null() && !["num_predict", "stop"].contains(name));
    let sampling = given.take(256).fold(Object::default(), |all, (name, value)| all.with(name, value));
    Request {
        summary: summary(body),
        messages: request_in::messages(body),
        sampling: sampling.maybe(KEEP_ALIVE, body.get(KEEP_ALIVE).present()),
        stop: fields::read_stop(options.get("stop")),
        thinking: fields::read_thinking(body.get("think")),
        extras: fields::read_extras(body, &[KNOWN], &["logprobs"]),
        source: Some(body),
        ..Request::default()
    }
}
