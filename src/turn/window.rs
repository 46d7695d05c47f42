//! Keeps Ollama from cutting a prompt without a word.
//!
//! Only its own route can forbid the cut or set the window. A larger window costs memory and a reload, so
//! it is raised only after a real overflow, and then kept for every request.

use super::context::Context;
use super::policy::Api;
use super::round::Round;
use super::state::State;
use crate::backend::Loaded;
use crate::json::{Json, Object};
use crate::wire::{self, BackendWire, Ollama};

/// The tokens that are kept free for a reply: at least, and at most.
const REPLY_ROOM: (u64, u64) = (1024, 4096);

/// What a request says about the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The size that the proxy has raised it to.
    pub tokens: Option<u64>,
    /// A prompt that does not fit is to be an error.
    pub forbids_cut: bool,
}

/// What the turn's first request must say, if anything.
pub fn plan(context: &Context) -> Option<Window> {
    let is_own_route = context.wire.name() == Ollama.name();
    let may_choose_route = match context.policy.api {
        Api::Auto | Api::Ollama => true,
        Api::Same => is_own_route,
        Api::ChatOnly | Api::Completions | Api::Generate => false,
    };
    let is_ours_to_set = context.may_adapt()
        && may_choose_route
        && context.policy.max_context > 0
        && context.profile.loaded != Loaded::Unknown
        && !context.profile.is_remote
        && !(is_own_route && wire::sets_window(Json::new(&context.body)));
    if !is_ours_to_set {
        return None;
    }
    let loaded = context.profile.loaded.window();
    let tokens = context.cached.window.filter(|raised| Some(*raised) >= loaded);
    // The proxy's own searches can add any amount.
    let most = context.body.len() as u64 / 3 + REPLY_ROOM.0;
    let may_not_fit = context.policy.web.is_some() || tokens.or(loaded).is_none_or(|window| most > window);
    let forbids_cut = context.asked.involves_tools && may_not_fit;
    (tokens.is_some() || forbids_cut).then_some(Window { tokens, forbids_cut })
}

/// The size that the backend has just found too small.
pub fn current(state: &State) -> Option<u64> {
    let (context, raised) = (&state.context, state.round.window.and_then(|window| window.tokens));
    raised.or(context.asked.context_tokens).or(context.profile.loaded.window()).or(context.profile.window)
}

/// The round that is to follow an overflow, unless the window is as large as it may be.
pub fn raise(state: &State) -> Option<Round> {
    let (context, window) = (&state.context, state.round.window?);
    let limits = [context.profile.model_length, context.cached.ceiling].into_iter().flatten();
    let cap = limits.fold(context.policy.max_context, u64::min);
    let fields = Object::of(Json::new(&context.body));
    let mut request = context.wire.read_request(&fields);
    request.messages.extend(state.round.searched.iter().cloned());
    let (estimate, current) = (request.estimated_tokens() as u64, current(state).unwrap_or(0));
    // The estimate errs high, but not by this much, so a reload would be in vain.
    if current >= cap || estimate / 3 > cap {
        return None;
    }
    let room = context.asked.max_tokens.unwrap_or(0).clamp(REPLY_ROOM.0, REPLY_ROOM.1);
    let tokens = (estimate + room).max(current + 1).next_power_of_two().min(cap);
    Some(Round { window: Some(Window { tokens: Some(tokens), ..window }), ..state.round.clone() })
}
