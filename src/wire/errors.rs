//! Reads any backend's error body.

use std::borrow::Cow;

use crate::json::Json;

/// Its message.
fn error_message(body: Json<'_>) -> Cow<'_, str> {
    let [error, message, detail] = body.pick(["error", "message", "detail"]);
    error.get("message").or(error).or(message).or(detail).or(body).text_or_raw()
}

/// The same, cut to a length fit for a log line.
pub fn error_text(body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let mut message = error_message(Json::new(&body));
    // OpenRouter keeps the words of the server behind it apart.
    if let Some(behind) = Json::new(&body).get("error").get("metadata").get("raw").present() {
        message = [&*message, ": ", &behind.text_or_raw()].concat().into();
    }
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
    let body = Json::new(str::from_utf8(body).unwrap_or_default());
    body.get("error").or(body)
}
