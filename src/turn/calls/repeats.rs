//! Tells that a model is going round in circles. That is only logged, as breaking loops is the agent's job.

use memchr::memmem;

use crate::conversation::{Call, Message, PastCall};
use crate::json::{self};
use crate::turn::context::Context;

const REPEATS: usize = 3;
/// Each look may read the whole history, so only this many of a turn's calls get one.
pub const MAX_CHECKED: usize = 4;

/// Whether the history's last three calls are this one, and all had the same result.
pub fn is_looping(context: &Context, call: &Call) -> bool {
    // Reading the history costs more than the rest of a turn, and these searches mostly spare it.
    let stands_often =
        |word: &str| memmem::find_iter(context.body.as_bytes(), word).nth(REPEATS - 1).is_some();
    let words = call.arguments.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() > 5);
    if !stands_often(&format!("\"{}\"", call.header.name)) || !words.rev().take(4).all(stands_often) {
        return false;
    }
    context.with_request(|request| ends_in_repeats(&request.messages, call))
}

fn ends_in_repeats(history: &[Message], call: &Call) -> bool {
    let arguments = json::tree(&call.arguments);
    let is_same = |past: &PastCall| {
        past.function_name() == call.header.name && json::tree(&past.arguments) == arguments
    };
    let calls: Vec<_> = history.iter().flat_map(Message::calls).collect();
    let results: Vec<_> = history.iter().flat_map(Message::results).collect();
    match (calls.last_chunk::<REPEATS>(), results.last_chunk::<REPEATS>()) {
        (Some(calls), Some(results)) => {
            calls.iter().copied().all(is_same)
                && results.iter().all(|result| result.text() == results[0].text())
        }
        _ => false,
    }
}
