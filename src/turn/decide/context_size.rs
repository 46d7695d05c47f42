//! Keeps a backend from truncating a prompt in silence.
//!
//! Only one route of such a server can forbid that, or set the context window. A larger window costs memory
//! and a reload, so it is raised only after a real overflow, and then kept for every request.

use super::attempts::Attempts;
use super::decision::Effects;
use super::many_tools;
use crate::backend::{ErrorClass, Loaded, Observation};
use crate::conversation::{ContextSize, Overflow};
use crate::turn::context::Context;
use crate::turn::plan::RoundPlan;
use crate::turn::report::{RetryReason, Warning};
use crate::turn::request;
use crate::turn::response::ErrorResponse;
use crate::turn::round::Round;
use crate::turn::settings::Api;
use crate::wire::{self, BackendWire};

/// Three quarters of the smallest default context window.
const SURELY_FITS: u64 = 3 << 10;
/// The tokens that are kept free for a reply: at least, and at most.
const MIN_REPLY_ROOM: u64 = 1024;
const MAX_REPLY_ROOM: u64 = 4096;

/// `plan`, on the route that has a say in the context window if its prompt may not fit.
pub fn guarded(context: &Context, attempts: &Attempts, plan: RoundPlan) -> RoundPlan {
    let Some(wire) = context_wire(context) else { return plan };
    if plan.context_size.is_some_and(|size| size.forbids_truncation) {
        return plan;
    }
    let loaded = context.profile.loaded.window();
    let raised = attempts.loaded_window.filter(|raised| Some(*raised) >= loaded);
    let results = plan.server_tools.messages.iter().flat_map(|message| message.results());
    // A byte may be a token, as it is in a table of figures.
    let most = (context.body.len() + results.map(|result| result.text().len()).sum::<usize>()) as u64;
    let surely_fits =
        loaded.is_some_and(|loaded| most <= SURELY_FITS.min(loaded / 4 * 3)) && !context.may_have_image();
    if surely_fits && raised.is_none() {
        return plan;
    }
    // Without the size that is loaded, the server would load the model again with its default.
    let size =
        ContextSize { tokens: raised.or(loaded), is_raised: raised.is_some(), forbids_truncation: true };
    let guarded = RoundPlan { wire, context_size: Some(size), ..plan.clone() };
    // What that route cannot carry goes as it is.
    if request::write(context, &guarded).is_ok() { guarded } else { plan }
}

/// The wire on which the context window is the proxy's to set, if there is one.
fn context_wire(context: &Context) -> Option<&'static dyn BackendWire> {
    let wire = wire::backend_wire_at(context.profile.server.quirks.context_route?)?;
    let may_choose_route = match context.settings.api {
        Api::Auto => true,
        Api::Same => wire.id() == context.wire.id(),
        Api::Fixed(id) => wire.id() == id,
    };
    let is_ours_to_set = may_choose_route
        && !context.is_passthrough()
        && context.settings.max_context > 0
        && context.profile.loaded != Loaded::Unknown
        && !context.profile.is_remote
        && !context.options.sets_context;
    is_ours_to_set.then_some(wire)
}

/// A larger context window, unless it is as large as it may be.
pub fn after_overflow(round: Round, effects: &mut Effects, response: &ErrorResponse) -> Option<RoundPlan> {
    let ErrorClass::Overflow(_) = response.error.class else { return None };
    effects.observations.extend(effects.attempts.on_loaded(round.plan));
    raised(round, &effects.attempts, round.plan.context_size?)
}

/// A chat without tools that is past the largest window goes on as it would directly, less its oldest messages.
pub fn allow_truncation(round: Round, effects: &mut Effects, response: &ErrorResponse) -> Option<RoundPlan> {
    let size = round.plan.context_size.filter(|size| size.forbids_truncation)?;
    if !matches!(response.error.class, ErrorClass::Overflow(_)) || round.context.has_tools() {
        return None;
    }
    effects.notes.add(Warning::PromptTruncated);
    Some(RoundPlan {
        context_size: Some(ContextSize { forbids_truncation: false, ..size }),
        ..round.plan.clone()
    })
}

