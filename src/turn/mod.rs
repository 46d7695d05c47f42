//! One client reply: plan a round, judge its calls, and finish or ask again.
//!
//! A [`Turn`] is a synchronous state machine. Its driver gives it an [`Input`], does the [`Action`] that
//! it answers with, and gives it the result. It reads no clock and no global generator, so a whole turn
//! can be tested as a transcript.

mod again;
mod answer;
mod candidates;
mod choice;
mod context;
mod forms;
mod hold;
mod inspect;
mod judge;
mod ladder;
mod loops;
mod machine;
mod natives;
mod outbox;
mod past_reasoning;
mod plain;
mod policy;
mod record;
mod recover;
mod request;
mod round;
mod state;
mod transcript;
mod web;
mod window;

pub use context::Seed;
pub use machine::{Action, Conclusion, Head, Input, Turn};
pub use policy::{Api, Mode, Retries, Settings, ToolSettings, WebSettings, WithoutTools};
pub use record::{Outcome, Record, RoundRecord, Tally};
pub use web::{Found, Task};

#[cfg(test)]
mod tests;
