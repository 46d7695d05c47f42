//! The prompt fits the context window, but not with the room that the client asks for its reply.
//!
//! That is no overflow: the client would shorten its history in vain.

use super::decision::Effects;
use crate::backend::{ErrorClass, MIN_ROOM, Room};
use crate::conversation::Overflow;
use crate::turn::plan::{ReplyLimit, RoundPlan};
use crate::turn::report::RetryReason;
use crate::turn::response::ErrorResponse;
use crate::turn::round::Round;

/// On a wire that cannot go without a limit, where the context window is unknown.
const MODEST_LIMIT: u64 = 4096;

pub fn lowered(round: Round, effects: &mut Effects, response: &ErrorResponse) -> Option<RoundPlan> {
    let (context, tries) = (round.context, effects.attempts.count(RetryReason::LowerLimit));
    let limit = round.plan.max_tokens(context)?;
    // A server that truncates prompts takes any limit.
    if context.is_passthrough() || tries >= 2 || round.plan.quirks(context).truncates_prompts() {
        return None;
    }
    let window = round.plan.window(context);
    let room = match response.error.class {
        ErrorClass::Overflow(overflow) => response
            .error
            .room_for_reply(limit, window)
            .or_else(|| by_estimate(round, overflow, limit, window))?,
        ErrorClass::Other => response.error.room_for_reply(limit, window)?,
        _ => return None,
    };
    let reply_limit = match room {
        Room::Tokens(tokens) if tries == 0 => ReplyLimit::Lowered(tokens),
        _ if !round.plan.wire.needs_limit() => ReplyLimit::LeftOut,
        _ => {
            let left = window.map_or(MODEST_LIMIT, |window| {
                window.saturating_sub(round.plan.estimated_tokens(round.context))
            });
            ReplyLimit::Lowered(left.clamp(MIN_ROOM, (limit / 2).max(MIN_ROOM)))
        }
    };
    Some(RoundPlan { reply_limit, ..round.plan.clone() })
}

/// An error that gives only the sum, or no number at all, though the prompt alone seems to fit.
fn by_estimate(round: Round, overflow: Overflow, limit: u64, window: Option<u64>) -> Option<Room> {
    let (window, prompt) = (overflow.window.or(window)?, round.plan.estimated_tokens(round.context));
    let may_be_sum = overflow.tokens.is_none_or(|tokens| tokens > limit && tokens - limit < window);
    (may_be_sum && prompt + MIN_ROOM < window && prompt + limit > window).then_some(Room::Unknown)
}
