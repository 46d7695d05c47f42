//! What happened in a turn, for its log line, the metrics and the status page.

use serde_json::value::RawValue;

use super::transcript::Transcript;
use crate::conversation::Error;
use crate::extract::{Reason, Rejection};

/// The most tool names that are kept, and the longest.
const MAX_TOOLS: usize = 16;
const MAX_NAME: usize = 64;
/// The most of a backend's words that are kept once the turn has ended.
const MAX_WORDS: usize = 2048;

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
    /// The backend's window, where it is known.
    pub window: Option<u64>,
    pub tools_offered: usize,
    /// The tools that were called, each once.
    pub tools: Vec<String>,
    pub rounds: Vec<RoundRecord>,
    /// With `log.content`: what the client got, and what `parse` needs of the request.
    pub delivered: Option<Transcript>,
    pub request: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default)]
pub struct RoundRecord {
    /// Why it was asked for, unless it is the first.
    pub reason: Option<&'static str>,
    pub wire: &'static str,
    pub mode: &'static str,
    pub changes: Tally,
    pub left_out: Vec<String>,
    pub status: Option<u16>,
    /// Set if the backend answered with an error.
    pub refusal: Option<String>,
    /// The turn's counts when the round began.
    pub before: Counts,
    /// With `log.content`: what the model wrote.
    pub written: Option<Box<Transcript>>,
    /// A token limit ended it.
    pub is_cut: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub calls: Tally,
    pub repairs: Tally,
    pub failed_checks: Tally,
    pub rejections: Tally,
    pub dropped: Tally,
    pub warnings: Tally,
}

/// What a turn in progress is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Waiting,
    Reasoning,
    Writing,
    Holding,
    AskingAgain,
    Searching,
}

impl Activity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Reasoning => "reasoning",
            Self::Writing => "writing",
            Self::Holding => "holding",
            Self::AskingAgain => "asking_again",
            Self::Searching => "searching",
        }
    }
}

impl Record {
    pub fn count_call(&mut self, format: &'static str, tool: &str) {
        self.calls.add(format, 1);
        let tool = &tool[..tool.floor_char_boundary(MAX_NAME)];
        if self.tools.len() < MAX_TOOLS && !self.tools.iter().any(|known| known == tool) {
            self.tools.push(tool.into());
        }
    }

    pub fn counts(&self) -> Counts {
        self.counts_between(&Counts::default(), None)
    }

    pub fn counts_of_round(&self, position: usize) -> Counts {
        self.counts_between(
            &self.rounds[position].before,
            self.rounds.get(position + 1).map(|next| &next.before),
        )
    }

    /// What was counted after `start`, up to `end` or else to now.
    fn counts_between(&self, start: &Counts, end: Option<&Counts>) -> Counts {
        Counts {
            calls: end.map_or(&self.calls, |end| &end.calls).less(&start.calls),
            repairs: end.map_or(&self.repairs, |end| &end.repairs).less(&start.repairs),
            failed_checks: end
                .map_or(&self.failed_checks, |end| &end.failed_checks)
                .less(&start.failed_checks),
            rejections: end.map_or(&self.rejections, |end| &end.rejections).less(&start.rejections),
            dropped: end.map_or(&self.dropped, |end| &end.dropped).less(&start.dropped),
            warnings: end.map_or(&self.warnings, |end| &end.warnings).less(&start.warnings),
        }
    }

    /// Whether something was lost, or the turn failed.
    pub fn needs_attention(&self) -> bool {
        let is_routine =
            |reason: &str| [Reason::Draft, Reason::Quoted].iter().any(|routine| routine.name() == reason);
        let is_lost = |reason: &str| !["duplicate", "replaced", "invented_result"].contains(&reason);
        matches!(self.outcome, Outcome::Unreadable | Outcome::BackendError(_) | Outcome::Failed(_))
            || self.lacks_required_call
            || self.dropped.0.iter().any(|(reason, _)| is_lost(reason))
            || self.rejections.0.iter().any(|(reason, _)| !is_routine(reason))
            || self.unreadable_frames > 0
            || !self.warnings.0.is_empty()
    }

    /// Whether the model showed or tried a call and the client got none, which is no fault, but may surprise a user.
    pub fn has_unmade_call(&self) -> bool {
        let is_quoted = self.rejections.0.iter().any(|(reason, _)| *reason == Reason::Quoted.name());
        !self.has_client_calls && (is_quoted || !self.failed_checks.0.is_empty())
    }

    fn words(&mut self) -> impl Iterator<Item = &mut String> {
        let error =
            if let Outcome::Failed(error) = &mut self.outcome { Some(&mut error.message) } else { None };
        let own = [&mut self.refusal, &mut self.round_error, &mut self.invalid_call];
        own.into_iter().chain(self.rounds.iter_mut().map(|round| &mut round.refusal)).flatten().chain(error)
    }

    /// Shortens what a backend can make as long as it likes.
    pub fn abridge(&mut self) {
        for words in self.words() {
            words.truncate(words.floor_char_boundary(MAX_WORDS));
            words.shrink_to_fit();
        }
    }

    /// About how many bytes it holds, once it is abridged.
    pub fn size(&self) -> usize {
        let round = |round: &RoundRecord| {
            let words = round.left_out.iter().chain(&round.refusal).map(String::len).sum::<usize>();
            2 * size_of::<RoundRecord>() + words + round.written.as_ref().map_or(0, |written| written.size())
        };
        let content = self.delivered.as_ref().map_or(0, Transcript::size)
            + self.request.as_ref().map_or(0, |request| request.get().len());
        self.rounds.iter().map(round).sum::<usize>() + content + MAX_WORDS
    }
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

    fn less(&self, earlier: &Self) -> Self {
        let before = |name| earlier.0.iter().find(|(known, _)| *known == name).map_or(0, |(_, count)| *count);
        let counts = self.0.iter().map(|&(name, count)| (name, count.saturating_sub(before(name))));
        Self(counts.filter(|(_, count)| *count > 0).collect())
    }

    /// As `hermes:2,native:1`, or `None` if nothing was counted.
    pub fn summary(&self) -> Option<String> {
        let counts: Vec<_> = self.0.iter().map(|(name, count)| format!("{name}:{count}")).collect();
        (!counts.is_empty()).then(|| counts.join(","))
    }
}
