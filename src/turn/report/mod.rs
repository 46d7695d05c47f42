//! What happened in a turn, for its log line, the metrics and the status page.
//!
//! A turn only writes its report. Nothing reads it until the turn is over.

mod note;
mod transcript;

pub use note::{
    Advice, Change, Dropped, Ending, NATIVE, Note, NoteKind, Notes, RetryReason, UNDECLARED, Warning,
};
pub use transcript::Transcript;

use super::settings::Mode;
use crate::conversation::Error;
use crate::extract::{Reason, Rejection, Repair};
use crate::text::truncate;

/// The most tool names that are kept, and the longest.
const MAX_TOOLS: usize = 16;
const MAX_NAME: usize = 64;
/// The most of an error message that is kept once the turn has ended.
const MAX_MESSAGE: usize = 2048;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub wire: &'static str,
    /// The wire that the backend was last asked in, if that is another.
    pub backend_wire: Option<&'static str>,
    /// The model that the backend was asked for.
    pub model: String,
    /// How the last round's tools were sent: `native`, `prompt` or `raw`.
    pub mode: &'static str,
    pub outcome: Outcome,
    pub rounds: Vec<RoundReport>,
    /// The backend's error that the turn recovered from, or passed on.
    pub backend_error: Option<String>,
    /// The first call that the client got though its tool cannot take it, and why it cannot.
    pub invalid_call: Option<String>,
    /// The tool that the model keeps calling to no effect.
    pub repeated_call: Option<String>,
    /// The first attempt at a call that stayed text.
    pub first_rejection: Option<Rejection>,
    /// Reasoning was moved from the text to its own field.
    pub has_split_reasoning: bool,
    /// The request required a call, and the model would make none.
    pub lacks_required_call: bool,
    /// Why a later round failed, where the client got an earlier round's reply instead.
    pub round_error: Option<String>,
    /// The route that the backend lacks, if nothing could serve in its place.
    pub missing_route: Option<&'static str>,
    pub unreadable_frames: usize,
    /// The size of the results that the model invented.
    pub invented_bytes: usize,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// The backend gave no token counts, so those are the proxy's estimates.
    pub has_estimated_tokens: bool,
    /// The backend's context window, where it is known.
    pub window: Option<u64>,
    pub truncation: Truncation,
    pub tools_offered: usize,
    /// The tools that were called, each once.
    pub tools: Vec<String>,
    /// `tools.mode` for this model.
    pub mode_setting: Mode,
    /// With `log.content`: what the client got, and how each of its calls was read.
    pub delivered: Option<Transcript>,
    pub calls: Vec<CallReport>,
}

