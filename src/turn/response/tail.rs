//! The end of a backend's stream, from its finish reason on. It waits for the round's decision.

use crate::conversation::{Call, Delta, Event, Finish, Usage};

/// A backend sends a finish reason, its token counts and a terminator. Much more than that is not an ending.
const MAX_ITEMS: usize = 32;

#[derive(Default)]
pub struct Tail {
    items: Vec<Item>,
}

#[expect(clippy::large_enum_variant, reason = "nearly all items are events")]
pub enum Item {
    Event(Event<'static>),
    /// Comments, and whatever follows the terminator.
    Bytes(Vec<u8>),
}

/// How one choice of the client's reply ends.
#[derive(Default)]
pub struct ChoiceEnding {
    pub index: usize,
    pub text: String,
    pub calls: Vec<Call>,
    pub finish: Option<Finish>,
}

impl Tail {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.items.len() >= MAX_ITEMS
    }

    pub fn push(&mut self, event: Event) {
        self.items.push(Item::Event(event.into_owned()));
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) {
        match self.items.last_mut() {
            Some(Item::Bytes(last)) if last.len() < 4096 => last.extend_from_slice(bytes),
            _ => self.items.push(Item::Bytes(bytes.to_vec())),
        }
    }

    fn events(&self) -> impl Iterator<Item = &Event<'static>> {
        self.items.iter().filter_map(|item| if let Item::Event(event) = item { Some(event) } else { None })
    }

    fn events_mut(&mut self) -> impl Iterator<Item = &mut Event<'static>> {
        self.items
            .iter_mut()
            .filter_map(|item| if let Item::Event(event) = item { Some(event) } else { None })
    }

    pub fn speaks_of(&self, choice: usize) -> bool {
        self.events().flat_map(|event| &event.deltas).any(|delta| delta.choice == choice)
    }

    /// Whether its events have the backend's own frames.
    pub fn is_framed(&self) -> bool {
        self.events().any(|event| event.frame.is_some())
    }

    /// Takes out the events that have a choice's content, less any sign that the reply ends with them.
    pub fn take_content(&mut self) -> Vec<Event<'static>> {
        let has_content = |item: &mut Item| matches!(item, Item::Event(event) if !event.deltas.is_empty());
        let taken = Self { items: self.items.extract_if(.., has_content).collect() };
        let mut events = taken.into_unfinished();
        for event in &mut events {
            event.is_edited |= std::mem::take(&mut event.is_last);
        }
        events
    }

    /// Takes out the pieces of calls, as events of their own.
    pub fn take_pieces(&mut self) -> Vec<Event<'static>> {
        let mut pieces = Vec::new();
        for event in self.events_mut() {
            for delta in event.deltas.iter_mut().filter(|delta| !delta.calls.is_empty()) {
                event.is_edited = true;
                let calls = std::mem::take(&mut delta.calls);
                pieces.push(Event::of(Delta { choice: delta.choice, calls, ..Delta::default() }));
            }
        }
        pieces
    }

    /// Its events less their finish reasons, for a reply that has gone on after them.
    pub fn into_unfinished(self) -> Vec<Event<'static>> {
        let mut events = Vec::new();
        for item in self.items {
            let Item::Event(mut event) = item else { continue };
            for delta in &mut event.deltas {
                event.is_edited |= delta.finish.take().is_some();
            }
            events.push(event);
        }
        events
    }

    /// Puts a choice's last text and its finish reason where the backend's first finish reason stood.
    pub fn end_choice(&mut self, index: usize, text: &str, finish: Option<Finish>) {
        self.add_terminator();
        let mut has_ended = false;
        for event in self.events_mut() {
            let is_known = event.deltas.iter().any(|delta| delta.choice == index);
            if event.is_last && !has_ended && !is_known {
                event.deltas.push(Delta { choice: index, ..Delta::default() });
            }
            for delta in event.deltas.iter_mut().filter(|delta| delta.choice == index) {
                if has_ended {
                    // Some backends repeat the finish reason with their token counts.
                    event.is_edited |= delta.finish.take().is_some();
                } else if delta.finish.is_some() || event.is_last {
                    has_ended = true;
                    event.is_edited |= !text.is_empty() || delta.finish != finish;
                    delta.text.to_mut().push_str(text);
                    delta.finish = finish;
                }
            }
        }
    }

    /// Gives these counts in place of the backend's last, or else with the terminator.
    pub fn set_usage(&mut self, usage: Usage) {
        self.add_terminator();
        let has_counts = self.events().any(|event| event.usage.is_some());
        if let Some(event) = self.events_mut().filter(|event| event.usage.is_some() == has_counts).last() {
            event.usage = Some(usage);
            event.is_edited = true;
        }
    }

    fn add_terminator(&mut self) {
        if !self.events().any(|event| event.is_last) {
            self.items.push(Item::Event(Event::last()));
        }
    }

    pub fn into_items(self) -> Vec<Item> {
        self.items
    }
}
