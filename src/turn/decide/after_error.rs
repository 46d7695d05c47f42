//! What becomes of a backend's error: another form of the request, or the error that the client gets.

use super::attempts::Attempts;
use super::decision::{Effects, Next};
use super::{context_size, empty_turn, ending, fallbacks, many_tools, parser_error, reply_limit};
use crate::backend::{ErrorClass, Fallback, Loaded};
use crate::conversation::Error;
use crate::turn::plan::{Goal, RoundPlan};
use crate::turn::report::RetryReason;
use crate::turn::response::{ErrorResponse, Interruption, Sent};
use crate::turn::round::Round;
use crate::turn::settings::Api;
use crate::wire::COMMON_WIRE;

type Rule = fn(Round, &mut Effects, &ErrorResponse) -> Option<RoundPlan>;

/// For an error that comes before any output. The first rule that applies wins.
const RULES: &[(RetryReason, Rule)] = &[
    (RetryReason::LargerWindow, context_size::after_overflow),
    (RetryReason::AllowTruncation, context_size::allow_truncation),
    (RetryReason::LowerLimit, reply_limit::lowered),
    (RetryReason::ShorterTools, many_tools::after_overflow),
    (RetryReason::MissingRoute, missing_route),
    (RetryReason::Forced, refused_schema),
    (RetryReason::Refused, fallbacks::next),
];

pub fn decide(round: Round, sent: Sent, effects: &mut Effects, response: Box<ErrorResponse>) -> Next {
    if needs_probe(round, &mut effects.attempts, &response) {
        return Next::Probe(response);
    }
    if parser_error::is_parsers(round, &response) && !round.context.is_passthrough() {
        return parser_error::decide(round, sent, effects, response);
    }
    if context_size::could_not_load(round, &effects.attempts, &response) {
        return match context_size::after_load_failure(round, effects, response) {
            Ok((reason, plan)) => Next::retry(reason, plan),
            Err(overflow) => ending::after_backend_error(round, sent, effects, *overflow),
        };
    }
    // An error from a route that exists says more than one from a route that does not.
    if response.error.class != ErrorClass::MissingRoute {
        effects.attempts.first_error.take_if(|first| first.error.class == ErrorClass::MissingRoute);
    }
    if response.is_early()
        && effects.attempts.has_rounds_left()
        && let Some((reason, plan)) =
            RULES.iter().find_map(|(reason, rule)| Some((*reason, rule(round, effects, &response)?)))
    {
        if matches!(reason, RetryReason::Refused | RetryReason::LowerLimit) {
            effects.recovered_from = Some(response.error.to_error());
        }
        if reason != RetryReason::LowerLimit && !matches!(response.error.class, ErrorClass::Overflow(_)) {
            effects.attempts.first_error.get_or_insert(response);
        }
        return Next::retry(reason, plan);
    }
    let first = effects.attempts.first_error.take_if(|_| adds_nothing(&response));
    ending::after_backend_error(round, sent, effects, *first.unwrap_or(response))
}

/// The request could not be sent, or the response could not be read to its end.
pub fn decide_on_break(
    round: Round,
    sent: Sent,
    effects: &mut Effects,
    error: Error,
    interruption: Interruption,
) -> Next {
    match empty_turn::dropped_connection(round, &effects.attempts, &error, &interruption) {
        Some(plan) => {
            effects.recovered_from = Some(error);
            Next::retry(RetryReason::Disconnected, plan)
        }
        None => ending::after_failure(round, sent, effects, error, interruption.leftover),
    }
}

/// Which fallbacks are worth trying depends on the server, and how far to raise the context window on its size.
fn needs_probe(round: Round, attempts: &mut Attempts, response: &ErrorResponse) -> bool {
    let context = round.context;
    match response.error.class {
        // The request has just loaded the model.
        ErrorClass::Overflow(_)
            if round.plan.context_size.is_some() && context.profile.loaded == Loaded::Unlisted =>
        {
            !std::mem::replace(&mut attempts.has_probed_window, true)
        }
        ErrorClass::Other => {
            response.error.status == 500
                && response.is_early()
                && !context.is_passthrough()
                && !context.is_probed
        }
        _ => false,
    }
}

/// Whether it only says again that the request will not do, which the first error says best.
fn adds_nothing(response: &ErrorResponse) -> bool {
    let is_about_form = matches!(
        response.error.class,
        ErrorClass::MissingRoute | ErrorClass::Needs(_) | ErrorClass::ReplySchema | ErrorClass::Other
    );
    is_about_form && response.is_early()
}

fn missing_route(round: Round, _: &mut Effects, response: &ErrorResponse) -> Option<RoundPlan> {
    let applies = response.error.class == ErrorClass::MissingRoute
        && round.context.settings.api == Api::Auto
        && round.plan.wire.id() != COMMON_WIRE.id()
        && round.context.cached.is_route_served != Some(true);
    applies.then(|| RoundPlan { wire: COMMON_WIRE, context_size: None, ..round.plan.clone() })
}

fn refused_schema(round: Round, _: &mut Effects, response: &ErrorResponse) -> Option<RoundPlan> {
    let is_about_a_schema =
        matches!(response.error.class, ErrorClass::ReplySchema | ErrorClass::Needs(Fallback::SimpleTools));
    let applies = is_about_a_schema && round.plan.goal == Goal::Call { under_schema: true };
    applies.then(|| RoundPlan { goal: Goal::Call { under_schema: false }, ..round.plan.clone() })
}
