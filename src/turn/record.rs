//! What happened in a turn, for its log line and the metrics.

use crate::extract::Rejection;
use crate::model::Error;

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub wire: &'static str,
    /// The wire that the backend was last asked in, if that is another.
    pub backend_wire: Option<&'static str>,
    /// The model that the backend was asked for.
    pub model: String,
    /// How the last round's tools were sent: `native`, `prompt` or `raw`.
    pub mode: &'static str,
    pub outcome: Outcome,
    /// Why each round after the first was asked for.
    pub reasons: Vec<&'static str>,
    /// The backend's words for the error that the turn went round.
    pub refusal: Option<String>,
    /// What a user should know of, whether or not the turn failed.
    pub warnings: Tally,
    /// What was changed in the last request.
    pub changes: Tally,
    /// The names of the fields that the backend's wire had no place for.
    pub left_out: Vec<String>,
    /// By format. Those that the backend parsed count as `native`.
    pub calls: Tally,
    pub repairs: Tally,
    /// By the schema's keyword, in every round.
    pub failed_checks: Tally,
    /// The first call that the client got though its tool cannot take it, and why it cannot.
    pub invalid_call: Option<String>,
    /// The tool that the model keeps calling to no effect.
    pub repeated_call: Option<String>,
    /// Attempts that stayed text, by reason, and the first of them.
    pub rejections: Tally,
    pub first_rejection: Option<Rejection>,
    /// What the model wrote and the client did not get, by reason.
    pub dropped: Tally,
    /// Reasoning was moved from the text to its own field.
    pub has_split_reasoning: bool,
    /// The client was given a call to run.
    pub has_client_calls: bool,
    /// The request required a call, and the model would make none.
    pub lacks_required_call: bool,
    /// Why a later round failed, where the client got an earlier round's text instead.
    pub round_error: Option<String>,
    /// The route that the backend lacks, if nothing could serve in its place.
    pub missing_route: Option<&'static str>,
    pub unreadable_frames: usize,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// The reply had not ended when the client went away.
    #[default]
    Cancelled,
    Text,
    Calls,
    /// The reply was not in the wire's form, and passed as it came.
    Unreadable,
    /// The backend's error, with this status, passed as it came.
    BackendError(u16),
    /// The client was told this.
    Failed(Error),
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Text => "text",
            Self::Calls => "calls",
            Self::Unreadable => "unreadable",
            Self::BackendError(_) => "backend_error",
            Self::Failed(_) => "failed",
        }
    }
}

/// Counts under a few fixed names.
#[derive(Clone, Debug, Default)]
pub struct Tally(pub Vec<(&'static str, usize)>);

impl Tally {
    pub fn add(&mut self, name: &'static str, count: usize) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, sum)) => *sum += count,
            None if count > 0 => self.0.push((name, count)),
            None => {}
        }
    }

    /// As `hermes:2,native:1`, or `None` if nothing was counted.
    pub fn summary(&self) -> Option<String> {
        let counts: Vec<_> = self.0.iter().map(|(name, count)| format!("{name}:{count}")).collect();
        (!counts.is_empty()).then(|| counts.join(","))
    }
}
