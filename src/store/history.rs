//! Puts the stored history that a request names back into it.

use std::collections::HashMap;

use super::record::{Key, Owner, Record};
use super::recording::{Recording, Step};
use super::storage::Store;
use crate::conversation::Error;
use crate::json::{self, Json, Object, Raw, array, object};
use crate::wire::referenced_item;

const PREVIOUS: &str = "previous_response_id";

/// What the store holds of a request's history. It is apart from the request, so that room can be found for both.
pub struct History {
    store: Store,
    owner: Owner,
    /// The earlier steps, the newest first.
    steps: Vec<Record>,
    items: HashMap<String, Record>,
    /// Some id is unknown here, and left to the backend.
    has_gap: bool,
    bytes: usize,
}

impl History {
    /// Fails if a part is lost, or if the request with its history would be larger than `limit`.
    pub async fn load(store: &Store, owner: Owner, request: &str, limit: usize) -> Result<Self, Error> {
        let (store, steps, items) = (store.clone(), Vec::new(), HashMap::new());
        let mut history = Self { store, owner, steps, items, has_gap: false, bytes: request.len() };
        let [previous, input] = Json::new(request).pick([PREVIOUS, "input"]);
        if !previous.word().is_empty() {
            history.load_chain(&previous.text(), limit).await?;
        }
        for id in input.items().filter_map(referenced_item) {
            history.load_item(&id.text(), limit).await?;
        }
        Ok(history)
    }

    async fn load_chain(&mut self, id: &str, limit: usize) -> Result<(), Error> {
        let mut next = self.store.find(&self.owner, Key::Response(id)).await?.known(PREVIOUS)?;
        self.has_gap |= next.is_none();
        while let Some(step) = next.take() {
            self.count(step.get("input").raw().len() + step.get("output").raw().len(), limit)?;
            if let Some(link) = step.get("previous").present() {
                let parent = self.store.find(&self.owner, Key::Response(&link.get("id").text())).await?;
                let parent = parent.required(PREVIOUS)?;
                // Once a response has expired, a backend may give its id to another.
                if parent.get("stamp") != link.get("stamp") {
                    return Err(Error::lost_history(PREVIOUS));
                }
                next = Some(parent);
            }
            self.steps.push(step);
        }
        Ok(())
    }

    async fn load_item(&mut self, id: &str, limit: usize) -> Result<(), Error> {
        let record = match self.items.get(id) {
            Some(record) => Some(record.clone()),
            None => self.store.find(&self.owner, Key::Item(id)).await?.known("item_reference")?,
        };
        let Some(record) = record else {
            self.has_gap = true;
            return Ok(());
        };
        self.count(record.get("item").raw().len(), limit)?;
        self.items.insert(id.to_owned(), record);
        Ok(())
    }

    fn count(&mut self, bytes: usize, limit: usize) -> Result<(), Error> {
        self.bytes += bytes;
        if self.bytes > limit {
            let message = format!(
                "with its stored history, the request is larger than {limit} bytes (limits.request_bytes)"
            );
            return Err(Error::client(413, message));
        }
        Ok(())
    }

    /// About the size of the request once it is expanded.
    pub fn expanded_bytes(&self) -> usize {
        self.bytes
    }

    /// The request with its history in place of the ids, and what is to record its reply.
    pub fn expand(self, request: String, random: u64) -> (String, Option<Recording>) {
        let fields = Object::of(Json::new(&request));
        let input = self.own_input(fields.get("input"));
        let previous_id = self.steps.first().map(|_| fields.get(PREVIOUS).text().into_owned());
        let link =
            self.steps.first().map(|step| object! { "id": fields.get(PREVIOUS), "stamp": step.get("stamp") });
        let expanded = if !self.steps.is_empty() {
            let earlier = self
                .steps
                .iter()
                .rev()
                .flat_map(|step| step.get("input").items().chain(step.get("output").items()));
            let all = array(earlier.chain(Json::new(&input.0).items()));
            Some(fields.clone().without(&[PREVIOUS]).with("input", all).into_text())
        } else {
            (!self.items.is_empty()).then(|| fields.clone().with("input", input.clone()).into_text())
        };

        // With any of these, the backend holds a part of the conversation, and so must be asked for the next step.
        let is_backends =
            self.has_gap || fields.get("background").is_true() || !fields.get("conversation").is_null();
        let is_kept = !is_backends && !fields.get("store").is_false();
        let step =
            is_kept.then(|| Step { input: input.0.into_owned(), previous: Raw::from(link).0.into_owned() });
        let recording = (is_kept || previous_id.is_some())
            .then(|| Recording::new(self.store, self.owner, step, previous_id, random));
        (expanded.unwrap_or(request), recording)
    }

    /// The request's own input as a list, with each stored item in its reference's place.
    fn own_input<'a>(&self, input: Json<'a>) -> Raw<'a> {
        if input.is_string() {
            return array([object! { "role": "user", "content": input }]);
        }
        if input.is_object() {
            return array([input]);
        }
        if self.items.is_empty() {
            return input.or(json::EMPTY_ARRAY).into();
        }
        let stored = |item| Some(self.items.get(&*referenced_item(item)?.text())?.get("item"));
        array(input.items().map(|item| stored(item).unwrap_or(item)))
    }
}
