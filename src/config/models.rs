//! Which entries of `[[models]]` apply to a model's name, and so where its requests go.

use std::sync::Arc;

use super::backend::BackendConfig;
use super::entry::{Entry, Overrides};
use super::fields::{self, Patch};
use crate::turn::{Api, Mode, ToolSettings};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Models {
    /// Tuning that suits one model only. Anything that the user sets beats it.
    pub built_in: Vec<Entry>,
    pub all: Overrides,
    pub entries: Vec<Entry>,
    /// A command's own choice, which replaces the name in a request before anything else reads it.
    pub forced: Vec<Entry>,
}

/// What becomes of a request for one model.
pub struct Route<'a> {
    models: &'a Models,
    asked: &'a str,
    /// The name that is sent in its place.
    pub sent: Option<Arc<str>>,
    /// `None` is the upstream.
    pub backend: Option<&'a BackendConfig>,
}

impl Models {
    pub fn force_mode(&mut self, mode: Mode) {
        let mut entry = Entry { patterns: vec!["*".into()], ..Entry::default() };
        entry.overrides.mode = Some(mode);
        self.entries.insert(0, entry);
    }

    /// Has requests for these patterns go to `model`, unless an earlier call has claimed them.
    pub fn force_model(&mut self, patterns: &[&str], model: &str) {
        let mut entry = Entry {
            patterns: patterns.iter().map(|pattern| pattern.to_lowercase()).collect(),
            ..Entry::default()
        };
        entry.overrides.model = Some(model.into());
        self.forced.push(entry);
    }

    /// The first entry that gives this name a backend of its own.
    pub fn backend_entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.backend.is_some() && entry.matches(name))
    }

    pub fn route<'a>(&'a self, asked: &'a str) -> Route<'a> {
        let renames = |entry: &&Entry| entry.overrides.model.is_some() && entry.matches(asked);
        if let Some(name) = self.forced.iter().find(renames).and_then(|entry| entry.overrides.model.as_ref())
        {
            let entry = self.backend_entry(name);
            let sent = entry.and_then(|entry| entry.overrides.model.clone()).or(Some(name.clone()));
            return Route {
                models: self,
                asked: name,
                sent,
                backend: entry.and_then(|entry| entry.backend.as_ref()),
            };
        }
        let own = self.backend_entry(asked);
        // A name that is meant for one backend is not sent to another.
        let is_for_own = |entry: &&Entry| {
            entry.backend.is_none() || entry.backend.as_ref() == own.and_then(|own| own.backend.as_ref())
        };
        let renamer = self.entries.iter().filter(is_for_own).find(renames);
        let sent = match renamer {
            Some(entry) => entry.overrides.model.clone(),
            None => self.all.model.clone().filter(|_| own.is_none()),
        };
        let route = Route { models: self, asked, sent, backend: None };
        let backend =
            renamer.into_iter().chain(route.matching(&self.entries)).find_map(|entry| entry.backend.as_ref());
        Route { backend, ..route }
    }
}

impl<'a> Route<'a> {
    /// An entry applies if it matches the model that was asked for, or the one that is sent in its place.
    fn matching<'s>(&'s self, entries: &'a [Entry]) -> impl DoubleEndedIterator<Item = &'a Entry> + 's {
        entries.iter().filter(|entry| {
            entry.matches(self.asked) || self.sent.as_ref().is_some_and(|sent| entry.matches(sent))
        })
    }

    /// Those of the user's entries that are not about another backend. Where several set a key, the first wins.
    fn entries(&self) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.matching(&self.models.entries)
            .filter(|entry| entry.backend.is_none() || entry.backend.as_ref() == self.backend)
    }

    pub fn tool_settings(&self) -> ToolSettings {
        let built_in = self.matching(&self.models.built_in).rev().map(|entry| &entry.overrides);
        let own = self.entries().rev().map(|entry| &entry.overrides);
        let mut settings = ToolSettings { model: self.sent.clone(), ..ToolSettings::default() };
        built_in.chain([&self.models.all]).chain(own).for_each(|overrides| overrides.apply(&mut settings));
        settings
    }

    pub fn api(&self) -> Option<Api> {
        self.entries().find_map(|entry| entry.api)
    }

    pub fn max_context(&self) -> Option<usize> {
        self.entries().find_map(|entry| entry.max_context)
    }

    /// What `set` and `remove` ask for, as a JSON merge patch.
    pub fn field_overrides(&self) -> Option<String> {
        let mut patch = Patch::new();
        self.entries().for_each(|entry| fields::fill(&mut patch, &entry.patch));
        (!patch.is_empty()).then(|| serde_json::Value::Object(patch).to_string())
    }
}
