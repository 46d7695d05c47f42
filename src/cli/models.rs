//! What the commands find out about a backend: its models, and their windows.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::backend::{Loaded, Profile};
use crate::config::Config;
use crate::proxy::{Backend, Proxy, State, Survey, catalogue};
use crate::turn::Mode;

/// For a question that runs no model.
pub const QUICK: Duration = Duration::from_secs(10);

/// Asks every backend for its models.
pub async fn surveys(proxy: &Proxy) -> Vec<Survey> {
    join_all(proxy.backends.iter().map(|backend| backend.survey(QUICK))).await
}

/// The names that a client can use, or `None` if no backend has a list. It fails if no backend can be used.
pub fn names(proxy: &Proxy, surveys: &[Survey]) -> Result<Option<Vec<String>>, String> {
    let each = || proxy.backends.iter().zip(surveys);
    if surveys.iter().any(|survey| survey.state == State::Answering) {
        let names = |(backend, survey): (&Arc<Backend>, &Survey)| {
            catalogue::usable_names(proxy, backend, survey.names())
        };
        return Ok(Some(each().flat_map(names).collect()));
    }
    let failures: Result<Vec<_>, _> =
        each().map(|(backend, survey)| check(backend, survey).err().ok_or(())).collect();
    failures.map_or(Ok(None), |failures| Err(failures.join(". ")))
}

/// Fails unless the backend may serve a request. One that lists no models still may.
pub fn check(backend: &Backend, survey: &Survey) -> Result<(), String> {
    match survey.state {
        State::Answering | State::NotAModelServer => Ok(()),
        _ => Err(format!("the backend at {} {}", backend.name, survey.sentence())),
    }
}

/// The same for the backend of one model, whose survey it returns.
pub fn check_model<'a>(proxy: &Proxy, surveys: &'a [Survey], model: &str) -> Result<&'a Survey, String> {
    let backend = proxy.backend_for(model);
    let survey = &surveys[proxy.backends.iter().position(|one| Arc::ptr_eq(one, backend)).unwrap_or(0)];
    check(backend, survey).map(|()| survey)
}

pub fn is_for_chat(model: &str) -> bool {
    !model.to_lowercase().contains("embed")
}

/// The most tokens that a request can take through the proxy.
pub struct Window {
    pub tokens: u64,
    /// How to get more.
    pub fix: String,
}

pub fn window(config: &Config, model: &str, profile: &Profile) -> Option<Window> {
    let own = profile.loaded.window().or(profile.window);
    let settings = config.settings_for(model);
    let may_raise = profile.loaded != Loaded::Unknown && settings.tools.mode != Mode::Native;
    let cap = Some(settings.max_context).filter(|cap| may_raise && *cap > 0);
    let tokens = own.max(cap).or(profile.model_length.filter(|_| profile.is_remote))?;
    Some(match profile.model_length {
        Some(length) if length <= tokens => {
            Window { tokens: length, fix: "use a model with a longer context".into() }
        }
        _ if cap.is_some() => Window { tokens, fix: "raise upstream.max_context".into() },
        _ => {
            Window { tokens, fix: format!("raise the backend's context ({})", profile.server.window_setting) }
        }
    })
}

/// A few names on one line.
pub fn listed(names: &[String]) -> String {
    const SHOWN: usize = 8;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    names[..names.len().min(SHOWN)].join(", ") + &more
}
