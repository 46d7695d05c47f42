//! A request with both tools and a response format is first sent without the format, so that the model can call.

use crate::conversation::Format;
use crate::extract::Validator;
use crate::json;
use crate::turn::context::Context;
use crate::turn::plan::{Goal, RoundPlan};
use crate::turn::response::ChoiceReply;
use crate::turn::round::Round;

/// The request as the client wrote it, if the model has answered in words that do not fit the format.
pub fn with_format(round: Round, reply: &ChoiceReply) -> Option<RoundPlan> {
    let applies =
        round.plan.defers_format && !round.requires_call() && !fits(round.context, &reply.unsent_text);
    applies.then(|| RoundPlan {
        defers_format: false,
        goal: Goal::Normal,
        corrections: Vec::new(),
        ..round.plan.clone()
    })
}

fn fits(context: &Context, text: &str) -> bool {
    json::is_valid(text)
        && context.with_request(|request| match request.summary.format {
            Some(Format::Schema { schema, .. }) => !Validator::new(schema.raw()).validate(text).is_invalid(),
            _ => text.trim_start().starts_with('{'),
        })
}
