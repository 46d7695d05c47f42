//! When tools are shortened, and what becomes of a call to one that was.

use std::sync::Arc;

use super::attempts::Attempts;
use super::decision::Effects;
use crate::backend::{ErrorClass, Observation};
use crate::conversation::Request;
use crate::json::Json;
use crate::turn::calls::CheckedCall;
use crate::turn::context::Context;
use crate::turn::plan::{Goal, RoundPlan};
use crate::turn::report::{Dropped, RetryReason, Warning};
use crate::turn::response::{ChoiceReply, ErrorResponse};
use crate::turn::round::Round;
use crate::turn::settings::{Api, ToolBudget};
use crate::turn::tool_selection::{ToolSelection, cost, system_cost};
use crate::wire::COMMON_WIRE;

/// How often the tools are made shorter, where the context window is not known.
const MAX_HALVINGS: usize = 5;
/// Tools that take no more than this are not what fills a context window.
const FEW_TOKENS: usize = 1024;
/// How often a turn asks again so that the model sees a tool whole.
const MAX_SECOND_LOOKS: usize = 3;

/// A call to a stub needs another round, which a request for several choices cannot have.
pub fn may_shorten(context: &Context) -> bool {
    let options = &context.options;
    context.settings.tools.budget != ToolBudget::Off
        && !context.is_passthrough()
        && !options.searches_tools
        && !options.is_legacy
        && options.extra_choices == 0
}

/// The first plan, within `tools.max_tokens`.
pub fn within_budget(context: &Context, plan: RoundPlan) -> RoundPlan {
    match context.settings.tools.budget {
        // Tools that have fewer bytes than the budget has tokens need not be read.
        ToolBudget::Tokens(budget) if context.options.tool_bytes > budget && may_shorten(context) => context
            .with_request(|request| match tools_cost(&request) > budget {
                true => shortened(context, &plan, &request, budget),
                false => plan,
            }),
        _ => plan,
    }
}

/// Shortens the tools if they are what fills the context window, since no compaction would cure that.
pub fn after_overflow(round: Round, effects: &mut Effects, response: &ErrorResponse) -> Option<RoundPlan> {
    let ErrorClass::Overflow(overflow) = response.error.class else { return None };
    let (context, plan) = (round.context, round.plan);
    if !may_shorten(context) || effects.attempts.count(RetryReason::ShorterTools) == MAX_HALVINGS {
        return None;
    }
    context.with_request(|request| {
        let (system, all_tools) = (system_cost(&request.messages), tools_cost(&request));
        let tools = plan.selection.as_ref().map_or(all_tools, |selection| selection.budget);
        let budget = match overflow.window.or(plan.window(context)) {
            Some(window) if (system + tools) as u64 > window / 4 * 3 => {
                (window as usize / 2).saturating_sub(system)
            }
            Some(_) => return None,
            None if tools > request.estimated_tokens().saturating_sub(all_tools).max(FEW_TOKENS) => tools / 2,
            None => return None,
        };
        let shorter = shortened(context, plan, &request, budget);
        let is_shortened =
            |name: &str| shorter.selection.as_ref().is_some_and(|selection| !selection.is_whole(name));
        let helps =
            budget < tools && request.summary.tools.iter().any(|tool| is_shortened(&tool.function_name()));
        helps.then_some(shorter)
    })
}

fn tools_cost(request: &Request) -> usize {
    request.summary.tools.iter().map(cost).sum()
}

fn shortened(context: &Context, plan: &RoundPlan, request: &Request, budget: usize) -> RoundPlan {
    let selection = ToolSelection::new(request, budget, plan.writes_prompt());
    let mut plan = RoundPlan { selection: Some(Arc::new(selection)), ..plan.clone() };
    // Only on chat can the grammar be lifted.
    if plan.lifts_grammar(context) && context.settings.api == Api::Auto {
        plan.wire = COMMON_WIRE;
    }
    plan
}

/// Asks again with the called tools whole, if the model wrote arguments for a schema that it had not seen.
pub fn second_look(round: Round, effects: &mut Effects, reply: &mut ChoiceReply) -> Option<RoundPlan> {
    let selection = round.plan.selection.as_ref()?;
    let blind: Vec<_> =
        reply.calls.pending.iter().filter_map(|call| unseen_tool(round, selection, call)).collect();
    if blind.is_empty() {
        return None;
    }
    if !has_looks_left(round.context, &effects.attempts) {
        effects.notes.add(Warning::BlindCall);
        return None;
    }
    effects.notes.add_times(Dropped::Replaced, reply.calls.pending.len());
    let goal = match round.plan.goal {
        Goal::Normal if !reply.full_text.trim().is_empty() => {
            effects.text = std::mem::take(&mut reply.unsent_text);
            Goal::SecondLook
        }
        goal => goal,
    };
    Some(RoundPlan { goal, selection: Some(Arc::new(selection.with_whole(blind))), ..round.plan.clone() })
}

fn has_looks_left(context: &Context, attempts: &Attempts) -> bool {
    attempts.may_retry_reply(context) && attempts.count(RetryReason::WholeTool) < MAX_SECOND_LOOKS
}

/// The name of the tool that a call is to, if the model was not shown its parameters.
fn unseen_tool(round: Round, selection: &ToolSelection, checked: &CheckedCall) -> Option<String> {
    let Some(tool) = round.context.tool_of(&checked.call) else {
        return listed_as(round, selection, &checked.call.header.name);
    };
    let parts = Json::new(tool.schema_text()).pick(["properties", "$ref", "anyOf", "oneOf", "allOf"]);
    let is_empty = |part: &Json| part.is_null() || part.is_object() && part.members().next().is_none();
    let takes_nothing =
        parts.iter().all(is_empty) && Json::new(&checked.call.arguments).members().next().is_none();
    let is_seen = selection.is_whole(tool.name()) || round.plan.server_tools.serves(tool.name());
    (!is_seen && !takes_nothing).then(|| tool.name().to_owned())
}

/// The listing gives names without their server's prefix, and a model may call one so.
fn listed_as(round: Round, selection: &ToolSelection, name: &str) -> Option<String> {
    selection.search_name()?;
    let is_meant =
        |full: &&str| full.strip_suffix(name).is_some_and(|server| server.ends_with(['_', '-', '.']));
    let mut meant = round.context.rules.tools.names().filter(is_meant);
    meant.next().filter(|full| meant.next().is_none() && !selection.is_whole(full)).map(str::to_owned)
}

/// Tools that fit may still take minutes to read. That is said once for each model.
pub fn note_large_tools(round: Round, effects: &mut Effects) {
    let context = round.context;
    let Some(window) = round.plan.window(context) else { return };
    let tokens = context.options.tool_bytes as u64 / 4;
    if tokens > window / 3
        && round.plan.selection.is_none()
        && context.settings.tools.budget == ToolBudget::Auto
        && context.cached.large_tools.is_none()
        && may_shorten(context)
    {
        effects.notes.add(Warning::LargeTools);
        effects.observations.push(Observation::LargeTools { tokens, window });
    }
}
