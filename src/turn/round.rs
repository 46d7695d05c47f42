//! A round whose request has been sent, as those who read its reply see it.

use std::borrow::Cow;
use std::sync::Arc;

use super::context::Context;
use super::plan::{Goal, RoundPlan};
use crate::conversation::{Message, Part, Role, TextKind};
use crate::extract::{Conversation, Sources};
use crate::prompt::{self, Escaped};
use crate::wire::StreamDecoder;

/// It is within what a reply may hold without asking the memory budget.
const COPY_FOR_ADVICE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub context: &'a Context,
    pub plan: &'a RoundPlan,
    /// The markers that the request shows escaped.
    pub escaped: &'a Arc<Escaped>,
}

/// What becomes of a round's text, less what may be a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextBuffering {
    Stream,
    /// A copy is kept, to remind the model of it in a later round, and to try other settings on.
    StreamAndCopy,
    /// It waits for the decision, since another round may take this one's place.
    Withhold,
    /// The client never gets it: from a retry only calls are taken.
    Discard,
}

impl Round<'_> {
    pub fn is_translated(&self) -> bool {
        self.plan.is_translated(self.context)
    }

    pub fn requires_call(&self) -> bool {
        self.plan.requires_call(self.context)
    }

    pub fn decoder(&self) -> StreamDecoder {
        StreamDecoder::new(
            self.plan.wire,
            self.plan.max_tokens(self.context),
            self.context.settings.frame_bytes,
        )
    }

    pub fn text_buffering(&self) -> TextBuffering {
        if matches!(self.plan.goal, Goal::Correction | Goal::Call { .. }) {
            TextBuffering::Discard
        } else if self.plan.goal == Goal::SecondLook || self.requires_call() || self.plan.defers_format {
            TextBuffering::Withhold
        } else if self.context.passes_text() {
            TextBuffering::Stream
        } else {
            TextBuffering::StreamAndCopy
        }
    }

    /// How much of the streamed text is copied.
    pub fn copy_limit(&self) -> usize {
        let may_ask_again = self.context.retries() > 0
            || !self.plan.server_tools.names.is_empty()
            || self.plan.selection.is_some();
        if may_ask_again { self.context.settings.tools.options.held_bytes } else { COPY_FOR_ADVICE }
    }

    /// Whether the reply must have token counts, by which an agent knows when to compact its history.
    pub fn owes_token_counts(&self) -> bool {
        let (context, options) = (self.context, &self.context.options);
        let is_on_request = options.is_streamed && context.wire.capabilities().counts_on_request;
        // An unknown server's good reply passes as it came, unless the client has asked for counts.
        let may_edit = self.is_translated() || context.profile.is_recognised();
        !context.is_passthrough() && if is_on_request { options.wants_usage } else { may_edit }
    }

    /// Whether every native call waits for the decision, however right it is.
    pub fn holds_all_calls(&self) -> bool {
        self.plan.goal != Goal::Normal
            || self.requires_call()
            || !self.escaped.is_empty()
            || self.plan.selection.is_some()
    }
}

impl Conversation for Round<'_> {
    fn may_hold(&self, word: &str) -> bool {
        !self.plan.server_tools.messages.is_empty() || self.context.mentions(word)
    }

    fn sources(&self) -> Sources {
        let mut sources = Sources::default();
        self.context.with_request(|request| {
            for message in request.messages.iter().chain(&self.plan.server_tools.messages) {
                add_results(message, &mut sources.results);
                // A forced round is told to write a call, so it may well repeat one that the user spelt out.
                if message.role == Role::User && !self.plan.is_forced() {
                    sources.user_messages.push(message.text().into_owned());
                }
            }
        });
        sources
    }

    fn names_tool(&self, name: &str) -> bool {
        let names = |message: &Message| match message.role {
            Role::System => has_word(&message.text(), name),
            _ => message.calls().any(|call| call.name == name),
        };
        self.context.with_request(|request| request.messages.iter().any(names))
            || self.context.profile.system.as_deref().is_some_and(|system| has_word(system, name))
    }
}

fn add_results(message: &Message, results: &mut Vec<String>) {
    let mut add = |text: &str| {
        // The model copies what it was shown.
        if let Cow::Owned(escaped) = prompt::escape(text) {
            results.push(escaped);
        }
        results.push(text.to_owned());
    };
    for part in &message.parts {
        match part {
            Part::Result(result) => add(&result.text()),
            Part::Text(text) if text.kind == TextKind::Document => add(&text.decoded()),
            Part::Search(search) => search.sources().iter().for_each(|source| add(&source.text)),
            _ => {}
        }
    }
}

fn has_word(text: &str, word: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    text.match_indices(word)
        .any(|(at, _)| !text[..at].ends_with(is_in_name) && !text[at + word.len()..].starts_with(is_in_name))
}
