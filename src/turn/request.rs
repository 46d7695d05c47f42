//! Writes a round's request: the client's own bytes, unless there is a reason to change them.

use std::sync::Arc;

use super::context::Context;
use super::policy::Api;
use super::record::Tally;
use super::round::{Goal, Round};
use super::state::State;
use super::web::{self, Web};
use super::window::Window;
use super::{past_reasoning, plain};
use crate::backend::Fallback;
use crate::conversation::{
    Error, Message, Part, RawPrompt, Request, ThinkingControl, Tool, ToolChoice, ToolChoiceMode, Unsupported,
};
use crate::json::{Json, Object};
use crate::prompt::{self, Escaped, PromptOptions, chatml};
use crate::wire;

/// The most names that a log line lists, and the longest.
const MAX_NAMES: usize = 32;
const MAX_NAME: usize = 64;
/// The limit on a raw completion where the backend needs one and its window is unknown.
const RAW_MAX_TOKENS: u64 = 4096;

#[derive(Default)]
pub struct Prepared {
    pub body: Arc<String>,
    pub changes: Tally,
    pub left_out: Vec<String>,
    pub escaped: Escaped,
}

/// A change to a request that the backend would take, but serve worse.
struct Adaptation {
    /// The name in logs and metrics.
    name: &'static str,
    is_needed: fn(&Context, &Round) -> bool,
    /// Says whether it found anything to change.
    apply: fn(&mut Request) -> bool,
}

const ADAPTATIONS: [Adaptation; 5] = [
    Adaptation {
        name: "plain_functions",
        is_needed: |context, round| round.sends_plain_functions(context),
        apply: |request| {
            request.use_plain_functions();
            true
        },
    },
    Adaptation {
        name: "tools_hidden",
        is_needed: shows_tools_under_none,
        apply: |request| {
            request.remove_tools();
            true
        },
    },
    Adaptation {
        name: "billing_line",
        is_needed: |context, _| {
            context.asked.has_billing_line && context.profile.server.quirks.is_self_hosted
        },
        apply: remove_billing_line,
    },
    Adaptation {
        name: "reasoning_key",
        is_needed: past_reasoning::is_misplaced,
        apply: past_reasoning::write_afresh,
    },
    Adaptation {
        name: "reasoning_inline",
        is_needed: past_reasoning::has_no_field,
        apply: past_reasoning::put_inline,
    },
];

pub fn prepare(state: &State, round: &Round) -> Result<Prepared, Error> {
    let mut prepared = prepare_content(state, round)?;
    let context = &state.context;
    // Ollama refuses to reason with a model that it has no parser for, though the model may well do so.
    if context.asked.wants_reasoning
        && context.profile.thinking == Some(ThinkingControl::None)
        && !round.is_translated(context)
    {
        prepared.body = Object::of(Json::new(&prepared.body))
            .without(context.wire.reasoning_switches())
            .into_text()
            .into();
        prepared.left_out.push("thinking".into());
    }
    if let Some(Window { tokens, forbids_cut }) = round.window {
        prepared.body = wire::with_window(Json::new(&prepared.body), tokens, forbids_cut).into();
        prepared.changes.add("window_raised", tokens.is_some().into());
        prepared.changes.add("cut_forbidden", forbids_cut.into());
    }
    Ok(prepared)
}

