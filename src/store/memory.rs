//! Records in memory. When they are too many, those that were used longest ago go first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::conversation::Error;

/// What the two maps take for an entry, beside its text.
const ENTRY_BYTES: usize = 192;

pub struct Memory {
    entries: HashMap<Arc<str>, Entry>,
    /// Each key under the number of its last use.
    by_use: BTreeMap<u64, Arc<str>>,
    uses: u64,
    bytes: usize,
    capacity: usize,
    keep: Duration,
}

struct Entry {
    record: Arc<str>,
    last_use: u64,
    expires: Instant,
}

impl Memory {
    pub fn new(capacity: usize, keep: Duration) -> Self {
        Self { entries: HashMap::new(), by_use: BTreeMap::new(), uses: 0, bytes: 0, capacity, keep }
    }

    pub fn get(&mut self, key: &str, now: Instant) -> Option<Arc<str>> {
        self.evict(now);
        let record = self.remove(key)?;
        self.insert(key, record.clone(), now);
        Some(record)
    }

    pub fn put(&mut self, key: &str, record: &str, now: Instant) -> Result<(), Error> {
        if size(key, record) > self.capacity {
            return Err(Error::proxy(507, "it is larger than store.memory_bytes"));
        }
        self.remove(key);
        self.insert(key, record.into(), now);
        self.evict(now);
        Ok(())
    }

    /// Returns `false`, and changes nothing, if the key has a record.
    pub fn put_new(&mut self, key: &str, record: &str, now: Instant) -> Result<bool, Error> {
        self.evict(now);
        if self.entries.contains_key(key) { Ok(false) } else { self.put(key, record, now).map(|()| true) }
    }

    fn insert(&mut self, key: &str, record: Arc<str>, now: Instant) {
        let key = Arc::<str>::from(key);
        self.uses += 1;
        self.bytes += size(&key, &record);
        self.by_use.insert(self.uses, key.clone());
        self.entries.insert(key, Entry { record, last_use: self.uses, expires: now + self.keep });
    }

    fn remove(&mut self, key: &str) -> Option<Arc<str>> {
        let Entry { record, last_use, .. } = self.entries.remove(key)?;
        self.by_use.remove(&last_use);
        self.bytes -= size(key, &record);
        Some(record)
    }

    fn evict(&mut self, now: Instant) {
        while let Some(oldest) = self.by_use.values().next().cloned() {
            let has_expired = self.entries.get(&oldest).is_some_and(|entry| entry.expires <= now);
            if self.bytes <= self.capacity && !has_expired {
                break;
            }
            self.remove(&oldest);
        }
    }
}

fn size(key: &str, record: &str) -> usize {
    ENTRY_BYTES + key.len() + record.len()
}
