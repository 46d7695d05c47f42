//! What a backend's error means.

use super::fallback::Fallback;
use super::registry::SERVERS;
use super::server::ErrorClass;
use super::{overflow, templates};
use crate::conversation::Report;

/// An error says what is wrong at its start. After that it may quote the request, which can say anything.
const MAX_SAID: usize = 2000;
/// What llama-server puts before the place in a reply at which it failed, and the rest of that reply.
const BEFORE_REPLY: &str = "at pos ";
/// What validators put before the part of the request that they quote.
const BEFORE_ECHO: [&str; 4] = ["'input':", "\"input\":", "input_value=", "'content':"];
const FILTERS: [&str; 5] =
    ["content_filter", "content filter", "content_policy", "content policy", "content management"];
const ABSENCES: [&str; 6] =
    ["not found", "not_found", "does not exist", "not loaded", "invalid model", "unknown model"];

/// Every server's words are looked for, since a gateway may stand in front of any of them.
pub fn classify(status: u16, body: &[u8]) -> ErrorClass {
    let body = String::from_utf8_lossy(body);
    let report = Report::in_body(&body);
    let said = said(report);
    let has_any = |words: &[&str]| words.iter().any(|word| said.contains(word));
    let mut known = SERVERS.iter().flat_map(|server| server.errors).chain(templates::ERRORS);
    let known = known.find(|(words, _)| said.contains(words)).map(|(_, class)| *class);
    match (status, known, overflow::read(&said, report.0)) {
        (200 | 404, Some(ErrorClass::MissingRoute), _) => ErrorClass::MissingRoute,
        (404, ..) if said.contains("support tool use") => ErrorClass::Needs(Fallback::Prompt),
        (400 | 422 | 500, Some(class), _) if class != ErrorClass::MissingRoute => class,
        (200 | 400 | 413 | 422 | 500, _, Some(overflow)) => ErrorClass::Overflow(overflow),
        (404 | 405 | 501, ..) if !is_about_a_resource(&body, &said) => ErrorClass::MissingRoute,
        (..400 | 401..=404 | 408 | 413 | 429 | 501.., ..) => ErrorClass::Final,
        _ if has_any(&FILTERS) || said.contains("model") && has_any(&ABSENCES) => ErrorClass::Final,
        (400 | 422, ..) if has_any(&["response_format", "schema"]) => ErrorClass::ReplySchema,
        _ => ErrorClass::Other,
    }
}

/// The model's whole reply, where a parser's error holds it.
pub fn quoted_reply(body: &[u8]) -> Option<String> {
    let body = String::from_utf8_lossy(body);
    let report = Report::in_body(&body);
    match report.0.get("failed_generation").present() {
        Some(generation) => Some(generation.text().into()),
        None => Some(report.message().split_once(BEFORE_REPLY)?.1.strip_prefix("0: ")?.to_owned()),
    }
}

/// An error's code, type, parameter and message, in lower case.
fn said(report: Report) -> String {
    let [code, kind, param] = report.0.pick(["code", "type", "param"]);
    let (message, behind) = (report.message(), report.words_behind());
    let message = &message[..message.floor_char_boundary(MAX_SAID)];
    let echo = BEFORE_ECHO.iter().filter_map(|words| message.find(words)).min();
    let behind = &behind[..behind.floor_char_boundary(MAX_SAID)];
    [code.word(), kind.word(), param.word(), &message[..echo.unwrap_or(message.len())], behind]
        .join(" ")
        .to_ascii_lowercase()
}

/// Whether what was not found is a model or a stored response, on a route that does exist.
fn is_about_a_resource(body: &str, said: &str) -> bool {
    // A web server's own page may say anything, and the route's own name may be quoted.
    let (is_page, words) = (body.trim_start().starts_with('<'), said.replace("/models", ""));
    let resources =
        ["model", "resp_", "response with", "previous response", "previous_response", "conversation"];
    !is_page && resources.iter().any(|resource| words.contains(resource))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Overflow;

    fn classified(status: u16, message: &str) -> ErrorClass {
        classify(status, serde_json::json!({"error": {"message": message}}).to_string().as_bytes())
    }

    #[test]
    fn an_overflow_is_known_in_any_words_with_its_numbers() {
        for (message, tokens, window) in [
            ("Your 9,100 tokens do not fit a context window of 8,192.", Some(9100), Some(8192)),
            (
                "maximum context length is 4096 tokens; you asked for 9500 (9000 + 500)",
                Some(9500),
                Some(4096),
            ),
            ("Prompt too long: 700 > 512", Some(700), Some(512)),
            ("You passed 900 input tokens, but the context length is only 800 tokens", Some(900), Some(800)),
            ("Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)", Some(5000), Some(4096)),
            ("The conversation has too many tokens.", None, None),
            ("the input length exceeds the context length", None, None),
        ] {
            assert_eq!(
                classified(400, message),
                ErrorClass::Overflow(Overflow { tokens, window }),
                "{message}"
            );
        }
    }

    #[test]
    fn only_a_refusal_of_the_request_is_worth_another_try() {
        for (status, message, class) in [
            (400, "input[3].call_id: string too long", ErrorClass::Other),
            (500, "context deadline exceeded", ErrorClass::Other),
            (400, "max_tokens is too large: at most 4096", ErrorClass::Other),
            (400, "max_tokens=9000 cannot be greater than max_model_len=8192", ErrorClass::Other),
            (400, "[{'msg': 'Extra field', 'input': 'my prompt is too long'}]", ErrorClass::Other),
            (404, "No endpoints found that support tool use", ErrorClass::Needs(Fallback::Prompt)),
            (413, "Too many prompt tokens per minute", ErrorClass::Final),
            (429, "The prompt exceeds the context window", ErrorClass::Final),
            (400, "The model `x` does not exist", ErrorClass::Final),
            (400, "Blocked by the content filter", ErrorClass::Final),
            (503, "roles must alternate", ErrorClass::Final),
            (500, "Failed to parse input at pos 0: the prompt is too long", ErrorClass::Parser),
        ] {
            assert_eq!(classified(status, message), class, "{message}");
        }
    }

    #[test]
    fn a_missing_route_is_told_from_a_missing_model() {
        for (status, body, is_missing) in [
            (404, "404 page not found", true),
            (404, r#"{"error":{"message":"Unknown request URL: POST /openai/v1/responses"}}"#, true),
            (501, r#"{"error":{"message":"Responses API is not implemented"}}"#, true),
            (405, "<html>Try our models</html>", true),
            (
                200,
                r#"{"error":"Unexpected endpoint or method. (POST /api/chat). Returning 200 anyway"}"#,
                true,
            ),
            (404, r#"{"error":"model 'x' not found"}"#, false),
            (404, r#"{"error":{"message":"Not found","code":"model_not_found"}}"#, false),
            (404, r#"{"error":{"message":"Response with id 'resp_1' not found."}}"#, false),
            (400, "Not Found", false),
        ] {
            assert_eq!(classify(status, body.as_bytes()) == ErrorClass::MissingRoute, is_missing, "{body}");
        }
    }
}
