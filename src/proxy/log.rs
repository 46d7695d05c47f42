//! What the log says of a turn.
//!
//! Text from a client or a backend goes only into fields, which are quoted and escaped.

use std::time::Duration;

use http::HeaderMap;
use tracing::Level;

use super::state::Proxy;
use crate::backend;
use crate::turn::{Outcome, Record, Turn};

pub fn turn(proxy: &Proxy, id: &str, record: &Record, elapsed: Duration) {
    let redact = |text: &str| proxy.client.redact(text);
    record.missing_route.iter().for_each(|path| missing_route(id, path));
    let failure = if let Outcome::Failed(error) = &record.outcome { Some(error) } else { None };
    let (status, error) = match &record.outcome {
        Outcome::BackendError(status) => (Some(*status), None),
        Outcome::Failed(error) => (None, Some(&*error.message)),
        Outcome::Unreadable => {
            (None, Some("the backend's reply is not in this wire's form, so it passed unread"))
        }
        _ if record.lacks_required_call => {
            (None, Some("tool_choice required a call, and the model made none"))
        }
        _ => (None, None),
    };
    let first = record
        .first_rejection
        .map(|first| format!("{} at byte {}: {}", first.format, first.offset, first.reason));
    macro_rules! line {
        ($level:expr) => {
            tracing::event!(
                $level,
                id,
                wire = record.wire,
                backend_wire = record.backend_wire,
                model = record.model,
                mode = record.mode,
                outcome = record.outcome.name(),
                calls = record.calls.summary(),
                tools = (!record.tools.is_empty()).then(|| redact(&record.tools.join(","))),
                repairs = record.repairs.summary(),
                failed_checks = record.failed_checks.summary(),
                invalid_call = record.invalid_call.as_deref().map(redact),
                repeated_call = record.repeated_call,
                stayed_text = record.rejections.summary(),
                why = first,
                dropped = record.dropped.summary(),
                replays = (!record.reasons.is_empty()).then(|| record.reasons.join(",")),
                refusal = record.refusal.as_deref().map(redact),
                warnings = record.warnings.summary(),
                changes = record.changes.summary(),
                split_reasoning = record.has_split_reasoning.then_some(true),
                left_out = (!record.left_out.is_empty()).then(|| record.left_out.join(",")),
                unreadable_frames = (record.unreadable_frames > 0).then_some(record.unreadable_frames),
                status,
                error = error.map(redact),
                side = failure.map(|error| error.side.name()),
                safe_to_retry = failure.map(|error| error.is_safe_to_retry()),
                round_error = record.round_error.as_deref().map(redact),
                input_tokens = record.input_tokens,
                output_tokens = record.output_tokens,
                ms = u64::try_from(elapsed.as_millis()).ok(),
                "turn"
            )
        };
    }
    if record.needs_attention() { line!(Level::WARN) } else { line!(Level::INFO) }
}

/// Logs prompts and replies, if the setting for that is on.
pub fn content(proxy: &Proxy, id: &str, direction: &'static str, bytes: &[u8]) {
    if proxy.config.log.content {
        tracing::info!(id, content = proxy.client.redact(&String::from_utf8_lossy(bytes)), "{direction}");
    }
}

fn missing_route(id: &str, path: &str) {
    let fix = "check that upstream.url is the backend's base URL, and upstream.api";
    tracing::warn!(id, path, fix, "the backend does not serve this route");
}

pub fn raised_window(id: &str, model: &str, context: u64) {
    let setting = "upstream.max_context";
    tracing::warn!(
        id,
        model,
        context,
        setting,
        "a prompt did not fit, so Ollama has loaded the model with a larger window"
    );
}

/// Ollama cuts an overlong prompt without a word. The only sign is the count of tokens.
pub fn check_context(proxy: &Proxy, id: &str, turn: &Turn, headers: &HeaderMap, bytes: usize) {
    let (Some(tokens @ 1..), Some((known, may_ask))) = (turn.record().input_tokens, turn.silent_window())
    else {
        return;
    };
    let warn = move |id: &str, model: &str, context: Option<u64>| {
        if context.is_some_and(|context| backend::looks_cut(bytes, tokens, context)) {
            let fix = "raise OLLAMA_CONTEXT_LENGTH or num_ctx";
            tracing::warn!(
                id,
                model,
                context,
                fix,
                "the prompt filled the context, so Ollama truncated it, tools first"
            );
        }
    };
    let model = &turn.record().model;
    warn(id, model, known);
    // Context sizes are round numbers, so only a count at or just over one is worth a question.
    let is_round =
        tokens > 256 && tokens % 256 <= 16 || tokens.is_multiple_of(256) || tokens.is_multiple_of(100);
    if let Some(runtime) =
        tokio::runtime::Handle::try_current().ok().filter(|_| is_round && known.is_none() && may_ask)
    {
        let (id, model, context) =
            (id.to_owned(), model.clone(), proxy.probes.loaded_window(model.clone(), headers));
        runtime.spawn(async move { warn(&id, &model, context.await) });
    }
}
