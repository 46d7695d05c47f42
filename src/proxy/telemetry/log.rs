//! What the log says of a turn.
//!
//! Text from a client or a backend goes only into fields, which are quoted and escaped.

use std::time::Duration;

use tracing::Level;

use crate::backend::Observation;
use crate::proxy::backend::Backend;
use crate::turn::{Note, NoteKind, Outcome, Report};

/// `backend_name` is given where there are several.
pub fn turn(backend: &Backend, backend_name: Option<&str>, id: &str, report: &Report, elapsed: Duration) {
    let redact = |text: &str| backend.client.redact(text);
    if let Some(path) = report.missing_route {
        missing_route(id, path);
    }
    let notes = report.notes();
    let retries: Vec<_> =
        report.rounds.iter().filter_map(|round| Some(Note::from(round.reason?).label())).collect();
    let failure = if let Outcome::Failed(error) = &report.outcome { Some(error) } else { None };
    let (status, error) = match &report.outcome {
        Outcome::BackendError(status) => (Some(*status), None),
        Outcome::Failed(error) => (None, Some(&*error.message)),
        Outcome::Unreadable => {
            (None, Some("the backend's reply is not in this wire's form, so it passed unread"))
        }
        _ if report.lacks_required_call => {
            (None, Some("tool_choice required a call, and the model made none"))
        }
        _ => (None, None),
    };
    let first = report
        .first_rejection
        .map(|first| format!("{} at byte {}: {}", first.format, first.offset, first.reason));
    let overridden = report.rounds.last().map(|round| &round.overridden).filter(|names| !names.is_empty());
    macro_rules! line {
        ($level:expr) => {
            tracing::event!(
                $level,
                id,
                wire = report.wire,
                backend = backend_name,
                backend_wire = report.backend_wire,
                model = report.model,
                mode = report.mode,
                outcome = report.outcome.name(),
                calls = notes.summary(NoteKind::Call),
                tools = (!report.tools.is_empty()).then(|| redact(&report.tools.join(","))),
                repairs = notes.summary(NoteKind::Repair),
                failed_checks = notes.summary(NoteKind::FailedCheck),
                invalid_call = report.invalid_call.as_deref().map(redact),
                repeated_call = report.repeated_call,
                stayed_text = notes.summary(NoteKind::Rejection),
                why = first,
                dropped = notes.summary(NoteKind::Dropped),
                replays = (!retries.is_empty()).then(|| retries.join(",")),
                refusal = report.backend_error.as_deref().map(redact),
                warnings = notes.summary(NoteKind::Warning),
                ending = report.ending().map(|ending| Note::from(ending).label()),
                advice = notes.summary(NoteKind::Advice),
                changes = notes.summary(NoteKind::Change),
                split_reasoning = report.has_split_reasoning.then_some(true),
                left_out = (!report.left_out().is_empty()).then(|| report.left_out().join(",")),
                overridden = overridden.map(|names| names.join(",")),
                unreadable_frames = (report.unreadable_frames > 0).then_some(report.unreadable_frames),
                status,
                error = error.map(redact),
                side = failure.map(|error| error.side.name()),
                safe_to_retry = failure.map(|error| error.is_safe_to_retry()),
                round_error = report.round_error.as_deref().map(redact),
                input_tokens = report.input_tokens,
                output_tokens = report.output_tokens,
                estimated_tokens = report.has_estimated_tokens.then_some(true),
                ms = u64::try_from(elapsed.as_millis()).ok(),
                "turn"
            )
        };
    }
    if report.needs_attention() { line!(Level::WARN) } else { line!(Level::INFO) }
}

/// A prompt or a reply, for `log.content`.
pub fn content(backend: &Backend, id: &str, direction: &'static str, bytes: &[u8]) {
    tracing::info!(id, content = backend.client.redact(&String::from_utf8_lossy(bytes)), "{direction}");
}

fn missing_route(id: &str, path: &str) {
    let fix = "check that upstream.url is the backend's base URL, and upstream.api";
    tracing::warn!(id, path, fix, "the backend does not serve this route");
}

/// Says what a turn has found out, if a user may want to act on it.
pub fn observation(id: &str, model: &str, observation: Observation) {
    match observation {
        Observation::Window(Some(context)) => {
            let setting = "upstream.max_context";
            tracing::warn!(
                id,
                model,
                context,
                setting,
                "a prompt did not fit, so Ollama has loaded the model with a larger window"
            );
        }
        Observation::LargeTools { tokens, window } => {
            let setting = "tools.max_tokens";
            tracing::warn!(
                id,
                model,
                tokens,
                context = window,
                setting,
                "the tools fill over a third of the context window"
            );
        }
        _ => {}
    }
}

pub fn truncated_prompt(id: &str, model: &str, context: u64) {
    let fix = "raise OLLAMA_CONTEXT_LENGTH or num_ctx";
    tracing::warn!(
        id,
        model,
        context,
        fix,
        "the prompt filled the context, so Ollama truncated it, tools first"
    );
}
