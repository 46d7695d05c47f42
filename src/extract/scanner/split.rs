//! Parts released text into the answer and the reasoning, and leaves out the markers between them.

use std::collections::VecDeque;
use std::ops::Range;

/// The most indentation that is kept for the first line after a marker.
const MAX_INDENT: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Lane {
    #[default]
    Text,
    Reasoning,
}

#[derive(Default)]
pub struct Released {
    pub text: String,
    pub reasoning: String,
}

#[derive(Clone, Default)]
pub struct Splitter {
    /// The markers that have been scanned and not released, each with the lane of what follows it.
    markers: VecDeque<(Range<usize>, Lane)>,
    lane: Lane,
    /// Set while only blanks have come since a marker.
    gap: Option<Gap>,
    /// By lane: whether it ends in a word, to which a later message's first must not be fused.
    ends_in_word: [bool; 2],
}

/// The indentation of the present line, if a line has begun since the marker.
type Gap = Option<String>;

impl Released {
    pub fn clear(&mut self) {
        self.text.clear();
        self.reasoning.clear();
    }
}

impl Splitter {
    pub fn in_reasoning() -> Self {
        Self { lane: Lane::Reasoning, gap: Some(None), ..Self::default() }
    }

    pub fn add_marker(&mut self, span: Range<usize>, next: Lane) {
        self.markers.push_back((span, next));
    }

    /// Releases `text`, which stands at `offset` in the reply.
    pub fn pass(&mut self, mut text: &str, mut offset: usize, out: &mut Released) {
        while let Some((span, next)) = self.markers.front().cloned()
            && span.start < offset + text.len()
        {
            let [start, end] = [span.start, span.end].map(|at| at.saturating_sub(offset).min(text.len()));
            self.write(&text[..start], out);
            (text, offset) = (&text[end..], offset + end);
            (self.lane, self.gap) = (next, Some(None));
            if span.end > offset {
                return;
            }
            self.markers.pop_front();
        }
        self.write(text, out);
    }

    fn write(&mut self, mut text: &str, out: &mut Released) {
        let out = if self.lane == Lane::Text { &mut out.text } else { &mut out.reasoning };
        let ends_in_word = &mut self.ends_in_word[self.lane as usize];
        if let Some(indent) = &mut self.gap {
            let words = text.trim_ascii_start();
            for blank in text[..text.len() - words.len()].chars() {
                match indent {
                    _ if blank == '\n' => *indent = Some(String::new()),
                    Some(indent) if indent.len() < MAX_INDENT => indent.push(blank),
                    _ => {}
                }
            }
            if words.is_empty() {
                return;
            }
            out.push_str(if *ends_in_word { "\n" } else { "" });
            out.push_str(indent.as_deref().unwrap_or_default());
            (self.gap, text) = (None, words);
        }
        if let Some(last) = text.bytes().next_back() {
            *ends_in_word = !last.is_ascii_whitespace();
            out.push_str(text);
        }
    }
}
