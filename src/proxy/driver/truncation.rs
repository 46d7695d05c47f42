//! Ollama truncates a long prompt without an error. Where that could not be forbidden, the token count shows it.

use super::link::Link;
use crate::backend;
use crate::proxy::telemetry::log;
use crate::turn::{Report, Truncation};

pub fn warn_if_truncated(link: &Link, report: &Report, request_bytes: usize) {
    let (Truncation::Possible { may_probe }, Some(tokens @ 1..)) = (report.truncation, report.input_tokens)
    else {
        return;
    };
    if report.has_estimated_tokens {
        return;
    }
    let (id, model) = (link.request.id.clone(), report.model.clone());
    let check = move |window: u64| {
        if backend::looks_truncated(request_bytes, tokens, window) {
            log::truncated_prompt(&id, &model, window);
        }
    };
    // Context windows are round numbers, so only a count at or just over one is worth a question.
    let is_round =
        tokens > 256 && tokens % 256 <= 16 || tokens.is_multiple_of(256) || tokens.is_multiple_of(100);
    if let Some(window) = report.window {
        check(window);
    } else if may_probe
        && is_round
        && let Ok(runtime) = tokio::runtime::Handle::try_current()
    {
        let window = link.backend.probes.loaded_window(report.model.clone(), &link.headers);
        runtime.spawn(async move { window.await.map(check) });
    }
}
