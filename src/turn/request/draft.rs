//! A request on its way through the steps.

use std::cell::OnceCell;

use crate::conversation::Request;
use crate::prompt::Escaped;
use crate::turn::context::Context;
use crate::turn::plan::RoundPlan;
use crate::turn::report::{Change, Notes};

pub struct Draft<'a> {
    pub context: &'a Context,
    pub plan: &'a RoundPlan,
    pub request: Request<'a>,
    pub storage: &'a Storage,
    /// The request must be written afresh.
    pub is_changed: bool,
    pub changes: Notes,
    pub left_out: Vec<String>,
    pub escaped: Escaped,
}

/// The JSON that steps make. A request only borrows its JSON, so this must outlive it.
#[derive(Default)]
pub struct Storage {
    pub call_schema: OnceCell<String>,
    pub short_tools: OnceCell<Vec<Option<String>>>,
    pub simple_tools: OnceCell<Vec<String>>,
}

impl<'a> Draft<'a> {
    pub fn new(
        context: &'a Context,
        plan: &'a RoundPlan,
        request: Request<'a>,
        storage: &'a Storage,
    ) -> Self {
        Self {
            context,
            plan,
            request,
            storage,
            is_changed: false,
            changes: Notes::default(),
            left_out: Vec::new(),
            escaped: Escaped::default(),
        }
    }

    pub fn note(&mut self, change: Change) {
        self.is_changed = true;
        self.changes.add(change);
    }
}
