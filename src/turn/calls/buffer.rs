//! One choice's calls in one round, put together from their pieces, and how far each has got.

use std::collections::HashSet;

use crate::conversation::{Call, CallDelta, Ids, ToolKind};
use crate::json::Unfinished;

/// More calls than any client would run at once.
const MAX_CALLS: usize = 1024;
/// A call that is longer than this streams on, so that a file shows as it is written.
pub const LONG_CALL: usize = 2 << 10;

#[derive(Default)]
pub struct CallBuffer {
    calls: Vec<NativeCall>,
    bytes: usize,
    /// How many the client has been sent, and their ids.
    sent: usize,
    ids: HashSet<String>,
    /// How many calls there were past [`MAX_CALLS`].
    excess_calls: usize,
    is_held_to_the_end: bool,
    is_interleaved: bool,
}

pub struct NativeCall {
    pub call: Call,
    /// The end of its arguments was not kept, for want of room.
    pub is_abridged: bool,
    stage: Stage,
    json: Unfinished,
    /// The client has had its start, and is getting the rest as it comes.
    is_streaming: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Held,
    /// It goes out, as far as it has come, with the next event.
    Due,
    /// The client has it under this number, and gets any further pieces as they come.
    Sent(usize),
    Discarded,
}

impl NativeCall {
    fn new(call: Call, stage: Stage) -> Self {
        Self { call, is_abridged: false, stage, json: Unfinished::default(), is_streaming: false }
    }

    /// Whether its arguments have no bracket or string left open.
    pub fn is_closed(&self) -> bool {
        self.call.header.kind == ToolKind::Custom || self.json.is_closed()
    }

    fn is_held(&self) -> bool {
        self.stage == Stage::Held
    }
}

impl CallBuffer {
    /// A piece is kept if those before it are within `limit`, so that a call which arrives whole always is.
    pub fn add(&mut self, piece: &CallDelta, limit: usize) {
        if piece.index >= MAX_CALLS {
            self.excess_calls = self.excess_calls.max(piece.index + 1 - MAX_CALLS);
            return;
        }
        if piece.index == self.calls.len() {
            self.calls.push(NativeCall::new(Call::default(), Stage::Held));
        }
        self.is_interleaved |= piece.index + 1 < self.calls.len();
        let Some(native) = self.calls.get_mut(piece.index) else { return };
        if let Some(header) = &piece.header {
            let earlier = std::mem::replace(&mut native.call.header, header.clone());
            if header.id.is_empty() {
                native.call.header.id = earlier.id;
            }
        }
        // Some backends open a call with empty arguments, and then give the real ones.
        if native.is_held() && native.call.arguments == "{}" && piece.arguments.starts_with('{') {
            native.call.arguments.clear();
        }
        native.json.push(&piece.arguments);
        if self.bytes <= limit {
            native.call.arguments.push_str(&piece.arguments);
        } else {
            native.is_abridged = true;
            native.call.header.source = String::new();
            self.is_held_to_the_end |= native.is_held();
        }
        self.bytes += piece.arguments.len() + piece.header.as_ref().map_or(0, |header| header.source.len());
    }

    pub fn len(&self) -> usize {
        self.calls.len()
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.calls.iter().map(|native| native.call.arguments.len()).sum()
    }

    pub fn held(&self) -> impl DoubleEndedIterator<Item = &NativeCall> {
        self.calls.iter().filter(|native| native.is_held())
    }

    pub fn sent(&self) -> impl Iterator<Item = &NativeCall> {
        self.calls.iter().filter(|native| matches!(native.stage, Stage::Sent(_)))
    }

    pub fn excess_calls(&self) -> usize {
        self.excess_calls
    }

    /// Whether a call was lost for want of room.
    pub fn is_too_large(&self) -> bool {
        self.excess_calls > 0 || self.held().any(|native| native.is_abridged)
    }

    /// Whether the pieces of two calls were mixed, so that their frames cannot be sent one call after another.
    pub fn is_interleaved(&self) -> bool {
        self.is_interleaved
    }

    pub fn is_held_to_the_end(&self) -> bool {
        self.is_held_to_the_end
    }

    pub fn hold_to_the_end(&mut self) {
        self.is_held_to_the_end = true;
    }

    pub fn is_held(&self, piece: &CallDelta) -> bool {
        self.calls.get(piece.index).is_some_and(NativeCall::is_held)
    }

    /// The number under which the client has this piece's call.
    pub fn number(&self, piece: &CallDelta) -> Option<usize> {
        if let Stage::Sent(number) = self.calls.get(piece.index)?.stage { Some(number) } else { None }
    }

    /// Whether no held call has another's id, and each has one if it `needs` to.
    pub fn have_own_ids(&self, needs: bool) -> bool {
        let mut held_ids = HashSet::new();
        self.held().map(|native| &native.call.header.id).all(|id| match id.is_empty() {
            true => !needs,
            false => !self.ids.contains(id) && held_ids.insert(id),
        })
    }

    /// Says that the calls which are about to be released go out before they are finished.
    pub fn stream_unfinished(&mut self) {
        for native in self.calls.iter_mut().filter(|native| native.is_held()) {
            native.is_streaming = !native.is_closed();
        }
    }

    /// The pieces that spoil the calls which the client has begun to get, and which will never be finished.
    /// Some clients would otherwise complete such a call, and run it.
    pub fn take_spoilers(&mut self) -> Vec<CallDelta<'static>> {
        let mut pieces = Vec::new();
        for native in &mut self.calls {
            if let Stage::Sent(index) = native.stage
                && std::mem::take(&mut native.is_streaming)
                && !native.is_closed()
            {
                pieces.push(CallDelta { index, header: None, arguments: native.json.spoiler().into() });
            }
        }
        pieces
    }

    /// The held calls' own frames are about to go out.
    pub fn mark_sent(&mut self) {
        for native in self.calls.iter_mut().filter(|native| native.is_held()) {
            native.stage = Stage::Sent(self.sent);
            self.ids.insert(native.call.header.id.clone());
            self.sent += 1;
        }
    }

    pub fn mark_due(&mut self) {
        self.move_held(Stage::Due);
    }

    pub fn discard_held(&mut self) {
        self.move_held(Stage::Discarded);
    }

    fn move_held(&mut self, stage: Stage) {
        for native in self.calls.iter_mut().filter(|native| native.is_held()) {
            native.stage = stage;
        }
    }

    /// Adds whole calls that are to go out with the next event.
    pub fn add_due(&mut self, calls: Vec<Call>) {
        self.calls.extend(calls.into_iter().map(|call| NativeCall::new(call, Stage::Due)));
    }

    /// Numbers the calls that are due, and gives a fresh id to each that has none, or an earlier call's.
    pub fn take_due(&mut self, ids: &mut Ids) -> Vec<CallDelta<'static>> {
        let mut due = Vec::new();
        for native in self.calls.iter_mut().filter(|native| native.stage == Stage::Due) {
            let id = &mut native.call.header.id;
            if id.is_empty() || !self.ids.insert(id.clone()) {
                *id = ids.short();
            }
            native.stage = Stage::Sent(self.sent);
            due.push(native.call.clone().into_delta(self.sent));
            self.sent += 1;
        }
        due
    }
}
