//! Where a literal stands, which decides what is a slip in it and how much deeper it may go.

use crate::extract::syntax::cursor::{Cursor, Read, Stop};
use crate::extract::syntax::reason::{Reason, Repair};

/// Deeper than any real arguments, and shallow enough for a small stack.
pub const MAX_DEPTH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Python,
    Gemma,
}

/// Where a value stands: its syntax, and how many brackets are open around it.
#[derive(Clone, Copy)]
pub struct Place {
    pub syntax: Syntax,
    pub(super) depth: usize,
}

impl Place {
    pub fn top(syntax: Syntax) -> Self {
        Self { syntax, depth: 0 }
    }

    pub fn deeper(self) -> Read<Self> {
        if self.depth < MAX_DEPTH {
            Ok(Self { depth: self.depth + 1, ..self })
        } else {
            Err(Stop::Bad(Reason::TooDeep))
        }
    }

    /// Records what is a slip in JSON, and plain syntax elsewhere.
    pub fn slip(self, cursor: &mut Cursor, repair: Repair) {
        if self.syntax == Syntax::Json {
            cursor.repair(repair);
        }
    }
}