fn prepare_content(state: &State, round: &Round) -> Result<Prepared, Error> {
    let context = &state.context;
    refuse_stored_history(state)?;
    if context.asked.tool_choice.lists_too_many() {
        return Err(Error::client(
            400,
            format!("`tool_choice` lists more than {} tools", ToolChoice::MAX_LISTED),
        ));
    }
    let mut prepared = Prepared { body: context.body.clone(), ..Prepared::default() };
    let is_renamed = context.model() != context.asked.model;
    prepared.changes.add("model", is_renamed.into());
    let adaptations: Vec<_> =
        ADAPTATIONS.iter().filter(|adaptation| (adaptation.is_needed)(context, round)).collect();
    let is_translated = round.is_translated(context);
    let is_edited = is_translated
        || round.writes_prompt()
        || round.is_plain()
        || !adaptations.is_empty()
        || state.web.is_some()
        || !round.corrections.is_empty();
    // With web tools on, a request that is not offered them may still name them or hold past searches.
    let may_be_edited = is_edited || context.policy.web.is_some();
    if !may_be_edited && !is_renamed {
        return Ok(prepared);
    }

    let fields = Object::of(Json::new(&context.body));
    let request = may_be_edited.then(|| context.wire.read_request(&fields));
    // No conversation is either a mistake for the backend to report, or Ollama's way to load a model.
    let request = request.filter(|request| {
        is_translated || (is_edited || mentions_search(request)) && !request.messages.is_empty()
    });
    match request {
        Some(mut request) => {
            for adaptation in adaptations {
                prepared.changes.add(adaptation.name, (adaptation.apply)(&mut request).into());
            }
            write(request, state, round, &mut prepared)
                .map_err(|unsupported| refusal(round, &unsupported))?;
        }
        None if is_renamed => {
            prepared.body = fields.clone().with("model", context.model()).into_text().into()
        }
        None => {}
    }
    Ok(prepared)
}

fn write(
    mut request: Request,
    state: &State,
    round: &Round,
    prepared: &mut Prepared,
) -> Result<(), Unsupported> {
    let context = &state.context;
    request.summary.model = context.model().to_owned().into();
    add_rounds(&mut request, state, round);
    let mut schema = None;
    if round.writes_prompt() {
        (schema, prepared.escaped) = write_prompt(&mut request, context, round);
    } else {
        prepared.escaped = web::escape_results(&mut request.messages);
    }
    let has_plain_tools = round.fallbacks.has(Fallback::SimpleTools) && !request.summary.tools.is_empty();
    let functions = if has_plain_tools { plain::plain_functions(&request) } else { Vec::new() };
    let mut request = Request { constraint: schema.as_deref().map(Json::new), ..request };
    if has_plain_tools {
        plain::replace_tools(&mut request, &functions);
        prepared.changes.add(Fallback::SimpleTools.name(), 1);
    }
    let mut left_out = Vec::new();
    if round.fallbacks.rewrites_messages() {
        request.messages =
            plain_conversation(std::mem::take(&mut request.messages), round, &mut prepared.changes);
        // A service may refuse a level of effort for a model that does not reason.
        if round.is_translated(context)
            && !context.profile.is_recognised()
            && request.thinking.take().is_some()
        {
            left_out.push("thinking".into());
        }
    }
    if round.is_translated(context) {
        left_out.append(&mut request.make_portable()?);
    }
    let quirks = round.quirks(context);
    if round.wire.is_raw() {
        let text = chatml::render(&request.messages, &mut prepared.escaped)?;
        if quirks.needs_max_tokens && request.summary.max_tokens.is_none() {
            // These servers refuse a limit that the prompt leaves no room for. A token takes two bytes or more.
            let room =
                context.profile.window.map(|window| window.saturating_sub(text.len() as u64 / 2).max(256));
            request.summary.max_tokens = Some(room.unwrap_or(RAW_MAX_TOKENS));
            prepared.changes.add("max_tokens", 1);
        }
        request.raw_prompt = Some(RawPrompt { text, end: chatml::END });
    }
    let mut written = round.wire.write_request(&request, &round.dialect(context))?;
    left_out.append(&mut written.left_out);
    for mut name in left_out {
        name.truncate(name.floor_char_boundary(MAX_NAME));
        if prepared.left_out.len() < MAX_NAMES && !prepared.left_out.contains(&name) {
            prepared.left_out.push(name);
        }
    }
    prepared.body = written.body.into();
    Ok(())
}

