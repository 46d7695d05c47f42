//! Moves the tools into the conversation, and for a backend that only completes text, that into one prompt.

use std::mem::take;

use super::draft::Draft;
use crate::conversation::{RawPrompt, Tool, ToolChoiceMode, Unsupported};
use crate::json::Json;
use crate::prompt::{self, PromptOptions, chatml};
use crate::turn::plan::Goal;
use crate::turn::report::Change;

/// The limit on a raw completion where the backend needs one and its context window is unknown.
const RAW_MAX_TOKENS: u64 = 4096;

pub fn write_tools(draft: &mut Draft) -> Result<(), Unsupported> {
    let (context, plan) = (draft.context, draft.plan);
    let is_allowed = |tool: &Tool| context.options.tool_choice.allows(&tool.function_name());
    let builtins = draft.request.builtin_tools.iter().filter(|tool| !tool.source.is_null());
    draft.left_out.extend(builtins.map(|tool| tool.name.to_owned()));
    let tools: Vec<_> = draft.request.remove_tools().into_iter().filter(is_allowed).collect();
    let options = PromptOptions {
        tools: &tools,
        must_call: plan.tool_choice_mode(context) == ToolChoiceMode::Required,
        wants_one_call: context.options.wants_one_call,
        default_system: context.profile.system.as_deref(),
    };
    let messages = take(&mut draft.request.messages);
    (draft.request.messages, draft.escaped) =
        prompt::rewrite(messages, &options, &context.settings.tools.wording);
    if plan.goal == (Goal::Call { under_schema: true }) {
        let schema = draft.storage.call_schema.get_or_init(|| prompt::call_schema(&tools));
        draft.request.constraint = Some(Json::new(schema));
    }
    draft.is_changed = true;
    Ok(())
}

pub fn write_raw_prompt(draft: &mut Draft) -> Result<(), Unsupported> {
    let text = chatml::render(&draft.request.messages, &mut draft.escaped)?;
    if draft.plan.quirks(draft.context).needs_max_tokens && draft.request.summary.max_tokens.is_none() {
        // These servers refuse a limit that the prompt leaves no room for. A token takes two bytes or more.
        let room =
            draft.context.profile.window.map(|window| window.saturating_sub(text.len() as u64 / 2).max(256));
        draft.request.summary.max_tokens = Some(room.unwrap_or(RAW_MAX_TOKENS));
        draft.note(Change::MaxTokens);
    }
    draft.request.raw_prompt = Some(RawPrompt { text, end: chatml::END });
    Ok(())
}
