//! The reasons to ask again after a reply. Each is a function that gives the next plan, if it applies.

use super::attempts::Attempts;
use super::{empty_turn, finish_reason};
use crate::conversation::{Finish, Message, Part, PastCall, Role};
use crate::extract::Attempt;
use crate::prompt;
use crate::turn::plan::{Goal, RoundPlan};
use crate::turn::report::RetryReason;
use crate::turn::response::ChoiceReply;
use crate::turn::round::Round;

/// The most calls of one round that a model is shown again.
const MAX_CORRECTED: usize = 64;

type Rule = fn(Round, &Attempts, &ChoiceReply) -> Option<RoundPlan>;

/// For a reply that has no call for the client. The first rule that applies wins.
const WITHOUT_A_CALL: &[(RetryReason, Rule)] = &[
    (RetryReason::BadCall, unreadable_call),
    (RetryReason::Forced, required_call),
    (RetryReason::Swallowed, swallowed_call),
    (RetryReason::Empty, empty_turn::no_output),
    (RetryReason::Empty, empty_turn::stripped_call),
];

pub fn for_missing_call(
    round: Round,
    attempts: &Attempts,
    reply: &ChoiceReply,
) -> Option<(RetryReason, RoundPlan)> {
    let was_stopped = reply.finish.is_some_and(Finish::is_forced_stop);
    if was_stopped || !attempts.may_retry_reply(round.context) || !round.context.may_call() {
        return None;
    }
    WITHOUT_A_CALL.iter().find_map(|(reason, rule)| Some((*reason, rule(round, attempts, reply)?)))
}

/// The model is told of each call's faults as it would be by the tool, which is what it was trained on.
pub fn for_invalid_calls(round: Round, attempts: &Attempts, reply: &ChoiceReply) -> Option<RoundPlan> {
    let calls = &reply.calls;
    if calls.is_empty() || calls.has_valid_call() || !may_correct(round, attempts, reply) {
        return None;
    }
    // That is the fault of the backend's parser, which a correction would not reach.
    if calls.pending.iter().any(|checked| checked.has_control_token())
        && let Some(plan) = round.plan.without_backend_parser(round.context)
    {
        return Some(RoundPlan { goal: Goal::Correction, ..plan });
    }
    let mut message = Message::from_text(Role::Assistant, reply.full_text.trim());
    let mut results = Vec::new();
    for (position, checked) in calls.pending.iter().take(MAX_CORRECTED).enumerate() {
        let name = &checked.call.header.name;
        let mut call = PastCall {
            id: format!("retry{:02}{position:02}", attempts.count(RetryReason::BadCall)).into(),
            name: if name.is_empty() { "unnamed".into() } else { name.clone().into() },
            arguments: checked.call.arguments.clone().into(),
            ..PastCall::default()
        };
        call.arguments = call.arguments_object().0.into_owned().into();
        results.push(Message::result_of(&call, &prompt::not_run(&checked.faults()), true));
        message.parts.push(Part::Call(call));
    }
    let corrections = [&round.plan.corrections[..], &[message], &results].concat();
    Some(RoundPlan { goal: Goal::Correction, corrections, ..round.plan.clone() })
}

fn may_correct(round: Round, attempts: &Attempts, reply: &ChoiceReply) -> bool {
    finish_reason::has_stopped(reply)
        && attempts.may_retry_reply(round.context)
        && attempts.count(RetryReason::Forced) == 0
        && attempts.count(RetryReason::BadCall) < round.context.retries()
}

fn unreadable_call(round: Round, attempts: &Attempts, reply: &ChoiceReply) -> Option<RoundPlan> {
    if !may_correct(round, attempts, reply) {
        return None;
    }
    let advice = match reply.attempt.as_ref()? {
        Attempt::Unreadable { reason, .. } => prompt::correction(*reason),
        Attempt::InOpenQuotation => prompt::IN_OPEN_QUOTATION.to_owned(),
    };
    Some(round.plan.corrected(Goal::Correction, &reply.full_text, &advice))
}

fn required_call(round: Round, attempts: &Attempts, reply: &ChoiceReply) -> Option<RoundPlan> {
    let applies = round.requires_call() && attempts.count(RetryReason::Forced) == 0;
    applies
        .then(|| round.plan.corrected(Goal::Call { under_schema: true }, &reply.full_text, prompt::CALL_NOW))
}

/// The backend's own parser may have eaten a call that it could not read. In prompt mode we see the text.
fn swallowed_call(round: Round, attempts: &Attempts, reply: &ChoiceReply) -> Option<RoundPlan> {
    let context = round.context;
    let applies = finish_reason::has_stopped(reply)
        && reply.is_empty()
        && attempts.standing.is_none()
        && attempts.count(RetryReason::Empty) == 0
        && context.has_tools()
        && round.plan.quirks(context).swallows_calls
        && !context.profile.is_remote;
    if applies { round.plan.in_prompt_mode(context) } else { None }
}
