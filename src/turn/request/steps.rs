//! Every change that can be made to a request, in the order in which they are made.

use std::mem::take;

use super::draft::Draft;
use super::{deferred_tools, prompt_mode, reasoning, short_tools, simplify};
use crate::backend::Fallback;
use crate::conversation::{Part, Thinking, ToolChoiceMode, Unsupported};
use crate::turn::context::Context;
use crate::turn::plan::{ReplyLimit, RoundPlan};
use crate::turn::report::{Change, Warning};
use crate::turn::server_tools::history;

pub struct Step {
    /// This must be quick, since most requests need no step and are not even read.
    pub is_needed: fn(&Context, &RoundPlan) -> bool,
    pub apply: fn(&mut Draft) -> Result<(), Unsupported>,
}

#[rustfmt::skip]
pub const STEPS: &[Step] = &[
    Step { is_needed: |context, plan| plan.sends_only_functions(context), apply: use_only_functions },
    Step { is_needed: must_resolve_deferred_tools, apply: resolve_deferred_tools },
    Step { is_needed: shows_tools_under_none, apply: hide_tools },
    Step { is_needed: has_costly_billing_line, apply: remove_billing_line },
    Step { is_needed: reasoning::is_misplaced, apply: move_reasoning },
    Step { is_needed: reasoning::has_no_field, apply: inline_reasoning },
    Step { is_needed: must_unfold_searches, apply: unfold_searches },
    Step { is_needed: has_own_additions, apply: add_own },
    Step { is_needed: |_, plan| plan.selection.is_some(), apply: short_tools::shorten },
    Step { is_needed: |_, plan| plan.fallbacks.has(Fallback::NoImages), apply: remove_images },
    Step { is_needed: |_, plan| plan.reply_limit != ReplyLimit::AsAsked, apply: lower_limit },
    Step { is_needed: |context, plan| plan.is_streamed != context.options.is_streamed, apply: ask_unstreamed },
    Step { is_needed: |_, plan| plan.defers_format, apply: defer_format },
    Step { is_needed: may_have_own_results, apply: escape_own_results },
    Step { is_needed: |_, plan| plan.writes_prompt(), apply: prompt_mode::write_tools },
    Step { is_needed: |_, plan| plan.fallbacks.has(Fallback::SimpleTools), apply: simplify_tools },
    Step { is_needed: |_, plan| plan.fallbacks.rewrites_messages(), apply: simplify_messages },
    Step { is_needed: |context, plan| plan.is_translated(context), apply: translate },
    Step { is_needed: |context, plan| plan.lifts_grammar(context), apply: lift_grammar },
    Step { is_needed: |_, plan| plan.wire.is_raw(), apply: prompt_mode::write_raw_prompt },
    Step { is_needed: |_, plan| plan.context_size.is_some(), apply: set_context_size },
    Step { is_needed: may_be_truncated, apply: warn_of_truncation },
];

fn use_only_functions(draft: &mut Draft) -> Result<(), Unsupported> {
    draft.request.use_plain_functions();
    draft.note(Change::OnlyFunctions);
    Ok(())
}

fn must_resolve_deferred_tools(context: &Context, plan: &RoundPlan) -> bool {
    let is_unknown_to_backend = plan.is_translated(context)
        || plan.writes_prompt()
        || plan.is_simplified()
        || context.profile.server.quirks.is_self_hosted;
    context.options.has_deferred_tools && is_unknown_to_backend
}

fn resolve_deferred_tools(draft: &mut Draft) -> Result<(), Unsupported> {
    deferred_tools::resolve(&mut draft.request);
    draft.note(Change::DeferredTools);
    Ok(())
}

fn shows_tools_under_none(context: &Context, plan: &RoundPlan) -> bool {
    !context.may_call()
        && context.options.involves_tools
        && !plan.writes_prompt()
        && plan.quirks(context).ignores_choice_none
}

fn hide_tools(draft: &mut Draft) -> Result<(), Unsupported> {
    draft.request.remove_tools();
    draft.note(Change::ToolsHidden);
    Ok(())
}

/// The line differs between conversations, so nothing after it would ever be cached.
fn has_costly_billing_line(context: &Context, _: &RoundPlan) -> bool {
    context.options.has_billing_line && context.profile.server.quirks.is_self_hosted
}

fn remove_billing_line(draft: &mut Draft) -> Result<(), Unsupported> {
    let messages = &mut draft.request.messages;
    let Some(system) = messages.first_mut() else { return Ok(()) };
    system.parts.retain(|part| !matches!(part, Part::Opaque(opaque) if !opaque.is_essential));
    system.is_intact = false;
    if system.parts.is_empty() {
        messages.remove(0);
    }
    draft.note(Change::BillingLine);
    Ok(())
}

fn move_reasoning(draft: &mut Draft) -> Result<(), Unsupported> {
    reasoning::write_afresh(&mut draft.request);
    draft.note(Change::ReasoningKey);
    Ok(())
}

fn inline_reasoning(draft: &mut Draft) -> Result<(), Unsupported> {
    if reasoning::put_inline(&mut draft.request) {
        draft.note(Change::ReasoningInline);
    }
    Ok(())
}

/// Whether the backend cannot be given past searches as the client wrote them.
fn must_unfold_searches(context: &Context, plan: &RoundPlan) -> bool {
    context.settings.web.is_some()
        || plan.writes_prompt()
        || plan.is_translated(context)
        || plan.is_simplified()
}

