//! A conversation as one ChatML prompt, for a backend that only completes text.

use super::defuse::defuse_tokens;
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
        if message.role != Role::Other {
            prompt.extend([
                "<|im_start|>",
                message.role.name(),
                "\n",
                &defuse_tokens(&message.text()),
                END,
                "\n",
            ]);
        }
    }
    Ok(prompt + "<|im_start|>assistant\n")
}
