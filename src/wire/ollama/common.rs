//! The words and small objects that Ollama's routes share.

use std::time::{Duration, UNIX_EPOCH};

use crate::conversation::{Error, Format, Request, Usage};
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::fields::split_sampling;

/// It travels among the sampling settings, but stands beside `options` in a request.
pub const KEEP_ALIVE: &str = "keep_alive";

pub fn read_usage(line: Json) -> Option<Usage> {
    let [input, output] = line.pick(["prompt_eval_count", "eval_count"]).map(Json::number);
    Usage { input, output, ..Usage::default() }.present()
}

pub fn format(format: Format) -> Raw {
    match format {
        Format::Json => "json".into(),
        Format::Schema { schema, .. } => schema.into(),
    }
}

/// A request's `options` but for its stop sequences, and the settings that have no place in them.
pub fn options<'a>(request: &'a Request) -> (Object<'a>, Vec<String>) {
    let (options, left_out) = split_sampling(&request.sampling, |name| name != "logit_bias");
    let penalty = request.sampling.get("repetition_penalty").present();
    let options = options.without(&[KEEP_ALIVE, "repetition_penalty"]).maybe("repeat_penalty", penalty);
    (options.maybe("num_predict", request.summary.max_tokens), left_out)
}

/// Most of chat's fields are among the `options` here.
pub fn respell<'a>(name: &'a str, value: Json<'a>) -> Option<Object<'a>> {
    let option = |name, value: Raw<'a>| object! { "options": Object::default().with(name, value) };
    Some(match name {
        KEEP_ALIVE | "think" | "options" | "logprobs" | "top_logprobs" => Object::default().with(name, value),
        "reasoning_effort" if value.is("none") => object! { "think": false },
        "reasoning_effort" => object! { "think": value },
        "chat_template_kwargs" => object! { "think": value.get("enable_thinking").present()? },
        "logit_bias" | "parallel_tool_calls" | "stream_options" => return None,
        "max_tokens" | "max_completion_tokens" => option("num_predict", value.into()),
        "repetition_penalty" => option("repeat_penalty", value.into()),
        "stop" if value.is_string() => option(name, array([value])),
        _ => option(name, value.into()),
    })
}

pub fn timestamp(seconds: u64) -> String {
    // The formatter stops at the year 9999.
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds.min(1 << 37))).to_string()
}

pub const OVERFLOW: &str = "the input length exceeds the context length";

pub fn error(error: &Error) -> String {
    let lacks_words = error.overflow().is_some() && !error.message.contains(OVERFLOW);
    let message = if lacks_words { &format!("{OVERFLOW}: {}", error.message) } else { &error.message };
    object! { "error": &**message }.to_string()
}
