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
    tried.suspects_images |= response.error.is_about_images();
    let suspects_images = tried.suspects_images;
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
    for fallback in guesses(context, response, suspects_images) {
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

/// The fallbacks that are worth a guess, in order.
fn guesses(context: &Context, response: &ErrorResponse, suspects_images: bool) -> Vec<Fallback> {
    // A hosted service's 500 is more often an outage, and a request that then works would have anyway.
    let may_be_outage = response.error.status == 500 && !context.profile.is_recognised();
    let is_worth_trying = |fallback: &Fallback| match fallback {
        Fallback::NoImages => suspects_images,
        Fallback::Prompt => !may_be_outage && !context.profile.always_parses(),
        _ => !(may_be_outage && fallback.changes_prompt()),
    };
    let mut guesses: Vec<_> = Fallback::ALL.into_iter().filter(is_worth_trying).collect();
    // Simple messages may move an image to where it is taken. Nothing else has to do with images.
    if response.error.is_about_images() {
        guesses.sort_by_key(|fallback| !matches!(fallback, Fallback::SimpleMessages | Fallback::NoImages));
    }
    guesses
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
