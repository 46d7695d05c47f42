//! Which rung a refused request climbs next.
//!
//! Servers and templates refuse in too many words to list, so unknown words climb rung by rung. Known
//! words only jump.

use serde_json::Value;

use super::policy::Mode;
use super::request;
use super::round::{Round, ToolsSent};
use super::state::State;
use crate::backend::{Fault, Lesson, Rung, Rungs};

/// How often a request is sent again on a guess.
const MAX_GUESSES: usize = 4;

/// What a turn's refusals have led to so far.
#[derive(Default)]
pub struct Climb {
    guesses: usize,
    /// The rungs that later turns are to start from, if this one gets through.
    needed: Rungs,
    /// Those that answered a 500 in unknown words, which may have been a passing fault.
    suspected: Rungs,
}

impl Climb {
    /// What there is to remember, now that the backend has taken the request.
    pub fn take_lesson(&mut self) -> Lesson {
        let Self { needed, suspected, .. } = std::mem::take(self);
        Lesson::Taken { needed, suspected }
    }
}

/// The round that is to follow a refusal with this status, if any rung is left that changes the request.
pub fn climb(state: &mut State, status: u16, fault: Fault) -> Option<Round> {
    if !state.context.may_adapt() {
        return None;
    }
    let known = match fault {
        Fault::Needs(rung) => Some(rung),
        Fault::ReplySchema | Fault::Other => None,
        _ => return None,
    };
    if let Some(rung) = known
        && let Some(round) = step(state, &state.round, rung)
    {
        state.climb.needed = state.climb.needed.with(rung);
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
    let recalled = state.context.recall.rungs;
    if state.climb.guesses == 1 && state.round.is_plain() && state.round.rungs == recalled {
        let own = Round { rungs: Rungs::default(), ..state.round.clone() };
        if differ(state, &state.round, &own) {
            return Some(own);
        }
    }
    let start = Round { rungs: state.round.rungs.union(recalled), ..state.round.clone() };
    let profile = &state.context.profile;
    // A hosted service's 500 is more often an outage, and a request that then works would have anyway.
    let may_be_drastic = status != 500 || profile.is_recognised();
    let is_worth_trying = |rung: &Rung| {
        (may_be_drastic || !rung.is_drastic()) && (*rung != Rung::Prompt || !profile.always_parses())
    };
    let rungs: Vec<_> = Rung::ALL.into_iter().filter(is_worth_trying).collect();
    let mut next = None;
    for rung in rungs {
        let Some(round) = step(state, next.as_ref().unwrap_or(&start), rung) else { continue };
        next = Some(round);
        let climb = &mut state.climb;
        match status {
            _ if rung.is_drastic() => {}
            500 => climb.suspected = climb.suspected.with(rung),
            _ => climb.needed = climb.needed.with(rung),
        }
        // The last guess takes all that is left.
        if climb.guesses < MAX_GUESSES {
            break;
        }
    }
    next
}

/// `from` with one more rung, unless that changes nothing.
fn step(state: &State, from: &Round, rung: Rung) -> Option<Round> {
    let mut round = Round { rungs: from.rungs.with(rung), ..from.clone() };
    match rung {
        _ if from.rungs.has(rung) => return None,
        Rung::Prompt if state.context.policy.tools.mode != Mode::Auto || from.writes_prompt() => return None,
        Rung::Prompt if !state.context.asked.involves_tools => return None,
        Rung::Prompt => round.tools = ToolsSent::InPrompt,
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
