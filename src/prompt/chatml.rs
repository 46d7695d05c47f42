//! A conversation as one ChatML prompt, for a backend that only completes text.

use super::respell::respell_delimiters;
use crate::wire::{Message, Part, Role};

/// The token that ends a turn, at which the backend must stop.
pub const END: &str = "<|im_end|>";

/// Renders a conversation that [`rewrite`](super::rewrite) has made text, or names the kind of
/// content that text cannot express.
pub fn render(history: &[Message]) -> Result<String, String> {
    let mut prompt = String::new();
    for message in history {
        if let Some(Part::Other(block)) = message.parts.iter().find(|part| matches!(part, Part::Other(_))) {
            let kind = block.get("type");
            return Err(if kind.is_null() { "image".into() } else { kind.text().into() });
        }
        // The tool prompt comes from the settings, and may hold example turns.
        let text = |part: &Part| match part {
            Part::Text(ours) if message.role == Role::System => Some(ours.clone()),
            other => other.text().map(|text| respell_delimiters(&text).into()),
        };
        let texts: Vec<_> = message.parts.iter().filter_map(text).filter(|text| !text.is_empty()).collect();
        if message.role != Role::Other {
            prompt.extend(["<|im_start|>", message.role.name(), "\n", &texts.join("\n"), END, "\n"]);
        }
    }
    match history.last().map(|last| last.role) {
        // The client has begun the reply, for the model to continue.
        Some(Role::Assistant) => prompt.truncate(prompt.len() - END.len() - 1),
        Some(_) => prompt.push_str("<|im_start|>assistant\n"),
        None => {}
    }
    Ok(prompt)
}
