//! The text of one sampled choice of one round, as it streams through the extractor.

use std::sync::Arc;

use crate::extract::{Attempt, Ending, Extraction, Extractor, Rules, Surroundings, Untagged};
use crate::prompt::Unescaper;
use crate::turn::report::{Dropped, Note, Notes};
use crate::turn::round::{Round, TextBuffering};

pub struct ChoiceText {
    extractor: Option<Extractor>,
    /// Set if the model was shown escaped markers.
    unescaper: Option<Unescaper>,
    unescaped: String,
    buffering: TextBuffering,
    /// The text that the extractor has released and the client has not been sent.
    withheld: String,
    has_text: bool,
    limit: usize,
}

pub struct FinishedText {
    /// Its text is what the client is still to get.
    pub extraction: Extraction,
    /// The round's whole text less its calls, as far as it was kept.
    pub full_text: String,
    pub is_abridged: bool,
    /// There is text other than whitespace, reasoning and calls.
    pub has_text: bool,
}

impl ChoiceText {
    #[cold]
    pub fn new(round: Round, buffering: TextBuffering) -> Self {
        Self {
            extractor: rules(round).map(Extractor::with_rules),
            unescaper: (!round.escaped.is_empty()).then(|| Unescaper::new(round.escaped.clone())),
            unescaped: String::new(),
            buffering,
            withheld: String::new(),
            has_text: false,
            limit: round.context.settings.tools.options.held_bytes,
        }
    }

    /// Reads a reply that has come whole, and of which the client has been sent nothing.
    pub fn read_whole(round: Round, text: &str, ending: Ending) -> FinishedText {
        let mut choice = Self { limit: usize::MAX, ..Self::new(round, TextBuffering::Withhold) };
        let reasoning = choice.push(text).1.to_owned();
        let mut finished = choice.finish(round, ending, false, "");
        finished.extraction.reasoning.insert_str(0, &reasoning);
        finished
    }

    /// A refusal is an answer, though it comes in a field of its own.
    pub fn push_refusal(&mut self, refusal: &str) {
        self.has_text |= !refusal.trim().is_empty();
    }

    /// Takes text, and returns what can be sent now, and the reasoning that was split off it.
    pub fn push<'a>(&'a mut self, text: &'a str) -> (&'a str, &'a str) {
        let (mut released, reasoning) = match &mut self.extractor {
            Some(extractor) => extractor.push_and_split(text),
            None => (text, ""),
        };
        self.has_text = self.has_text || !released.trim().is_empty();
        if let Some(unescaper) = &mut self.unescaper {
            self.unescaped = unescaper.push(released);
            released = &self.unescaped;
        }
        if matches!(self.buffering, TextBuffering::Stream | TextBuffering::StreamAndCopy) {
            return (released, reasoning);
        }
        if self.withheld.len() <= self.limit {
            self.withheld.push_str(released);
        }
        if self.buffering == TextBuffering::Withhold && self.withheld.len() > self.limit {
            self.buffering = TextBuffering::Stream;
            return (&self.withheld, reasoning);
        }
        ("", reasoning)
    }

    pub fn push_reasoning(&mut self, reasoning: &str) {
        if let Some(extractor) = &mut self.extractor {
            extractor.push_reasoning(reasoning);
        }
    }

    /// Whether the extractor holds what may be a call.
    pub fn holds_call(&self) -> bool {
        self.extractor.as_ref().is_some_and(Extractor::is_holding)
    }

    /// The tool that it seems to call, and its size so far.
    pub fn held_call(&self) -> (Option<&str>, usize) {
        self.extractor.as_ref().map_or((None, 0), Extractor::held_call)
    }

    /// Whether none of the text is sent before the round's decision.
    pub fn withholds_text(&self) -> bool {
        matches!(self.buffering, TextBuffering::Withhold | TextBuffering::Discard)
    }

    pub fn held_bytes(&self) -> usize {
        self.withheld.len() + self.extractor.as_ref().map_or(0, Extractor::held_bytes)
    }

    pub fn is_reasoning(&self) -> bool {
        self.extractor.as_ref().is_some_and(Extractor::is_reasoning)
    }

    /// Part of the text was lost, so nothing in the rest can be trusted as a call. Returns what can be sent now.
    pub fn give_up(&mut self) -> String {
        let mut released = self.extractor.as_mut().map(Extractor::give_up).unwrap_or_default();
        if let Some(unescaper) = &mut self.unescaper {
            released = unescaper.finish(&released);
        }
        if self.withholds_text() {
            self.withheld.push_str(&std::mem::take(&mut released));
        }
        released
    }

    /// `sent_text` is what the client has had of this text, if a copy was kept.
    pub fn finish(
        self,
        round: Round,
        ending: Ending,
        has_native_calls: bool,
        sent_text: &str,
    ) -> FinishedText {
        let released = if self.withholds_text() { &self.withheld } else { sent_text };
        let around = Surroundings { ending, has_native_calls, released, conversation: &round };
        let mut extraction = self.extractor.map(|extractor| extractor.settle(&around)).unwrap_or_default();
        if let Some(mut unescaper) = self.unescaper {
            if let Some(Attempt::Unreadable { prose, .. }) = &mut extraction.attempt {
                *prose = unescaper.clone().finish(prose);
            }
            extraction.text = unescaper.finish(&extraction.text);
            for call in &mut extraction.calls {
                round.escaped.unescape_arguments(&mut call.arguments);
            }
        }
        let has_text = !extraction.is_all_reasoning && (self.has_text || !extraction.text.trim().is_empty());
        let is_abridged = sent_text.len() > round.copy_limit() || self.withheld.len() > self.limit;
        let full_text = [released, &extraction.text].concat();
        match self.buffering {
            TextBuffering::Stream | TextBuffering::StreamAndCopy => {}
            TextBuffering::Discard => extraction.text.clear(),
            TextBuffering::Withhold => {
                extraction.text.clone_from(&full_text);
                if let Some(Attempt::Unreadable { prose, .. }) = &mut extraction.attempt {
                    prose.insert_str(0, released);
                }
            }
        }
        FinishedText { extraction, full_text, is_abridged, has_text }
    }
}

impl FinishedText {
    /// Counts what stayed text, and what was dropped.
    pub fn add_notes(&self, notes: &mut Notes) {
        for rejection in &self.extraction.rejections {
            notes.add(Note::Rejection(rejection.reason));
        }
        notes.add_times(Dropped::Duplicate, self.extraction.echoes);
        if self.extraction.invented_bytes > 0 {
            notes.add(Dropped::InventedResult);
        }
    }
}

/// The rules for this round's text, unless it is to pass unread.
pub fn rules(round: Round) -> Option<Arc<Rules>> {
    let mut rules = round.context.rules.clone();
    if round.plan.is_forced() {
        let rules = Arc::make_mut(&mut rules);
        rules.wants_json = false;
        rules.options.untagged = Untagged::Strict;
    } else if round.context.passes_text() {
        return None;
    }
    if round.plan.writes_prompt() {
        Arc::make_mut(&mut rules).was_told_to_write = true;
    }
    Some(rules)
}
