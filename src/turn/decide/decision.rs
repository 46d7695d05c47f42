//! A decision, as a value. The turn alone applies it.

use super::attempts::Attempts;
use crate::backend::Observation;
use crate::conversation::{Error, Finish};
use crate::turn::calls::CheckedCall;
use crate::turn::io::PassedError;
use crate::turn::plan::RoundPlan;
use crate::turn::report::{Notes, RetryReason};
use crate::turn::response::{ErrorResponse, Leftover};

pub struct Decision {
    pub next: Next,
    pub effects: Effects,
}

pub enum Next {
    /// End the reply, with one entry for each choice.
    Deliver(Vec<Delivery>),
    Retry(RetryReason, Box<RoundPlan>),
    RunTools(ToolRun),
    /// Find out more about the backend, and then decide on this error again.
    Probe(Box<ErrorResponse>),
    /// End the reply with an error, after the text that was still held.
    Fail(ClientError, Leftover),
}

/// What the client gets beside all that it has been sent.
#[derive(Debug, Default)]
pub struct Delivery {
    pub index: usize,
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<CheckedCall>,
    pub finish: Option<Finish>,
}

pub struct ToolRun {
    pub calls: Vec<CheckedCall>,
    /// What the model is reminded that it wrote.
    pub full_text: String,
}

#[derive(Debug)]
pub enum ClientError {
    /// The backend's own response, with its headers. `error` is the same for the log.
    Passed { response: PassedError, error: Error },
    /// An error of the proxy's. `event` is the backend's own, if the client can read that.
    Own { error: Error, event: Option<String> },
    /// An error that the client must get as an event, even if its stream has not begun.
    InStream(Error),
}

/// What a decision changes, beside what happens next.
pub struct Effects {
    pub attempts: Attempts,
    pub notes: Notes,
    /// The rest of this round's text, which the client gets before another round begins.
    pub text: String,
    /// What other turns should know of the backend.
    pub observations: Vec<Observation>,
    /// The backend's error that the turn is recovering from.
    pub recovered_from: Option<Error>,
    /// The error of a retry, in whose place the first round is delivered.
    pub round_error: Option<Error>,
    /// The route that the backend lacks, if nothing can serve in its place.
    pub missing_route: Option<&'static str>,
}

impl Effects {
    pub fn new(attempts: Attempts) -> Self {
        Self {
            attempts,
            notes: Notes::default(),
            text: String::new(),
            observations: Vec::new(),
            recovered_from: None,
            round_error: None,
            missing_route: None,
        }
    }
}

impl Next {
    pub fn retry(reason: RetryReason, plan: RoundPlan) -> Self {
        Self::Retry(reason, Box::new(plan))
    }
}
