//! What the page says of each backend, and of each model that has lately been asked.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::backend::{Cached, Fallback, Profile};
use crate::proxy::backend::{Backend, State};
use crate::proxy::catalogue;
use crate::proxy::state::Proxy;
use crate::proxy::telemetry::recent_turns::{Finished, LiveTurn};
use crate::turn::{Activity, Advice, Mode, Note, Outcome};
use crate::wire::{CLIENT_WIRES, Chat};

const MAX_MODELS: usize = 20;
const MAX_LISTED: usize = 100;

pub async fn all(proxy: &Proxy, live: &[Arc<LiveTurn>], recent: &[Arc<Finished>]) -> Vec<Value> {
    join_all(proxy.backends.iter().map(|backend| one(proxy, backend, live, recent))).await
}

async fn one(proxy: &Proxy, backend: &Backend, live: &[Arc<LiveTurn>], recent: &[Arc<Finished>]) -> Value {
    let activities =
        Vec::from_iter(live.iter().filter(|turn| backend.owns(&turn.backend)).map(|turn| turn.activity()));
    let mut turns = recent.iter().filter(|turn| backend.owns(&turn.backend));
    let server = turns
        .clone()
        .find_map(|turn| backend.probes.known(&turn.report.model))
        .map(|profile| profile.server.name);
    let latest = turns.next().map(|turn| &turn.report.outcome);
    let has_served = matches!(latest, Some(Outcome::Text | Outcome::Calls));
    let is_writing =
        activities.iter().any(|activity| !matches!(activity, Activity::Waiting | Activity::Retrying));

    let mut survey = backend.watch(!activities.is_empty()).await;
    if is_writing || has_served && survey.is_in_doubt() {
        survey = survey.answering();
    } else if let Some(Outcome::BackendError(status)) = latest {
        survey = survey.after_refusal(*status);
    }
    let mut models = catalogue::usable_names(proxy, backend, survey.names());
    models.truncate(MAX_LISTED);
    json!({
        "url": backend.name,
        "server": server,
        "up": survey.state == State::Answering,
        "state": survey.state.name(),
        "summary": survey.predicate(),
        "advice": survey.advice(),
        "models": models,
    })
}

pub fn models(proxy: &Proxy, recent: &[Arc<Finished>]) -> Vec<Value> {
    let is_same = |one: &Finished, other: &Finished| {
        one.report.model == other.report.model && one.backend == other.backend
    };
    let mut latest: Vec<&Finished> = Vec::new();
    for turn in recent {
        if latest.len() < MAX_MODELS && !latest.iter().any(|known| is_same(known, turn)) {
            latest.push(turn);
        }
    }
    let row = |turn: &Finished| {
        let backend = proxy.backends.iter().find(|backend| backend.owns(&turn.backend))?;
        let notes = recent
            .iter()
            .filter(|other| is_same(other, turn))
            .flat_map(|other| other.report.standing_notes());
        let opens_reasoning = notes.into_iter().any(|note| note == Advice::Opened.into());
        Some(model(backend, turn, opens_reasoning))
    };
    latest.into_iter().filter_map(row).collect()
}

/// What the proxy has learnt of the model of this turn, which is its latest.
fn model(backend: &Backend, turn: &Finished, opens_reasoning: bool) -> Value {
    let (name, mode) = (&turn.report.model, turn.report.mode_setting);
    let (mut cached, profile) = (backend.cached(&Chat, name), backend.probes.known(name).unwrap_or_default());
    if mode == Mode::Native {
        cached = Cached::default();
    }
    let missing =
        CLIENT_WIRES.iter().filter(|wire| backend.cached(**wire, name).is_route_served == Some(false));
    let fallbacks = Fallback::ALL.into_iter().filter(|fallback| cached.fallbacks.has(*fallback));
    json!({
        "name": name,
        "backend": backend.name,
        "takes_tools": takes_tools(&cached, &profile),
        "tools": match (mode, takes_tools(&cached, &profile)) {
            _ if turn.report.mode == "raw" => "tools go in the prompt, which the proxy renders (upstream.api)",
            (Mode::Native, _) => "tools are sent as they come (mode = \"native\")",
            (Mode::Prompt, _) => "tools go in the prompt (mode = \"prompt\")",
            (Mode::Auto, Some(true)) => "takes tools",
            (Mode::Auto, Some(false)) => "takes no tools, so they go in the prompt",
            (Mode::Auto, None) => "tools are sent as they come",
        },
        "missing_routes": Value::from_iter(missing.filter_map(|wire| Some(wire.backend_side()?.path()))),
        "window": cached.window.or(profile.loaded.window()).or(profile.window),
        "large_tools": cached.large_tools,
        "fallbacks": Value::from_iter(fallbacks.map(Fallback::name)),
        "advice": Note::from(Advice::Opened).setting().filter(|_| opens_reasoning),
    })
}

fn takes_tools(cached: &Cached, profile: &Profile) -> Option<bool> {
    if profile.lacks_tools || cached.fallbacks.has(Fallback::Prompt) {
        Some(false)
    } else {
        profile.is_recognised().then_some(true)
    }
}
