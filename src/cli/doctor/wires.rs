//! What an agent needs, on each wire: a streamed call, its result, and an answer.

use std::fmt;

use serde::Serialize;

use super::own_proxy::OwnProxy;
use super::trial::{DESCRIPTION, NAME, PATIENCE, QUESTION, SCHEMA, with_progress};
use crate::backend::BackendError;
use crate::conversation::Choice;
use crate::json;
use crate::turn::read_output;
use crate::wire::{ClientWire, Sample};

const RESULT: &str = "19 degrees and sunny";

#[derive(Serialize)]
pub struct WireTrial {
    wire: &'static str,
    /// The wire that the backend was asked in, if that is another.
    translated_to: Option<&'static str>,
    call: bool,
    answer: bool,
    pub error: Option<String>,
}

impl WireTrial {
    pub async fn run(proxy: &OwnProxy, wire: &'static dyn ClientWire, model: &str) -> Self {
        let mut trial =
            Self { wire: wire.id().name(), translated_to: None, call: false, answer: false, error: None };
        let label = format!("Trying a streamed call and an answer on the {} wire", wire.id().name());
        trial.error = with_progress(&label, trial.play(proxy, wire, model)).await.err();
        let mut turns = proxy.proxy.shared.recent_turns.recent().into_iter();
        trial.translated_to =
            turns.find(|turn| turn.report.wire == wire.id().name()).and_then(|turn| turn.report.backend_wire);
        trial
    }

    async fn play(&mut self, proxy: &OwnProxy, wire: &dyn ClientWire, model: &str) -> Result<(), String> {
        let schema = json::tree(SCHEMA).unwrap_or_default();
        let sample = Sample {
            model,
            question: QUESTION,
            tool: NAME,
            description: DESCRIPTION,
            schema,
            exchange: None,
        };
        let first = ask(proxy, wire, &sample).await?;
        let Some(call) = first.calls.first() else { return Ok(()) };
        self.call = true;
        let second = ask(proxy, wire, &Sample { exchange: Some((call, RESULT)), ..sample }).await?;
        self.answer = second.calls.is_empty() && !second.text.trim().is_empty();
        Ok(())
    }
}

async fn ask(proxy: &OwnProxy, wire: &dyn ClientWire, sample: &Sample<'_>) -> Result<Choice, String> {
    let (path, request) = wire.sample_request(sample);
    let asking = proxy.client.fetch(&path, proxy.headers.clone(), Some(request.to_string()), PATIENCE);
    let (status, body) = asking.await.map_err(|error| error.message)?;
    if !status.is_success() {
        return Err(format!(
            "status {}: {}",
            status.as_u16(),
            BackendError::parse(status.as_u16(), body.into()).message
        ));
    }
    let (choice, error) = read_output(wire, true, body.as_bytes());
    error.map_or(Ok(choice), Err)
}

impl fmt::Display for WireTrial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match (&self.error, self.call, self.answer) {
            (Some(error), true, _) => &format!("a call, and then {error}"),
            (Some(error), false, _) => error,
            (None, false, _) => "no call",
            (None, true, false) => "a call, but no answer after its result",
            (None, true, true) => "a call, a result and an answer",
        };
        let translated =
            self.translated_to.map(|wire| format!(" (translated to {wire})")).unwrap_or_default();
        write!(formatter, "{:<18}{outcome}{translated}", format!("{}:", self.wire))
    }
}
