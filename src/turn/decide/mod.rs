//! What happens after a round: deliver, retry, run the proxy's own tools, probe or fail.
//!
//! Deciding is a pure function. It sends nothing and writes to no report, so each rule is a row in `tests.rs`.

mod after_error;
mod after_reply;
mod attempts;
mod client_error;
pub mod context_size;
mod decision;
mod empty_turn;
mod ending;
mod fallbacks;
mod finish_reason;
mod many_tools;
mod parser_error;
mod reply_limit;
mod response_format;
mod retry;

pub use attempts::Attempts;
use attempts::Standing;
pub use decision::{ClientError, Decision, Delivery, Effects, Next, ToolRun};

use super::context::Context;
use super::plan::{RoundPlan, ServerToolPlan};
use super::response::{RoundOutcome, Sent};
use super::round::Round;

/// The plan of a turn's first round, once the backend is known.
pub fn first_plan(context: &Context, attempts: &Attempts, server_tools: ServerToolPlan) -> RoundPlan {
    let plan = many_tools::within_budget(context, RoundPlan::first(context, server_tools));
    context_size::guarded(context, attempts, plan)
}

pub fn decide(round: Round, sent: Sent, attempts: Attempts, outcome: RoundOutcome) -> Decision {
    let mut effects = Effects::new(attempts);
    let next = match outcome {
        RoundOutcome::Replied(choices) => {
            effects.attempts.first_error = None;
            effects.attempts.standing.take_if(|standing| matches!(standing, Standing::Empty(_)));
            let next = after_reply::decide(round, sent, &mut effects, choices);
            if matches!(next, Next::Deliver(_)) {
                many_tools::note_large_tools(round, &mut effects);
                effects.observations.push(effects.attempts.fallbacks.observation());
            }
            next
        }
        RoundOutcome::Refused(response) => after_error::decide(round, sent, &mut effects, response),
        RoundOutcome::Broke(error, interruption) => {
            after_error::decide_on_break(round, sent, &mut effects, error, interruption)
        }
    };
    Decision { next, effects }
}

#[cfg(test)]
mod tests;
