//! What a backend's error means.

use std::borrow::Cow;

use super::error_class::ErrorClass;
use super::fallback::Fallback;
use super::reply_limit::{self, Room};
use super::servers::SERVERS;
use super::{overflow, templates};
use crate::conversation::{Code, Error};
use crate::json::Json;

/// The most of a message that the client and the log are given in the proxy's own errors.
const MAX_MESSAGE: usize = 1000;
/// An error says what is wrong at its start. After that it may quote the request, which can say anything.
const MAX_SEARCHED: usize = 2000;
/// What llama-server puts before the place in a reply at which it failed, and the rest of that reply.
const BEFORE_REPLY: &str = "at pos ";
/// What validators put before the part of the request that they quote.
const BEFORE_ECHO: [&str; 4] = ["'input':", "\"input\":", "input_value=", "'content':"];
const FILTERS: [&str; 5] =
    ["content_filter", "content filter", "content_policy", "content policy", "content management"];
const ABSENCES: [&str; 6] =
    ["not found", "not_found", "does not exist", "not loaded", "invalid model", "unknown model"];

const MISSING_ROUTES: [&str; 6] = ["404", "url", "route", "endpoint", "path", "cannot post"];
const IMAGES: [&str; 5] = ["image", "vision", "multimodal", "multi-modal", "mmproj"];
/// Beside one of those, these say that the model takes no image at all.
const UNSUPPORTED: [&str; 6] =
    ["not support", "n't support", "not a multi", "not multi", "text-only", "that support"];
/// And these that it is only this image, or its place, that will not do.
const IMAGE_DETAILS: [&str; 9] =
    ["format", "mime", "size", "large", "decode", "url", "role", "tool", "system"];

/// A backend's error, in any of the shapes that servers give one.
#[derive(Clone, Debug)]
pub struct BackendError {
    pub status: u16,
    /// The status that the body gives for itself, as a number or by its type.
    pub stated_status: Option<u16>,
    pub class: ErrorClass,
    pub message: String,
    /// The name that a program can tell it by.
    pub code: Option<String>,
    pub body: Vec<u8>,
}

impl BackendError {
    /// Reads a response that is not a reply. One with a status of success may state its own.
    pub fn parse(status: u16, body: Vec<u8>) -> Self {
        Self::read(body, |stated| if status < 300 { stated.unwrap_or(status) } else { status })
    }

    /// The same for the route that every backend has. A 404 that does not say "not found" is then a refusal, as mlx-lm's are.
    pub fn parse_on_common_route(status: u16, body: Vec<u8>) -> Self {
        let mut error = Self::parse(status, body);
        let message = error.message.to_ascii_lowercase();
        let says_absent = ABSENCES.iter().chain(&MISSING_ROUTES).any(|words| message.contains(words));
        if status == 404
            && !says_absent
            && message.contains(' ')
            && error.body.trim_ascii_start().starts_with(b"{")
        {
            error.class = classify(400, &error.body);
        }
        error
    }

    /// Reads an error event of a stream, whose route evidently exists.
    pub fn parse_event(body: Vec<u8>) -> Self {
        let mut error = Self::read(body, |stated| stated.unwrap_or(500));
        if error.class == ErrorClass::MissingRoute {
            error.class = ErrorClass::Final;
        }
        error
    }

    fn read(body: Vec<u8>, status: impl Fn(Option<u16>) -> u16) -> Self {
        let text = String::from_utf8_lossy(&body);
        let report = ErrorBody::of(&text);
        let stated_status = report.status();
        let status = status(stated_status);
        let class = class_of(status, &text, report);
        let mut message = report.message().into_owned();
        let inner = report.inner_message();
        if !inner.is_empty() {
            message = format!("{message}: {inner}");
        }
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        let code = report.0.get("code");
        let code = (code.is_string() && code.raw().len() <= 64).then(|| code.text().into());
        Self { status, stated_status, class, message, code, body }
    }

    /// The same as an error of the proxy's, which the log gives without the backend's own message.
    pub fn to_error(&self) -> Error {
        let code = self.code.clone().map(Code::Given);
        let own_words = format!("the backend answered {}: {}", self.status, self.class.description());
        Error { code, ..Error::backend(self.status, self.message.clone()) }.logged_as(own_words)
    }

    /// `None` unless it blames the `limit` that was asked for the reply.
    pub fn room_for_reply(&self, limit: u64, known_window: Option<u64>) -> Option<Room> {
        reply_limit::read(&self.searched_text(), limit, known_window)
    }

    pub fn mentions_any(&self, words: &[&str]) -> bool {
        let text = self.searched_text();
        words.iter().any(|word| text.contains(word))
    }

    pub fn is_about_images(&self) -> bool {
        // A server that takes only text may speak of the content's type instead.
        self.mentions_any(&IMAGES)
            || self.mentions_any(&["content"])
                && self.mentions_any(&["text", "string"])
                && !self.mentions_any(&["context"])
    }

