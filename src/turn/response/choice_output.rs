//! What the client has been sent of one choice, and what waits for a place in it.

use std::mem::take;

use crate::conversation::{Delta, Ids};
use crate::turn::calls::CallBuffer;

/// How much text may wait for real text to give it a block, or for a call to end.
const MAX_WAITING_TEXT: usize = 64 << 10;

#[derive(Default)]
pub struct ChoiceOutput {
    /// This round's calls, and its text as far as a copy is kept.
    pub calls: CallBuffer,
    pub sent_text: String,
    pub has_sent_calls: bool,
    waiting_text: String,
    waiting_reasoning: String,
    /// Text was the last thing sent.
    in_text: bool,
}

impl ChoiceOutput {
    /// Leaves in a delta the pieces that the client is to get, and says whether that changed it.
    pub fn number_calls(&mut self, delta: &mut Delta, ids: &mut Ids) -> bool {
        if self.calls.is_empty() {
            return false;
        }
        let mut is_edited = false;
        delta.calls.retain_mut(|piece| {
            let number = self.calls.number(piece);
            is_edited |= number != Some(piece.index);
            piece.index = number.unwrap_or_default();
            number.is_some()
        });
        let due = self.calls.take_due(ids);
        is_edited |= !due.is_empty();
        delta.calls.extend(due);
        self.has_sent_calls |= !delta.calls.is_empty();
        is_edited
    }

    /// Holds text that would be a blank block, or would cut into a call. Says whether that changed the delta.
    pub fn place_text(&mut self, delta: &mut Delta, is_over: bool, is_framed: bool) -> bool {
        let may_be_in_call = self.has_sent_calls && !is_framed;
        if may_be_in_call {
            self.place_reasoning(delta, is_over);
        }
        self.in_text &= delta.reasoning.is_empty() && delta.searches.is_empty();
        let would_cut_call = may_be_in_call && delta.calls.is_empty();
        let must_wait = !self.in_text && (would_cut_call || delta.text.trim().is_empty());
        let mut is_edited = false;
        if must_wait && self.waiting_text.len() < MAX_WAITING_TEXT {
            is_edited = !delta.text.is_empty();
            self.waiting_text.push_str(&take(&mut delta.text));
        } else if !delta.text.is_empty() {
            self.in_text = true;
            is_edited = !self.waiting_text.is_empty();
            if is_edited {
                delta.text = (take(&mut self.waiting_text) + &delta.text).into();
            }
        }
        if is_over && let Some(text) = self.take_last_text() {
            delta.text = text.into();
            is_edited = true;
        }
        self.in_text &= delta.calls.is_empty();
        is_edited
    }

    /// Reasoning would end the call that the client is getting, so it waits for the choice's end.
    fn place_reasoning(&mut self, delta: &mut Delta, is_over: bool) {
        self.waiting_reasoning.push_str(&take(&mut delta.reasoning));
        if is_over || self.waiting_reasoning.len() >= MAX_WAITING_TEXT {
            delta.reasoning = take(&mut self.waiting_reasoning).into();
        }
    }

    /// Blank text is dropped beside calls: some templates leave out a past call whose message has content.
    pub fn take_last_text(&mut self) -> Option<String> {
        let text = take(&mut self.waiting_text);
        let is_dropped = if self.has_sent_calls { text.trim().is_empty() } else { text.is_empty() };
        (!is_dropped).then_some(text)
    }
}
