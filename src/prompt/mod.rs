//! Tools, past calls and results, written as text for a backend that cannot take them.
//!
//! The same conversation always gives the same bytes, so a backend's prefix cache keeps working.

pub mod chatml;
mod escape;
mod history;
mod schema;
mod tools;
mod wording;

pub use escape::{Escaped, Unescaper, escape};
pub use schema::call_schema;
pub use wording::{
    ANSWER_NOW, CALL_NOW, EMPTY_REPLY, IN_OPEN_QUOTATION, PARSER_FAILED, Wording, correction, find_tools,
    inline_reasoning, not_run, tool_loaded, tools_found,
};

use crate::conversation::{Message, Part, Role, Text, Tool};

/// What the system message is to say about tools.
pub struct PromptOptions<'a> {
    pub tools: &'a [Tool<'a>],
    pub must_call: bool,
    pub wants_one_call: bool,
    /// The system text that the backend would use if the request had none.
    pub default_system: Option<&'a str>,
}

/// Rewrites a conversation so that it holds only text, and whatever else the client attached.
pub fn rewrite<'a>(
    history: Vec<Message<'a>>,
    options: &PromptOptions,
    wording: &Wording,
) -> (Vec<Message<'a>>, Escaped) {
    let tools = tools::prompt(options, wording);
    let mut escaped = tools.escaped.clone();
    let mut history = history::as_text(history, wording, &mut escaped);
    if options.tools.is_empty() || history.is_empty() {
        return (history, escaped);
    }
    if history.first().is_none_or(|first| first.role != Role::System) {
        history.insert(0, Message::from_text(Role::System, options.default_system.unwrap_or_default()));
    }
    let system = &mut history[0];
    let has_text = system.parts.iter().any(|part| matches!(part, Part::Text(text) if !text.is_empty()));
    let mut text = Text::new(if has_text { "\n" } else { "" });
    text.append(&tools.text);
    system.parts.push(Part::Text(text));
    system.is_intact = false;
    (history, escaped)
}
