//! A conversation as one ChatML prompt, for a backend that only completes text.

use std::borrow::Cow;

use super::escape::Escaped;
use crate::conversation::{Message, Part, Role, Unsupported};

/// The token that ends a turn, at which the backend must stop.
pub const END: &str = "<|im_end|>";

/// Renders a conversation that [`rewrite`](super::rewrite) has made text, or names the kind of
/// content that text cannot express.
pub fn render(history: &[Message], escaped: &mut Escaped) -> Result<String, Unsupported> {
    let mut prompt = String::new();
    for message in history {
        if message.parts.iter().any(|part| matches!(part, Part::Image(_))) {
            return Err(Unsupported("image".into()));
        }
        // The tool prompt comes from the settings, and may hold example turns.
        let text = message.text();
        let text =
            if message.role == Role::System { Cow::from(&*text) } else { escaped.escape_delimiters(&text) };
        prompt.extend(["<|im_start|>", message.role.name(), "\n", &text, END, "\n"]);
    }
    match history.last().map(|last| last.role) {
        // The client has begun the reply, for the model to continue.
        Some(Role::Assistant) => prompt.truncate(prompt.len() - END.len() - 1),
        Some(_) => prompt.push_str("<|im_start|>assistant\n"),
        None => {}
    }
    Ok(prompt)
}
