//! Google's `generateContent`. It is a client's wire only, so every request is translated.

mod contents;
mod decode;
mod encode;
mod request_in;
mod route;
mod spelling;

use route::{Method, Route};
use serde_json::{Value, json};

use super::chat;
use super::protocol::{BackendWire, Capabilities, ClientWire, Decoder, Encoder, ReplyInfo, Target, WireId};
use super::sample::{self, Sample};
use super::stream::framing::Framing;
use crate::conversation::{Error, Reply, Request, RequestSummary};
use crate::json::{Json, Object, object};

pub struct Gemini;

impl ClientWire for Gemini {
    fn id(&self) -> WireId {
        WireId::Gemini
    }

    fn capabilities(&self) -> &'static Capabilities {
        &Capabilities {
            framing: Framing::Events,
            path_prefix: Some("beta/models"),
            history_field: Some("messages"),
            reasoning_switches: &[],
            overflow_message: encode::OVERFLOW,
            streams_overflow: false,
            takes_any_arguments: false,
            streams_arguments: false,
            needs_lone_error: true,
            needs_call_ids: false,
            counts_on_request: false,
            echoes_request: false,
            stores_replies: false,
        }
    }

    fn backend_side(&self) -> Option<&'static dyn BackendWire> {
        None
    }

    fn serves(&self, path: &str) -> bool {
        Route::of(path).is_some_and(|route| route.method != Method::CountTokens)
    }

    fn counts_tokens_at(&self, path: &str) -> bool {
        Route::of(path).is_some_and(|route| route.method == Method::CountTokens)
    }

    fn write_token_count(&self, tokens: usize) -> String {
        object! { "totalTokens": tokens }.into_text()
    }

    fn stream_type(&self, target: Target) -> &'static str {
        if route::wants_events(target) { Framing::Events.content_type() } else { "application/json" }
    }

    /// The result is in chat's form, which has a place for everything that a backend can be told.
    fn normalise(&self, target: Target, body: String) -> Result<String, Error> {
        match (Route::of(target.path), Object::parse(Json::new(&body))) {
            (Some(route), Some(_)) => {
                request_in::as_chat(&route, route::wants_events(target), Json::new(&body))
            }
            _ => Ok(body),
        }
    }

    fn summary<'a>(&self, body: &'a Object) -> RequestSummary<'a> {
        chat::request_in::summary(body)
    }

    fn read_request<'a>(&self, body: &'a Object) -> Request<'a> {
        chat::request_in::read(body)
    }

    fn encoder(&self, info: ReplyInfo) -> Box<dyn Encoder> {
        let is_list = request_in::wants_list(Json::new(&info.request));
        Box::new(encode::GeminiEncoder::new(info, is_list))
    }

    fn write_reply(&self, reply: &Reply, info: &mut ReplyInfo) -> String {
        encode::write_reply(reply, info)
    }

    fn write_error(&self, error: &Error) -> String {
        encode::error(error)
    }

    fn sample_request(&self, sample: &Sample) -> (String, Value) {
        let mut contents = vec![json!({"role": "user", "parts": [{"text": sample.question}]})];
        if let Some((call, result)) = sample.exchange {
            let (id, name, args) = (&call.header.id, &call.header.name, sample::parsed_arguments(call));
            let response = json!({"id": id, "name": name, "response": {"output": result}});
            contents.push(
                json!({"role": "model", "parts": [{"functionCall": {"id": id, "name": name, "args": args}}]}),
            );
            contents.push(json!({"role": "user", "parts": [{"functionResponse": response}]}));
        }
        let request = json!({
            "contents": contents,
            "tools": [{"functionDeclarations": [sample.function("parametersJsonSchema")]}],
            "generationConfig": {"maxOutputTokens": sample::MAX_TOKENS, "temperature": 0},
        });
        (route::stream_target(sample.model), request)
    }

    fn reply_decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::GeminiDecoder>::default()
    }
}

#[cfg(test)]
mod tests;
