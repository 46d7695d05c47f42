//! What a turn carries from one round to the next.

use super::candidates::Candidate;
use super::context::Context;
use super::ladder::Climb;
use super::record::Record;
use super::round::Round;
use super::web::Web;
use crate::conversation::Finish;

/// Bounds a turn whatever the settings and the model do.
const MAX_ROUNDS: usize = 32;

pub struct State {
    pub context: Context,
    pub round: Round,
    /// Why each round after the first was asked for.
    pub reasons: Vec<Reason>,
    pub web: Option<Web>,
    pub fallback: Option<SavedReply>,
    pub climb: Climb,
    /// The text that the client had been shown when the backend's parser failed.
    pub shown: String,
    /// The markers that this round's request shows escaped.
    pub escaped: std::sync::Arc<crate::prompt::Escaped>,
    pub record: Record,
}

/// A reason to ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    MissingRoute,
    Refused,
    /// The prompt did not fit, and the window can be raised.
    Window,
    /// A window that an earlier turn raised no longer loads.
    ModelLoadFailed,
    Parser,
    Swallowed,
    Forced,
    Retry,
    Searched,
}

/// An earlier round's answer, which the client gets if asking again brings no call.
pub struct SavedReply {
    /// Its text that the client has not seen, and the same without its unreadable calls.
    pub text: String,
    pub prose: String,
    /// Calls that their tools cannot take. The client's own error can still correct the model.
    pub calls: Vec<Candidate>,
    pub finish: Option<Finish>,
}

impl Reason {
    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::MissingRoute => "route",
            Self::Refused => "refused",
            Self::Window => "window",
            Self::ModelLoadFailed => "window_reset",
            Self::Parser => "parser",
            Self::Swallowed => "swallowed",
            Self::Forced => "forced",
            Self::Retry => "retry",
            Self::Searched => "web",
        }
    }
}

impl State {
    pub fn new(context: Context, round: Round, web: Option<Web>, record: Record) -> Self {
        let (reasons, climb, shown, escaped) = Default::default();
        Self { context, round, reasons, web, fallback: None, climb, shown, escaped, record }
    }

    pub fn has_rounds_left(&self) -> bool {
        self.reasons.len() + 1 < MAX_ROUNDS
    }

    /// Whether an answer may be followed by another. With several choices, each would need its own.
    pub fn may_ask_again(&self) -> bool {
        self.has_rounds_left() && self.context.asked.extra_choices == 0
    }

    pub fn rounds_for(&self, reason: Reason) -> usize {
        self.reasons.iter().filter(|earlier| **earlier == reason).count()
    }

    pub fn go_on(&mut self, reason: Reason, round: Round) {
        self.reasons.push(reason);
        self.record.reasons.push(reason.name());
        self.round = round;
    }
}
