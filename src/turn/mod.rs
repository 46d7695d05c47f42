//! One client request and its reply: plan a round, write its request, read its reply, and decide.
//!
//! A [`Turn`] is a synchronous state machine. Its driver gives it an [`Input`], does the [`Action`] that
//! it answers with, and gives it the result. It reads no clock and no global generator, so a whole turn
//! can be tested as a transcript.

mod calls;
mod client_forms;
mod client_request;
mod context;
mod decide;
mod declarations;
mod io;
mod machine;
mod output;
mod plan;
mod read_text;
mod report;
mod request;
mod response;
mod round;
mod saved;
mod server_tools;
mod settings;
mod tool_selection;

pub use client_request::ClientRequest;
pub use io::{Action, Activity, Conclusion, Input, PassedError, ResponseHead, Seed, Wait};
pub use machine::Turn;
pub use output::read_output;
pub use read_text::read_text;
pub use report::{
    Advice, CallReport, Ending, Note, NoteKind, Outcome, Report, RetryReason, RoundReport, Truncation,
};
pub use saved::{Replay, SavedTurn};
pub use server_tools::{Job, JobResult, Task};
pub use settings::{Api, Mode, Retries, Settings, ToolBudget, ToolSettings, WebSettings, WithoutTools};

#[cfg(test)]
mod tests;