    fn searched_text(&self) -> String {
        searched_text(ErrorBody::of(&String::from_utf8_lossy(&self.body)))
    }

    /// The model's whole reply, where a parser's error holds it.
    pub fn quoted_reply(&self) -> Option<String> {
        let body = String::from_utf8_lossy(&self.body);
        let report = ErrorBody::of(&body);
        match report.0.get("failed_generation").present() {
            Some(generation) => Some(generation.text().into()),
            None => Some(report.message().split_once(BEFORE_REPLY)?.1.strip_prefix("0: ")?.to_owned()),
        }
    }
}

/// The error's own object, or its bare message.
#[derive(Clone, Copy)]
struct ErrorBody<'a>(Json<'a>);

impl<'a> ErrorBody<'a> {
    fn of(body: &'a str) -> Self {
        Self(Json::new(body).get("error").or(Json::new(body)))
    }

    /// Where it has no message, this is all of it.
    fn message(self) -> Cow<'a, str> {
        let [message, detail] = self.0.pick(["message", "detail"]);
        message.or(detail).or(self.0).text_or_raw()
    }

    /// OpenRouter keeps the message of the server behind it apart.
    fn inner_message(self) -> Cow<'a, str> {
        self.0.get("metadata").get("raw").text_or_raw()
    }

    fn status(self) -> Option<u16> {
        let [code, status, kind] = self.0.pick(["code", "status_code", "type"]);
        let by_type = match kind.word() {
            "rate_limit_error" => Some(429),
            "overloaded_error" => Some(503),
            "authentication_error" => Some(401),
            "permission_error" => Some(403),
            "invalid_request_error" => Some(400),
            _ => None,
        };
        let status = code.number().or(status.number()).filter(|status| (400..600).contains(status));
        status.and_then(|status| status.try_into().ok()).or(by_type)
    }
}

/// The class alone, for a caller that keeps the body.
pub fn classify(status: u16, body: &[u8]) -> ErrorClass {
    let body = String::from_utf8_lossy(body);
    class_of(status, &body, ErrorBody::of(&body))
}

/// Every server's messages are looked for, since a gateway may stand in front of any of them.
fn class_of(status: u16, body: &str, report: ErrorBody) -> ErrorClass {
    let message = searched_text(report);
    let has_any = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let mut known = SERVERS.iter().flat_map(|server| server.errors).chain(templates::ERRORS);
    let known = known.find(|(words, _)| message.contains(words)).map(|(_, class)| *class);
    let takes_no_images = has_any(&IMAGES) && has_any(&UNSUPPORTED) && !has_any(&IMAGE_DETAILS);
    match (status, known, overflow::read(&message, report.0)) {
        (200 | 404, Some(ErrorClass::MissingRoute), _) => ErrorClass::MissingRoute,
        (404, ..) if message.contains("support tool use") => ErrorClass::Needs(Fallback::Prompt),
        (400 | 404 | 422 | 500, None, _) if takes_no_images => ErrorClass::Needs(Fallback::NoImages),
        (400 | 422 | 500, Some(class), _) if class != ErrorClass::MissingRoute => class,
        (200 | 400 | 413 | 422 | 500, _, Some(overflow)) => ErrorClass::Overflow(overflow),
        (404 | 405 | 501, ..) if !is_about_a_resource(body, &message) => ErrorClass::MissingRoute,
        (..400 | 401..=404 | 408 | 409 | 413 | 423 | 425 | 429 | 499 | 501.., ..) => ErrorClass::Final,
        _ if has_any(&FILTERS) || message.contains("model") && has_any(&ABSENCES) => ErrorClass::Final,
        (400 | 422, ..) if has_any(&["response_format", "schema"]) => ErrorClass::ReplySchema,
        _ => ErrorClass::Other,
    }
}

/// An error's code, type, parameter and message, in lower case.
fn searched_text(report: ErrorBody) -> String {
    let [code, kind, param] = report.0.pick(["code", "type", "param"]);
    let (message, behind) = (report.message(), report.inner_message());
    let message = &message[..message.floor_char_boundary(MAX_SEARCHED)];
    let echo = BEFORE_ECHO.iter().filter_map(|words| message.find(words)).min();
    let behind = &behind[..behind.floor_char_boundary(MAX_SEARCHED)];
    [code.word(), kind.word(), param.word(), &message[..echo.unwrap_or(message.len())], behind]
        .join(" ")
        .to_ascii_lowercase()
}

/// Whether what was not found is a model or a stored response, on a route that does exist.
fn is_about_a_resource(body: &str, message: &str) -> bool {
    // A web server's own page may say anything, and the route's own name may be quoted.
    let (is_page, words) = (body.trim_start().starts_with('<'), message.replace("/models", ""));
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
                ErrorClass::Overflow(Overflow { tokens, window, cure: None }),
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
            (409, "The slot is busy", ErrorClass::Final),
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
