//! A backend's error, in the form that the client is to get it.

use super::context_size;
use super::decision::{ClientError, Effects, Next};
use crate::backend::{BackendError, ErrorClass};
use crate::conversation::{Code, Error, ErrorKind, Overflow};
use crate::json::Json;
use crate::turn::io::PassedError;
use crate::turn::report::Warning;
use crate::turn::response::{ErrorResponse, Leftover, Sent};
use crate::turn::round::Round;

pub fn pass_on(round: Round, sent: Sent, effects: &mut Effects, response: ErrorResponse) -> Next {
    match response.error.class {
        ErrorClass::MissingRoute => effects.missing_route = Some(response.wire.path()),
        ErrorClass::Overflow(_) => effects.notes.add(Warning::Overflow),
        _ => {}
    }
    let (error, is_readable) = for_client(round, &response);
    match response.interruption {
        Some(interruption) => {
            let is_kept = interruption.keeps_frames && (is_readable || error.overflow().is_none());
            let event = is_kept.then(|| String::from_utf8_lossy(&response.error.body).into());
            let status =
                if error.overflow().is_some() { 400 } else { response.error.stated_status.unwrap_or(502) };
            Next::Fail(ClientError::Own { error: Error { status, ..error }, event }, interruption.leftover)
        }
        None => {
            let error = error.of_kind(ErrorKind::Refused);
            Next::Fail(in_place_of_reply(round, sent, response, error, is_readable), Leftover::default())
        }
    }
}

/// The error as the client is to understand it, and whether the backend's own body says that to the client.
fn for_client(round: Round, response: &ErrorResponse) -> (Error, bool) {
    let client = round.context.wire;
    let body = String::from_utf8_lossy(&response.error.body);
    let is_own_form = response.wire.id() == client.id() && !client.is_foreign_error(Json::new(&body));
    let error = response.error.to_error();
    match response.error.class {
        // An agent compacts its history only on its own wire's message.
        ErrorClass::Overflow(Overflow { tokens, window })
            if !is_own_form || !round.context.is_passthrough() =>
        {
            let window = window.or_else(|| context_size::current(round.context, round.plan.context_size));
            let has_message = error.status == 400 && body.contains(client.capabilities().overflow_message);
            let code = Some(Code::Overflow(Overflow { tokens, window }));
            (Error { status: 400, code, ..error }, is_own_form && has_message)
        }
        _ => (error, is_own_form),
    }
}

fn in_place_of_reply(
    round: Round,
    sent: Sent,
    response: ErrorResponse,
    error: Error,
    is_readable: bool,
) -> ClientError {
    let (client, is_streamed) = (round.context.wire, round.context.options.is_streamed);
    let is_streaming = is_streamed && sent.has_begun;
    let BackendError { status, body, .. } = response.error;
    if error.overflow().is_some() {
        if is_streaming || is_streamed && client.capabilities().streams_overflow {
            return ClientError::InStream(error);
        }
    } else if is_streaming || (200..300).contains(&status) && (!is_readable || sent.has_begun) {
        let message = format!("the backend answered {status}: {}", error.message);
        let status = if status >= 400 { status } else { 502 };
        return ClientError::Own { error: Error { status, message, ..error }, event: None };
    }
    let has_new_body = !is_readable && error.status >= 400;
    let body = if has_new_body { client.write_error(&error).into_bytes() } else { body };
    let response = PassedError { response: response.number, status: error.status, body, has_new_body };
    ClientError::Passed { response, error: Error { status, ..error } }
}
