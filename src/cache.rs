//! A small least-recently-used cache.

use std::collections::VecDeque;

/// Values under keys of text or bytes, whose weights sum to no more than a capacity.
///
/// A look-up compares every key, which for a few long keys is cheaper than hashing one. Weigh the entries so that
/// no more than a few thousand fit.
pub struct Lru<V> {
    /// The most recently used comes first.
    entries: VecDeque<Entry<V>>,
    weight: usize,
    capacity: usize,
}

struct Entry<V> {
    key: Vec<u8>,
    value: V,
    weight: usize,
}

impl<V> Lru<V> {
    pub const fn new(capacity: usize) -> Self {
        Self { entries: VecDeque::new(), weight: 0, capacity }
    }

    /// Counts as a use.
    pub fn get(&mut self, key: impl AsRef<[u8]>) -> Option<&V> {
        let entry = self.take(key.as_ref())?;
        self.entries.push_front(entry);
        self.entries.front().map(|entry| &entry.value)
    }

    /// Replaces any value under this key. One that outweighs the whole cache is not kept, and evicts no other.
    pub fn insert(&mut self, key: impl Into<Vec<u8>>, value: V, weight: usize) {
        let key = key.into();
        self.remove(&key);
        let Some(room) = self.capacity.checked_sub(weight) else { return };
        while self.weight > room
            && let Some(oldest) = self.entries.pop_back()
        {
            self.weight -= oldest.weight;
        }
        self.weight += weight;
        self.entries.push_front(Entry { key, value, weight });
    }

    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Option<V> {
        let entry = self.take(key.as_ref())?;
        self.weight -= entry.weight;
        Some(entry.value)
    }

    fn take(&mut self, key: &[u8]) -> Option<Entry<V>> {
        let position = self.entries.iter().position(|entry| entry.key == key)?;
        self.entries.remove(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_makes_room() {
        let mut cache = Lru::new(5);
        cache.insert("a", 1, 2);
        cache.insert("b", 2, 2);
        cache.get("a");
        cache.insert("c", 3, 3);
        cache.insert("too heavy", 4, 6);
        let kept = ["a", "b", "c", "too heavy"].map(|key| cache.get(key).copied());
        assert_eq!(kept, [Some(1), None, Some(3), None]);
    }

    #[test]
    fn a_replaced_or_removed_value_frees_its_weight() {
        let mut cache = Lru::new(2);
        for (key, value) in [("a", 1), ("b", 2), ("b", 3)] {
            cache.insert(key, value, 1);
        }
        assert_eq!(cache.remove("b"), Some(3));
        cache.insert("c", 4, 1);
        assert_eq!(["a", "b", "c"].map(|key| cache.get(key).copied()), [Some(1), None, Some(4)]);
    }
}
