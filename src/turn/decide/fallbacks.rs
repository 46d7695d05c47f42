//! Which fallback a refused request tries next.
//!
//! Servers and templates have too many error messages to list, so after an unknown one the fallbacks are
//! tried in order. A known message only jumps to the one that it names.

use super::decision::Effects;
use crate::backend::{ErrorClass, Fallback, Fallbacks};
use crate::json;
use crate::turn::context::Context;
use crate::turn::plan::RoundPlan;
use crate::turn::request;
use crate::turn::response::ErrorResponse;
use crate::turn::round::Round;

/// How often a request is sent again on a guess.
const MAX_GUESSES: usize = 4;

/// The next plan, if any fallback is left that changes the request.
pub fn next(round: Round, effects: &mut Effects, response: &ErrorResponse) -> Option<RoundPlan> {
    let (context, tried) = (round.context, &mut effects.attempts.fallbacks);
    let named = match response.error.class {
        _ if context.is_passthrough() => return None,
        ErrorClass::Needs(fallback) => Some(fallback),
        ErrorClass::ReplySchema | ErrorClass::Other => None,
        _ => return None,
    };
    tried.guessed = Fallbacks::default();
    if let Some(fallback) = named
        && let Some(plan) = with_fallback(context, round.plan, fallback)
    {
        tried.named = tried.named.with(fallback);
        return Some(plan);
    }
    if tried.guesses == MAX_GUESSES {
        return None;
    }
    tried.guesses += 1;
    if tried.guesses == 1
        && let Some(plan) = without_remembered(round)
    {
        return Some(plan);
    }
    let mut plan =
        RoundPlan { fallbacks: round.plan.fallbacks.union(context.cached.fallbacks), ..round.plan.clone() };
    let mut steps = Vec::new();
    for fallback in
        Fallback::ALL.into_iter().filter(|fallback| is_worth_a_guess(context, *fallback, response))
    {
        // The last guess takes all that is left.
        if (steps.is_empty() || tried.guesses == MAX_GUESSES)
            && let Some(simpler) = with_fallback(context, &plan, fallback)
        {
            plan = simpler;
            steps.push(fallback);
        }
    }
    if let [only] = steps[..]
        && !only.changes_prompt()
    {
        tried.guessed = tried.guessed.with(only);
    }
    (!steps.is_empty()).then_some(plan)
}

/// What another client's request needed may be what spoils this one.
fn without_remembered(round: Round) -> Option<RoundPlan> {
    let own = RoundPlan { fallbacks: Fallbacks::default(), ..round.plan.clone() };
    let applies = round.plan.is_simplified() && round.plan.fallbacks == round.context.cached.fallbacks;
    (applies && differ(round.context, round.plan, &own)).then_some(own)
}

fn is_worth_a_guess(context: &Context, fallback: Fallback, response: &ErrorResponse) -> bool {
    // A hosted service's 500 is more often an outage, and a request that then works would have anyway.
    let may_be_outage = response.error.status == 500 && !context.profile.is_recognised();
    match fallback {
        _ if may_be_outage && fallback.changes_prompt() => false,
        Fallback::Prompt => !context.profile.always_parses(),
        _ => true,
    }
}

/// `plan` with one more fallback, unless that changes nothing.
fn with_fallback(context: &Context, plan: &RoundPlan, fallback: Fallback) -> Option<RoundPlan> {
    let base = match fallback {
        _ if plan.fallbacks.has(fallback) => return None,
        Fallback::Prompt if !context.options.involves_tools => return None,
        Fallback::Prompt => plan.in_prompt_mode(context)?,
        _ => plan.clone(),
    };
    let simpler = RoundPlan { fallbacks: plan.fallbacks.with(fallback), ..base };
    differ(context, plan, &simpler).then_some(simpler)
}

/// Whether two plans can be sent, and differ in more than spacing and the order of keys.
fn differ(context: &Context, one: &RoundPlan, other: &RoundPlan) -> bool {
    let (Ok(one), Ok(other)) = (request::write(context, one), request::write(context, other)) else {
        return false;
    };
    one.body != other.body && json::tree(&one.body).is_none_or(|one| Some(one) != json::tree(&other.body))
}
