//! The store itself, which keeps its records in memory or in Redis.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::memory::Memory;
use super::record::{self, Found, Key, Owner};
use super::redis::{Redis, RedisUrl};
use crate::conversation::Error;
use crate::json::{Object, object};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub url: Option<RedisUrl>,
    pub memory_bytes: usize,
    /// How long a response is kept after it was last used.
    pub keep: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { url: None, memory_bytes: 64 << 20, keep: Duration::from_secs(24 * 3600) }
    }
}

#[derive(Clone)]
pub struct Store(pub(super) Arc<Storage>);

pub(super) enum Storage {
    Memory(Mutex<Memory>),
    Redis(Box<Redis>),
}

impl Store {
    /// `None` if nothing is to be stored. Redis is not connected to until it is needed.
    pub fn new(settings: &Settings) -> Result<Option<Self>, String> {
        let storage = match &settings.url {
            Some(url) => Storage::Redis(Redis::new(url, settings.keep)?.into()),
            None if settings.memory_bytes == 0 => return Ok(None),
            None => Storage::Memory(Memory::new(settings.memory_bytes, settings.keep).into()),
        };
        Ok(Some(Self(storage.into())))
    }

    /// The response as its client got it. `None` is an id that only a backend could know.
    pub async fn response(&self, owner: &Owner, id: &str) -> Result<Option<String>, Error> {
        let Some(step) = self.find(owner, Key::Response(id)).await?.known("id")? else { return Ok(None) };
        let envelope = self.find(owner, Key::Envelope(id)).await?.required("id")?;
        Ok(Some(Object::of(envelope.get("response")).with("output", step.get("output")).into_text()))
    }

    /// Deletes a response, and gives the reply to that. Its id stays taken, so that no backend is asked for it.
    pub async fn delete(&self, owner: &Owner, id: &str) -> Result<Option<String>, Error> {
        let Some(step) = self.find(owner, Key::Response(id)).await?.known("id")? else { return Ok(None) };
        let placeholder = record::write(owner, Object::default());
        for item in step.get("output").items().filter_map(|item| item.get("id").present()) {
            self.put(Key::Item(&item.text()), &placeholder).await?;
        }
        self.put(Key::Envelope(id), &placeholder).await?;
        self.put(Key::Response(id), &placeholder).await?;
        Ok(Some(object! { "id": id, "object": "response.deleted", "deleted": true }.into_text()))
    }

    /// This counts as a use.
    pub(super) async fn find(&self, owner: &Owner, key: Key<'_>) -> Result<Found, Error> {
        let text = match &*self.0 {
            Storage::Memory(memory) => memory.lock().get(&key.to_string(), Instant::now()),
            Storage::Redis(redis) => redis.get(&key.to_string()).await?,
        };
        Ok(Found::read(text, owner, key))
    }

    pub(super) async fn put(&self, key: Key<'_>, record: &str) -> Result<(), Error> {
        match &*self.0 {
            Storage::Memory(memory) => memory.lock().put(&key.to_string(), record, Instant::now()),
            Storage::Redis(redis) => redis.put(&key.to_string(), record).await,
        }
    }

    /// Takes an id for `owner`, unless it is in use.
    pub(super) async fn claim(&self, owner: &Owner, key: Key<'_>) -> Result<bool, Error> {
        let (key, placeholder) = (key.to_string(), record::write(owner, Object::default()));
        match &*self.0 {
            Storage::Memory(memory) => memory.lock().put_new(&key, &placeholder, Instant::now()),
            Storage::Redis(redis) => redis.put_new(&key, &placeholder).await,
        }
    }
}
