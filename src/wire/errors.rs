//! Reads any backend's error body.

use crate::conversation::Report;
use crate::json::Json;

/// Its message, cut to a length fit for a log line.
pub fn error_text(body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let report = Report::in_body(&body);
    let (message, behind) = (report.message(), report.words_behind());
    let message = if behind.is_empty() { message } else { format!("{message}: {behind}").into() };
    message[..message.floor_char_boundary(1000)].to_owned()
}

/// The name that a program can tell it by, if it has one.
pub fn error_code(body: &[u8]) -> Option<String> {
    let code = report(body).get("code");
    (code.is_string() && code.raw().len() <= 64).then(|| code.text().into())
}

/// The status that an error within a stream gives for itself, as a number or by its type.
pub fn error_status(body: &[u8]) -> Option<u16> {
    let [code, status, kind] = report(body).pick(["code", "status_code", "type"]);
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

fn report(body: &[u8]) -> Json<'_> {
    Report::in_body(str::from_utf8(body).unwrap_or_default()).0
}
