//! A backend's error, in the form that the client is to get it.

use super::decision::{ClientError, Effects, Next};
use crate::backend::{BackendError, ErrorClass};
use crate::conversation::{Code, Error, ErrorKind, Overflow, Role};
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
        ErrorClass::Overflow(Overflow { tokens, window, .. })
            if !is_own_form || !round.context.is_passthrough() =>
        {
            let window = window.or(round.plan.window(round.context));
            let cure = window.and_then(|window| cure(round, window));
            let has_message = error.status == 400 && body.contains(client.capabilities().overflow_message);
            let message = error.message.clone() + &cure.map(Overflow::advice).unwrap_or_default();
            let code = Some(Code::Overflow(Overflow { tokens, window, cure }));
            (Error { status: 400, code, message, ..error }, is_own_form && has_message && cure.is_none())
        }
        _ => (error, is_own_form),
    }
}

/// The setting that raises the context window, if compacting the history cannot make the request fit.
fn cure(round: Round, window: u64) -> Option<&'static str> {
    let context = round.context;
    let is_incurable = context.with_request(|mut request| {
        let has_history = request.messages.iter().any(|message| message.role == Role::Assistant);
        request.messages.retain(|message| message.role == Role::System);
        !has_history || round.plan.estimate(&request) > window
    });
    let is_ours_to_raise = round.plan.context_size.is_some() && Some(window) != context.profile.model_length;
    let setting =
        if is_ours_to_raise { "upstream.max_context" } else { context.profile.server.window_setting };
    // The value in the setting is one to try, unless the window is as large already.
    let setting =
        if window < 32768 { setting } else { setting.trim_end_matches("32768").trim_end_matches([' ', '=']) };
    (is_incurable && context.profile.server.quirks.is_self_hosted).then_some(setting)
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
