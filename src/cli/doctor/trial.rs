//! One request for a call, and what came back.

use std::fmt;
use std::pin::pin;
use std::time::{Duration, Instant};

use http::HeaderMap;
use serde::Serialize;

use crate::backend::{BackendError, ErrorClass, Fallback, classify};
use crate::cli::say;
use crate::conversation::Finish;
use crate::extract::{Ending, Extraction, Extractor, Tool};
use crate::json::{Json, Object, array, object};
use crate::proxy::Client;
use crate::wire::{BackendWire, Chat, Decoded};

pub const NAME: &str = "get_weather";
pub const DESCRIPTION: &str = "The current weather in a city.";
pub const SCHEMA: &str = r#"{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}"#;
pub const QUESTION: &str = "What is the weather in Lisbon right now? Use the get_weather tool.";
/// A large model may take this long to load.
pub const PATIENCE: Duration = Duration::from_secs(15 * 60);

#[derive(Default, Serialize)]
pub struct Trial {
    pub status: Option<u16>,
    pub text: String,
    pub calls: Vec<String>,
    /// Why the tool cannot take those calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
    pub error: Option<String>,
    /// The body as it came.
    pub raw: String,
    #[serde(skip)]
    pub is_refusal: bool,
    #[serde(skip)]
    pub is_cut: bool,
    #[serde(skip)]
    input_tokens: Option<u64>,
}

impl Trial {
    pub async fn run(client: &Client, headers: &HeaderMap, model: &str, label: &str) -> Self {
        let function = object! { "name": NAME, "description": DESCRIPTION, "parameters": Json::new(SCHEMA) };
        let tools = array([object! { "type": "function", "function": function }]);
        let asking = Self::ask(client, headers, request(model, 1024).with("tools", tools));
        with_progress(&format!("Asking {model} for a call, {label}"), asking).await
    }

    async fn ask(client: &Client, headers: &HeaderMap, request: Object<'_>) -> Self {
        let (status, raw) =
            match client.fetch(Chat.path(), headers.clone(), Some(request.to_string()), PATIENCE).await {
                Ok((status, raw)) => (status.as_u16(), raw),
                Err(error) => return Self { error: Some(error.message), ..Self::default() },
            };
        let mut trial = Self {
            status: Some(status),
            is_refusal: classify(status, raw.as_bytes()) == ErrorClass::Needs(Fallback::Prompt),
            ..Self::default()
        };
        let event = match Chat.decoder(None).whole(Json::new(&raw)) {
            Some(Decoded::Event(event)) if status == 200 => Some(event),
            Some(Decoded::Token(token)) if status == 200 => Some(token.event()),
            _ => None,
        };
        trial.error = event.is_none().then(|| BackendError::parse(status, raw.clone().into()).message);
        trial.input_tokens = event.as_ref().and_then(|event| event.usage?.input);
        if let Some(delta) = event.as_ref().and_then(|event| event.deltas.first()) {
            let headers =
                delta.calls.iter().filter_map(|call| Some((call.header.as_ref()?, &call.arguments)));
            trial.calls =
                headers.map(|(header, arguments)| format!("{}({arguments})", header.name)).collect();
            let validator = crate::extract::Validator::new(SCHEMA);
            for validity in delta.calls.iter().map(|call| validator.validate(&call.arguments)) {
                trial.faults.extend(validity.violations().iter().map(|violation| violation.message.clone()));
            }
            (trial.text, trial.is_cut) = (delta.text.to_string(), delta.finish == Some(Finish::Length));
        }
        drop(event);
        Self { raw, ..trial }
    }

    pub fn extraction(&self) -> Extraction {
        let mut extractor = Extractor::new([Tool::new(NAME, SCHEMA)]);
        extractor.push(&self.text);
        extractor.finish(if self.is_cut { Ending::Length } else { Ending::Stop })
    }

    pub fn is_plain_answer(&self) -> bool {
        self.error.is_none() && self.calls.is_empty() && self.extraction().calls.is_empty()
    }

    /// Whether the prompt was longer with the tool than it is without, if the backend counts tokens.
    pub async fn counts_tools(&self, client: &Client, headers: &HeaderMap, model: &str) -> Option<bool> {
        let with_tool = self.input_tokens.filter(|tokens| *tokens > 0)?;
        Some(with_tool > Self::ask(client, headers, request(model, 1)).await.input_tokens?)
    }
}

pub async fn with_progress<T>(label: &str, work: impl Future<Output = T>) -> T {
    say(format!("{label} ..."));
    let (mut work, started) = (pin!(work), Instant::now());
    loop {
        match tokio::time::timeout(Duration::from_secs(5), &mut work).await {
            Ok(outcome) => return outcome,
            Err(_) => say(format!(
                "  still waiting after {} s; the model may be loading",
                started.elapsed().as_secs()
            )),
        }
    }
}

fn request(model: &str, max_tokens: u64) -> Object<'static> {
    let messages = array([object! { "role": "user", "content": QUESTION }]);
    object! { "model": model, "messages": messages, "temperature": 0_u64, "max_tokens": max_tokens, "stream": false }
}

impl fmt::Display for Trial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = &self.text[..self.text.floor_char_boundary(600)];
        match (&self.error, self.status) {
            (Some(error), Some(status)) => write!(formatter, "status {status}: {error}"),
            (Some(error), None) => formatter.write_str(error),
            _ if self.calls.is_empty() => write!(formatter, "no call, and the text {text:?}"),
            _ if self.faults.is_empty() => write!(formatter, "the call {}", self.calls.join(", ")),
            _ => write!(
                formatter,
                "the call {}, which fails its schema: {}",
                self.calls.join(", "),
                self.faults.join("; ")
            ),
        }
    }
}
