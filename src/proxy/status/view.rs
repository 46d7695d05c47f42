//! What `/_proxy/turns` says.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::explain;
use crate::backend::Fallback;
use crate::proxy::state::Proxy;
use crate::proxy::telemetry::recent_turns::{Finished, LiveTurn};
use crate::turn::{Note, Outcome, Report, RoundReport};
use crate::wire::{CLIENT_WIRES, Chat};

const MAX_LIVE: usize = 100;
const MAX_MODELS: usize = 20;

pub fn hidden() -> Value {
    let why = "This proxy can be reached from other machines and has no keys, so it shows no turns. \
               Set access.api_keys, or access.show_turns = true.";
    json!({"hidden": why, "models": [], "live": [], "turns": []})
}

pub fn status(
    proxy: &Proxy,
    is_up: bool,
    live: &[Arc<LiveTurn>],
    recent: &[Arc<Finished>],
    after: Option<u64>,
) -> Value {
    let mut names: Vec<&str> = Vec::new();
    for name in recent.iter().map(|turn| &*turn.report.model) {
        if names.len() < MAX_MODELS && !names.contains(&name) {
            names.push(name);
        }
    }
    let server =
        names.iter().find_map(|name| proxy.upstream().probes.known(name)).map(|profile| profile.server.name);
    let new = recent.iter().filter(|turn| Some(turn.number) > after);
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "instance": proxy.shared.name,
        "backend": {"url": proxy.config.upstream.url.to_string(), "server": server, "up": is_up},
        "keeps_content": proxy.config.log.content,
        "models": Value::from_iter(names.iter().map(|name| model(proxy, name))),
        "live_count": live.len(),
        "live": Value::from_iter(live.iter().take(MAX_LIVE).map(|turn| in_progress(turn))),
        "oldest": recent.last().map(|turn| turn.number),
        "turns": Value::from_iter(new.map(|turn| finished(proxy, turn))),
    })
}

/// What the proxy has learnt of a model.
fn model(proxy: &Proxy, name: &str) -> Value {
    let cached = proxy.upstream().cached(&Chat, name);
    let profile = proxy.upstream().probes.known(name).unwrap_or_default();
    let missing = CLIENT_WIRES
        .iter()
        .filter(|wire| proxy.upstream().cached(**wire, name).is_route_served == Some(false));
    let fallbacks = Fallback::ALL.into_iter().filter(|fallback| cached.fallbacks.has(*fallback));
    let takes_tools = match profile.lacks_tools || cached.fallbacks.has(Fallback::Prompt) {
        true => Some(false),
        false => profile.is_recognised().then_some(true),
    };
    json!({
        "name": name,
        "takes_tools": takes_tools,
        "missing_routes": Value::from_iter(missing.filter_map(|wire| Some(wire.backend_side()?.path()))),
        "window": cached.window.or(profile.loaded.window()).or(profile.window),
        "large_tools": cached.large_tools,
        "fallbacks": Value::from_iter(fallbacks.map(Fallback::name)),
    })
}

fn in_progress(turn: &LiveTurn) -> Value {
    json!({
        "id": turn.id,
        "wire": turn.wire,
        "model": turn.model,
        "state": turn.activity().name(),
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
        "needs_attention": report.needs_attention() || report.has_unmade_call(),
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
        "request": report.request,
    })
}

fn rounds(proxy: &Proxy, report: &Report) -> Value {
    let round = |round: &RoundReport| {
        json!({
            "reason": round.reason.map(|reason| Note::from(reason).label()),
            "wire": round.wire,
            "mode": round.mode,
            "status": round.status,
            "notes": notes(proxy, explain::round(round)),
            "written": round.raw_output,
            "is_cut": round.is_cut,
        })
    };
    report.rounds.iter().map(round).collect()
}

fn notes(proxy: &Proxy, notes: Vec<explain::Line>) -> Value {
    let note = |note: explain::Line| json!({"kind": note.kind, "name": note.name, "text": proxy.redact(&note.text), "setting": note.setting});
    notes.into_iter().map(note).collect()
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
