//! Gives a model its past reasoning in the form that its backend takes.

use crate::conversation::{Part, Request, Role, ThinkingControl};
use crate::extract::Split;
use crate::prompt;
use crate::turn::context::Context;
use crate::turn::plan::RoundPlan;

/// Whether the client has sent reasoning in a field that the backend does not read.
pub fn is_misplaced(context: &Context, plan: &RoundPlan) -> bool {
    let quirks = plan.quirks(context);
    quirks.renames_reasoning && context.has_reasoning_content()
        || quirks.dialect.ignores_summaries && context.mentions(r#""summary_text""#)
}

/// A message that is written afresh has its reasoning under the backend's own keys.
pub fn write_afresh(request: &mut Request) {
    for message in &mut request.messages {
        message.is_intact &= !message.parts.iter().any(|part| matches!(part, Part::Reasoning(_)));
    }
}

/// Whether the proxy takes reasoning out of the text for a backend that knows nothing of it.
pub fn has_no_field(context: &Context, plan: &RoundPlan) -> bool {
    let is_unknown = plan.wire.is_raw()
        || !context.is_passthrough() && plan.dialect(context).thinking == ThinkingControl::None;
    is_unknown && matches!(context.rules.options.split, Split::All | Split::Opened)
}

/// Puts reasoning back into the text. As in the models' own templates, that from before the user's last words is left out.
pub fn put_inline(request: &mut Request) -> bool {
    let messages = &mut request.messages;
    let asked =
        messages.iter().rposition(|message| message.role == Role::User && message.results().next().is_none());
    let (mut waiting, mut has_changed) = (String::new(), false);
    for message in &mut messages[asked.map_or(0, |last| last + 1)..] {
        // On one wire reasoning is an item of its own, before the message that it belongs to.
        waiting.push_str(&message.reasoning());
        if message.role != Role::Assistant || waiting.is_empty() {
            continue;
        }
        message.parts.insert(0, Part::from_text(&prompt::inline_reasoning(&std::mem::take(&mut waiting))));
        (message.is_intact, has_changed) = (false, true);
    }
    has_changed
}
