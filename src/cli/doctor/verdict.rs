//! What the trials show, in plain words.

use http::HeaderMap;
use serde::Serialize;

use super::trial::Trial;
use crate::backend::Profile;
use crate::cli::models::{self, QUICK};
use crate::json::Json;
use crate::proxy::Proxy;
use crate::turn::Mode;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Native,
    Text,
    Unreadable,
    Refused,
    Ignored,
    Swallowed,
    NoCall,
    Error,
}

pub struct Evidence<'a> {
    pub backend: &'a Profile,
    pub direct: &'a Trial,
    pub proxied: &'a Trial,
    pub mode: Mode,
    pub counts_tools: Option<bool>,
    pub prompt_mode_works: bool,
    pub details: Details,
}

/// The backend's settings that are known to spoil calls.
#[derive(Default)]
pub struct Details {
    context: Option<u64>,
    quantisation: String,
    repeat_penalty: Option<f64>,
}

impl Evidence<'_> {
    pub fn verdict(&self) -> (Verdict, String) {
        let (direct, extraction) = (self.direct, self.direct.extraction());
        if direct.is_refusal {
            (Verdict::Refused, "The backend refuses tools for this model.".into())
        } else if let Some(error) = &direct.error {
            (Verdict::Error, format!("The request failed: {error}"))
        } else if !direct.calls.is_empty() {
            (Verdict::Native, "The backend returns native, structured calls.".into())
        } else if let Some(call) = extraction.calls.first() {
            (Verdict::Text, format!("The model writes its calls as text, in the {} format.", call.format))
        } else if let Some(rejection) = extraction.rejections.first() {
            (Verdict::Unreadable, format!("The model tried a call as text, but {}.", rejection.reason))
        } else if self.backend.server.quirks.swallows_calls && direct.text.trim().is_empty() && !direct.is_cut
        {
            (
                Verdict::Swallowed,
                "Ollama swallowed the call: it could not read what the model wrote, and returned nothing."
                    .into(),
            )
        } else if self.backend.lacks_tools || self.counts_tools == Some(false) {
            (Verdict::Ignored, "The backend ignores tools: the model never sees them.".into())
        } else {
            (Verdict::NoCall, "The model was given the tool, and did not call it.".into())
        }
    }

    pub fn remedy(&self, verdict: Verdict) -> String {
        let action = match verdict {
            Verdict::Error if self.proxied.calls.is_empty() => {
                return "It passes such an error on as it is.".into();
            }
            Verdict::Native => "passes native calls through, and converts any that leak as text",
            Verdict::Text => "turns that text into structured calls",
            _ if self.mode == Mode::Native => "leaves requests as they are, since its mode is native",
            Verdict::Swallowed => "asks again with the tools written into the prompt",
            _ if self.mode == Mode::Prompt || self.backend.lacks_tools || verdict == Verdict::Refused => {
                "writes the tools into the prompt, and reads the calls from the text"
            }
            _ => "converts every call that it can read",
        };
        format!(
            "It {action}. {}",
            if self.proxied.calls.is_empty() { "No call came through." } else { "The call came through." }
        )
    }

    pub fn advice(&self) -> Vec<String> {
        let Details { context, quantisation, repeat_penalty } = &self.details;
        let mut advice = Vec::new();
        if self.prompt_mode_works {
            advice.push("Run with --mode prompt: in that mode the call came through.".into());
        } else if matches!(self.proxied.status, Some(401 | 403)) {
            advice.push("Set upstream.api_key to a key that the backend accepts.".into());
        } else if self.proxied.error.is_some() {
            advice.push("Check the model's name, and the backend's own log.".into());
        } else if self.proxied.calls.is_empty() && !self.proxied.extraction().rejections.is_empty() {
            advice.push(
                "Set tools.retries = 1, so that the model is told what was wrong with its call.".into(),
            );
        } else if self.proxied.calls.is_empty() || !self.proxied.faults.is_empty() {
            advice.push("Use a larger model, or one trained for tools, such as Qwen or Hermes.".into());
        }
        if let Some(tokens) = context.filter(|tokens| *tokens <= 8192) {
            let how = self.backend.server.window_setting;
            advice.push(format!(
                "Raise the context ({how}): {tokens} tokens is less than many agents' prompts."
            ));
        }
        if ["Q1", "Q2", "Q3"].iter().any(|heavy| quantisation.to_uppercase().contains(heavy)) {
            advice.push(format!(
                "Use Q4_K_M or better: heavy quantisation ({quantisation}) breaks calls first."
            ));
        }
        if let Some(penalty) = repeat_penalty.filter(|penalty| *penalty > 1.001) {
            advice.push(format!("Set the repeat penalty to 1.0: at {penalty:.2} it corrupts arguments."));
        }
        advice
    }
}

pub async fn details(proxy: &Proxy, headers: &HeaderMap, model: &str, profile: &Profile) -> Details {
    let (mut context, mut repeat_penalty) = (profile.window, profile.repeat_penalty);
    if profile.server.quirks.truncates_prompts() {
        context = proxy.backend_for(model).probes.loaded_window(model.into(), headers).await;
        // Where the proxy raises the window itself, the loaded one is no limit.
        context = context.max(models::window(&proxy.config, model, profile).map(|window| window.tokens));
    }
    if repeat_penalty.is_none() && profile.is_recognised() {
        let (_, version) = proxy
            .backend_for(model)
            .client
            .fetch("/api/version", headers.clone(), None, QUICK)
            .await
            .unwrap_or_default();
        repeat_penalty = (profile.server.default_penalty)(Json::new(&version).get("version").word());
    }
    Details {
        context,
        quantisation: profile.quantisation.as_deref().unwrap_or_default().into(),
        repeat_penalty,
    }
}
