//! The reasons to ask again. Each is a function from what has happened to the next round, if it applies.

use super::candidates::Candidate;
use super::policy::{Api, Mode};
use super::round::{Goal, Round, ToolsSent};
use super::state::{Reason, State};
use crate::backend::{ErrorClass, Fallback};
use crate::conversation::{Message, Part, PastCall, Role, ToolResult};
use crate::extract::Attempt;
use crate::prompt;
use crate::wire::{BackendWire, Chat};

/// The most calls of one round that a model is shown again.
const MAX_CORRECTED: usize = 8;

/// An answer that brought no call.
pub struct Miss<'a> {
    /// The round's whole text.
    pub said: &'a str,
    /// The model stopped by itself.
    pub has_stopped: bool,
    /// It wrote nothing at all.
    pub is_empty: bool,
    pub attempt: Option<&'a Attempt>,
}

type Rule<T> = fn(&State, &T) -> Option<Round>;

pub fn after_error(state: &State, fault: ErrorClass) -> Option<(Reason, Round)> {
    let rules: [(Reason, Rule<ErrorClass>); 2] =
        [(Reason::MissingRoute, missing_route), (Reason::Forced, refused_schema)];
    first_that_applies(&rules, state, &fault)
}

pub fn may_retry_parser(state: &State) -> bool {
    state.context.retries() > 0 && state.rounds_for(Reason::Parser) == 0 && state.context.may_call()
}

/// Prompt mode turns most backends' parsers off. Where it does not, the model is told to take more care.
pub fn after_parser_error(state: &State) -> Round {
    let plain = in_prompt(state).filter(|_| !state.context.profile.always_parses());
    match plain {
        Some(round) if state.shown.trim().is_empty() => round,
        _ => {
            let round = plain.as_ref().unwrap_or(&state.round);
            corrected(round, Goal::Correction, &state.shown, prompt::PARSER_FAILED)
        }
    }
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
fn missing_route(state: &State, fault: &ErrorClass) -> Option<Round> {
    let (context, round) = (&state.context, &state.round);
    let applies = *fault == ErrorClass::MissingRoute
        && context.policy.api == Api::Auto
        && round.wire.name() != Chat.name()
        && context.cached.is_route_served != Some(true);
    applies.then(|| Round { wire: &Chat, window: None, ..round.clone() })
}

fn refused_schema(state: &State, fault: &ErrorClass) -> Option<Round> {
    let is_about_a_schema =
        matches!(fault, ErrorClass::ReplySchema | ErrorClass::Needs(Fallback::SimpleTools));
    let applies = is_about_a_schema && state.round.goal == Goal::Call { under_schema: true };
    applies.then(|| Round { goal: Goal::Call { under_schema: false }, ..state.round.clone() })
}

fn has_retries_left(state: &State) -> bool {
    state.rounds_for(Reason::Forced) == 0 && state.rounds_for(Reason::Retry) < state.context.retries()
}

fn unreadable_call(state: &State, miss: &Miss) -> Option<Round> {
    let advice = match miss.attempt.filter(|_| miss.has_stopped && has_retries_left(state))? {
        Attempt::Unreadable { reason, .. } => prompt::correction(*reason),
        Attempt::InOpenQuotation => prompt::IN_OPEN_QUOTATION.to_owned(),
    };
    Some(corrected(&state.round, Goal::Correction, miss.said, &advice))
}

/// The model is told of each call's faults as it would be by the tool, which is what it was trained on.
pub fn invalid_calls(state: &State, calls: &[Candidate], said: &str) -> Option<Round> {
    if calls.is_empty() || !has_retries_left(state) || !state.may_ask_again() {
        return None;
    }
    let mut next = Round { goal: Goal::Correction, ..state.round.clone() };
    let (mut turn, mut results) = (Message::from_text(Role::Assistant, said.trim()), Vec::new());
    for (position, candidate) in calls.iter().take(MAX_CORRECTED).enumerate() {
        let header = &candidate.call.header;
        let mut call = PastCall {
            id: format!("retry{:02}{position:02}", state.reasons.len()).into(),
            name: if header.name.is_empty() { "unnamed".into() } else { header.name.clone().into() },
            arguments: candidate.call.arguments.clone().into(),
            ..PastCall::default()
        };
        call.arguments = call.arguments_object().0.into_owned().into();
        let content = vec![Part::from_text(&prompt::not_run(&candidate.faults()))];
        let result = ToolResult { id: call.id.clone(), name: call.name.clone(), content, is_error: true };
        results.push(Message::new(Role::Tool, vec![Part::Result(result)]));
        turn.parts.push(Part::Call(call));
    }
    next.corrections.extend([turn].into_iter().chain(results));
    Some(next)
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
    next.corrections
        .extend([Message::from_text(Role::Assistant, said), Message::from_text(Role::User, advice)]);
    next
}
