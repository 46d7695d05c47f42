//! What turns have shown of the backend, kept for a bounded time. The caller says what time it is.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const MAX_KEYS: usize = 256;
/// Long enough that a wasted request is rare, and short enough that an upgrade is soon noticed.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

/// Something that a turn has found out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lesson {
    RouteServed(&'static str),
    /// Chat has served in this route's place.
    RouteMissing(&'static str),
    /// The model's tools were refused, and prompt mode has served.
    ToolsRefused,
}

/// What is remembered for one route and model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recall {
    /// Whether the route has lately been served, or been found missing.
    pub is_route_served: Option<bool>,
    pub refuses_tools: bool,
}

#[derive(Default)]
pub struct Memory {
    routes: Expiring<bool>,
    refusals: Expiring<()>,
}

impl Memory {
    pub fn recall(&self, route: &str, model: &str, now: Instant) -> Recall {
        Recall {
            is_route_served: self.routes.get(route, now),
            refuses_tools: self.refusals.get(model, now).is_some(),
        }
    }

    pub fn learn(&mut self, lesson: Lesson, model: &str, now: Instant) {
        let until = now + REMEMBERED_FOR;
        match lesson {
            Lesson::RouteServed(route) => self.routes.insert(route, true, until),
            Lesson::RouteMissing(route) => self.routes.insert(route, false, until),
            Lesson::ToolsRefused => self.refusals.insert(model, (), until),
        }
    }
}

/// A value for each key, bounded in number and in age.
pub struct Expiring<T>(HashMap<String, (T, Instant)>);

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> Expiring<T> {
    pub fn get(&self, key: &str, now: Instant) -> Option<T> {
        self.0.get(key).filter(|(_, until)| now < *until).map(|(value, _)| value.clone())
    }

    pub fn insert(&mut self, key: &str, value: T, until: Instant) {
        if let Some(entry) = self.0.get_mut(key) {
            *entry = (value, until);
            return;
        }
        if self.0.len() >= MAX_KEYS {
            let soonest = self.0.values().map(|(_, until)| *until).min();
            self.0.retain(|_, (_, until)| Some(*until) != soonest);
        }
        self.0.insert(key.to_owned(), (value, until));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lessons_are_bounded_in_number_and_age() {
        let (mut memory, start) = (Memory::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        memory.learn(Lesson::RouteMissing("/a"), "m", start);
        assert_eq!(
            [599, 600].map(|age| memory.recall("/a", "n", at(age)).is_route_served),
            [Some(false), None]
        );

        (0..500).for_each(|number| memory.learn(Lesson::ToolsRefused, &number.to_string(), at(number)));
        assert!(memory.refusals.0.len() <= MAX_KEYS && memory.recall("/a", "499", at(500)).refuses_tools);
    }
}
