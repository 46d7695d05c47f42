//! A round that brings nothing which an agent can use. Its cause is most often the backend's parser, so it is
//! treated as that parser's error is.

use super::attempts::Attempts;
use super::finish_reason;
use crate::conversation::{Error, ErrorKind, Side};
use crate::prompt;
use crate::text::truncate;
use crate::turn::context::Context;
use crate::turn::plan::{Goal, RoundPlan};
use crate::turn::report::RetryReason;
use crate::turn::response::{ChoiceReply, Interruption};
use crate::turn::round::Round;
use crate::turn::settings::Retries;

/// The words that stand before a tool's name in the markers of a call.
const MARKER_WORDS: [&str; 8] = ["name", "function", "functions", "invoke", "tool", "call", "to", "use"];
const LOOKED_AT: usize = 200;

/// Whether a reply that could have called a tool has neither text nor a call.
pub fn is_empty(round: Round, reply: &ChoiceReply) -> bool {
    round.context.has_tools() && finish_reason::has_stopped(reply) && reply.is_empty()
}

fn may_retry(context: &Context, attempts: &Attempts) -> bool {
    let earlier = [RetryReason::Empty, RetryReason::Swallowed, RetryReason::ParserError];
    context.retries() > 0
        && attempts.standing.is_none()
        && earlier.iter().all(|reason| attempts.count(*reason) == 0)
}

/// The model wrote nothing, or only reasoning.
pub fn no_output(round: Round, attempts: &Attempts, reply: &ChoiceReply) -> Option<RoundPlan> {
    (is_empty(round, reply) && may_retry(round.context, attempts))
        .then(|| second_try(round, Goal::Normal, ""))
}

/// The markers of a call were special tokens, which the backend removed from the text.
pub fn stripped_call(round: Round, attempts: &Attempts, reply: &ChoiceReply) -> Option<RoundPlan> {
    let applies = finish_reason::has_stopped(reply)
        && !reply.has_rejections
        && may_retry(round.context, attempts)
        && starts_as_stripped_call(round.context, &reply.full_text);
    applies.then(|| second_try(round, Goal::Correction, &reply.full_text))
}

/// Whether a text starts with a tool's name, amid markup and not in a sentence.
fn starts_as_stripped_call(context: &Context, text: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let mut rest = truncate(text, LOOKED_AT);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "\"'=:.>".contains(c));
        let (word, after) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
        if context.rules.tools.names().any(|name| name == word) {
            return after.trim_start_matches(['"', '\'']).trim_start().starts_with(['>', '<', '{']);
        }
        if !MARKER_WORDS.contains(&word) {
            return false;
        }
        rest = after;
    }
}

/// A local server closed the connection before any output. Some give the error only to an unstreamed request.
pub fn dropped_connection(
    round: Round,
    attempts: &Attempts,
    error: &Error,
    interruption: &Interruption,
) -> Option<RoundPlan> {
    let context = round.context;
    let is_dropped = error.side == Side::Backend && error.kind == ErrorKind::Broken && error.status == 502;
    let applies = is_dropped
        && !interruption.has_output
        && context.is_free()
        && context.settings.tools.retries != Retries::Count(0)
        && attempts.has_rounds_left()
        && attempts.count(RetryReason::Disconnected) == 0;
    if !applies {
        return None;
    }
    let may_have_called = context.has_tools() && context.may_call() && !round.plan.writes_prompt();
    let plan = if may_have_called { second_try(round, round.plan.goal, "") } else { round.plan.clone() };
    Some(RoundPlan { is_streamed: false, ..plan })
}

fn second_try(round: Round, goal: Goal, text: &str) -> RoundPlan {
    let advice = if text.is_empty() { prompt::EMPTY_REPLY } else { prompt::PARSER_FAILED };
    match round.plan.without_backend_parser(round.context) {
        Some(plan) => RoundPlan { goal, ..plan },
        None => round.plan.corrected(goal, text, advice),
    }
}
