//! The words and small objects that the parts of this wire share.

use crate::conversation::{CallHeader, Error, Finish, Overflow, Search, SearchAction, Usage};
use crate::json::{self, Json, Object, object};
use crate::wire::protocol::ReplyInfo;

/// A message with nothing in it yet.
pub fn message(info: &mut ReplyInfo) -> Object<'static> {
    object! {
        "id": &*info.ids.prefixed("msg_"), "type": "message", "role": "assistant", "model": &*info.model,
        "content": json::EMPTY_ARRAY, "stop_reason": Json::NULL, "stop_sequence": Json::NULL,
        "usage": object! { "input_tokens": 0_u64, "output_tokens": 0_u64 },
    }
}

pub fn read_finish(reason: Json) -> Option<Finish> {
    match reason.word() {
        "" => None,
        "tool_use" => Some(Finish::Calls),
        "max_tokens" | "model_context_window_exceeded" => Some(Finish::Length),
        "refusal" => Some(Finish::Filtered),
        "schema_enforcement_failed" | "error" | "abort" => Some(Finish::Aborted),
        _ => Some(Finish::Stop),
    }
}

/// Sets the stop reason, unless the backend's own word still fits.
pub fn with_stop<'a>(base: Object<'a>, finish: Option<Finish>, stop_sequence: Option<&str>) -> Object<'a> {
    let (reason, sequence) = match finish {
        _ if finish == read_finish(base.get("stop_reason")) => return base,
        Some(Finish::Calls) => ("tool_use", None),
        Some(Finish::Length | Finish::Aborted) => ("max_tokens", None),
        Some(Finish::Filtered) => ("refusal", None),
        _ if stop_sequence.is_some() => ("stop_sequence", stop_sequence),
        Some(Finish::Stop) | None => ("end_turn", None),
    };
    base.with("stop_reason", reason).with("stop_sequence", sequence)
}

/// This wire's `input_tokens` leaves out what was read from the cache or written to it.
pub fn read_usage(usage: Json) -> Option<Usage> {
    let keys = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
    let [uncached, read, written, output] = usage.pick(keys).map(Json::number);
    let cached = [read, written].into_iter().flatten().reduce(u64::saturating_add);
    let input = uncached.map(|uncached| uncached.saturating_add(cached.unwrap_or(0)));
    Usage { input, cached, output, reasoning: None }.present()
}

pub fn usage<'a>(given: Json<'a>, counts: Usage, searches: &[Search]) -> Object<'a> {
    let count = |is_query| {
        let succeeded = searches.iter().filter(|search| search.outcome.is_ok());
        succeeded.filter(|search| matches!(search.action, SearchAction::Query(_)) == is_query).count()
    };
    let uses = (!searches.is_empty())
        .then(|| object! { "web_search_requests": count(true), "web_fetch_requests": count(false) });
    let mut usage = Object::of(given).maybe("input_tokens", counts.uncached());
    if read_usage(given).is_none_or(|given| given.cached.is_none()) {
        usage = usage.maybe("cache_read_input_tokens", counts.cached);
    }
    usage.maybe("output_tokens", counts.output).or("output_tokens", 0_u64).maybe("server_tool_use", uses)
}

/// No other wire has signatures, so reasoning from one gets an empty one.
pub fn thinking(text: &str) -> Object<'static> {
    object! { "type": "thinking", "thinking": text, "signature": "" }
}

pub fn tool_use(header: &CallHeader) -> Object<'_> {
    let base = Object::of(Json::new(&header.source)).with("type", "tool_use");
    base.with_text("id", &header.id).with_text("name", &header.name)
}

pub const OVERFLOW: &str = "prompt is too long";

pub fn error(error: &Error) -> String {
    let kind = match error.status {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 | 529 => "overloaded_error",
        ..500 => "invalid_request_error",
        _ => "api_error",
    };
    let message = match error.overflow() {
        Some(Overflow { tokens: Some(tokens), window: Some(window), cure }) => {
            let advice = cure.map(Overflow::advice).unwrap_or_default();
            format!("{OVERFLOW}: {tokens} tokens > {window} maximum{advice}")
        }
        Some(_) => format!("{OVERFLOW}: {}", error.message),
        None => error.message.clone(),
    };
    object! { "type": "error", "error": object! { "type": kind, "message": &*message } }.to_string()
}
