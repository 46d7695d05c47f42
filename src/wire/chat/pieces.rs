//! Finds the call that each streamed piece belongs to.
//!
//! Backends leave out indexes, give every call the same one, repeat the id and name on every piece, split
//! a name, and say a whole call again at its end.

use std::hash::{DefaultHasher, Hasher};

use super::common::read_call;
use crate::conversation::{CallDelta, CallHeader};
use crate::json::Json;

/// How many calls back a piece is still matched to its call.
const REMEMBERED_CALLS: usize = 256;
/// Longer than any tool's name or any id.
const MAX_LABEL: usize = 512;

/// The calls that one choice has begun.
#[derive(Default)]
pub struct Pieces {
    /// The latest of them.
    begun: Vec<Begun>,
    count: usize,
    /// The choice has had its finish reason.
    pub has_finished: bool,
}

pub enum Piece<'a> {
    New(CallDelta<'a>),
    /// It has nothing in it.
    Empty,
    /// It says again what has been said, so a client that joins pieces must not get it.
    Repeat,
}

struct Begun {
    index: usize,
    given_index: Option<u64>,
    id: String,
    name: String,
    arguments: Arguments,
}

/// What must be known of a call's arguments, without a copy of them.
#[derive(Default)]
struct Arguments {
    bytes: usize,
    hasher: DefaultHasher,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Pieces {
    pub fn read<'a>(&mut self, piece: Json<'a>, is_whole: bool) -> Piece<'a> {
        let (mut header, arguments) = read_call(piece);
        if header.id.is_empty() && header.name.is_empty() && arguments.is_empty() {
            return Piece::Empty;
        }
        let given_index = piece.get("index").number();
        let is_same_place = |call: &&mut Begun| match given_index {
            Some(_) => call.given_index == given_index,
            None => !call.has_other_id(&header),
        };
        let mut earlier = self.begun.iter_mut().rev().filter(is_same_place);
        if !is_whole && let Some(call) = earlier.find(|call| !call.is_surely_other(&header)) {
            let has_same_id = !header.id.is_empty() && header.id == call.id;
            if (has_same_id || self.has_finished)
                && header.name == call.name
                && call.arguments.are(&arguments)
            {
                return Piece::Repeat;
            }
            if !call.is_followed_by(&header, &arguments) {
                call.arguments.push(&arguments);
                let adds_to_name = !header.name.is_empty() && header.name != call.name;
                if adds_to_name {
                    call.name = label(&(std::mem::take(&mut call.name) + &header.name));
                    header.name.clone_from(&call.name);
                }
                return Piece::New(CallDelta {
                    index: call.index,
                    header: adds_to_name.then_some(header),
                    arguments,
                });
            }
        }
        if self.begun.len() == REMEMBERED_CALLS {
            self.begun.remove(0);
        }
        let (index, id, name) = (self.count, label(&header.id), label(&header.name));
        let mut call = Begun { index, given_index, id, name, arguments: Arguments::default() };
        if !is_whole {
            call.arguments.push(&arguments);
        }
        self.begun.push(call);
        self.count += 1;
        Piece::New(CallDelta { index, header: Some(header), arguments })
    }
}

impl Begun {
    fn has_other_id(&self, header: &CallHeader) -> bool {
        !header.id.is_empty() && !self.id.is_empty() && header.id != self.id
    }

    fn is_surely_other(&self, header: &CallHeader) -> bool {
        !header.name.is_empty() && !self.name.is_empty() && self.has_other_id(header)
    }

    /// Whether a piece in this call's place begins the next call.
    fn is_followed_by(&self, header: &CallHeader, arguments: &str) -> bool {
        if header.name.is_empty() || self.name.is_empty() {
            return false;
        }
        if header.name != self.name {
            // Only a name that comes alone, before any arguments, is the rest of the last one.
            return self.arguments.bytes > 0
                || !arguments.is_empty()
                || self.id.is_empty() && header.id.is_empty();
        }
        let replaces_placeholder = !header.id.is_empty() && header.id == self.id && self.arguments.are("{}");
        self.arguments.are_closed() && arguments.trim_start().starts_with('{') && !replaces_placeholder
    }
}

impl Arguments {
    fn push(&mut self, text: &str) {
        self.bytes += text.len();
        self.hasher.write(text.as_bytes());
        for byte in text.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn are_closed(&self) -> bool {
        self.bytes > 0 && self.depth == 0 && !self.in_string
    }

    /// Whether they are complete, and are this text.
    fn are(&self, text: &str) -> bool {
        if !self.are_closed() || self.bytes != text.len() {
            return false;
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(text.as_bytes());
        hasher.finish() == self.hasher.finish()
    }
}

fn label(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LABEL)].to_owned()
}
