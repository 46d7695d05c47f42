//! What a turn has tried so far. Only decisions depend on it.

use crate::backend::{Cached, Fallbacks, Observation};
use crate::conversation::Finish;
use crate::turn::calls::CheckedCall;
use crate::turn::context::Context;
use crate::turn::plan::RoundPlan;
use crate::turn::report::RetryReason;
use crate::turn::response::ErrorResponse;

/// Bounds a turn whatever the settings and the model do.
const MAX_ROUNDS: usize = 32;

#[derive(Default)]
pub struct Attempts {
    /// Why each round after the first was asked for.
    retries: Vec<RetryReason>,
    /// The law of no worse than direct: what the client gets if a correction brings no valid call.
    pub standing: Option<Standing>,
    /// The error that the client gets if no other form of the request is taken either.
    pub first_error: Option<Box<ErrorResponse>>,
    pub fallbacks: FallbacksTried,
    /// The raised context window that the model was last loaded with, and the largest that is worth trying.
    pub loaded_window: Option<u64>,
    pub window_ceiling: Option<u64>,
    pub has_probed_window: bool,
}

/// How the round before the first correction ended.
pub enum Standing {
    Reply(SavedReply),
    /// It had nothing in it, so any reply is better, and only an error is worse.
    Empty(Option<Finish>),
    /// `prose` is the text that was held when it came, less any attempt at a call.
    Error {
        response: Box<ErrorResponse>,
        prose: String,
    },
}

#[derive(Default)]
pub struct SavedReply {
    /// Its text that the client has not been sent, and the same without its unreadable calls.
    pub text: String,
    pub prose: String,
    /// Calls that their tools cannot take. The client's own error can still correct the model.
    pub calls: Vec<CheckedCall>,
    /// How many calls it had, those that cannot be delivered included.
    pub call_count: usize,
    pub finish: Option<Finish>,
}

#[derive(Default)]
pub struct FallbacksTried {
    pub guesses: usize,
    /// Some error has spoken of images.
    pub suspects_images: bool,
    /// Those that a known error named.
    pub named: Fallbacks,
    /// The latest step, if it was a guess that may be remembered.
    pub guessed: Fallbacks,
}

impl FallbacksTried {
    /// The law of neighbours: other requests are changed only by what was shown to be needed.
    pub fn observation(&self) -> Observation {
        Observation::Served { named: self.named, guessed: self.guessed }
    }
}

impl Attempts {
    pub fn new(cached: &Cached) -> Self {
        Self { loaded_window: cached.window, window_ceiling: cached.ceiling, ..Self::default() }
    }

    pub fn add(&mut self, reason: RetryReason) {
        self.retries.push(reason);
    }

    pub fn last(&self) -> Option<RetryReason> {
        self.retries.last().copied()
    }

    pub fn count(&self, reason: RetryReason) -> usize {
        self.retries.iter().filter(|earlier| **earlier == reason).count()
    }

    pub fn has_rounds_left(&self) -> bool {
        self.retries.len() + 1 < MAX_ROUNDS
    }

    /// Whether a reply may be followed by another. With several choices, each would need its own.
    pub fn may_retry_reply(&self, context: &Context) -> bool {
        self.has_rounds_left() && context.options.extra_choices == 0
    }

    /// What it shows that the backend has taken this request.
    pub fn on_accepted(&mut self, context: &Context, plan: &RoundPlan) -> Vec<Observation> {
        let route = match context.wire.backend_side() {
            Some(own) if !plan.is_translated(context) => Some(Observation::RouteServed(own.path())),
            Some(own) if self.count(RetryReason::MissingRoute) > 0 => {
                Some(Observation::RouteMissing(own.path()))
            }
            _ => None,
        };
        route.into_iter().chain(self.on_loaded(plan)).collect()
    }

    /// The backend has loaded the model with the context window that this plan asks for.
    pub fn on_loaded(&mut self, plan: &RoundPlan) -> Option<Observation> {
        let tokens = plan.context_size.filter(|size| size.is_raised)?.tokens?;
        (self.loaded_window.replace(tokens) != Some(tokens)).then_some(Observation::Window(Some(tokens)))
    }
}
