//! Tells that a prompt fits the context window, but not together with the limit that was asked for the reply.

use super::overflow::{named_window, numbers};

/// With less room than this for the reply, a shorter history is the better cure.
pub const MIN_ROOM: u64 = 256;
/// The template's own tokens may be counted otherwise on the next try.
const MARGIN: u64 = 16;
const NAMES: [&str; 5] =
    ["max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens", "num_predict"];

/// How many tokens are left for the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Tokens(u64),
    /// The error gives only a bound.
    Unknown,
}

/// `None` unless this error message, in lower case, blames a reply `limit` that can be lowered.
pub fn read(message: &str, limit: u64, known_window: Option<u64>) -> Option<Room> {
    let all: Vec<_> = numbers(message).collect();
    if !all.contains(&limit) && !NAMES.iter().any(|name| message.contains(name)) {
        return None;
    }
    // Some servers give the sum of the prompt and the limit too.
    let is_sum = |number: u64| number.checked_sub(limit).is_some_and(|rest| all.contains(&rest));
    let named = named_window(message);
    let mut others: Vec<_> =
        all.iter().copied().filter(|number| *number != limit && !is_sum(*number)).collect();
    others.sort_unstable();
    others.dedup();
    let Some(window) = named.or(known_window).or(others.last().copied()) else {
        return all.contains(&limit).then_some(Room::Unknown);
    };
    others.retain(|number| *number != window);
    let is_bound = message.contains("at least") || message.contains("more than");
    match others[..] {
        // The number is the prompt's size, or else that and the limit together.
        [size] if size.saturating_sub(limit) + MIN_ROOM > window => None,
        [size] if size > window => all.contains(&limit).then_some(Room::Unknown),
        [prompt] if is_bound => (prompt + MIN_ROOM <= window).then_some(Room::Unknown),
        [prompt] if prompt + limit > window => {
            let room = window.saturating_sub(prompt + MARGIN);
            (room >= MIN_ROOM).then_some(Room::Tokens(room))
        }
        _ => Some(Room::Unknown),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_is_read_from_the_numbers_whatever_the_words() {
        for (message, room) in [
            (
                "the context length is 8192; your 3000 input tokens and max_tokens 8000 pass it",
                Some(Room::Tokens(5176)),
            ),
            ("11000 tokens (3000 in, 8000 out) exceed the context window of 8192", Some(Room::Tokens(5176))),
            ("input + output must be <= 8192, given 3000 and 8000", Some(Room::Tokens(5176))),
            ("context length 8192: 8000 output tokens and at least 700 input tokens", Some(Room::Unknown)),
            ("max_tokens may be at most 4096", Some(Room::Unknown)),
            ("context length 8192: 8100 input tokens and max_tokens 8000", None),
            ("context length 8192: 20000 input tokens and max_tokens 8000", None),
            ("9000 tokens exceed the context length of 8192", None),
            ("max_tokens is not a field of this route", None),
        ] {
            assert_eq!(read(message, 8000, None), room, "{message}");
        }
    }
}