fn unfold_searches(draft: &mut Draft) -> Result<(), Unsupported> {
    let request = &mut draft.request;
    if draft.context.settings.web.is_some() && request.summary.search.is_some() {
        request.builtin_tools.retain(|tool| !tool.is_web);
        draft.is_changed = true;
    }
    if request.messages.iter().flat_map(|message| &message.parts).any(|part| matches!(part, Part::Search(_)))
    {
        request.messages = history::unfold(take(&mut request.messages));
        draft.is_changed = true;
    }
    Ok(())
}

fn has_own_additions(_: &Context, plan: &RoundPlan) -> bool {
    !plan.server_tools.names.is_empty() || !plan.corrections.is_empty()
}

/// Adds the proxy's own tools, and what earlier rounds have said.
fn add_own(draft: &mut Draft) -> Result<(), Unsupported> {
    let (request, own) = (&mut draft.request, &draft.plan.server_tools);
    request.messages.extend(own.messages.iter().chain(&draft.plan.corrections).cloned());
    request.summary.tools.extend_from_slice(&own.offered);
    if !own.messages.is_empty() {
        request.summary.tool_choice.mode = draft.plan.tool_choice_mode(draft.context);
        request.edits.tool_choice = true;
    }
    draft.is_changed = true;
    Ok(())
}

fn remove_images(draft: &mut Draft) -> Result<(), Unsupported> {
    let count = simplify::remove_images(&mut draft.request.messages);
    draft.changes.add_times(Warning::ImagesLeftOut, count);
    draft.is_changed |= count > 0;
    Ok(())
}

fn lower_limit(draft: &mut Draft) -> Result<(), Unsupported> {
    draft.request.summary.max_tokens = draft.plan.max_tokens(draft.context);
    draft.request.edits.max_tokens = true;
    draft.note(Change::LimitLowered);
    Ok(())
}

fn ask_unstreamed(draft: &mut Draft) -> Result<(), Unsupported> {
    draft.request.summary.is_streamed = false;
    draft.request.edits.stream = true;
    draft.note(Change::Unstreamed);
    Ok(())
}

fn defer_format(draft: &mut Draft) -> Result<(), Unsupported> {
    draft.request.summary.format = None;
    draft.request.edits.format = true;
    draft.note(Change::FormatDeferred);
    Ok(())
}

/// Prompt mode escapes every result, so this is for the other case.
fn may_have_own_results(context: &Context, plan: &RoundPlan) -> bool {
    !plan.writes_prompt() && (must_unfold_searches(context, plan) || has_own_additions(context, plan))
}

fn escape_own_results(draft: &mut Draft) -> Result<(), Unsupported> {
    draft.escaped = history::escape_results(&mut draft.request.messages);
    Ok(())
}

fn simplify_tools(draft: &mut Draft) -> Result<(), Unsupported> {
    let builtins = take(&mut draft.request.builtin_tools);
    draft.left_out.extend(builtins.iter().map(|tool| tool.name.to_owned()));
    if !draft.request.summary.tools.is_empty() || !builtins.is_empty() {
        let functions = draft.storage.simple_tools.get_or_init(|| simplify::simple_functions(&draft.request));
        simplify::replace_tools(&mut draft.request, functions);
        draft.note(Change::SimpleTools);
    }
    Ok(())
}

fn simplify_messages(draft: &mut Draft) -> Result<(), Unsupported> {
    let mut messages = simplify::simple_messages(take(&mut draft.request.messages));
    draft.note(Change::SimpleMessages);
    if draft.plan.fallbacks.has(Fallback::NoSystem) {
        messages = simplify::remove_system_role(messages);
        draft.note(Change::NoSystemRole);
    }
    if draft.plan.fallbacks.has(Fallback::Alternating) {
        messages = simplify::alternate(messages);
        draft.note(Change::AlternatingRoles);
    }
    draft.request.messages = messages;
    leave_out_effort(draft);
    Ok(())
}

/// A template may know other levels of effort, and a service may refuse any for a model that does not reason.
fn leave_out_effort(draft: &mut Draft) {
    let is_unknown_service =
        draft.plan.is_translated(draft.context) && !draft.context.profile.is_recognised();
    let request = &mut draft.request;
    if is_unknown_service && request.thinking.take().is_some() {
        draft.left_out.push("thinking".into());
    } else if request.thinking.and_then(Thinking::level).is_some() {
        request.thinking = Some(Thinking::On);
        request.edits.effort = true;
        draft.left_out.push("effort".into());
    }
}

fn translate(draft: &mut Draft) -> Result<(), Unsupported> {
    draft.left_out.append(&mut draft.request.make_portable()?);
    draft.is_changed = true;
    Ok(())
}

fn lift_grammar(draft: &mut Draft) -> Result<(), Unsupported> {
    draft.request.summary.tool_choice.mode = ToolChoiceMode::None;
    draft.request.edits.tool_choice = true;
    draft.note(Change::GrammarLifted);
    Ok(())
}

fn set_context_size(draft: &mut Draft) -> Result<(), Unsupported> {
    let Some(size) = draft.plan.context_size else { return Ok(()) };
    draft.request.context_size = Some(size);
    draft.is_changed = true;
    if size.is_raised {
        draft.note(Change::WindowRaised);
    }
    if size.forbids_truncation {
        draft.note(Change::TruncationForbidden);
    }
    Ok(())
}

fn may_be_truncated(context: &Context, plan: &RoundPlan) -> bool {
    plan.may_be_truncated(context)
        && plan.window(context).is_some_and(|window| context.body.len() as u64 > window)
}

fn warn_of_truncation(draft: &mut Draft) -> Result<(), Unsupported> {
    if Some(draft.request.estimated_tokens() as u64) > draft.plan.window(draft.context) {
        draft.changes.add(Warning::PromptTruncated);
    }
    Ok(())
}