#[derive(Clone, Debug)]
pub struct CallReport {
    pub format: &'static str,
    pub repairs: Vec<Repair>,
    /// Why its tool cannot take it.
    pub faults: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct RoundReport {
    /// Why it was asked for, unless it is the first.
    pub reason: Option<RetryReason>,
    pub wire: &'static str,
    pub mode: &'static str,
    pub notes: Notes,
    /// The names of the fields that the request had no place for.
    pub left_out: Vec<String>,
    /// The names of those that `set` or `remove` changed.
    pub overridden: Vec<String>,
    pub status: Option<u16>,
    /// Set if the backend answered with an error.
    pub error: Option<String>,
    /// With `log.content`: what the model wrote.
    pub raw_output: Option<Box<Transcript>>,
    /// With `log.content`: where in that each attempt stands that stayed text.
    pub rejections: Vec<Rejection>,
}

/// Whether the backend may have truncated the prompt without an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Truncation {
    #[default]
    Impossible,
    /// `may_probe` says that the backend may be asked for its context window, to find out.
    Possible { may_probe: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// The turn has not ended. If it is dropped now, the client has gone away.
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

/// Writing, while the turn runs.
impl Report {
    /// The latest round.
    pub(super) fn round(&mut self) -> &mut RoundReport {
        if self.rounds.is_empty() {
            self.rounds.push(RoundReport::default());
        }
        let last = self.rounds.len() - 1;
        &mut self.rounds[last]
    }

    pub(super) fn note(&mut self, note: impl Into<Note>) {
        self.round().notes.add(note);
    }

    pub(super) fn add_notes(&mut self, notes: &Notes) {
        for (note, count) in notes.iter() {
            self.round().notes.add_times(note, count);
        }
    }

    pub(super) fn add_call(&mut self, format: &'static str, tool: &str) {
        self.note(Note::Call(format));
        let tool = truncate(tool, MAX_NAME);
        if self.tools.len() < MAX_TOOLS && !self.tools.iter().any(|known| known == tool) {
            self.tools.push(tool.into());
        }
    }

    /// Shortens what a backend can make as long as it likes.
    pub(super) fn abridge(&mut self) {
        let own = [&mut self.backend_error, &mut self.round_error, &mut self.invalid_call];
        for message in own.into_iter().chain(self.rounds.iter_mut().map(|round| &mut round.error)).flatten() {
            *message = truncate(message, MAX_MESSAGE).into();
        }
    }
}

/// Reading, once it is over.
impl Report {
    /// The notes of every round, but only the last request's changes.
    pub fn notes(&self) -> Notes {
        let mut all = Notes::default();
        for (position, round) in self.rounds.iter().enumerate() {
            let is_last = position + 1 == self.rounds.len();
            all.extend(round.reason.map(|reason| (reason.into(), 1)).into_iter());
            all.extend(round.notes.iter().filter(|(note, _)| is_last || note.kind() != NoteKind::Change));
        }
        all
    }

    /// What the last request had no place for.
    pub fn left_out(&self) -> &[String] {
        self.rounds.last().map_or(&[], |round| &round.left_out)
    }

    /// The notes that still hold. A call that arrives cures what was wrong with the rounds that it replaced.
    pub fn standing_notes(&self) -> impl Iterator<Item = Note> {
        self.rounds.iter().enumerate().flat_map(|(position, round)| {
            let next = self.rounds.get(position + 1).and_then(|next| next.reason);
            let is_cured = self.outcome == Outcome::Calls && next.is_some_and(RetryReason::replaces_round);
            let notes = round.notes.iter().map(|(note, _)| note);
            notes.filter(move |note| {
                !is_cured || matches!(note, Note::Warning(warning) if *warning != Warning::CallMissing)
            })
        })
    }

    fn has_note(&self, test: impl Fn(Note) -> bool) -> bool {
        self.standing_notes().any(test)
    }

    /// How the reply that the client got has ended, if that is worth a word.
    pub fn ending(&self) -> Option<Ending> {
        let mut endings = self
            .standing_notes()
            .filter_map(|note| if let Note::Ending(ending) = note { Some(ending) } else { None });
        let has_later_words = self
            .rounds
            .last()
            .is_some_and(|last| last.error.is_none() && last.notes.summary(NoteKind::Ending).is_none());
        endings.find(|ending| *ending != Ending::Empty || !has_later_words)
    }

    /// Whether something was lost, or the turn failed.
    pub fn needs_attention(&self) -> bool {
        matches!(self.outcome, Outcome::Unreadable | Outcome::BackendError(_) | Outcome::Failed(_))
            || self.lacks_required_call
            || self.unreadable_frames > 0
            || self.has_note(Note::needs_attention)
    }

    /// Whether the model showed or tried a call and the client got none, which is no fault, but may surprise a user.
    pub fn has_unmade_call(&self) -> bool {
        self.outcome != Outcome::Calls
            && self.has_note(|note| matches!(note, Note::Rejection(Reason::Quoted) | Note::FailedCheck(_)))
    }

    /// Whether any attempt at a call stayed text or was dropped.
    pub fn has_lost_attempt(&self) -> bool {
        self.has_note(|note| matches!(note, Note::Rejection(_) | Note::Dropped(_)))
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        let round = |round: &RoundReport| {
            let texts = round.left_out.iter().chain(&round.error).map(String::len).sum::<usize>();
            2 * size_of::<RoundReport>() + texts + round.raw_output.as_ref().map_or(0, |output| output.size())
        };
        let content = self.delivered.as_ref().map_or(0, Transcript::size)
            + self.calls.iter().flat_map(|call| &call.faults).map(String::len).sum::<usize>();
        self.rounds.iter().map(round).sum::<usize>() + content + MAX_MESSAGE
    }
}
