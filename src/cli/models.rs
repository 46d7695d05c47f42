//! What the commands find out about a backend: its models, and their windows.

use std::time::Duration;

use crate::backend::{Loaded, Profile};
use crate::config::Config;
use crate::proxy::{Backend, ListError};
use crate::turn::Mode;

/// For a question that runs no model.
pub const QUICK: Duration = Duration::from_secs(10);

/// The names of the backend's models, if it has a list of them.
pub async fn names(backend: &Backend) -> Result<Option<Vec<String>>, String> {
    match backend.models(&backend.own_headers()).await {
        Ok(models) => Ok(Some(models.into_iter().map(|model| model.name).collect())),
        Err(ListError::Unreachable(error)) => Err(error.message),
        Err(ListError::Refused { status, .. }) => match status.as_u16() {
            401 | 403 => Err(format!("the backend answered {status}; set upstream.api_key")),
            503 => Err("the backend is still loading; try again in a moment".into()),
            _ => Ok(None),
        },
        Err(ListError::Missing) => Ok(None),
    }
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
    let may_raise =
        profile.loaded != Loaded::Unknown && config.settings_for(model).tools.mode != Mode::Native;
    let cap = Some(config.upstream.max_context as u64).filter(|cap| may_raise && *cap > 0);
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
