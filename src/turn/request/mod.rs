//! Writes a round's request: the client's own bytes, unless there is a reason to change them.

mod deferred_tools;
mod draft;
mod overrides;
mod prompt_mode;
mod reasoning;
mod short_tools;
mod simplify;
mod steps;

use std::sync::Arc;

use draft::{Draft, Storage};
use steps::STEPS;

use super::context::Context;
use super::plan::RoundPlan;
use super::report::{Change, Notes};
use crate::conversation::{Error, ThinkingControl, ToolChoice, Unsupported};
use crate::json::{Json, Object};
use crate::prompt::Escaped;
use crate::text::truncate;
use crate::wire;

/// The most names that a log line lists, and the longest.
const MAX_NAMES: usize = 32;
const MAX_NAME: usize = 64;

#[derive(Default)]
pub struct BackendRequest {
    pub body: Arc<String>,
    /// What was changed, and what that costs.
    pub changes: Notes,
    /// The law of requests: every field reaches the backend, or is named here.
    pub left_out: Vec<String>,
    /// The fields that `set` or `remove` changed.
    pub overridden: Vec<String>,
    pub escaped: Escaped,
}

pub fn write(context: &Context, plan: &RoundPlan) -> Result<BackendRequest, Error> {
    refuse_impossible(context, plan)?;
    let is_renamed = context.model() != context.options.model;
    let mut written = rewrite(context, plan).map_err(|unsupported| refusal(plan, &unsupported))?;
    if is_renamed && Arc::ptr_eq(&written.body, context.body.text()) {
        written.body = context.body.object().with("model", context.model()).into_text().into();
    }
    if is_renamed {
        written.changes.add(Change::Model);
    }
    // Ollama refuses to reason with a model that it has no parser for, though the model may well do so.
    if context.options.wants_reasoning == Some(true)
        && context.profile.thinking == Some(ThinkingControl::None)
        && !plan.is_translated(context)
    {
        let switches = context.wire.capabilities().reasoning_switches;
        written.body = Object::of(Json::new(&written.body)).without(switches).into_text().into();
        written.left_out.push("thinking".into());
    }
    if let Some(overrides) = &context.settings.overrides {
        overrides::apply(context, plan, overrides, &mut written);
    }
    Ok(written)
}

/// Reads the request, takes each step that is needed, and writes it again. If no step changes it, its body is the client's.
fn rewrite(context: &Context, plan: &RoundPlan) -> Result<BackendRequest, Unsupported> {
    let unchanged =
        |changes| BackendRequest { body: context.body.text().clone(), changes, ..BackendRequest::default() };
    let mut steps = STEPS.iter().filter(|step| (step.is_needed)(context, plan)).peekable();
    if steps.peek().is_none() {
        return Ok(unchanged(Notes::default()));
    }
    let fields = context.body.object();
    let storage = Storage::default();
    let mut draft = Draft::new(context, plan, context.wire.read_request(&fields), &storage);
    // No conversation is either a mistake for the backend to report, or Ollama's way to load a model.
    if draft.request.messages.is_empty() && !plan.is_translated(context) && plan.context_size.is_none() {
        return Ok(unchanged(Notes::default()));
    }
    for step in steps {
        (step.apply)(&mut draft)?;
    }
    if !draft.is_changed {
        return Ok(unchanged(draft.changes));
    }
    draft.request.summary.model = context.model().into();
    let written = plan.wire.write_request(&draft.request, &plan.dialect(context))?;
    let lost = wire::lost_fields(fields.members(), Json::new(&written.body));
    let left_out = for_log(draft.left_out.iter().chain(&written.left_out).chain(&lost));
    Ok(BackendRequest {
        body: written.body.into(),
        changes: draft.changes,
        left_out,
        overridden: Vec::new(),
        escaped: draft.escaped,
    })
}

fn for_log<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut listed = Vec::new();
    for name in names.map(|name| truncate(name, MAX_NAME).to_owned()) {
        if listed.len() < MAX_NAMES && !listed.contains(&name) {
            listed.push(name);
        }
    }
    listed
}

fn refuse_impossible(context: &Context, plan: &RoundPlan) -> Result<(), Error> {
    // Ignoring the field would lose the conversation in silence.
    if let Some(field) = context.options.stored_history
        && (context.profile.server.quirks.lacks_stored_history || plan.is_translated(context))
    {
        return Err(match field {
            "conversation" => {
                Error::client(400, "the backend cannot take `conversation`; send the whole history")
            }
            _ => Error::lost_history(field),
        });
    }
    if context.options.tool_choice.lists_too_many() {
        return Err(Error::client(
            400,
            format!("`tool_choice` lists more than {} tools", ToolChoice::MAX_LISTED),
        ));
    }
    Ok(())
}

fn refusal(plan: &RoundPlan, Unsupported(name): &Unsupported) -> Error {
    let why = match plan.wire.is_raw() {
        true => "the backend only completes text (upstream.api)".to_owned(),
        false => format!("the backend is asked at {}", plan.wire.path()),
    };
    Error::client(400, format!("{why}, so it cannot take `{}`", truncate(name, MAX_NAME)))
        .logged_as(format!("{why}, and cannot take a part of this request"))
}
