//! The words and small objects that the parts of this wire share, and that other wires borrow.

use std::borrow::Cow;

use crate::conversation::{
    CallHeader, Code, Dialect, Error, Finish, Format, Overflow, SchemaFormat, Search, ToolKind, Usage,
};
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::fields::citations;
use crate::wire::protocol::ReplyInfo;

pub const OVERFLOW: &str = "context_length_exceeded";
pub const DONE: &str = "[DONE]";
pub const CALL_KEYS: &[&str] = &["tool_calls", "function_call"];
pub const LIMIT_KEYS: &[&str] = &["max_completion_tokens", "max_tokens"];
pub const OPENAI_SAMPLERS: &[&str] =
    &["temperature", "top_p", "seed", "logit_bias", "presence_penalty", "frequency_penalty"];
pub const LOCAL_SAMPLERS: &[&str] = &["top_k", "min_p", "repeat_penalty", "repetition_penalty"];

pub fn read_finish(reason: Json) -> Option<Finish> {
    match reason.word() {
        "" => None,
        "tool_calls" | "function_call" => Some(Finish::Calls),
        // The last two answer Ollama's requests that only load or unload a model.
        "length" | "model_length" | "load" | "unload" => Some(Finish::Length),
        "content_filter" => Some(Finish::Filtered),
        "abort" | "error" | "insufficient_system_resource" => Some(Finish::Aborted),
        _ => Some(Finish::Stop),
    }
}

/// The finish reason, in the backend's own word if that still fits.
pub fn finish<'a>(wanted: Option<Finish>, given: Json<'a>, info: &ReplyInfo) -> Raw<'a> {
    match wanted {
        _ if wanted == read_finish(given) => given.into(),
        None => Json::NULL.into(),
        Some(Finish::Stop) => "stop".into(),
        Some(Finish::Length) => "length".into(),
        Some(Finish::Filtered) => "content_filter".into(),
        Some(Finish::Aborted) => "abort".into(),
        Some(Finish::Calls) => if info.is_legacy { "function_call" } else { "tool_calls" }.into(),
    }
}

pub fn read_usage(usage: Json) -> Option<Usage> {
    let keys = [
        "prompt_tokens",
        "completion_tokens",
        "prompt_tokens_details",
        "completion_tokens_details",
        "prompt_cache_hit_tokens",
    ];
    let [input, output, of_input, of_output, cache_hits] = usage.present()?.pick(keys);
    Usage {
        input: input.number(),
        // The second is DeepSeek's name for it.
        cached: of_input.get("cached_tokens").or(cache_hits).number(),
        output: output.number(),
        reasoning: of_output.get("reasoning_tokens").number(),
    }
    .present()
}

pub fn usage(counts: Usage, given: Json) -> Object {
    if read_usage(given) == Some(counts) {
        return Object::of(given);
    }
    let detail =
        |key, name, count: Option<u64>| count.map(|count| Object::of(given.get(key)).with(name, count));
    Object::of(given)
        .with("prompt_tokens", counts.input.unwrap_or(0))
        .with("completion_tokens", counts.output.unwrap_or(0))
        .with("total_tokens", counts.total())
        .maybe("prompt_tokens_details", detail("prompt_tokens_details", "cached_tokens", counts.cached))
        .maybe(
            "completion_tokens_details",
            detail("completion_tokens_details", "reasoning_tokens", counts.reasoning),
        )
}

/// Whether content is a string, or a list of nothing but text and reasoning. Any other passes unread.
pub fn is_text(content: Json) -> bool {
    let is_known = |part: Json| matches!(part.get("type").word(), "text" | "thinking");
    content.is_string() || content.is_array() && content.items().all(is_known)
}

/// Sets the reasoning, under the key that the backend uses.
pub fn with_reasoning<'a>(message: Object<'a>, reasoning: &str) -> Object<'a> {
    if reasoning.is_empty() {
        return message;
    }
    let key = if message.get("reasoning").is_string() { "reasoning" } else { "reasoning_content" };
    message.with_text(key, reasoning)
}

