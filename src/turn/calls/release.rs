//! How long a backend's own calls are held: until they are whole and right, or long and right so far.

use super::buffer::{CallBuffer, LONG_CALL, NativeCall};
use super::validate::{CheckedCall, is_used_id};
use crate::conversation::{Call, ToolKind};
use crate::extract;
use crate::turn::context::Context;
use crate::turn::round::Round;

#[derive(PartialEq, Eq)]
pub enum Release {
    Now,
    NotYet,
    /// Only the round's decision can release them.
    AtTheEnd,
}

/// What the event that has just come shows of the last held call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallState {
    /// It is the call's first piece, or its only one.
    Begun,
    Continued,
    /// The model has gone on to something else.
    Over,
}

/// What is to become of the held calls. `is_framed` says that the client can get them as they came.
///
/// This runs for every piece, so it reads a call's arguments only when the answer will be final.
pub fn release(round: Round, calls: &CallBuffer, is_framed: bool, state: CallState) -> Release {
    let context = round.context;
    if calls.is_held_to_the_end() || round.holds_all_calls() {
        return Release::AtTheEnd;
    }
    let Some(last) = calls.held().next_back() else { return Release::NotYet };
    // Some backends open a call with `{}`, and free text has no end of its own.
    let may_go_on = last.call.header.kind == ToolKind::Custom || last.call.arguments == "{}";
    let is_complete = last.is_closed() && (state == CallState::Over || !may_go_on);
    // A call that comes in pieces may have one more after its brace.
    let keeps_its_frames = is_complete && is_framed && state != CallState::Continued;
    let can_stream = context.options.is_streamed
        && context.wire.capabilities().streams_arguments
        && !calls.is_interleaved();
    let streams_on = state == CallState::Continued && last.call.arguments.len() > LONG_CALL && can_stream;
    if !keeps_its_frames && !streams_on {
        return Release::NotYet;
    }

    let is_faultless = |native: &NativeCall| CheckedCall::native(context, native.call.clone()).is_faultless();
    let is_right = calls.sent().all(NativeCall::is_closed)
        && calls.held().rev().skip(1).all(is_faultless)
        && if is_complete { is_faultless(last) } else { is_valid_so_far(context, &last.call) }
        && calls.held().all(|native| can_pass_as_it_is(round, &native.call))
        && !(context.options.wants_one_call && calls.len() > 1)
        && calls.have_own_ids(is_framed && context.wire.capabilities().needs_call_ids);
    if is_right { Release::Now } else { Release::AtTheEnd }
}

fn is_valid_so_far(context: &Context, call: &Call) -> bool {
    let is_right = match context.tool_of(call) {
        Some(tool) if call.header.namespace.is_none() && tool.name() != call.header.name => false,
        Some(tool) => call.header.kind == ToolKind::Custom || !extract::starts_wrongly(&call.arguments, tool),
        None => !context.knows_all_tools(),
    };
    is_right && !is_used_id(context, &call.header.id)
}

/// Whether a call is the client's, is allowed, and is in the form that the client declared.
fn can_pass_as_it_is(round: Round, call: &Call) -> bool {
    let context = round.context;
    let has_other_form = context.tool_of(call).is_some_and(|tool| context.forms.has(tool.name()));
    let is_function = call.header.kind == ToolKind::Function && call.header.namespace.is_none();
    let is_renamed = has_other_form && (is_function || round.plan.sends_only_functions(context));
    !call.header.name.is_empty()
        && !is_renamed
        && context.allows(call)
        && !round.plan.server_tools.serves(&call.header.name)
}
