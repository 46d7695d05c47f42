//! Tells that a model is going round in circles. That is only logged, as breaking loops is the agent's job.

use memchr::memmem;

use super::context::Context;
use crate::conversation::{Call, Message, PastCall};
use crate::json::{self, Json, Object};

const REPEATS: usize = 3;
/// Each look may read the whole history, so only this many of a turn's calls get one.
pub const MAX_CHECKED: usize = 4;

/// Whether the history's last three calls are this one, and all had the same result.
pub fn repeats(context: &Context, call: &Call) -> bool {
    // Reading the history costs more than the rest of a turn, and these searches mostly spare it.
    let stands_often =
        |word: &str| memmem::find_iter(context.body.as_bytes(), word).nth(REPEATS - 1).is_some();
    let words = call.arguments.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() > 5);
    if !stands_often(&format!("\"{}\"", call.header.name)) || !words.rev().take(4).all(stands_often) {
        return false;
    }
    let fields = Object::of(Json::new(&context.body));
    let history = context.wire.read_request(&fields).messages;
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
