//! A bounded copy of what was said, for the status page.

use serde::Serialize;

use crate::conversation::Delta;

/// For each of the three parts. Few replies are a tenth of this.
const MAX_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Transcript {
    pub reasoning: String,
    pub text: String,
    /// One to a line: a name, and its arguments.
    pub calls: String,
    /// Its end is left out.
    pub is_abridged: bool,
}

impl Transcript {
    /// Only the first choice is kept.
    pub fn add(&mut self, delta: &Delta) {
        if delta.choice > 0 {
            return;
        }
        self.is_abridged |= !append(&mut self.reasoning, &delta.reasoning);
        self.is_abridged |= !append(&mut self.text, &delta.text);
        for piece in &delta.calls {
            let gap = if self.calls.is_empty() { "" } else { "\n" };
            let header =
                piece.header.as_ref().map(|header| format!("{gap}{} ", header.name)).unwrap_or_default();
            self.is_abridged |=
                !(append(&mut self.calls, &header) && append(&mut self.calls, &piece.arguments));
        }
    }

    pub fn size(&self) -> usize {
        self.reasoning.len() + self.text.len() + self.calls.len()
    }
}

/// Says whether all of it fitted.
fn append(kept: &mut String, more: &str) -> bool {
    let fitting = more.floor_char_boundary(MAX_BYTES.saturating_sub(kept.len()));
    kept.push_str(&more[..fitting]);
    fitting == more.len()
}
