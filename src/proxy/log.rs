//! What the log says of a turn.
//!
//! Text from a client or a backend goes only into fields, which are quoted and escaped.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tracing::Level;

use super::Proxy;
use super::exchange::Exchange;
use crate::extract::Reason;
use crate::turn::{Kind, Outcome, Turn};

pub fn turn(exchange: &Exchange, turn: &Turn, elapsed: Duration) {
    let (id, report, redact) =
        (&*exchange.ticket.id, turn.report(), |text: &str| exchange.proxy.client.redact(text));
    let replays: Vec<_> = turn.replays().iter().map(|purpose| purpose.name()).collect();
    let (status, error) = match &report.outcome {
        Outcome::BackendError(status) => (Some(*status), None),
        Outcome::Failed(message) => (None, Some(&**message)),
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
    macro_rules! line {
        ($level:expr) => {
            tracing::event!(
                $level,
                id,
                wire = report.wire,
                model = report.model,
                mode = report.mode,
                outcome = report.outcome.name(),
                calls = report.calls.summary(),
                repairs = report.repairs.summary(),
                stayed_text = report.rejections.summary(),
                why = first,
                dropped = report.dropped.summary(),
                replays = (!replays.is_empty()).then(|| replays.join(",")),
                unreadable_frames = (report.unreadable_frames > 0).then_some(report.unreadable_frames),
                status,
                error = error.map(redact),
                round_error = report.round_error.as_deref().map(redact),
                input_tokens = report.usage.input,
                output_tokens = report.usage.output,
                ms = u64::try_from(elapsed.as_millis()).ok(),
                "turn"
            )
        };
    }
    let is_routine =
        |reason: &str| [Reason::Draft, Reason::Quoted].iter().any(|routine| routine.name() == reason);
    let is_lost = |reason: &str| !["duplicate", "replaced", "invented_result"].contains(&reason);
    let has_loss = report.dropped.0.iter().any(|(reason, _)| is_lost(reason))
        || report.rejections.0.iter().any(|(reason, _)| !is_routine(reason))
        || report.unreadable_frames > 0;
    if has_loss || status.is_some() || error.is_some() { line!(Level::WARN) } else { line!(Level::INFO) }
}

/// Logs prompts and replies, if the setting for that is on.
pub fn content(exchange: &Exchange, direction: &'static str, bytes: &[u8]) {
    if exchange.proxy.config.log.has_content {
        tracing::info!(
            id = exchange.ticket.id,
            content = exchange.proxy.client.redact(&String::from_utf8_lossy(bytes)),
            "{direction}"
        );
    }
}

pub fn missing_route(exchange: &Exchange, path: &'static str, status: StatusCode, body: &[u8]) {
    if status == StatusCode::NOT_FOUND && !crate::wire::error_text(body).contains("model") {
        let fix = match path {
            "/v1/chat/completions" => "check that upstream.url is the backend's base URL",
            "/v1/completions" | "/api/generate" => "check upstream.api",
            _ => "have the client use /v1/chat/completions, which every backend serves",
        };
        tracing::warn!(id = exchange.ticket.id, path, fix, "the backend does not serve this route");
    }
}

/// Ollama cuts an overlong prompt without a word. The only sign is a token count equal to the context.
pub fn check_context(proxy: &Proxy, id: &str, turn: &Turn, headers: &HeaderMap) {
    let Some(tokens) =
        turn.report().usage.input.filter(|tokens| *tokens > 0 && turn.backend().kind == Kind::Ollama)
    else {
        return;
    };
    let warn = move |id: &str, model: &str, context: Option<u64>| {
        if context.is_some_and(|context| tokens >= context) {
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
    let (model, known) = (&turn.report().model, turn.backend().context_tokens);
    warn(id, model, known);
    // Context sizes are round numbers, so only such a count is worth a question.
    let is_round = tokens.is_multiple_of(256) || tokens.is_multiple_of(100);
    if let Some(runtime) =
        tokio::runtime::Handle::try_current().ok().filter(|_| is_round && known.is_none() && turn.may_probe())
    {
        let (id, model, context) =
            (id.to_owned(), model.clone(), proxy.probes.loaded_context(model.clone(), headers));
        runtime.spawn(async move { warn(&id, &model, context.await) });
    }
}