fn raised(round: Round, attempts: &Attempts, too_small: ContextSize) -> Option<RoundPlan> {
    let context = round.context;
    let limits = [context.profile.model_length, attempts.window_ceiling].into_iter().flatten();
    let cap = limits.fold(context.settings.max_context, u64::min);
    let current = context.window(Some(too_small)).unwrap_or(0);
    let estimate = context.with_request(|mut request| {
        request.messages.extend(round.plan.server_tools.messages.iter().cloned());
        request.estimated_tokens() as u64
    });
    // The estimate errs high, but not by this much, so a reload would be in vain.
    let kept = if many_tools::may_shorten(context) {
        estimate.saturating_sub(context.options.tool_bytes as u64 / 3)
    } else {
        estimate
    };
    if current >= cap || kept / 3 > cap && context.has_tools() {
        return None;
    }
    let room = context.options.max_tokens.unwrap_or(0).clamp(MIN_REPLY_ROOM, MAX_REPLY_ROOM);
    let tokens = (estimate + room).max(current + 1).next_power_of_two().min(cap);
    Some(RoundPlan {
        context_size: Some(ContextSize { tokens: Some(tokens), is_raised: true, ..too_small }),
        ..round.plan.clone()
    })
}

/// Whether the backend could not load the model with the context window that the plan asks for.
pub fn could_not_load(round: Round, attempts: &Attempts, response: &ErrorResponse) -> bool {
    let Some(ContextSize { tokens: Some(tokens), is_raised, .. }) = round.plan.context_size else {
        return false;
    };
    let error = &response.error;
    let is_untried = is_raised && attempts.loaded_window != Some(tokens);
    let is_unexplained = error.status >= 500 && matches!(error.class, ErrorClass::Other | ErrorClass::Final);
    response.is_early()
        && attempts.has_rounds_left()
        && (error.class == ErrorClass::ModelLoadFailed || is_untried && is_unexplained)
}

/// A smaller context window to try, or else the overflow that the client is to be told of.
pub fn after_load_failure(
    round: Round,
    effects: &mut Effects,
    mut response: Box<ErrorResponse>,
) -> Result<(RetryReason, RoundPlan), Box<ErrorResponse>> {
    let ceiling = round.plan.context_size.and_then(|size| size.tokens).unwrap_or(0) / 2;
    effects.notes.add(Warning::WindowNotLoaded);
    effects.recovered_from = Some(response.error.to_error());
    effects.attempts.window_ceiling = Some(ceiling);
    effects.observations.push(Observation::Ceiling(ceiling));

    if effects.attempts.last() != Some(RetryReason::LargerWindow) {
        // What an earlier turn loaded no longer fits in memory, and this prompt may not need it.
        effects.attempts.loaded_window = None;
        effects.observations.push(Observation::Window(None));
        let context_size = Some(ContextSize { tokens: None, is_raised: false, forbids_truncation: true });
        return Ok((RetryReason::WindowReset, RoundPlan { context_size, ..round.plan.clone() }));
    }
    // The prompt is known not to fit the last window that did load, but one between them may do.
    let last_raised = effects.attempts.loaded_window;
    let tokens = last_raised.or(round.context.profile.loaded.window());
    let too_small = ContextSize { tokens, is_raised: last_raised.is_some(), forbids_truncation: true };
    if let Some(plan) = raised(round, &effects.attempts, too_small) {
        return Ok((RetryReason::LargerWindow, plan));
    }
    if !round.context.has_tools() {
        effects.notes.add(Warning::PromptTruncated);
        let context_size = Some(ContextSize { forbids_truncation: false, ..too_small });
        return Ok((RetryReason::AllowTruncation, RoundPlan { context_size, ..round.plan.clone() }));
    }
    let window = round.context.window(Some(too_small));
    response.error.class = ErrorClass::Overflow(Overflow { window, ..Overflow::default() });
    Err(response)
}
