//! How a turn ends when nothing more can be tried: with the first round if that stands, and else with an error.

use super::attempts::{SavedReply, Standing};
use super::client_error;
use super::decision::{ClientError, Delivery, Effects, Next};
use crate::conversation::{Error, Finish};
use crate::turn::calls::CheckedCall;
use crate::turn::report::{Dropped, Warning};
use crate::turn::response::{ErrorResponse, Leftover, Sent};
use crate::turn::round::Round;

pub const BROKEN_CALL: &str = "the backend's call has no name, or arguments that are not a JSON object";

/// The round has failed in a way that the proxy must put into words.
pub fn after_failure(
    round: Round,
    sent: Sent,
    effects: &mut Effects,
    error: Error,
    leftover: Leftover,
) -> Next {
    match take_standing(sent, effects, leftover.is_empty()) {
        Some(standing) => {
            effects.round_error = Some(error);
            with_standing(round, sent, effects, standing)
        }
        None => Next::Fail(ClientError::Own { error, event: None }, leftover),
    }
}

/// The backend has answered with an error.
pub fn after_backend_error(round: Round, sent: Sent, effects: &mut Effects, response: ErrorResponse) -> Next {
    match take_standing(sent, effects, response.is_early()) {
        Some(standing) => {
            effects.round_error = Some(response.error.to_error());
            with_standing(round, sent, effects, standing)
        }
        None => client_error::pass_on(round, sent, effects, response),
    }
}

/// An empty first round is no ending for a reply that has since begun to say something.
fn take_standing(sent: Sent, effects: &mut Effects, has_no_output: bool) -> Option<Standing> {
    let is_still_empty = has_no_output && !sent.has_calls && sent.text.trim().is_empty();
    effects
        .attempts
        .standing
        .take()
        .filter(|standing| is_still_empty || !matches!(standing, Standing::Empty(_)))
}

/// The client gets what it would have had without any correction.
pub fn with_standing(round: Round, sent: Sent, effects: &mut Effects, standing: Standing) -> Next {
    let SavedReply { text, mut calls, call_count, finish, .. } = match standing {
        Standing::Reply(first) => first,
        Standing::Empty(finish) => {
            effects.notes.add(Warning::EmptyReply);
            SavedReply { finish, ..SavedReply::default() }
        }
        Standing::Error { response, .. } => return client_error::pass_on(round, sent, effects, *response),
    };
    if calls.is_empty() && call_count > 0 && !round.requires_call() {
        let leftover = Leftover { texts: vec![(0, text)], ..Leftover::default() };
        return Next::Fail(
            ClientError::Own { error: Error::backend(502, BROKEN_CALL), event: None },
            leftover,
        );
    }
    limit_parallel(round, effects, &mut calls, 0);
    Next::Deliver(vec![Delivery {
        text,
        calls,
        finish: finish.or(Some(Finish::Length)),
        ..Delivery::default()
    }])
}

/// With parallel calls off, leaves only the first, unless the client has been `sent` one.
pub fn limit_parallel(round: Round, effects: &mut Effects, calls: &mut Vec<CheckedCall>, sent: usize) {
    if round.context.options.wants_one_call {
        let room = usize::from(sent == 0);
        effects.notes.add_times(Dropped::ParallelOff, calls.len().saturating_sub(room));
        calls.truncate(room);
    }
}
