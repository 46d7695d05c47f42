//! The calls of one round, native and converted, as the client is to get them.

use std::collections::HashSet;

use serde_json::Value;

use crate::extract;
use crate::json::Json;
use crate::wire::{Call, Declaration, Fragment, fresh_id};

/// More calls than any client would run at once.
const MOST_NATIVE: usize = 1024;

/// The calls that the backend parsed itself, put together from their pieces.
#[derive(Default)]
pub struct Natives {
    calls: Vec<(Option<u64>, Call)>,
    bytes: usize,
    /// Pieces were left out for want of room.
    pub is_incomplete: bool,
}

impl Natives {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && !self.is_incomplete
    }

    pub fn add(&mut self, piece: &Fragment, limit: usize) {
        self.bytes += piece.arguments.len();
        // Some backends give every call the same index, and tell them apart only by id.
        let continues = |(index, call): &(Option<u64>, Call)| match piece.index {
            Some(_) => {
                *index == piece.index && (piece.id.is_empty() || piece.name.is_empty() || piece.id == call.id)
            }
            None => piece.name.is_empty(),
        };
        let position = self.calls.iter().rposition(continues);
        self.bytes += if position.is_none() { piece.source.raw().len() } else { 0 };
        self.is_incomplete |= self.bytes > limit || position.is_none() && self.calls.len() == MOST_NATIVE;
        match position {
            _ if self.is_incomplete => {}
            Some(position) => {
                let call = &mut self.calls[position].1;
                call.arguments.push_str(&piece.arguments);
                if call.name.is_empty() {
                    call.name = piece.name.to_string();
                }
            }
            None => self.calls.push((
                piece.index,
                Call {
                    id: piece.id.to_string(),
                    name: piece.name.to_string(),
                    namespace: None,
                    arguments: piece.arguments.to_string(),
                    is_custom: piece.is_custom,
                    source: piece.source.raw().to_owned(),
                },
            )),
        }
    }

    pub fn into_calls(self) -> Vec<Call> {
        let complete = |(_, mut call): (_, Call)| {
            if call.arguments.trim().is_empty() && !call.is_custom {
                call.arguments = "{}".into();
            }
            call
        };
        self.calls.into_iter().map(complete).collect()
    }
}

/// Removes the text calls that a native one already says, and counts them.
pub fn drop_duplicates(converted: &mut Vec<extract::Call>, natives: &[Call]) -> usize {
    let (before, value) = (converted.len(), |arguments: &str| serde_json::from_str::<Value>(arguments).ok());
    if before > 0 && !natives.is_empty() {
        let natives: Vec<_> = natives.iter().map(|native| (&native.name, value(&native.arguments))).collect();
        converted.retain(|call| {
            let arguments = value(&call.arguments);
            arguments.is_none()
                || !natives.iter().any(|native| *native.0 == call.name && native.1 == arguments)
        });
    }
    before - converted.len()
}

/// Gives a fresh id to each call that has none, or an earlier call's.
pub fn assign_ids<'a>(calls: impl IntoIterator<Item = &'a mut Call>, taken: &[Call]) {
    let mut taken: HashSet<_> = taken.iter().map(|call| call.id.clone()).collect();
    for call in calls {
        if call.id.is_empty() || !taken.insert(call.id.clone()) {
            call.id = fresh_id();
        }
    }
}

/// The tools whose calls the client wants in another form than the model is asked for.
pub struct Spellings(Vec<Spelling>);

struct Spelling {
    full_name: String,
    namespace: Option<String>,
    name: String,
    is_custom: bool,
}

impl Spellings {
    pub fn new(tools: &[Declaration]) -> Self {
        let spelling = |tool: &Declaration| Spelling {
            full_name: tool.full_name().into(),
            namespace: tool.namespace.as_deref().map(str::to_owned),
            name: tool.name.to_string(),
            is_custom: tool.is_custom,
        };
        Self(tools.iter().filter(|tool| tool.namespace.is_some() || tool.is_custom).map(spelling).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(&self, call: &mut Call) {
        let Some(tool) = self.0.iter().find(|tool| tool.full_name == call.name) else { return };
        (call.namespace, call.name) = (tool.namespace.clone(), tool.name.clone());
        if tool.is_custom && !std::mem::replace(&mut call.is_custom, true) {
            // A lone string is the text under whatever key. Anything else passes whole, so nothing is lost.
            let values: Vec<_> = Json::new(&call.arguments).members().map(|(_, value)| value).collect();
            if let [text] = values[..]
                && text.is_string()
            {
                call.arguments = text.text().into_owned();
            }
        }
    }
}
