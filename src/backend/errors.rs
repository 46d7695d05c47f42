//! What a backend's error means.

use super::registry::SERVERS;
use super::server::Fault;
use crate::json::Json;

/// Every server's words are looked for, since a gateway may stand in front of any of them.
pub fn classify(status: u16, body: &[u8]) -> Fault {
    let body = String::from_utf8_lossy(body);
    let mut known = SERVERS.iter().flat_map(|server| server.errors);
    match (status, known.find(|(words, _)| body.contains(words)).map(|(_, fault)| *fault)) {
        (200 | 404, Some(Fault::MissingRoute)) => Fault::MissingRoute,
        (400 | 422 | 500, Some(fault)) if fault != Fault::MissingRoute => fault,
        (404 | 405 | 501, _) if !is_about_a_resource(&body) => Fault::MissingRoute,
        (400 | 422, _) if body.contains("response_format") || body.contains("schema") => Fault::ReplySchema,
        _ => Fault::Other,
    }
}

/// Whether what was not found is a model or a stored response, on a route that does exist.
fn is_about_a_resource(body: &str) -> bool {
    // A web server's own page may say anything.
    if body.trim_start().starts_with('<') {
        return false;
    }
    let [error, message, detail] = Json::new(body).pick(["error", "message", "detail"]);
    let said = error.or(message).or(detail).present().map_or(body, Json::raw).to_ascii_lowercase();
    // The route's own name may be quoted.
    let words = said.replace("/models", "");
    let resources =
        ["model", "resp_", "response with", "previous response", "previous_response", "conversation"];
    resources.iter().any(|resource| words.contains(resource))
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(classify(status, body.as_bytes()) == Fault::MissingRoute, is_missing, "{body}");
        }
    }
}