/// The fields that a completion, and each of its chunks, starts with.
pub fn envelope<'a>(given: Json<'a>, kind: &str, info: &mut ReplyInfo) -> Object<'a> {
    let [id, created, model] = given.pick(["id", "created", "model"]);
    let given = object! { "id": id, "object": kind, "created": created, "model": model };
    given.or("id", &*info.ids.prefixed("chatcmpl-")).or("created", info.created).or("model", &*info.model)
}

pub fn function(header: &CallHeader, arguments: &str) -> Object<'static> {
    object! { "name": &*header.name }
        .with(if header.kind == ToolKind::Custom { "input" } else { "arguments" }, arguments)
}

pub fn call<'a>(header: &'a CallHeader, arguments: &str) -> Object<'a> {
    let kind = if header.kind == ToolKind::Custom { "custom" } else { "function" };
    let base = Object::of(Json::new(&header.source)).without(&["function", "custom"]);
    base.with("id", &*header.id).with("type", kind).with(kind, function(header, arguments))
}

pub fn annotations(searches: &[Search]) -> Option<Raw<'static>> {
    let annotation = |citation| object! { "type": "url_citation", "url_citation": citation };
    (!searches.is_empty()).then(|| array(citations(searches).map(annotation)))
}

pub fn format<'a>(format: Format<'a>, dialect: &Dialect) -> Object<'a> {
    match (format, dialect.schema) {
        (Format::Json, SchemaFormat::Value) => {
            object! { "type": "json", "value": object! { "type": "object" } }
        }
        (Format::Json, _) => object! { "type": "json_object" },
        (Format::Schema { schema, .. }, SchemaFormat::Bare) => {
            object! { "type": "json_object", "schema": schema }
        }
        (Format::Schema { schema, .. }, SchemaFormat::Value) => object! { "type": "json", "value": schema },
        (Format::Schema { schema, name, strict }, SchemaFormat::OpenAi) => {
            let named = object! { "name": name, "schema": schema }.or("name", "reply");
            object! { "type": "json_schema", "json_schema": named.maybe("strict", strict.present()) }
        }
    }
}

pub fn error(error: &Error) -> String {
    let kind = match error.status {
        401 => "authentication_error",
        403 => "permission_error",
        429 => "rate_limit_error",
        ..500 => "invalid_request_error",
        _ => "server_error",
    };
    let report = object! { "message": &*error_message(error), "type": kind, "param": Json::NULL };
    object! { "error": report.maybe("code", error_code(error)).or("code", Json::NULL) }.to_string()
}

pub fn error_code(error: &Error) -> Option<&str> {
    match error.code.as_ref()? {
        Code::Given(code) => Some(code),
        Code::Overflow(_) => Some(OVERFLOW),
    }
}

/// Clients that do not read the code of an overflow look for "maximum context length".
pub fn error_message(error: &Error) -> Cow<'_, str> {
    match error.overflow() {
        Some(Overflow { window: Some(window), .. }) => {
            format!("This model's maximum context length is {window} tokens: {}", error.message).into()
        }
        Some(_) => {
            format!("The request exceeds the model's maximum context length: {}", error.message).into()
        }
        None => Cow::Borrowed(&error.message),
    }
}

/// Reads a call, or a piece of one, and its arguments as text.
pub fn read_call(call: Json<'_>) -> (CallHeader, Cow<'_, str>) {
    let [id, function, custom] = call.pick(["id", "function", "custom"]);
    let fields = function.or(custom);
    let [name, arguments, input] = fields.or(call).pick(["name", "arguments", "input"]);
    let header = CallHeader {
        id: id.text().into(),
        name: name.text().into(),
        namespace: None,
        kind: if function.is_null() && !custom.is_null() { ToolKind::Custom } else { ToolKind::Function },
        source: if fields.is_null() || name.is_null() { String::new() } else { call.raw().to_owned() },
    };
    (header, arguments.or(input).text_or_raw())
}
