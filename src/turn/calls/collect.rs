//! Gathers the calls of a choice that has ended, less those that may not be made.

use super::buffer::CallBuffer;
use super::validate::{CheckedCall, is_whole};
use crate::conversation::{Call, Finish, ToolKind};
use crate::extract::{self, Reason};
use crate::json;
use crate::turn::report::{Dropped, Notes};
use crate::turn::round::Round;

#[derive(Debug, Default)]
pub struct RoundCalls {
    /// Those that the client has not been sent, valid or not: the native ones, and then those from the text.
    pub pending: Vec<CheckedCall>,
    /// The native ones that it has been sent.
    pub sent: Vec<CheckedCall>,
    /// The backend began at least one call of its own.
    pub has_native: bool,
    /// A native call was never finished, whatever the finish reason says.
    pub is_cut: bool,
    /// A native call was lost for want of room.
    pub is_too_large: bool,
}

impl RoundCalls {
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty() && self.sent.is_empty()
    }

    /// One that was sent counts, since a retry might have it made twice.
    pub fn has_valid_call(&self) -> bool {
        !self.sent.is_empty() || self.pending.iter().any(CheckedCall::is_valid)
    }
}

pub fn collect(
    round: Round,
    natives: &CallBuffer,
    from_text: Vec<extract::Call>,
    finish: Option<Finish>,
    notes: &mut Notes,
) -> RoundCalls {
    let mut calls = RoundCalls {
        has_native: !natives.is_empty(),
        is_too_large: natives.is_too_large(),
        ..RoundCalls::default()
    };
    notes.add_times(Dropped::TooLarge, natives.excess_calls());
    add_sent(round, natives, &mut calls, notes);
    add_held(round, natives, finish, &mut calls, notes);
    let native_count = calls.pending.len();
    for found in from_text {
        let checked = CheckedCall::from_text(round.context, found);
        checked.add_notes(notes);
        let mut natives = calls.sent.iter().chain(&calls.pending[..native_count]);
        if natives.any(|native| are_equal(&native.call, &checked.call)) {
            notes.add(Dropped::Duplicate);
        } else {
            calls.pending.push(checked);
        }
    }
    calls
}

fn add_sent(round: Round, natives: &CallBuffer, calls: &mut RoundCalls, notes: &mut Notes) {
    for native in natives.sent() {
        let checked = if native.is_abridged {
            calls.is_cut |= !native.is_closed();
            CheckedCall::unchecked(&native.call)
        } else {
            CheckedCall::sent(round.context, &native.call)
        };
        calls.is_cut |= checked.unreadable == Some(Reason::CutOff);
        checked.add_notes(notes);
        calls.sent.push(checked);
    }
}

fn add_held(
    round: Round,
    natives: &CallBuffer,
    finish: Option<Finish>,
    calls: &mut RoundCalls,
    notes: &mut Notes,
) {
    let count = natives.held().count();
    for (position, native) in natives.held().enumerate() {
        let mut call = native.call.clone();
        let may_be_cut = position + 1 == count && matches!(finish, Some(Finish::Length) | None);
        if call.arguments.trim().is_empty() && call.header.kind != ToolKind::Custom && !may_be_cut {
            call.arguments = "{}".into();
        }
        round.escaped.unescape_arguments(&mut call.arguments);
        // Free text has no end of its own, so only the finish reason shows that it is whole.
        let is_unfinished = may_be_cut && (call.header.kind == ToolKind::Custom || !is_whole(&call));
        let checked = CheckedCall::native(round.context, call);
        checked.add_notes(notes);
        let is_cut = is_unfinished || checked.unreadable == Some(Reason::CutOff);
        calls.is_cut |= is_cut;
        if native.is_abridged {
            notes.add(Dropped::TooLarge);
        } else if finish == Some(Finish::Filtered) {
            notes.add(Dropped::Filtered);
        } else if finish.is_some_and(Finish::is_forced_stop) {
            notes.add(Dropped::BrokenStream);
        } else if is_cut {
            notes.add(Dropped::CutOff);
        } else if !round.context.allows(&checked.call) {
            notes.add(Dropped::NotAllowed);
        } else if is_repeated(&checked.call, calls) {
            notes.add(Dropped::Duplicate);
        } else {
            calls.pending.push(checked);
        }
    }
}

/// Whether the backend has given this call before, under the same id.
fn is_repeated(call: &Call, calls: &RoundCalls) -> bool {
    let mut earlier = calls.sent.iter().chain(&calls.pending).map(|checked| &checked.call);
    !call.header.id.is_empty()
        && earlier.any(|other| other.header.id == call.header.id && are_equal(call, other))
}

fn are_equal(one: &Call, other: &Call) -> bool {
    one.header.name == other.header.name && json::are_equal(&one.arguments, &other.arguments)
}
