//! What the commands find out about a backend: its models, and their windows.

use std::time::Duration;

use http::HeaderMap;

use crate::backend::{self, Loaded, Profile};
use crate::config::Config;
use crate::json::Json;
use crate::proxy::Client;
use crate::turn::Mode;

/// For a question that runs no model.
pub const QUICK: Duration = Duration::from_secs(10);

/// The headers of a request that the proxy makes for itself.
pub fn own_headers(client: &Client) -> HeaderMap {
    let mut headers = HeaderMap::new();
    client.set_credentials(&mut headers, "");
    headers
}

/// The backend's models, if it has a list of them.
pub async fn models(client: &Client) -> Result<Option<Vec<String>>, String> {
    for (route, list, name) in [("/v1/models", "data", "id"), ("/api/tags", "models", "name")] {
        let (status, body) =
            client.fetch(route, own_headers(client), None, QUICK).await.map_err(|error| error.message)?;
        match status.as_u16() {
            200 if Json::new(&body).is_object() => {
                return Ok(Some(
                    Json::new(&body).get(list).items().map(|model| model.get(name).text().into()).collect(),
                ));
            }
            401 | 403 => return Err(format!("the backend answered {status}; set upstream.api_key")),
            503 => return Err("the backend is still loading; try again in a moment".into()),
            _ => {}
        }
    }
    Ok(None)
}

pub fn is_for_chat(model: &str) -> bool {
    !model.to_lowercase().contains("embed")
}

/// The models that a backend which loads them on demand has in memory.
pub async fn loaded_models(client: &Client) -> Vec<String> {
    for route in backend::LOADED_MODEL_LISTS {
        if let Ok((status, body)) = client.fetch(route, own_headers(client), None, QUICK).await
            && status.is_success()
        {
            let loaded = backend::loaded_models(Json::new(&body));
            if !loaded.is_empty() {
                return loaded;
            }
        }
    }
    Vec::new()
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
    let cap = Some(config.max_context as u64).filter(|cap| may_raise && *cap > 0);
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
