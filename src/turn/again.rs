//! The reasons to ask again. Each is a function from what has happened to the next round, if it applies.

use super::policy::{Api, Mode};
use super::round::{Goal, Round, ToolsSent};
use super::state::{Reason, State};
use crate::backend::Fault;
use crate::extract;
use crate::model::{Message, Role};
use crate::prompt;
use crate::wire::{BackendWire, Chat};

/// An answer that brought no call.
pub struct Miss<'a> {
    /// The round's whole text.
    pub said: &'a str,
    /// The model stopped by itself.
    pub has_stopped: bool,
    /// It wrote nothing at all.
    pub is_empty: bool,
    /// Why an attempt at a call could not be read.
    pub unreadable: Option<extract::Reason>,
}

type Rule<T> = fn(&State, &T) -> Option<Round>;

pub fn after_error(state: &State, fault: Fault) -> Option<(Reason, Round)> {
    let rules: [(Reason, Rule<Fault>); 3] = [
        (Reason::MissingRoute, missing_route),
        (Reason::Forced, refused_schema),
        (Reason::Refused, refused_tools),
    ];
    if state.has_rounds_left() { first_that_applies(&rules, state, &fault) } else { None }
}

pub fn after_miss(state: &State, miss: &Miss) -> Option<(Reason, Round)> {
    let rules: [(Reason, Rule<Miss>); 3] = [
        (Reason::Retry, unreadable_call),
        (Reason::Forced, required_call),
        (Reason::Swallowed, swallowed_call),
    ];
    if state.may_ask_again() && state.context.may_call() {
        first_that_applies(&rules, state, miss)
    } else {
        None
    }
}

fn first_that_applies<T>(rules: &[(Reason, Rule<T>)], state: &State, event: &T) -> Option<(Reason, Round)> {
    rules.iter().find_map(|(reason, rule)| Some((*reason, rule(state, event)?)))
}

/// Every backend serves chat completions.
fn missing_route(state: &State, fault: &Fault) -> Option<Round> {
    let (context, round) = (&state.context, &state.round);
    let applies = *fault == Fault::MissingRoute
        && context.policy.api == Api::Auto
        && round.wire.name() != Chat.name()
        && context.recall.is_route_served != Some(true);
    applies.then(|| Round { wire: &Chat, ..round.clone() })
}

fn refused_schema(state: &State, fault: &Fault) -> Option<Round> {
    let applies = *fault == Fault::ReplySchema && state.round.goal == Goal::Call { under_schema: true };
    applies.then(|| Round { goal: Goal::Call { under_schema: false }, ..state.round.clone() })
}

fn refused_tools(state: &State, fault: &Fault) -> Option<Round> {
    if *fault == Fault::NoTools { in_prompt(state) } else { None }
}

fn unreadable_call(state: &State, miss: &Miss) -> Option<Round> {
    let applies = miss.has_stopped
        && state.rounds_for(Reason::Forced) == 0
        && state.rounds_for(Reason::Retry) < state.context.policy.tools.retries;
    let advice = prompt::correction(miss.unreadable.filter(|_| applies)?);
    Some(corrected(&state.round, Goal::Correction, miss.said, &advice))
}

fn required_call(state: &State, miss: &Miss) -> Option<Round> {
    let applies = state.round.requires_call(&state.context) && state.rounds_for(Reason::Forced) == 0;
    applies.then(|| corrected(&state.round, Goal::Call { under_schema: true }, miss.said, prompt::CALL_NOW))
}

/// The backend's own parser may have eaten a call that it could not read. In prompt mode we see the text.
fn swallowed_call(state: &State, miss: &Miss) -> Option<Round> {
    let context = &state.context;
    let applies = miss.has_stopped
        && miss.is_empty
        && state.fallback.is_none()
        && context.has_tools()
        && state.round.quirks(context).swallows_calls
        && !context.profile.is_remote;
    if applies { in_prompt(state) } else { None }
}

fn in_prompt(state: &State) -> Option<Round> {
    let is_possible = state.context.policy.tools.mode == Mode::Auto && !state.round.writes_prompt();
    is_possible.then(|| Round { tools: ToolsSent::InPrompt, ..state.round.clone() })
}

fn corrected(round: &Round, goal: Goal, said: &str, advice: &str) -> Round {
    // Some templates refuse an empty turn, and others two user turns in a row.
    let said = if said.trim().is_empty() { "..." } else { said };
    let mut next = Round { goal, ..round.clone() };
    next.corrections.extend([Message::said(Role::Assistant, said), Message::said(Role::User, advice)]);
    next
}
