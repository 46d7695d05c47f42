//! Writes a round's request: the client's own bytes, unless there is a reason to change them.

use std::sync::Arc;

use super::policy::Api;
use super::record::Tally;
use super::round::Goal;
use super::state::State;
use super::web::{self, Web};
use crate::json::{Json, Object};
use crate::model::{Dialect, Error, Need, Part, RawPrompt, Request, Tool, Unsupported};
use crate::prompt::{self, Brief, chatml};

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
}

/// A change to a request that the backend would take, but serve worse.
struct Adaptation {
    /// The name in logs and metrics.
    name: &'static str,
    is_needed: fn(&State) -> bool,
    apply: fn(&mut Request),
}

const ADAPTATIONS: [Adaptation; 4] = [
    Adaptation {
        name: "plain_functions",
        is_needed: |state| state.round.sends_plain_functions(&state.context),
        apply: |request| request.use_plain_functions(),
    },
    Adaptation {
        name: "tools_hidden",
        is_needed: shows_tools_under_none,
        apply: |request| drop(request.remove_tools()),
    },
    Adaptation {
        name: "billing_line",
        is_needed: |state| {
            state.context.asked.has_billing_line && state.context.profile.server.quirks.is_self_hosted
        },
        apply: remove_billing_line,
    },
    Adaptation { name: "reasoning_key", is_needed: misses_reasoning, apply: rewrite_reasoning },
];

pub fn prepare(state: &State) -> Result<Prepared, Error> {
    let (context, round) = (&state.context, &state.round);
    refuse_stored_history(state)?;
    let mut prepared = Prepared { body: context.body.clone(), ..Prepared::default() };
    let is_renamed = context.model() != context.asked.model;
    prepared.changes.add("model", is_renamed.into());
    let adaptations: Vec<_> = ADAPTATIONS.iter().filter(|adaptation| (adaptation.is_needed)(state)).collect();
    let is_translated = round.is_translated(context);
    let is_edited = is_translated
        || round.writes_prompt()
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
                (adaptation.apply)(&mut request);
                prepared.changes.add(adaptation.name, 1);
            }
            write(request, state, &mut prepared).map_err(|unsupported| refusal(state, &unsupported))?;
        }
        None if is_renamed => {
            prepared.body = fields.clone().with("model", context.model()).to_string().into()
        }
        None => {}
    }
    Ok(prepared)
}

fn write(mut request: Request, state: &State, prepared: &mut Prepared) -> Result<(), Unsupported> {
    let (context, round) = (&state.context, &state.round);
    request.outline.model = context.model().to_owned().into();
    add_rounds(&mut request, state);
    let schema = if round.writes_prompt() { write_prompt(&mut request, state) } else { None };
    let mut request = Request { constraint: schema.as_deref().map(Json::new), ..request };
    let mut left_out = if round.is_translated(context) { request.make_portable()? } else { Vec::new() };
    let quirks = round.quirks(context);
    if round.wire.is_raw() {
        let text = chatml::render(&request.messages)?;
        if quirks.needs_max_tokens && request.outline.max_tokens.is_none() {
            // These servers refuse a limit that the prompt leaves no room for. A token takes two bytes or more.
            let room =
                context.profile.window.map(|window| window.saturating_sub(text.len() as u64 / 2).max(256));
            request.outline.max_tokens = Some(room.unwrap_or(RAW_MAX_TOKENS));
            prepared.changes.add("max_tokens", 1);
        }
        request.raw_prompt = Some(RawPrompt { text, end: chatml::END });
    }
    let dialect =
        Dialect { thinking: context.profile.thinking.unwrap_or(quirks.dialect.thinking), ..quirks.dialect };
    let mut written = round.wire.write_request(&request, &dialect)?;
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

/// Adds the proxy's web tools, and what earlier rounds have said.
fn add_rounds(request: &mut Request, state: &State) {
    let (context, round) = (&state.context, &state.round);
    if context.policy.web.is_some() {
        request.builtin_tools.retain(|tool| !tool.is_web);
    }
    if context.policy.web.is_some() || round.writes_prompt() || round.is_translated(context) {
        request.messages = web::unfold(std::mem::take(&mut request.messages));
    }
    request.messages.extend(round.searched.iter().chain(&round.corrections).cloned());
    request.outline.tools.extend_from_slice(state.web.as_ref().map_or(&[], Web::offered));
    if !round.searched.is_empty() {
        (request.outline.tool_choice.need, request.is_choice_edited) = (round.need(context), true);
    }
    if !round.writes_prompt() {
        web::respell_results(&mut request.messages);
    }
}

/// Moves the tools into the conversation. Returns the schema that the reply is to fit, if there is one.
fn write_prompt(request: &mut Request, state: &State) -> Option<String> {
    let (context, round) = (&state.context, &state.round);
    let is_allowed = |tool: &Tool| context.asked.tool_choice.allows(&tool.function_name());
    let tools: Vec<_> = request.remove_tools().into_iter().filter(is_allowed).collect();
    let brief = Brief {
        tools: &tools,
        must_call: round.need(context) == Need::Required,
        wants_one_call: context.asked.wants_one_call,
        default_system: context.profile.system.as_deref(),
    };
    request.messages =
        prompt::rewrite(std::mem::take(&mut request.messages), &brief, &context.policy.tools.wording);
    (round.goal == Goal::Call { under_schema: true }).then(|| prompt::call_schema(&tools))
}

fn mentions_search(request: &Request) -> bool {
    let mut parts = request.messages.iter().flat_map(|message| &message.parts);
    request.outline.search.is_some() || parts.any(|part| matches!(part, Part::Search(_)))
}

fn shows_tools_under_none(state: &State) -> bool {
    let context = &state.context;
    !context.may_call()
        && context.asked.involves_tools
        && !state.round.writes_prompt()
        && state.round.quirks(context).ignores_choice_none
}

/// The line differs between conversations, so nothing after it would ever be cached.
fn remove_billing_line(request: &mut Request) {
    let Some(system) = request.messages.first_mut() else { return };
    system.parts.retain(|part| !matches!(part, Part::Opaque(opaque) if !opaque.is_essential));
    system.is_intact = false;
    if system.parts.is_empty() {
        request.messages.remove(0);
    }
}

fn misses_reasoning(state: &State) -> bool {
    state.context.profile.server.quirks.renames_reasoning && state.context.has_reasoning_content()
}

/// A message that is written afresh has its reasoning under the backend's own keys.
fn rewrite_reasoning(request: &mut Request) {
    for message in &mut request.messages {
        message.is_intact &= !message.parts.iter().any(|part| matches!(part, Part::Reasoning(_)));
    }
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

fn refusal(state: &State, Unsupported(name): &Unsupported) -> Error {
    let (wire, name) = (state.round.wire, &name[..name.floor_char_boundary(MAX_NAME)]);
    let why = match wire.is_raw() {
        true => "the backend only completes text (upstream.api)".to_owned(),
        false => format!("the backend is asked at {}", wire.path()),
    };
    Error::client(400, format!("{why}, so it cannot take `{name}`"))
}
