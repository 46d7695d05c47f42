//! The events since a held call began, so that the call can go out in its own frames.
//!
//! They are only a saving. When they are in the way they go out without their calls, which then follow whole.

use crate::conversation::{Delta, Event};
use crate::turn::calls::CallBuffer;

#[derive(Default)]
pub struct FrameQueue {
    events: Vec<Event<'static>>,
    bytes: usize,
    /// Some held piece is not in it.
    is_broken: bool,
}

impl FrameQueue {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the held calls can go out in these frames.
    pub fn has_every_piece(&self) -> bool {
        !self.is_broken
    }

    /// Text never waits behind a call, and nor does the rest of a call that the client has begun to get.
    pub fn can_take(&self, event: &Event, calls: &CallBuffer, limit: usize) -> bool {
        let can_wait = |delta: &Delta| {
            delta.choice == 0
                && delta.text.trim().is_empty()
                && delta.reasoning.is_empty()
                && delta.calls.iter().all(|piece| calls.is_held(piece))
        };
        let has_room = !self.is_broken && self.bytes < limit;
        has_room && event.frame.is_some() && !event.is_last && event.deltas.iter().all(can_wait)
    }

    pub fn push(&mut self, event: Event) {
        self.bytes += event.frame.as_ref().map_or(0, |frame| frame.bytes.len());
        self.events.push(event.into_owned());
    }

    pub fn take(&mut self) -> Vec<Event<'static>> {
        self.bytes = 0;
        std::mem::take(&mut self.events)
    }

    pub fn mark_broken(&mut self) {
        self.is_broken = true;
    }
}
