//! `demo`: the real proxy in front of a scripted backend, so that no model is needed.

use std::time::Duration;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};

use super::embedded::{client_of, handle_in_background, in_background};
use super::print;
use super::serve;
use crate::config::{BackendConfig, Config, Upstream};
use crate::conversation::{Delta, Event, Finish, Ids, Message, Tool, Usage};
use crate::json::{Json, Object, Raw, array, object};
use crate::proxy::{self, Proxy};
use crate::wire::{self, Collector, ReplyInfo};

const QUESTION: &str = "What is the weather in Lisbon?";
const TOOL: &str = r#"{"type": "function", "function": {"name": "get_weather", "description": "The weather in a city",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}}}"#;

pub async fn run(config: Config, stays_up: bool) -> Result<(), String> {
    let backend = handle_in_background(answer, config.limits, Default::default())?;
    let proxy = Proxy::new(Config { upstream: BackendConfig::at(backend.clone()), ..Config::default() })?;
    print(
        "The backend in this demo is scripted, not a model. Like many local models, it writes its calls as text.",
    );
    print(format!("A client declares the tool get_weather and asks: {QUESTION}\n"));
    show("Directly from the backend", backend.clone()).await?;
    show("Through toolcall-proxy", in_background(proxy)?).await?;
    if !stays_up {
        print(
            "Next: with a model in Ollama, run `toolcall-proxy launch claude`, or `toolcall-proxy` to serve any client.",
        );
        print("Or try your client on this scripted backend, with `toolcall-proxy demo --serve`.");
        return Ok(());
    }
    print(format!("Point your own client at http://{}, with any model name. Ctrl-C stops.", config.listen));
    {
        let config = Config { upstream: BackendConfig::at(backend), ..config };
        serve::run(config.clone(), || Ok(config.clone())).await
    }
}

async fn show(route: &str, server: Upstream) -> Result<(), String> {
    let messages = array([object! { "role": "user", "content": QUESTION }]);
    let request =
        object! { "model": "scripted", "messages": messages, "tools": array([Json::new(TOOL)]) }.to_string();
    let client = client_of(server)?;
    let asking =
        client.fetch("/v1/chat/completions", HeaderMap::new(), Some(request), Duration::from_secs(30));
    let (_, body) = asking.await.map_err(|error| error.message)?;
    let choice = Json::new(&body)
        .get("choices")
        .items()
        .next()
        .ok_or_else(|| format!("an unexpected reply: {body}"))?;
    let [content, calls] = choice.get("message").pick(["content", "tool_calls"]).map(Json::raw);
    let reason = choice.get("finish_reason").raw();
    print(format!(
        "{route}:\n  content:       {content}\n  tool_calls:    {calls}\n  finish_reason: {reason}\n"
    ));
    Ok(())
}

/// The scripted backend, on all four wires.
async fn answer(request: Request) -> Response {
    let (uri, body) = (request.uri().clone(), request.into_body());
    let body = axum::body::to_bytes(body, 64 << 20).await.unwrap_or_default();
    let json = |text: &'static str| ([(CONTENT_TYPE, "application/json")], text).into_response();
    let wire = match (uri.path(), wire::for_path(uri.path())) {
        (_, Some(wire)) => wire,
        ("/v1/models", _) => {
            return json(
                r#"{"object":"list","data":[{"id":"scripted","object":"model","owned_by":"demo"}]}"#,
            );
        }
        ("/api/tags", _) => return json(r#"{"models":[{"name":"scripted","model":"scripted"}]}"#),
        _ => {
            return (StatusCode::NOT_FOUND, json(r#"{"error":"the scripted backend has no such route"}"#))
                .into_response();
        }
    };
    let body = String::from_utf8_lossy(&body);
    let fields = Object::of(Json::new(&body));
    let request = wire.read_request(&fields);
    let (summary, seed) = (&request.summary, proxy::seed());
    let text = script(&request.messages, &summary.tools);

    let info = ReplyInfo {
        request: body.to_string().into(),
        model: summary.model.to_string(),
        is_legacy: false,
        wants_usage: summary.wants_usage,
        max_tokens: None,
        is_rewritten: false,
        ids: Ids::from_seed(seed.random),
        created: seed.time,
    };
    let mut encoder =
        if summary.is_streamed { wire.encoder(info) } else { Box::new(Collector::new(wire, info)) };
    let mut out = Vec::new();
    text.split_inclusive([' ', '_']).for_each(|token| encoder.write(&Event::text(token), &mut out));
    let ending = Event::of(Delta { finish: Some(Finish::Stop), ..Delta::default() });
    encoder.write(
        &Event {
            is_last: true,
            usage: Some(Usage { input: Some(0), output: Some(0), ..Usage::default() }),
            ..ending
        },
        &mut out,
    );
    (
        [(
            CONTENT_TYPE,
            if summary.is_streamed { wire.capabilities().framing.content_type() } else { "application/json" },
        )],
        out,
    )
        .into_response()
}

/// Repeats the result that it was just given, or else calls the weather tool.
///
/// It calls no other, since a real agent would run whatever it was told to.
fn script(history: &[Message], tools: &[Tool]) -> String {
    let last = history.last();
    if let Some(result) = last.and_then(|message| message.results().last()) {
        return format!("The tool answered: {}", Raw::from(&*result.text()).0);
    }
    if last.is_some_and(|message| message.text().contains("<tool_response>")) {
        return "The tool has answered.".into();
    }
    let tool = tools.iter().find(|tool| tool.name.to_lowercase().contains("weather"));
    let key = tool
        .and_then(|tool| tool.parameters().get("properties").members().next())
        .map_or("city", |(key, _)| key);
    let name = tool.map_or("get_weather", |tool| &tool.name);
    let call = object! { "name": name, "arguments": Object::default().with(key, "Lisbon") };
    // With no tools declared, only a call that is the whole reply is made.
    let words = if tools.is_empty() { "" } else { "Let me check.\n" };
    format!("{words}<tool_call>{call}</tool_call>")
}
