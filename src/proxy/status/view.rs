//! What `/_proxy/turns` says.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::explain;
use super::history::Finished;
use crate::backend::Fallback;
use crate::proxy::exchange::Exchange;
use crate::proxy::state::Proxy;
use crate::turn::{Outcome, Record};
use crate::wire::WIRES;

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
    live: &[Arc<Exchange>],
    recent: &[Arc<Finished>],
    after: Option<u64>,
) -> Value {
    let mut names: Vec<&str> = Vec::new();
    for name in recent.iter().map(|turn| &*turn.record.model) {
        if names.len() < MAX_MODELS && !names.contains(&name) {
            names.push(name);
        }
    }
    let server = names.iter().find_map(|name| proxy.probes.known(name)).map(|profile| profile.server.name);
    let new = recent.iter().filter(|turn| Some(turn.number) > after);
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "instance": proxy.name,
        "backend": {"url": proxy.config.upstream.to_string(), "server": server, "up": is_up},
        "keeps_content": proxy.config.log.content,
        "models": Value::from_iter(names.iter().map(|name| model(proxy, name))),
        "live_count": live.len(),
        "live": Value::from_iter(live.iter().take(MAX_LIVE).map(|exchange| in_progress(exchange))),
        "oldest": recent.last().map(|turn| turn.number),
        "turns": Value::from_iter(new.map(|turn| finished(proxy, turn))),
    })
}

/// What the proxy has learnt of a model.
fn model(proxy: &Proxy, name: &str) -> Value {
    let entries = WIRES.map(|wire| (wire, proxy.memory().cached(wire.path(), name, Instant::now())));
    let missing = entries.iter().filter(|(_, cached)| cached.is_route_served == Some(false));
    let (cached, profile) = (entries[0].1, proxy.probes.known(name).unwrap_or_default());
    let fallbacks = Fallback::ALL.into_iter().filter(|fallback| cached.fallbacks.has(*fallback));
    let takes_tools = match profile.lacks_tools || cached.fallbacks.has(Fallback::Prompt) {
        true => Some(false),
        false => profile.is_recognised().then_some(true),
    };
    json!({
        "name": name,
        "takes_tools": takes_tools,
        "missing_routes": Value::from_iter(missing.map(|(wire, _)| wire.path())),
        "window": cached.window.or(profile.loaded.window()).or(profile.window),
        "fallbacks": Value::from_iter(fallbacks.map(Fallback::name)),
    })
}

fn in_progress(exchange: &Exchange) -> Value {
    let turn = exchange.idle_turn();
    json!({
        "id": exchange.ticket.id,
        "wire": turn.as_ref().map(|turn| turn.record().wire),
        "model": turn.as_ref().map(|turn| &turn.record().model),
        "state": turn.as_ref().map_or("working", |turn| turn.activity().name()),
        "ms": milliseconds(exchange.started.elapsed()),
    })
}

fn finished(proxy: &Proxy, turn: &Finished) -> Value {
    let record = &turn.record;
    // A stream that came in one burst has no pace to measure.
    let writing = Some(turn.elapsed.saturating_sub(turn.first_byte.unwrap_or_default()).as_secs_f64())
        .filter(|seconds| *seconds > 0.05);
    let speed = record
        .output_tokens
        .zip(writing)
        .map(|(tokens, seconds)| (tokens as f64 / seconds * 10.0).round() / 10.0);
    let error = if let Outcome::Failed(error) = &record.outcome { Some(&error.message) } else { None };
    json!({
        "number": turn.number,
        "id": turn.id,
        "time": humantime::format_rfc3339_seconds(turn.ended - turn.elapsed).to_string(),
        "wire": record.wire,
        "backend_wire": record.backend_wire,
        "model": record.model,
        "outcome": record.outcome.name(),
        "error": error.map(|error| proxy.client.redact(error)),
        "needs_attention": record.needs_attention() || record.has_unmade_call(),
        "tools": record.tools,
        "input_tokens": record.input_tokens,
        "output_tokens": record.output_tokens,
        "window": record.window,
        "ms": milliseconds(turn.elapsed),
        "first_byte_ms": milliseconds(turn.first_byte.unwrap_or(turn.elapsed)),
        "tokens_per_second": speed,
        "notes": notes(proxy, explain::turn(record)),
        "rounds": rounds(proxy, record),
        "delivered": record.delivered,
        "request": record.request,
    })
}

fn rounds(proxy: &Proxy, record: &Record) -> Value {
    let round = |(position, round): (usize, &crate::turn::RoundRecord)| {
        json!({
            "reason": round.reason,
            "wire": round.wire,
            "mode": round.mode,
            "status": round.status,
            "notes": notes(proxy, explain::round(record, position)),
            "written": round.written,
            "is_cut": round.is_cut,
        })
    };
    record.rounds.iter().enumerate().map(round).collect()
}

fn notes(proxy: &Proxy, notes: Vec<explain::Note>) -> Value {
    let note = |note: explain::Note| json!({"kind": note.kind, "name": note.name, "text": proxy.client.redact(&note.text), "setting": note.setting});
    notes.into_iter().map(note).collect()
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
