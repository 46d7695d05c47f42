//! One sampled answer of one round, as it streams.

use super::Purpose;
use super::calls::Natives;
use super::plan::Plan;
use crate::extract::{Ending, Extraction, Extractor};
use crate::prompt::{self, Restorer};
use crate::wire::Fragment;

pub struct Sample {
    extractor: Option<Extractor>,
    /// Set if the model was shown respelt markers.
    restorer: Option<Restorer>,
    restored: String,
    natives: Natives,
    keeping: Keeping,
    /// The text that the extractor has released, as far as it is kept.
    said: String,
    has_text: bool,
    limit: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeping {
    Nothing,
    /// Text is shown, and a copy kept to remind the model of it in the next round.
    Copy,
    /// Text is not shown, since another round may take this one's place.
    All,
}

/// A choice that has ended.
pub struct Settled {
    /// Its text is all that the client has not been shown.
    pub extraction: Extraction,
    pub natives: Natives,
    /// The round's whole text, less its calls.
    pub said: String,
    /// The model wrote something other than whitespace.
    pub has_text: bool,
}

impl Sample {
    pub fn new(plan: &Plan) -> Self {
        let keeping = if plan.forces_call() || plan.is_for(Purpose::Retry) {
            Keeping::All
        } else if plan.policy.tools.retries > 0 || plan.web.is_some() {
            Keeping::Copy
        } else {
            Keeping::Nothing
        };
        Self {
            extractor: plan.rules().map(Extractor::with_rules),
            restorer: plan.respells().then(Restorer::default),
            restored: String::new(),
            natives: Natives::default(),
            keeping,
            said: String::new(),
            has_text: false,
            limit: plan.policy.tools.options.held_bytes,
        }
    }

    /// Takes text, and returns what can be shown now.
    pub fn push<'a>(&'a mut self, text: &'a str) -> &'a str {
        self.has_text = self.has_text || !text.trim().is_empty();
        let shown = self.extractor.as_mut().map_or(text, |extractor| extractor.push(text));
        let shown = match &mut self.restorer {
            Some(restorer) => {
                self.restored.replace_range(.., &restorer.push(shown));
                &self.restored
            }
            None => shown,
        };
        if self.keeping == Keeping::Nothing {
            return shown;
        }
        self.said.push_str(shown);
        let was_held = self.keeping == Keeping::All;
        if self.said.len() > self.limit {
            self.keeping = Keeping::Nothing;
            return if was_held { &self.said } else { shown };
        }
        if was_held { "" } else { shown }
    }

    pub fn push_reasoning(&mut self, reasoning: &str) {
        self.extractor.iter_mut().for_each(|extractor| extractor.push_reasoning(reasoning));
    }

    pub fn push_native(&mut self, piece: &Fragment) {
        self.natives.add(piece, self.limit);
    }

    pub fn has_natives(&self) -> bool {
        !self.natives.is_empty()
    }

    pub fn is_holding(&self, withholds_calls: bool) -> bool {
        self.keeping == Keeping::All
            || withholds_calls && !self.natives.is_empty()
            || self.extractor.as_ref().is_some_and(Extractor::is_holding)
    }

    /// Part of the text was lost, so what is held can be no call. Returns it.
    pub fn give_up(&mut self) -> String {
        let holding = self.extractor.as_mut().filter(|extractor| extractor.is_holding());
        let released = holding.map_or("", Extractor::give_up);
        let held = if self.keeping == Keeping::All { std::mem::take(&mut self.said) } else { String::new() };
        held + released
    }

    pub fn settle(self, ending: Ending, plan: &Plan) -> Settled {
        let has_natives = !self.natives.is_empty();
        let settle = |extractor: Extractor| {
            extractor.settle(ending, has_natives, |candidates| plan.sources(candidates))
        };
        let mut extraction = self.extractor.map(settle).unwrap_or_default();
        if let Some(mut restorer) = self.restorer {
            extraction.text = restorer.push(&extraction.text).into_owned();
            extraction.calls.iter_mut().for_each(|call| prompt::restore_arguments(&mut call.arguments));
        }
        let said =
            if self.keeping == Keeping::Nothing { String::new() } else { self.said + &extraction.text };
        if self.keeping == Keeping::All {
            extraction.text.clone_from(&said);
        }
        Settled { extraction, natives: self.natives, said, has_text: self.has_text }
    }
}
