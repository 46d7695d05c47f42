//! The finish reason that the client gets.

use crate::conversation::Finish;
use crate::turn::response::ChoiceReply;

/// The backend's reason, unless a native call shows that the reply was cut off.
pub fn actual(reply: &ChoiceReply) -> Option<Finish> {
    match reply.finish {
        Some(Finish::Stop | Finish::Calls) if reply.calls.is_cut => Some(Finish::Length),
        finish => finish,
    }
}

/// Whether the model ended the reply by itself.
pub fn has_stopped(reply: &ChoiceReply) -> bool {
    matches!(actual(reply), Some(Finish::Stop | Finish::Calls))
}

/// For a reply that gives the client no call.
pub fn without_calls(reply: &ChoiceReply, is_translated: bool) -> Option<Finish> {
    match actual(reply) {
        // The calls that the reason speaks of are not the client's.
        Some(Finish::Calls) if reply.calls.has_native || is_translated => Some(Finish::Stop),
        // Another wire needs a reason, and a terminator without one may be a cut.
        None if is_translated => Some(Finish::Length),
        finish => finish,
    }
}

/// For one that gives it some. The law of endings: if another call was lost, it does not end well.
pub fn with_calls(reply: &ChoiceReply, has_lost_call: bool, is_translated: bool) -> Option<Finish> {
    match actual(reply) {
        finish @ Some(Finish::Filtered | Finish::Aborted) => finish,
        // Nothing has been changed, so the backend's own ending stands.
        None if reply.calls.pending.is_empty() && !is_translated => None,
        _ if has_lost_call || reply.calls.is_cut => Some(Finish::Length),
        Some(Finish::Length) if reply.calls.has_native => Some(Finish::Length),
        Some(Finish::Length) | None if reply.is_text_call_cut => Some(Finish::Length),
        _ => Some(Finish::Calls),
    }
}
