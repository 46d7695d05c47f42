//! What becomes of a reply that the backend has ended: its calls and its ending, or another round.

use std::mem::take;

use super::attempts::{SavedReply, Standing};
use super::decision::{Delivery, Effects, Next, ToolRun};
use super::ending::{self, BROKEN_CALL};
use super::{empty_turn, finish_reason, many_tools, response_format, retry};
use crate::conversation::{Error, Finish};
use crate::extract::Attempt;
use crate::turn::calls::CheckedCall;
use crate::turn::plan::{Goal, RoundPlan};
use crate::turn::report::{Dropped, RetryReason, Warning};
use crate::turn::response::{ChoiceReply, Leftover, Sent};
use crate::turn::round::Round;

/// An empty reply would pass for a success, which is the failure that this program exists to end.
const NO_ANSWER: &str = "[toolcall-proxy: the model kept searching past web.max_rounds, and gave no answer]";
const NO_TOOL: &str = "[toolcall-proxy: the model kept searching for a tool, and called none]";
const NO_CALL: &str = "the backend's reply ends as a call, and has none; its parser may have dropped it";
const TOO_LARGE: &str = "the backend's calls are larger than limits.held_bytes, or more than 1,024";
const ABORTED: &str = "the backend gave up on its reply";

pub fn decide(round: Round, sent: Sent, effects: &mut Effects, choices: Vec<ChoiceReply>) -> Next {
    let mut deliveries = Vec::<Delivery>::new();
    for reply in choices {
        match decide_choice(round, sent, effects, reply) {
            Next::Deliver(delivery) => deliveries.extend(delivery),
            Next::Fail(error, mut leftover) => {
                for delivery in deliveries {
                    leftover.notes.add_times(Dropped::BrokenStream, delivery.calls.len());
                    leftover.texts.push((delivery.index, delivery.text));
                }
                return Next::Fail(error, leftover);
            }
            next => return next,
        }
    }
    Next::Deliver(deliveries)
}

fn decide_choice(round: Round, sent: Sent, effects: &mut Effects, mut reply: ChoiceReply) -> Next {
    if let Some(why) = fatal_fault(round, &reply) {
        return fail(round, sent, effects, reply, why);
    }
    if round.plan.goal == Goal::SecondLook {
        continue_text(&mut reply);
    }
    if let Some(plan) = many_tools::second_look(round, effects, &mut reply) {
        return Next::retry(RetryReason::WholeTool, plan);
    }
    if let Some(run) = take_server_calls(round, effects, &mut reply) {
        return Next::RunTools(run);
    }

    // The model is shown all of its calls, even those that the client could not be given.
    let correction = retry::for_invalid_calls(round, &effects.attempts, &reply);
    let call_count = reply.calls.pending.len();
    let has_lost_call = drop_undeliverable(round, effects, &mut reply);
    if let Some(plan) = correction {
        save(round, effects, reply, call_count, &plan);
        return Next::retry(RetryReason::BadCall, plan);
    }
    if !reply.calls.has_valid_call() && first_round_stands(round, effects) {
        effects.notes.add_times(Dropped::Replaced, take(&mut reply.calls.pending).len());
    }
    if !reply.calls.is_empty() {
        return Next::Deliver(vec![deliver_calls(round, effects, reply, has_lost_call)]);
    }

    let lacks_announced_call =
        reply.finish == Some(Finish::Calls) && !reply.calls.has_native && !reply.has_text_calls;
    if lacks_announced_call {
        effects.notes.add(Warning::CallMissing);
    }
    if let Some((reason, plan)) = retry::for_missing_call(round, &effects.attempts, &reply) {
        save(round, effects, reply, 0, &plan);
        return Next::retry(reason, plan);
    }
    let has_first_calls =
        matches!(&effects.attempts.standing, Some(Standing::Reply(first)) if !first.calls.is_empty());
    if !has_first_calls
        && effects.attempts.has_rounds_left()
        && let Some(plan) = response_format::with_format(round, &reply)
    {
        effects.attempts.standing = None;
        effects.notes.add(Dropped::Replaced);
        return Next::retry(RetryReason::WithFormat, plan);
    }
    if let Some(standing) = effects.attempts.standing.take() {
        return ending::with_standing(round, sent, effects, standing);
    }
    // A turn that drops its only call and says that all is well ends an agent in silence.
    if has_lost_call && finish_reason::has_stopped(&reply) {
        return fail(round, sent, effects, reply, BROKEN_CALL);
    }
    if lacks_announced_call && reply.is_empty() && round.is_translated() {
        return fail(round, sent, effects, reply, NO_CALL);
    }
    if empty_turn::is_empty(round, &reply) {
        effects.notes.add(Warning::EmptyReply);
    }
    let finish = finish_reason::without_calls(&reply, round.is_translated());
    Next::Deliver(vec![Delivery {
        index: reply.index,
        text: reply.unsent_text,
        finish,
        ..Delivery::default()
    }])
}

