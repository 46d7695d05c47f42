//! Which fallback a refused request climbs next.
//!
//! Servers and templates refuse in too many words to list, so unknown words climb fallback by fallback. Known
//! words only jump.

use serde_json::Value;

use super::policy::Mode;
use super::request;
use super::round::{Round, ToolsSent};
use super::state::State;
use crate::backend::{ErrorClass, Fallback, Fallbacks, Observation};

/// How often a request is sent again on a guess.
const MAX_GUESSES: usize = 4;

/// What a turn's refusals have led to so far.
#[derive(Default)]
pub struct Climb {
    guesses: usize,
    /// The fallbacks that later turns are to start from, if this one gets through.
    needed: Fallbacks,
    /// Those that answered a 500 in unknown words, which may have been a passing fault.
    suspected: Fallbacks,
}

impl Climb {
    /// What there is to remember, now that the backend has taken the request.
    pub fn take_lesson(&mut self) -> Observation {
        let Self { needed, suspected, .. } = std::mem::take(self);
        Observation::Taken { needed, suspected }
    }
}

/// The round that is to follow a refusal with this status, if any fallback is left that changes the request.
pub fn climb(state: &mut State, status: u16, fault: ErrorClass) -> Option<Round> {
    if !state.context.may_adapt() {
        return None;
    }
    let known = match fault {
        ErrorClass::Needs(fallback) => Some(fallback),
        ErrorClass::ReplySchema | ErrorClass::Other => None,
        _ => return None,
    };
    if let Some(fallback) = known
        && let Some(round) = step(state, &state.round, fallback)
    {
        state.climb.needed = state.climb.needed.with(fallback);
        return Some(round);
    }
    guess(state, status)
}

fn guess(state: &mut State, status: u16) -> Option<Round> {
    if state.climb.guesses == MAX_GUESSES {
        return None;
    }
    state.climb.guesses += 1;
    // What another client's request needed may be what spoils this one.
    let recalled = state.context.cached.fallbacks;
    if state.climb.guesses == 1 && state.round.is_plain() && state.round.fallbacks == recalled {
        let own = Round { fallbacks: Fallbacks::default(), ..state.round.clone() };
        if differ(state, &state.round, &own) {
            return Some(own);
        }
    }
    let start = Round { fallbacks: state.round.fallbacks.union(recalled), ..state.round.clone() };
    let profile = &state.context.profile;
    // A hosted service's 500 is more often an outage, and a request that then works would have anyway.
    let may_be_drastic = status != 500 || profile.is_recognised();
    let is_worth_trying = |fallback: &Fallback| {
        (may_be_drastic || !fallback.changes_prompt())
            && (*fallback != Fallback::Prompt || !profile.always_parses())
    };
    let fallbacks: Vec<_> = Fallback::ALL.into_iter().filter(is_worth_trying).collect();
    let mut next = None;
    for fallback in fallbacks {
        let Some(round) = step(state, next.as_ref().unwrap_or(&start), fallback) else { continue };
        next = Some(round);
        let climb = &mut state.climb;
        match status {
            _ if fallback.changes_prompt() => {}
            500 => climb.suspected = climb.suspected.with(fallback),
            _ => climb.needed = climb.needed.with(fallback),
        }
        // The last guess takes all that is left.
        if climb.guesses < MAX_GUESSES {
            break;
        }
    }
    next
}

/// `from` with one more fallback, unless that changes nothing.
fn step(state: &State, from: &Round, fallback: Fallback) -> Option<Round> {
    let mut round = Round { fallbacks: from.fallbacks.with(fallback), ..from.clone() };
    match fallback {
        _ if from.fallbacks.has(fallback) => return None,
        Fallback::Prompt if state.context.policy.tools.mode != Mode::Auto || from.writes_prompt() => {
            return None;
        }
        Fallback::Prompt if !state.context.asked.involves_tools => return None,
        Fallback::Prompt => round.tools = ToolsSent::InPrompt,
        _ => {}
    }
    differ(state, from, &round).then_some(round)
}

/// Whether two rounds can be sent, and differ in more than spacing and the order of keys.
fn differ(state: &State, one: &Round, other: &Round) -> bool {
    let (Ok(one), Ok(other)) = (request::prepare(state, one), request::prepare(state, other)) else {
        return false;
    };
    let value = |body: &str| serde_json::from_str::<Value>(body).ok();
    one.body != other.body && value(&one.body).is_none_or(|one| Some(one) != value(&other.body))
}