fn plain_conversation<'a>(
    messages: Vec<Message<'a>>,
    round: &Round,
    changes: &mut Tally,
) -> Vec<Message<'a>> {
    let mut messages = plain::plain_messages(messages);
    changes.add(Fallback::SimpleMessages.name(), 1);
    if round.fallbacks.has(Fallback::NoSystem) {
        messages = plain::remove_system_role(messages);
        changes.add(Fallback::NoSystem.name(), 1);
    }
    if round.fallbacks.has(Fallback::Alternating) {
        messages = plain::alternate(messages);
        changes.add(Fallback::Alternating.name(), 1);
    }
    messages
}

/// Adds the proxy's web tools, and what earlier rounds have said.
fn add_rounds(request: &mut Request, state: &State, round: &Round) {
    let context = &state.context;
    if context.policy.web.is_some() {
        request.builtin_tools.retain(|tool| !tool.is_web);
    }
    if context.policy.web.is_some()
        || round.writes_prompt()
        || round.is_translated(context)
        || round.is_plain()
    {
        request.messages = web::unfold(std::mem::take(&mut request.messages));
    }
    request.messages.extend(round.searched.iter().chain(&round.corrections).cloned());
    request.summary.tools.extend_from_slice(state.web.as_ref().map_or(&[], Web::offered));
    if !round.searched.is_empty() {
        (request.summary.tool_choice.mode, request.is_choice_edited) = (round.need(context), true);
    }
}

/// Moves the tools into the conversation. Returns the schema that the reply is to fit, if there is one.
fn write_prompt(request: &mut Request, context: &Context, round: &Round) -> (Option<String>, Escaped) {
    let is_allowed = |tool: &Tool| context.asked.tool_choice.allows(&tool.function_name());
    let tools: Vec<_> = request.remove_tools().into_iter().filter(is_allowed).collect();
    let options = PromptOptions {
        tools: &tools,
        must_call: round.need(context) == ToolChoiceMode::Required,
        wants_one_call: context.asked.wants_one_call,
        default_system: context.profile.system.as_deref(),
    };
    let (messages, escaped) =
        prompt::rewrite(std::mem::take(&mut request.messages), &options, &context.policy.tools.wording);
    request.messages = messages;
    ((round.goal == Goal::Call { under_schema: true }).then(|| prompt::call_schema(&tools)), escaped)
}

fn mentions_search(request: &Request) -> bool {
    let mut parts = request.messages.iter().flat_map(|message| &message.parts);
    request.summary.search.is_some() || parts.any(|part| matches!(part, Part::Search(_)))
}

fn shows_tools_under_none(context: &Context, round: &Round) -> bool {
    !context.may_call()
        && context.asked.involves_tools
        && !round.writes_prompt()
        && round.quirks(context).ignores_choice_none
}

/// The line differs between conversations, so nothing after it would ever be cached.
fn remove_billing_line(request: &mut Request) -> bool {
    let Some(system) = request.messages.first_mut() else { return false };
    system.parts.retain(|part| !matches!(part, Part::Opaque(opaque) if !opaque.is_essential));
    system.is_intact = false;
    if system.parts.is_empty() {
        request.messages.remove(0);
    }
    true
}

/// Ignoring the field would lose the conversation without a word.
fn refuse_stored_history(state: &State) -> Result<(), Error> {
    let context = &state.context;
    let is_ignored = context.profile.server.quirks.ignores_stored_history && context.policy.api != Api::Same;
    match context.asked.stored_history {
        Some(field) if is_ignored => Err(Error::client(
            400,
            format!(
                "the backend stores no conversations, so it cannot take `{field}`; send the whole history"
            ),
        )),
        _ => Ok(()),
    }
}

fn refusal(round: &Round, Unsupported(name): &Unsupported) -> Error {
    let (wire, name) = (round.wire, &name[..name.floor_char_boundary(MAX_NAME)]);
    let why = match wire.is_raw() {
        true => "the backend only completes text (upstream.api)".to_owned(),
        false => format!("the backend is asked at {}", wire.path()),
    };
    Error::client(400, format!("{why}, so it cannot take `{name}`"))
        .logged_as(format!("{why}, and cannot take a part of this request"))
}
