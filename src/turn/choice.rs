//! The text of one sampled choice of one round, as it streams.

use std::borrow::Cow;
use std::sync::Arc;

use super::round::Goal;
use super::state::State;
use crate::conversation::{Part, Role};
use crate::extract::{
    Attempt, Conversation, Ending, Extraction, Extractor, Rules, Sources, Surroundings, Untagged,
};
use crate::json::{Json, Object};
use crate::prompt::{self, Unescaper};

pub struct ChoiceText {
    extractor: Option<Extractor>,
    /// Set if the model was shown escaped markers.
    restorer: Option<Unescaper>,
    restored: String,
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
    /// The round's whole text, less its calls.
    pub said: String,
    /// The model wrote something other than whitespace.
    pub has_text: bool,
}

impl ChoiceText {
    #[cold]
    pub fn new(state: &State) -> Self {
        let (context, round) = (&state.context, &state.round);
        let keeping = if round.requires_call(context) || round.goal == Goal::Correction {
            Keeping::All
        } else if context.retries() > 0 || state.web.is_some() {
            Keeping::Copy
        } else {
            Keeping::Nothing
        };
        Self {
            extractor: rules(state).map(Extractor::with_rules),
            restorer: (!state.escaped.is_empty()).then(|| Unescaper::new(state.escaped.clone())),
            restored: String::new(),
            keeping,
            said: String::new(),
            has_text: false,
            limit: context.policy.tools.options.held_bytes,
        }
    }

    /// Takes text, and returns what can be shown now, and the reasoning that was split off it.
    pub fn push<'a>(&'a mut self, text: &'a str) -> (&'a str, &'a str) {
        self.has_text = self.has_text || !text.trim().is_empty();
        let (mut shown, reasoning) =
            self.extractor.as_mut().map_or((text, ""), |extractor| extractor.push_and_split(text));
        if let Some(restorer) = &mut self.restorer {
            self.restored = restorer.push(shown);
            shown = &self.restored;
        }
        if self.keeping == Keeping::Nothing {
            return (shown, reasoning);
        }
        self.said.push_str(shown);
        let was_held = self.keeping == Keeping::All;
        if self.said.len() > self.limit {
            self.keeping = Keeping::Nothing;
            return (if was_held { &self.said } else { shown }, reasoning);
        }
        (if was_held { "" } else { shown }, reasoning)
    }

    pub fn push_reasoning(&mut self, reasoning: &str) {
        self.extractor.iter_mut().for_each(|extractor| extractor.push_reasoning(reasoning));
    }

    pub fn is_holding(&self) -> bool {
        self.extractor.as_ref().is_some_and(Extractor::is_holding)
    }

    pub fn held_bytes(&self) -> usize {
        self.said.len() + self.extractor.as_ref().map_or(0, Extractor::held_bytes)
    }

    pub fn is_reasoning(&self) -> bool {
        self.extractor.as_ref().is_some_and(Extractor::is_reasoning)
    }

    /// Whether none of its text is shown before the round is judged.
    pub fn withholds_text(&self) -> bool {
        self.keeping == Keeping::All
    }

    /// Part of the text was lost, so nothing in the rest can be trusted as a call. Returns what was held.
    pub fn give_up(&mut self) -> String {
        let released = self.extractor.as_mut().map(Extractor::give_up).unwrap_or_default();
        let released =
            self.restorer.as_mut().map_or(Cow::from(&released), |restorer| restorer.finish(&released).into());
        let held = if self.keeping == Keeping::All { std::mem::take(&mut self.said) } else { String::new() };
        held + &released
    }

    /// The text that the client has seen, if a copy was kept.
    pub fn into_shown(self) -> String {
        if self.keeping == Keeping::Copy { self.said } else { String::new() }
    }

    pub fn settle(self, ending: Ending, has_native_calls: bool, state: &State) -> Settled {
        let conversation = &History { state };
        let around = Surroundings { ending, has_native_calls, released: &self.said, conversation };
        let mut extraction = self.extractor.map(|extractor| extractor.settle(&around)).unwrap_or_default();
        if let Some(mut restorer) = self.restorer {
            if let Some(Attempt::Unreadable { prose, .. }) = &mut extraction.attempt {
                *prose = restorer.clone().finish(prose);
            }
            extraction.text = restorer.finish(&extraction.text);
            extraction
                .calls
                .iter_mut()
                .for_each(|call| state.escaped.unescape_arguments(&mut call.arguments));
        }
        if let Some(Attempt::Unreadable { prose, .. }) = &mut extraction.attempt
            && self.keeping == Keeping::All
        {
            prose.insert_str(0, &self.said);
        }
        let said =
            if self.keeping == Keeping::Nothing { String::new() } else { self.said + &extraction.text };
        if self.keeping == Keeping::All {
            extraction.text.clone_from(&said);
        }
        Settled { extraction, said, has_text: self.has_text }
    }
}

/// The rules for this round's text, unless it is to pass unread.
fn rules(state: &State) -> Option<Arc<Rules>> {
    let mut rules = state.context.rules.clone();
    if state.round.is_forced() {
        let rules = Arc::make_mut(&mut rules);
        (rules.wants_json, rules.options.untagged) = (false, Untagged::Strict);
    } else if state.context.passes_text() {
        return None;
    }
    if state.round.writes_prompt() {
        Arc::make_mut(&mut rules).was_told_to_write = true;
    }
    Some(rules)
}

/// The conversation, as the extractor asks about it.
pub struct History<'a> {
    pub state: &'a State,
}

impl Conversation for History<'_> {
    fn may_hold(&self, word: &str) -> bool {
        !self.state.round.searched.is_empty() || self.state.context.mentions(word)
    }

    fn sources(&self) -> Sources {
        let (context, round, mut sources) = (&self.state.context, &self.state.round, Sources::default());
        let mut add_result = |text: &str| {
            // The model copies what it was shown.
            if let Cow::Owned(escaped) = prompt::escape(text) {
                sources.results.push(escaped);
            }
            sources.results.push(text.to_owned());
        };
        let fields = Object::of(Json::new(&context.body));
        for message in context.wire.read_request(&fields).messages.iter().chain(&round.searched) {
            for part in &message.parts {
                match part {
                    Part::Result(result) => add_result(&result.text()),
                    Part::Text(text) if text.is_document => add_result(&text.decoded()),
                    Part::Search(search) => {
                        search.sources().iter().for_each(|source| add_result(&source.text))
                    }
                    _ => {}
                }
            }
            // A forced round is told to write a call, so it may well repeat one that the user spelt out.
            if message.role == Role::User && !round.is_forced() {
                sources.user_messages.push(message.text().into_owned());
            }
        }
        sources
    }

    fn names_tool(&self, name: &str) -> bool {
        let context = &self.state.context;
        let fields = Object::of(Json::new(&context.body));
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        let has_word = |text: &str| {
            text.match_indices(name).any(|(at, _)| {
                !text[..at].ends_with(is_in_name) && !text[at + name.len()..].starts_with(is_in_name)
            })
        };
        let names = |message: &crate::conversation::Message| match message.role {
            Role::System => has_word(&message.text()),
            _ => message.calls().any(|call| call.name == name),
        };
        context.wire.read_request(&fields).messages.iter().any(names)
            || context.profile.system.as_deref().is_some_and(has_word)
    }
}