/// The client has the first look's text, which the model most often repeats before its call.
fn continue_text(reply: &mut ChoiceReply) {
    if let Some(Attempt::Unreadable { prose, .. }) = &mut reply.attempt {
        prose.clear();
    }
    if !reply.calls.is_empty() {
        reply.unsent_text.clear();
    } else if !reply.unsent_text.trim().is_empty() {
        reply.unsent_text.insert_str(0, "\n\n");
    }
}

/// A fault that the client's wire has no way to show but an error.
fn fatal_fault(round: Round, reply: &ChoiceReply) -> Option<&'static str> {
    let has_sent_broken_call =
        reply.calls.sent.iter().any(|call| call.unreadable.is_some()) && !reply.calls.is_cut;
    if reply.calls.is_too_large {
        Some(TOO_LARGE)
    } else if round.is_translated() && has_sent_broken_call {
        Some(BROKEN_CALL)
    } else if round.is_translated() && reply.finish == Some(Finish::Aborted) {
        Some(ABORTED)
    } else {
        None
    }
}

fn fail(round: Round, sent: Sent, effects: &mut Effects, reply: ChoiceReply, why: &str) -> Next {
    effects.notes.add_times(Dropped::BrokenStream, reply.calls.pending.len());
    let leftover = Leftover { texts: vec![(reply.index, reply.unsent_text)], ..Leftover::default() };
    ending::after_failure(round, sent, effects, Error::backend(502, why), leftover)
}

/// Takes the calls to the proxy's own tools out of the reply. They are run unless the client has calls to run.
fn take_server_calls(round: Round, effects: &mut Effects, reply: &mut ChoiceReply) -> Option<ToolRun> {
    let tools = &round.plan.server_tools;
    let is_ours =
        |checked: &mut CheckedCall| checked.unreadable.is_none() && tools.serves(&checked.call.header.name);
    let calls: Vec<_> = reply.calls.pending.extract_if(.., is_ours).collect();
    if calls.is_empty() {
        return None;
    }
    let can_run = reply.calls.is_empty()
        && calls.iter().any(|checked| tools.can_run(&checked.call.header.name))
        && effects.attempts.may_retry_reply(round.context);
    if !can_run {
        effects.notes.add_times(Dropped::NotRun, calls.len());
        if reply.calls.is_empty() && reply.full_text.trim().is_empty() {
            let search = round.plan.selection.as_ref().and_then(|selection| selection.search_name());
            let is_for_tools = search == Some(&calls[0].call.header.name);
            reply.unsent_text = if is_for_tools { NO_TOOL } else { NO_ANSWER }.into();
        }
        return None;
    }
    effects.text = match replace_standing(effects, calls.len()) {
        Some(prose) => prose,
        None if reply.full_text.trim().is_empty() => String::new(),
        None if reply.full_text.ends_with('\n') => take(&mut reply.unsent_text),
        None => take(&mut reply.unsent_text) + "\n\n",
    };
    Some(ToolRun { calls, full_text: take(&mut reply.full_text) })
}

