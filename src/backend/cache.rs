//! What turns have shown of the backend, kept for a bounded time. The caller says what time it is.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::fallback::Fallbacks;
use super::models::without_default_tag;
use crate::cache::Lru;

const MAX_KEYS: usize = 1024;
/// Long enough that a wasted request is rare, and short enough that an upgrade is soon noticed.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
/// Forgetting a window costs two reloads: one down, and one up again.
const WINDOW_KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

const TOLD_FOR: Duration = Duration::from_secs(24 * 3600);

/// Something that a turn has found out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    RouteServed(&'static str),
    /// Chat has served in this route's place.
    RouteMissing(&'static str),
    /// A request has been served, after these fallbacks, if any.
    Served {
        /// Those that a known error named.
        named: Fallbacks,
        /// The last one, if it was a guess. The error may have been a passing one, so it is remembered only
        /// if the next request needs it too.
        guessed: Fallbacks,
    },
    /// The model has been loaded with this raised window, or no longer can be.
    Window(Option<u64>),
    /// A window of twice this size could not be loaded.
    Ceiling(u64),
    /// The tools take this many tokens of this context window, and the user has been told.
    LargeTools {
        tokens: u64,
        window: u64,
    },
}

/// What is remembered for one route and model.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cached {
    /// Whether the route has lately been served, or been found missing.
    pub is_route_served: Option<bool>,
    pub fallbacks: Fallbacks,
    /// The window that the proxy has raised.
    pub window: Option<u64>,
    /// The largest window that is worth trying for now.
    pub ceiling: Option<u64>,
    /// The tokens of tools that were found to fill much of the context window.
    pub large_tools: Option<u64>,
}

#[derive(Default)]
pub struct BackendCache {
    routes: Expiring<bool>,
    fallbacks: Expiring<Fallbacks>,
    guessed: Expiring<Fallbacks>,
    windows: Expiring<u64>,
    ceilings: Expiring<u64>,
    large_tools: Expiring<u64>,
}

impl BackendCache {
    pub fn cached(&mut self, route: &str, model: &str, now: Instant) -> Cached {
        let model = without_default_tag(model);
        Cached {
            is_route_served: self.routes.get(&route_key(route, model), now),
            fallbacks: self.fallbacks.get(model, now).unwrap_or_default(),
            window: self.windows.get(model, now),
            ceiling: self.ceilings.get(model, now),
            large_tools: self.large_tools.get(model, now),
        }
    }

    pub fn record(&mut self, observation: Observation, model: &str, now: Instant) {
        let (model, until) = (without_default_tag(model), now + REMEMBERED_FOR);
        match observation {
            Observation::RouteServed(route) => self.routes.insert(&route_key(route, model), true, until),
            Observation::RouteMissing(route) => self.routes.insert(&route_key(route, model), false, until),
            Observation::Served { named, guessed } => {
                let again = self.guessed.remove(model, now).unwrap_or_default().intersection(guessed);
                if !guessed.is_empty() {
                    self.guessed.insert(model, guessed, until);
                }
                if !named.union(again).is_empty() {
                    let known = self.fallbacks.get(model, now).unwrap_or_default();
                    self.fallbacks.insert(model, known.union(named).union(again), until);
                }
            }
            Observation::Window(Some(tokens)) => {
                // A slow turn may end after another has raised it further.
                let tokens = tokens.max(self.windows.get(model, now).unwrap_or(0));
                self.windows.insert(model, tokens, now + WINDOW_KEPT_FOR);
            }
            Observation::LargeTools { tokens, .. } => self.large_tools.insert(model, tokens, now + TOLD_FOR),
            Observation::Ceiling(tokens) => self.ceilings.insert(model, tokens, until),
            Observation::Window(None) => drop(self.windows.remove(model, now)),
        }
    }
}

/// A gateway may serve a route for one model and not for another.
fn route_key(route: &str, model: &str) -> String {
    [route, " ", model].concat()
}

/// A value for each key, bounded in number and in age.
pub struct Expiring<T>(Lru<(T, Instant)>);

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(Lru::new(MAX_KEYS))
    }
}

impl<T: Clone> Expiring<T> {
    pub fn get(&mut self, key: &str, now: Instant) -> Option<T> {
        self.0.get(key).filter(|(_, until)| now < *until).map(|(value, _)| value.clone())
    }

    pub fn remove(&mut self, key: &str, now: Instant) -> Option<T> {
        self.0.remove(key).filter(|(_, until)| now < *until).map(|(value, _)| value)
    }

    pub fn insert(&mut self, key: &str, value: T, until: Instant) {
        self.0.insert(key, (value, until), 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn observations_are_bounded_in_number_and_age() {
        let (mut cache, start) = (BackendCache::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        cache.record(Observation::RouteMissing("/a"), "m", start);
        assert_eq!(cache.cached("/a", "other", start).is_route_served, None);
        assert_eq!(
            [599, 600].map(|age| cache.cached("/a", "m:latest", at(age)).is_route_served),
            [Some(false), None]
        );

        (0..2000)
            .for_each(|number| cache.record(Observation::Window(Some(9)), &number.to_string(), at(number)));
        assert!(
            cache.cached("/a", "0", at(2000)).window.is_none()
                && cache.cached("/a", "1999", at(2000)).window == Some(9)
        );
    }

    #[test]
    fn a_guessed_fallback_is_kept_once_two_turns_running_need_it() {
        let (mut cache, now, none) = (BackendCache::default(), Instant::now(), Fallbacks::default());
        let plain = none.with(crate::backend::Fallback::SimpleMessages);
        let recalled = [plain, none, plain, plain].map(|guessed| {
            cache.record(Observation::Served { named: none, guessed }, "m", now);
            cache.cached("/a", "m", now).fallbacks
        });
        assert_eq!(recalled, [none, none, none, plain]);
    }
}
