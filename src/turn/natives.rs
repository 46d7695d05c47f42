//! One choice's calls in one round, put together from their pieces, and how far each has got.

use std::collections::HashSet;

use crate::conversation::{Call, CallDelta, Ids, ToolKind};
use crate::json::Unfinished;

/// More calls than any client would run at once.
const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub struct Calls {
    entries: Vec<Entry>,
    bytes: usize,
    /// How many the client has been sent.
    sent: usize,
    /// How many of them have had their verdict, which may come more than once.
    pub judged: usize,
    ids: HashSet<String>,
    /// Pieces were left out for want of room.
    pub is_too_large: bool,
    /// Something is wrong with a held call, or the turn must see them all.
    pub waits_for_verdict: bool,
    /// The arguments kept here are not all that the client has been sent.
    pub is_abridged: bool,
    /// The pieces of two calls were mixed, so that their frames cannot be replayed one call after another.
    pub is_interleaved: bool,
}

struct Entry {
    call: Call,
    progress: Progress,
    json: Unfinished,
    is_spoilt: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Held,
    /// It goes out, as far as it has come, with the next event.
    Due,
    /// The client has it under this number, and gets any further pieces as they come.
    Sent(usize),
    Discarded,
}

impl Entry {
    fn new(call: Call, progress: Progress) -> Self {
        let mut json = Unfinished::default();
        json.push(&call.arguments);
        Self { call, progress, json, is_spoilt: false }
    }
}

impl Calls {
    /// The pieces that spoil the calls which the client has begun to get, and which will never be finished.
    pub fn take_spoilers(&mut self) -> Vec<CallDelta<'static>> {
        let mut pieces = Vec::new();
        for entry in &mut self.entries {
            if let Progress::Sent(index) = entry.progress
                && entry.call.header.kind != ToolKind::Custom
                && entry.call.arguments.len() > 2 << 10
                && !entry.json.is_closed()
                && !std::mem::replace(&mut entry.is_spoilt, true)
            {
                pieces.push(CallDelta { index, header: None, arguments: entry.json.spoiler().into() });
            }
        }
        pieces
    }

    pub fn add(&mut self, piece: &CallDelta, limit: usize) {
        self.bytes += piece.arguments.len() + piece.header.as_ref().map_or(0, |header| header.source.len());
        if piece.index == self.entries.len() && piece.index < MAX_CALLS {
            self.entries.push(Entry::new(Call::default(), Progress::Held));
        }
        self.is_interleaved |= piece.index + 1 < self.entries.len();
        let Some(entry) = self.entries.get_mut(piece.index) else { return self.is_too_large = true };
        if let Some(header) = &piece.header {
            let id = if header.id.is_empty() {
                std::mem::take(&mut entry.call.header.id)
            } else {
                header.id.clone()
            };
            entry.call.header = header.clone();
            entry.call.header.id = id;
        }
        // Some backends open a call with empty arguments, and then give the real ones.
        if entry.progress == Progress::Held
            && entry.call.arguments == "{}"
            && piece.arguments.starts_with('{')
        {
            entry.call.arguments.clear();
        }
        entry.json.push(&piece.arguments);
        if self.bytes <= limit {
            entry.call.arguments.push_str(&piece.arguments);
        } else {
            self.is_too_large |= entry.progress == Progress::Held;
            self.is_abridged = true;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn held(&self) -> impl Iterator<Item = &Call> {
        self.entries.iter().filter(|entry| entry.progress == Progress::Held).map(|entry| &entry.call)
    }

    pub fn sent(&self) -> impl Iterator<Item = &Call> {
        self.entries
            .iter()
            .filter(|entry| matches!(entry.progress, Progress::Sent(_)))
            .map(|entry| &entry.call)
    }

    pub fn is_held(&self, piece: &CallDelta) -> bool {
        self.entries.get(piece.index).is_some_and(|entry| entry.progress == Progress::Held)
    }

    /// The number under which the client has this piece's call.
    pub fn number(&self, piece: &CallDelta) -> Option<usize> {
        if let Progress::Sent(number) = self.entries.get(piece.index)?.progress { Some(number) } else { None }
    }

    /// Whether no held call has another's id, and each has one if it `needs` to.
    pub fn have_own_ids(&self, needs: bool) -> bool {
        let mut ids: HashSet<_> = self.ids.iter().collect();
        self.held().all(|call| if call.header.id.is_empty() { !needs } else { ids.insert(&call.header.id) })
    }

    /// The held calls' own frames are about to go out.
    pub fn mark_sent(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.progress == Progress::Held) {
            entry.progress = Progress::Sent(self.sent);
            self.ids.insert(entry.call.header.id.clone());
            self.sent += 1;
        }
    }

    pub fn mark_due(&mut self) {
        self.change_held(Progress::Due);
    }

    pub fn discard_held(&mut self) {
        self.change_held(Progress::Discarded);
    }

    fn change_held(&mut self, progress: Progress) {
        let held = self.entries.iter_mut().filter(|entry| entry.progress == Progress::Held);
        held.for_each(|entry| entry.progress = progress);
    }

    /// Adds whole calls that are to go out with the next event.
    pub fn add_due(&mut self, calls: Vec<Call>) {
        self.entries.extend(calls.into_iter().map(|call| Entry::new(call, Progress::Due)));
        self.judged = self.sent + self.entries.iter().filter(|entry| entry.progress == Progress::Due).count();
    }

    /// Numbers the calls that are due, and gives a fresh id to each that has none, or an earlier call's.
    pub fn take_due(&mut self, ids: &mut Ids) -> Vec<CallDelta<'static>> {
        let mut due = Vec::new();
        for entry in self.entries.iter_mut().filter(|entry| entry.progress == Progress::Due) {
            let id = &mut entry.call.header.id;
            if id.is_empty() || !self.ids.insert(id.clone()) {
                *id = ids.short();
            }
            entry.progress = Progress::Sent(self.sent);
            due.push(entry.call.clone().into_delta(self.sent));
            self.sent += 1;
        }
        due
    }
}
