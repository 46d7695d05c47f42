//! What the extractor reports.

use super::syntax::reason::{Reason, Repair};
use super::tools::Validity;

/// The end of a reply: the text that was still held, and what became of each attempt at a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extraction {
    /// Text to show after all that [`Extractor::push`](super::Extractor::push) returned.
    pub text: String,
    /// Reasoning to show after all that [`Extractor::reasoning`](super::Extractor::reasoning) returned.
    pub reasoning: String,
    /// The calls to make, in order.
    pub calls: Vec<Call>,
    /// Attempts that stayed text, in order; the first 1,024 at most.
    pub rejections: Vec<Rejection>,
    /// How many bytes were dropped because the model went on to invent a tool's result.
    pub invented_bytes: usize,
    /// How many calls were dropped because they lacked an opener and only repeated the call before.
    pub echoes: usize,
    /// All of its text is reasoning.
    pub(crate) is_all_reasoning: bool,
    /// Reasoning was closed that the reply had not opened, so the prompt must have.
    pub(crate) has_orphan_closer: bool,
    /// What the model may be asked about, if the turn allows a retry.
    pub(crate) attempt: Option<Attempt>,
}

/// A call that the model seems to have meant, and that could not be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Attempt {
    /// `prose` is the extraction's text without such calls, for when a retry brings them whole.
    Unreadable { reason: Reason, prose: String },
    /// It ends the reply, inside a quotation that never closes.
    InOpenQuotation,
}

/// A tool call that the model finished and did not merely quote.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The tool's declared name, or else the name as written.
    pub name: String,
    /// A JSON object. Numbers have the digits that the model wrote.
    pub arguments: String,
    /// The model's own id, in the formats whose models need to see it again.
    pub id: Option<String>,
    /// The format's name, such as `hermes`.
    pub format: &'static str,
    /// What had to be repaired.
    pub repairs: Vec<Repair>,
    pub(crate) validity: Validity,
}

/// An attempt at a call that stayed text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// Why no call was made.
    pub reason: Reason,
    /// The format that it was read as.
    pub format: &'static str,
    /// The byte offset in the reply at which the attempt starts.
    pub offset: usize,
}
