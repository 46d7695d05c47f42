//! Tools, past calls and results, written as text for a backend that cannot take them.
//!
//! The same conversation always gives the same bytes, so a backend's prefix cache keeps working.

pub mod chatml;
mod history;
mod respell;
mod schema;
mod wording;

use respell::Shown;
pub use respell::{Restorer, respell, restore_arguments};
pub use schema::call_schema;
pub use wording::{ANSWER_NOW, CALL_AGAIN, CALL_NOW, Wording, correction, inline_reasoning, not_run};

use crate::json::{object, respace};
use crate::model::{Message, Part, Role, Tool};

/// What the system message is to say about tools.
pub struct Brief<'a> {
    pub tools: &'a [Tool<'a>],
    pub must_call: bool,
    pub wants_one_call: bool,
    /// The system text that the backend would use if the request had none.
    pub default_system: Option<&'a str>,
}

/// Rewrites a conversation so that it holds only text, and whatever else the client attached.
pub fn rewrite<'a>(history: Vec<Message<'a>>, brief: &Brief, wording: &Wording) -> Vec<Message<'a>> {
    let mut shown = Shown::default();
    let tools: Vec<_> = brief.tools.iter().map(|tool| shown.respell(&signature(tool)).into_owned()).collect();
    let mut history = history::as_text(history, wording, shown);
    if brief.tools.is_empty() || history.is_empty() {
        return history;
    }
    if history.first().is_none_or(|first| first.role != Role::System) {
        history.insert(0, Message::said(Role::System, brief.default_system.unwrap_or_default()));
    }
    let system = &mut history[0];
    let gap = if system.text().is_empty() { "" } else { "\n" };
    system
        .parts
        .push(Part::said(&[gap, &wording.tools(&tools, brief.must_call, brief.wants_one_call)].concat()));
    system.is_intact = false;
    history
}

fn signature(tool: &Tool) -> String {
    // Spaced as models saw it in training.
    respace(&object! { "type": "function", "function": tool.as_function("parameters") }.to_string(), " ")
}
