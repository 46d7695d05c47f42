//! Keeps a reply as its client gets it. Each part is stored before the event that tells the client of it.

use std::collections::HashMap;

use bytes::Bytes;
use memchr::memmem;

use super::record::{self, Key, Owner};
use super::storage::Store;
use crate::conversation::{Error, Ids};
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::{Framer, Framing, write_event};

pub struct Recording {
    store: Store,
    owner: Owner,
    /// `None` if the reply is not to be kept, or no longer can be.
    step: Option<Step>,
    /// The backend never saw this, so its reply does not repeat it.
    previous_id: Option<String>,
    /// For each id in the reply so far, the one that the client gets.
    names: HashMap<String, String>,
    has_renamed: bool,
    ids: Ids,
    framer: Framer,
    failure: Option<Error>,
}

/// What is kept of the request, as JSON.
pub struct Step {
    pub input: String,
    pub previous: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Begun,
    Done,
}

impl Recording {
    pub(super) fn new(
        store: Store,
        owner: Owner,
        step: Option<Step>,
        previous_id: Option<String>,
        random: u64,
    ) -> Self {
        Self {
            store,
            owner,
            step,
            previous_id,
            names: HashMap::new(),
            has_renamed: false,
            ids: Ids::from_seed(random),
            // The frames are the proxy's own output, which has been through its limits.
            framer: Framer::new(Framing::Events, usize::MAX),
            failure: None,
        }
    }

    /// Why the reply is not being kept, once that has first happened.
    pub fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    /// Records an unstreamed reply, and gives it back as the client is to get it.
    pub async fn whole(&mut self, body: Vec<u8>) -> Vec<u8> {
        let response = Json::new(str::from_utf8(&body).unwrap_or_default());
        if !response.get("output").is_array() {
            return body;
        }
        let response = self.response(response, Progress::Done).await;
        if response.is_intact() { body } else { response.into_text().into_bytes() }
    }

    /// The same for the next piece of a stream.
    pub async fn piece(&mut self, piece: Bytes) -> Bytes {
        let names = |member: &[u8]| memmem::find(&piece, member).is_some();
        let is_whole = self.framer.held_bytes() == 0 && piece.ends_with(b"\n\n");
        if is_whole && !self.has_renamed && !names(br#""response""#) && !names(br#""item""#) {
            return piece;
        }
        let (mut frames, mut out) = (Vec::new(), Vec::new());
        _ = self.framer.feed(&piece, |frame| frames.push(frame.to_vec()));
        for frame in frames {
            self.event(&frame, &mut out).await;
        }
        out.into()
    }

    /// What is left of a stream that ends inside an event.
    pub fn rest(&mut self) -> Bytes {
        self.framer.rest().into()
    }

    async fn event(&mut self, frame: &[u8], out: &mut Vec<u8>) {
        let mut joined = String::new();
        let data = Json::new(Framing::Events.data(str::from_utf8(frame).unwrap_or_default(), &mut joined));
        let [kind, response, item, item_id] = data.pick(["type", "response", "item", "item_id"]);
        let progress = match kind.word().trim_start_matches("response.") {
            "completed" | "incomplete" | "failed" | "output_item.done" => Progress::Done,
            _ => Progress::Begun,
        };
        let mut event = Object::of(data);
        if response.is_object() {
            event.set("response", self.response(response, progress).await);
        } else if item.is_object() {
            event.set("item", self.item(item, progress).await);
        } else if let Some(name) = self.names.get(&*item_id.text()) {
            event = event.with_text("item_id", name);
        }
        if event.is_intact() || kind.is_null() {
            out.extend_from_slice(frame)
        } else {
            write_event(out, kind.word(), event)
        }
    }

    async fn response<'a>(&mut self, source: Json<'a>, progress: Progress) -> Object<'a> {
        let mut response = Object::of(source).maybe("previous_response_id", self.previous_id.as_deref());
        let Some(id) = self.name(source.get("id"), |id| Key::Response(id), "resp_").await else {
            return response;
        };
        response = response.with_text("id", &id);
        let (mut items, mut is_renamed) = (Vec::new(), false);
        for item in source.get("output").items() {
            let item = self.item(item, progress).await;
            is_renamed |= !item.is_intact();
            items.push(Raw::from(item));
        }
        if is_renamed {
            response.set("output", array(items));
        }
        if let (Progress::Done, Some(step)) = (progress, &self.step) {
            let step = object! {
                "stamp": &*self.ids.short(), "previous": Json::new(&step.previous), "input": Json::new(&step.input),
                "output": response.get("output").or(crate::json::EMPTY_ARRAY),
            };
            let step = record::write(&self.owner, step);
            let envelope = record::write(
                &self.owner,
                object! { "response": response.clone().with("output", Json::NULL) },
            );
            self.put(Key::Envelope(&id), &envelope).await;
            self.put(Key::Response(&id), &step).await;
        }
        response
    }

    async fn item<'a>(&mut self, source: Json<'a>, progress: Progress) -> Object<'a> {
        let prefix =
            source.get("id").word().split_inclusive('_').next().filter(|prefix| prefix.ends_with('_'));
        let Some(id) = self.name(source.get("id"), |id| Key::Item(id), prefix.unwrap_or("item_")).await
        else {
            return Object::of(source);
        };
        let item = Object::of(source).with_text("id", &id);
        if progress == Progress::Done {
            self.put(Key::Item(&id), &record::write(&self.owner, object! { "item": item.clone() })).await;
        }
        item
    }

    /// The id that the client gets: the one that was given, unless that is in use.
    async fn name(&mut self, given: Json<'_>, key: fn(&str) -> Key, prefix: &str) -> Option<String> {
        let given = Some(given.text()).filter(|given| !given.is_empty())?;
        if let Some(name) = self.names.get(&*given) {
            return Some(name.clone());
        }
        let mut name = given.to_string();
        if self.step.is_some() {
            match self.store.claim(&self.owner, key(&given)).await {
                Ok(true) => {}
                Ok(false) => (name, self.has_renamed) = (self.ids.prefixed(prefix), true),
                Err(error) => self.give_up(error),
            }
        }
        self.names.insert(given.into_owned(), name.clone());
        Some(name)
    }

    async fn put(&mut self, key: Key<'_>, record: &str) {
        if self.step.is_some()
            && let Err(error) = self.store.put(key, record).await
        {
            self.give_up(error);
        }
    }

    fn give_up(&mut self, error: Error) {
        (self.step, self.failure) = (None, Some(error));
    }
}
