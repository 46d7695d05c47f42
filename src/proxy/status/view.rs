//! What `/_proxy/turns` says.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{backends, explain};
use crate::proxy::state::Proxy;
use crate::proxy::telemetry::other_requests::OtherRequest;
use crate::proxy::telemetry::recent_turns::{Finished, LiveTurn};
use crate::turn::{Note, Outcome, Report, RoundReport};

const MAX_LIVE: usize = 100;

pub fn hidden() -> Value {
    let why = "This proxy can be reached from other machines and has no keys, so it shows no turns. \
               Set access.api_keys, or access.show_turns = true.";
    json!({"hidden": why, "models": [], "live": [], "turns": []})
}

pub fn status(
    proxy: &Proxy,
    backends: Vec<Value>,
    live: &[Arc<LiveTurn>],
    recent: &[Arc<Finished>],
    after: Option<u64>,
) -> Value {
    let new = recent.iter().filter(|turn| Some(turn.number) > after);
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "instance": proxy.shared.name,
        "backend": backends.first(),
        "backends": backends,
        "keeps_content": proxy.config.log.content,
        "needs_key": !proxy.config.access.api_keys.is_empty(),
        "models": backends::models(proxy, recent),
        "waiting_for_memory": proxy.shared.budget.waiters(),
        "live_count": live.len(),
        "live": Value::from_iter(live.iter().take(MAX_LIVE).map(|turn| in_progress(turn))),
        "other_requests": Value::from_iter(proxy.shared.other_requests.latest().iter().map(|request| other(proxy, request))),
        "oldest": recent.last().map(|turn| turn.number),
        "turns": Value::from_iter(new.map(|turn| finished(proxy, turn))),
    })
}

fn other(proxy: &Proxy, request: &OtherRequest) -> Value {
    json!({
        "route": proxy.redact(&request.route),
        "status": request.status,
        "text": proxy.redact(&explain::other_request(request)),
        "count": request.count,
        "time": humantime::format_rfc3339_seconds(request.last).to_string(),
    })
}

fn in_progress(turn: &LiveTurn) -> Value {
    json!({
        "id": turn.id,
        "wire": turn.wire,
        "model": turn.model,
        "state": turn.activity().name(),
        "held_call": turn.held_call().map(|held| json!({"tool": held.tool, "bytes": held.bytes})),
        "ms": milliseconds(turn.started.elapsed()),
    })
}

fn finished(proxy: &Proxy, turn: &Finished) -> Value {
    let report = &turn.report;
    // A stream that came in one burst has no pace to measure.
    let writing = Some(turn.elapsed.saturating_sub(turn.first_byte.unwrap_or_default()).as_secs_f64())
        .filter(|seconds| *seconds > 0.05);
    let speed = report
        .output_tokens
        .zip(writing)
        .map(|(tokens, seconds)| (tokens as f64 / seconds * 10.0).round() / 10.0);
    let error = if let Outcome::Failed(error) = &report.outcome { Some(&error.message) } else { None };
    json!({
        "number": turn.number,
        "id": turn.id,
        "time": humantime::format_rfc3339_seconds(turn.ended - turn.elapsed).to_string(),
        "wire": report.wire,
        "backend_wire": report.backend_wire,
        "model": report.model,
        "outcome": report.outcome.name(),
        "error": error.map(|error| proxy.redact(error)),
        "needs_attention": explain::is_flagged(report),
        "headline": line(proxy, explain::headline(report)),
        "backend": turn.backend,
        "tools": report.tools,
        "input_tokens": report.input_tokens,
        "output_tokens": report.output_tokens,
        "window": report.window,
        "ms": milliseconds(turn.elapsed),
        "first_byte_ms": milliseconds(turn.first_byte.unwrap_or(turn.elapsed)),
        "tokens_per_second": speed,
        "notes": notes(proxy, explain::turn(report)),
        "rounds": rounds(proxy, report),
        "delivered": report.delivered,
        "saved": turn.saved.as_ref().map(|saved| if saved.is_shortened { "shortened" } else { "whole" }),
    })
}

fn rounds(proxy: &Proxy, report: &Report) -> Value {
    let turn_keeps_content = report.rounds.iter().any(|round| round.raw_output.is_some());
    let round = |round: &RoundReport| {
        json!({
            "reason": round.reason.map(|reason| Note::from(reason).label()),
            "wire": round.wire,
            "mode": round.mode,
            "status": round.status,
            "notes": notes(proxy, explain::round(round, turn_keeps_content)),
            "written": round.raw_output,
        })
    };
    report.rounds.iter().map(round).collect()
}

fn notes(proxy: &Proxy, notes: Vec<explain::Line>) -> Value {
    notes.into_iter().map(|note| line(proxy, note)).collect()
}

fn line(proxy: &Proxy, line: explain::Line) -> Value {
    json!({"kind": line.kind, "name": line.name, "text": proxy.redact(&line.text), "setting": line.setting})
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
