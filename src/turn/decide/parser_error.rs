//! The backend's own parser could not read what the model wrote.

use std::mem::take;

use super::attempts::Standing;
use super::decision::{Effects, Next};
use super::{after_reply, ending};
use crate::backend::ErrorClass;
use crate::conversation::Finish;
use crate::extract::{Attempt, Ending};
use crate::prompt;
use crate::turn::calls::CallBuffer;
use crate::turn::plan::{Goal, RoundPlan};
use crate::turn::report::{RetryReason, Warning};
use crate::turn::response::{ChoiceReply, ChoiceText, ErrorResponse, FinishedText, Sent};
use crate::turn::round::Round;

/// Some servers' parsers fail in words of any kind, so there an error is theirs unless it is known to be another.
pub fn is_parsers(round: Round, response: &ErrorResponse) -> bool {
    let (context, error) = (round.context, &response.error);
    let is_unexplained =
        error.status == 500 && matches!(error.class, ErrorClass::Other | ErrorClass::Needs(_));
    match round.plan.quirks(context).parser_errors {
        _ if error.class == ErrorClass::Parser => true,
        Some(_) if !is_unexplained || !context.has_tools() => false,
        Some(known) => !response.is_early() || error.class == ErrorClass::Other && error.mentions_any(known),
        None => false,
    }
}

pub fn decide(round: Round, sent: Sent, effects: &mut Effects, response: Box<ErrorResponse>) -> Next {
    let context = round.context;
    if sent.has_calls || !effects.attempts.may_retry_reply(context) {
        return ending::after_backend_error(round, sent, effects, *response);
    }
    // Nothing says that the model had finished, so the rules for a cut reply apply.
    let quoted =
        response.error.quoted_reply().map(|text| ChoiceText::read_whole(round, &text, Ending::Length));
    if let Some(text) = quoted.filter(|text| !text.extraction.calls.is_empty()) {
        return use_quoted_reply(round, sent, effects, &response, text);
    }
    if context.retries() == 0 || effects.attempts.count(RetryReason::ParserError) > 0 || !context.may_call() {
        return ending::after_backend_error(round, sent, effects, *response);
    }
    effects.recovered_from = Some(response.error.to_error());
    let plan = second_try(round, sent.text, response.has_leftover());
    if plan.goal == Goal::Normal {
        effects.attempts.first_error = Some(response);
    } else {
        let prose = held_prose(round, &response);
        effects.attempts.standing.take_if(|standing| matches!(standing, Standing::Empty(_)));
        effects.attempts.standing.get_or_insert(Standing::Error { response, prose });
    }
    Next::retry(RetryReason::ParserError, plan)
}

fn held_prose(round: Round, response: &ErrorResponse) -> String {
    let held = response.interruption.as_ref().and_then(|interruption| interruption.leftover.texts.first());
    let extraction =
        ChoiceText::read_whole(round, held.map_or("", |(_, text)| text), Ending::Stop).extraction;
    match extraction.attempt {
        Some(Attempt::Unreadable { prose, .. }) => prose,
        _ => extraction.text,
    }
}

/// Prompt mode turns most backends' parsers off. Where it does not, the model is told to take more care.
fn second_try(round: Round, sent_text: &str, has_leftover: bool) -> RoundPlan {
    let unparsed = round.plan.without_backend_parser(round.context);
    match unparsed {
        // Nothing of the first round would be lost, so this one is as good as the first.
        Some(plan) if sent_text.trim().is_empty() && !has_leftover => plan,
        Some(plan) if sent_text.trim().is_empty() => RoundPlan { goal: Goal::Correction, ..plan },
        _ => unparsed.as_ref().unwrap_or(round.plan).corrected(
            Goal::Correction,
            sent_text,
            prompt::PARSER_FAILED,
        ),
    }
}

fn use_quoted_reply(
    round: Round,
    sent: Sent,
    effects: &mut Effects,
    response: &ErrorResponse,
    mut text: FinishedText,
) -> Next {
    effects.recovered_from = Some(response.error.to_error());
    effects.notes.add(Warning::CallFromError);
    let reasoning = take(&mut text.extraction.reasoning);
    let mut reply =
        ChoiceReply::new(round, text, &CallBuffer::default(), Some(Finish::Length), &mut effects.notes);
    // The error quotes the reply from its start, which the client may have had.
    match reply.unsent_text.trim_start().strip_prefix(sent.text.trim()) {
        _ if response.is_early() => {}
        Some(rest) if !sent.text.is_empty() => reply.unsent_text = rest.to_owned(),
        _ => reply.unsent_text.clear(),
    }
    let mut next = after_reply::decide(round, sent, effects, vec![reply]);
    if let Next::Deliver(deliveries) = &mut next
        && let Some(first) = deliveries.first_mut()
        && response.is_early()
    {
        first.reasoning = reasoning;
    }
    next
}