/// Takes out the calls that the client cannot be given, and says whether any was lost as broken.
fn drop_undeliverable(round: Round, effects: &mut Effects, reply: &mut ChoiceReply) -> bool {
    let calls = &mut reply.calls.pending;
    let broken = calls.extract_if(.., |checked| !can_be_delivered(round, checked)).count();
    effects.notes.add_times(Dropped::Malformed, broken);
    if round.requires_call() && calls.iter().all(CheckedCall::is_undeclared) {
        effects.notes.add_times(Dropped::NotAllowed, take(calls).len());
    }
    broken > 0
}

/// Broken arguments can go to the client, whose own error can correct the model, if its wire has room for them.
fn can_be_delivered(round: Round, checked: &CheckedCall) -> bool {
    let (context, name) = (round.context, &checked.call.header.name);
    let has_other_form = context.tool_of(&checked.call).is_some_and(|tool| context.forms.has(tool.name()));
    let takes_broken = context.wire.capabilities().takes_any_arguments
        && !round.holds_all_calls()
        && !round.plan.server_tools.serves(name)
        && !has_other_form;
    !name.is_empty() && (checked.unreadable.is_none() || takes_broken)
}

/// Whether an earlier round is better than this one's invalid calls. Where a call is required, any is better than none.
fn first_round_stands(round: Round, effects: &Effects) -> bool {
    match &effects.attempts.standing {
        Some(Standing::Reply(first)) => !first.calls.is_empty() || !round.plan.is_forced(),
        Some(Standing::Error { .. }) => !round.plan.is_forced(),
        Some(Standing::Empty(_)) | None => false,
    }
}

/// Keeps the reply before the first correction, which stands if no correction brings a valid call.
fn save(round: Round, effects: &mut Effects, reply: ChoiceReply, call_count: usize, next: &RoundPlan) {
    if effects.attempts.standing.is_some() {
        return effects.notes.add_times(Dropped::Replaced, reply.calls.pending.len());
    }
    let finish = match reply.calls.pending.len() {
        0 => finish_reason::without_calls(&reply, round.is_translated()),
        kept => finish_reason::with_calls(&reply, kept < call_count, round.is_translated()),
    };
    if next.goal == Goal::Normal {
        effects.attempts.standing = Some(Standing::Empty(finish));
        return;
    }
    let prose = match reply.attempt {
        Some(Attempt::Unreadable { prose, .. }) if call_count == 0 => prose,
        // The model answered in words, which the call that it is now made to write replaces.
        _ if next.is_forced() => String::new(),
        _ => reply.unsent_text.clone(),
    };
    let saved = SavedReply { text: reply.unsent_text, prose, calls: reply.calls.pending, call_count, finish };
    effects.attempts.standing = Some(Standing::Reply(saved));
}

/// A correction has brought calls, which replace the first round's attempt. Returns that round's other text.
fn replace_standing(effects: &mut Effects, call_count: usize) -> Option<String> {
    let first = match effects.attempts.standing.take()? {
        Standing::Reply(first) => first,
        Standing::Empty(_) => return None,
        Standing::Error { prose, .. } => SavedReply { prose, ..SavedReply::default() },
    };
    effects.notes.add_times(Dropped::Replaced, first.calls.len().max(1));
    if call_count < first.call_count {
        effects.notes.add(Warning::FewerCalls);
    }
    Some(if first.prose.trim().is_empty() { String::new() } else { first.prose })
}

fn deliver_calls(round: Round, effects: &mut Effects, reply: ChoiceReply, has_lost_call: bool) -> Delivery {
    let finish = finish_reason::with_calls(&reply, has_lost_call, round.is_translated());
    let mut calls = reply.calls.pending;
    let text = replace_standing(effects, calls.len()).unwrap_or(reply.unsent_text);
    ending::limit_parallel(round, effects, &mut calls, reply.calls.sent.len());
    Delivery { index: reply.index, text, calls, finish, ..Delivery::default() }
}
