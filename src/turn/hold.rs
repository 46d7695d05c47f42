//! How long a backend's own calls are held: until they are whole and right, or long and right so far.

use super::inspect::{declared, inspect, is_answered, is_whole};
use super::natives::Calls;
use super::state::State;
use crate::conversation::{Call, ToolKind};
use crate::extract;

/// A call that is longer than this streams on, so that a file shows as it is written.
const HELD_ARGUMENTS: usize = 2 << 10;

#[derive(PartialEq, Eq)]
pub enum Hold {
    Release,
    Wait,
    /// Only the choice's verdict can release them.
    ToTheEnd,
}

/// What the event that has just come shows of the last held call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It is the call's first piece, or its only one.
    Begun,
    Continued,
    /// The model has gone on to something else.
    Over,
}

/// What is to become of the held calls. `is_framed` says that the client can get them as they came.
pub fn decide(state: &State, calls: &Calls, is_framed: bool, progress: Progress) -> Hold {
    let (context, held): (_, Vec<_>) = (&state.context, calls.held().collect());
    let Some((last, earlier)) = held.split_last() else { return Hold::Wait };
    let is_closed =
        |call: &Call| call.header.kind == ToolKind::Custom || call.arguments.trim_end().ends_with('}');
    if calls.waits_for_verdict || calls.is_too_large || awaits_verdict(state) || !calls.sent().all(is_closed)
    {
        return Hold::ToTheEnd;
    }
    // Some backends open a call with `{}`, and free text has no end of its own.
    let may_go_on = last.header.kind == ToolKind::Custom || last.arguments == "{}";
    let is_complete = is_closed(last) && (progress == Progress::Over || !may_go_on) && is_whole(last);
    let is_long = progress == Progress::Continued && last.arguments.len() > HELD_ARGUMENTS;
    let can_stream = context.asked.is_streamed && context.wire.streams_arguments() && !calls.is_interleaved;
    // A call that comes in pieces may have one more after its brace.
    if !(is_complete && is_framed && progress != Progress::Continued || is_long && can_stream) {
        return Hold::Wait;
    }
    let is_faultless = |call: &Call| inspect(context, &mut call.clone(), None).is_faultless();
    let is_renamed = |call: &Call| {
        let has_form = declared(context, call).is_some_and(|tool| context.forms.has(tool.name()));
        let is_plain = call.header.kind == ToolKind::Function && call.header.namespace.is_none();
        has_form && (is_plain || state.round.sends_plain_functions(context))
    };
    let is_right = earlier.iter().copied().all(is_faultless)
        && if is_complete { is_faultless(last) } else { starts_rightly(state, last) }
        && held.iter().all(|call| !call.header.name.is_empty() && !is_renamed(call))
        && (!is_framed || calls.have_own_ids(context.wire.needs_call_ids()));
    if is_right { Hold::Release } else { Hold::ToTheEnd }
}

fn starts_rightly(state: &State, call: &Call) -> bool {
    let context = &state.context;
    let is_right = match declared(context, call) {
        Some(tool) if call.header.namespace.is_none() && tool.name() != call.header.name => false,
        Some(tool) => call.header.kind == ToolKind::Custom || !extract::starts_wrongly(&call.arguments, tool),
        None => !context.has_tools(),
    };
    is_right && !is_answered(context, &call.header.id)
}

/// Whether the proxy must see to something that the backend's own calls may not respect.
pub fn awaits_verdict(state: &State) -> bool {
    let (context, quirks) = (&state.context, state.round.quirks(&state.context));
    let ignores_limits = quirks.ignores_parallel_off && context.asked.wants_one_call
        || quirks.ignores_named_choice && context.asked.tool_choice.only.is_some();
    let may_limit = context.may_adapt() || state.round.is_translated(context);
    state.web.is_some()
        || !state.escaped.is_empty()
        || state.round.requires_call(context)
        || state.fallback.is_some()
        || may_limit && ignores_limits
}
