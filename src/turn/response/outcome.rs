//! How a round ended. This is all that the decision knows of the backend's response.

use super::text::FinishedText;
use crate::backend::BackendError;
use crate::conversation::{Error, Finish};
use crate::extract::{Attempt, Reason};
use crate::turn::calls::{self, CallBuffer, RoundCalls};
use crate::turn::report::{Ending, Notes};
use crate::turn::round::Round;
use crate::wire::BackendWire;

pub enum RoundOutcome {
    /// The backend has ended its reply, with one entry for each choice.
    Replied(Vec<ChoiceReply>),
    Refused(Box<ErrorResponse>),
    /// The request could not be sent, or the response could not be read to its end.
    Broke(Error, Interruption),
}

#[derive(Debug, Default)]
pub struct ChoiceReply {
    pub index: usize,
    /// As the backend gave it.
    pub finish: Option<Finish>,
    /// The text that is for the client, and that it has not been sent.
    pub unsent_text: String,
    /// All of the round's text less its calls, if a later round may need it.
    pub full_text: String,
    /// There is text other than whitespace, reasoning and calls.
    pub has_text: bool,
    pub has_text_calls: bool,
    /// Some attempt at a call stayed text.
    pub has_rejections: bool,
    /// The reply ends inside a call that was being written as text.
    pub is_text_call_cut: bool,
    pub attempt: Option<Attempt>,
    pub calls: RoundCalls,
}

impl ChoiceReply {
    pub fn new(
        round: Round,
        text: FinishedText,
        natives: &CallBuffer,
        finish: Option<Finish>,
        notes: &mut Notes,
    ) -> Self {
        text.add_notes(notes);
        let FinishedText { extraction, full_text, has_text, .. } = text;
        Self {
            index: 0,
            finish,
            has_text_calls: !extraction.calls.is_empty(),
            has_rejections: !extraction.rejections.is_empty(),
            is_text_call_cut: extraction
                .rejections
                .iter()
                .any(|rejection| rejection.reason == Reason::CutOff),
            calls: calls::collect(round, natives, extraction.calls, finish, notes),
            unsent_text: extraction.text,
            attempt: extraction.attempt,
            full_text,
            has_text,
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        match self.finish {
            Some(Finish::Length) => Some(Ending::Length),
            Some(Finish::Filtered) => Some(Ending::Filtered),
            Some(Finish::Aborted) => Some(Ending::Aborted),
            _ if self.is_empty() => Some(Ending::Empty),
            None => Some(Ending::Unstated),
            Some(Finish::Stop | Finish::Calls) => None,
        }
    }

    /// Whether the model wrote neither text nor a call.
    pub fn is_empty(&self) -> bool {
        !self.has_text && !self.has_text_calls && !self.calls.has_native && self.unsent_text.trim().is_empty()
    }
}

/// A backend's error, in place of a reply or in the middle of one.
pub struct ErrorResponse {
    pub error: BackendError,
    pub wire: &'static dyn BackendWire,
    /// Which of the backend's responses it is, from 0.
    pub number: usize,
    /// Set if it came in a stream.
    pub interruption: Option<Interruption>,
}

#[derive(Default)]
pub struct Interruption {
    /// The model had written something.
    pub has_output: bool,
    /// The error event is in the form that the client reads.
    pub keeps_frames: bool,
    pub leftover: Leftover,
}

/// What was held when a round broke off. The client gets the text only if the turn ends with that error.
#[derive(Debug, Default)]
pub struct Leftover {
    /// By choice.
    pub texts: Vec<(usize, String)>,
    pub notes: Notes,
}

impl ErrorResponse {
    /// Whether the model had written nothing yet.
    pub fn is_early(&self) -> bool {
        self.interruption.as_ref().is_none_or(|interruption| !interruption.has_output)
    }

    /// Whether text or a call was held when it came.
    pub fn has_leftover(&self) -> bool {
        self.interruption.as_ref().is_some_and(|interruption| !interruption.leftover.is_empty())
    }
}

impl Leftover {
    pub fn is_empty(&self) -> bool {
        self.notes.iter().next().is_none() && self.texts.iter().all(|(_, text)| text.trim().is_empty())
    }
}
