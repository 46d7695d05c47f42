//! Asks a backend which models it has.

use std::time::Duration;

use http::{HeaderMap, StatusCode};

use super::client::Client;
pub use crate::backend::ModelInfo;
use crate::backend::{self, ErrorClass};
use crate::conversation::Error;
use crate::json::Json;

pub const LIST_TIMEOUT: Duration = Duration::from_secs(10);

pub enum ListError {
    /// It has no list of models.
    Missing,
    /// `is_api_error` says that the body is an error in JSON, as an inference server's would be.
    Refused {
        status: StatusCode,
        is_api_error: bool,
    },
    Unreachable(Error),
}

impl ListError {
    pub fn into_error(self) -> Error {
        match self {
            Self::Missing => Error::backend(404, "the backend has no list of models"),
            Self::Refused { status, .. } => Error::backend(
                status.as_u16(),
                format!("the backend answered {status} for its list of models"),
            ),
            Self::Unreachable(error) => error,
        }
    }
}

pub async fn list(
    client: &Client,
    headers: &HeaderMap,
    limit: Duration,
) -> Result<Vec<ModelInfo>, ListError> {
    let mut error = ListError::Missing;
    for route in backend::MODEL_LISTS {
        let (status, body) =
            client.fetch(route, headers.clone(), None, limit).await.map_err(ListError::Unreachable)?;
        if status.is_success() {
            if let Some(models) = backend::listed_models(Json::new(&body)) {
                return Ok(models);
            }
        } else if backend::classify(status.as_u16(), body.as_bytes()) != ErrorClass::MissingRoute {
            error = ListError::Refused { status, is_api_error: !Json::new(&body).get("error").is_null() };
            if matches!(status.as_u16(), 401 | 403 | 503) {
                break;
            }
        }
    }
    Err(error)
}

pub async fn loaded(client: &Client, headers: &HeaderMap) -> Vec<String> {
    for route in backend::LOADED_MODEL_LISTS {
        if let Ok((status, body)) = client.fetch(route, headers.clone(), None, LIST_TIMEOUT).await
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
