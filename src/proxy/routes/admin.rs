//! The proxy's own routes, under `/_proxy/`.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::future::join_all;
use http::header::CONTENT_TYPE;

use crate::conversation::{Error, ErrorKind};
use crate::proxy::access::Admission;
use crate::proxy::state::Proxy;
use crate::proxy::{error, status};

pub const HEALTHY: &str = r#"{"status":"ok"}"#;

pub async fn serve(proxy: &Arc<Proxy>, request: Request, admission: Admission) -> Result<Response, Error> {
    let json = |text| ([(CONTENT_TYPE, "application/json")], text).into_response();
    let (parts, _) = request.into_parts();
    let Some(name) = parts.uri.path().strip_prefix("/_proxy/") else {
        return Ok(Redirect::temporary("_proxy/").into_response());
    };
    if let Some(file) = status::file(name) {
        return Ok(file);
    }
    match name {
        "health" => Ok(json(HEALTHY)),
        "ready" if readiness(proxy).await.contains(&true) => Ok(json(r#"{"status":"ready"}"#)),
        "ready" => Err(Error::backend(503, "the backend is unreachable or still starting")
            .of_kind(ErrorKind::Unavailable)),
        _ if admission != Admission::Full => Err(error::no_key()),
        "metrics" => {
            if proxy.has_several_backends() {
                let names = proxy.backends.iter().map(|backend| &*backend.name);
                proxy.shared.metrics.set_backends_up(names.zip(readiness(proxy).await));
            }
            Ok(proxy.shared.metrics.respond())
        }
        "turns" => status::turns(proxy, &parts).await,
        _ if let Some(number) = name.strip_prefix("turns/") => {
            status::saved_turn(proxy, &parts, number).await
        }
        _ => Err(Error::client(
            404,
            "the proxy's own routes are /_proxy/ and, under it, turns, health, ready and metrics",
        )),
    }
}

/// Whether each backend is there. One is enough, since the others' absence fails only their own models.
async fn readiness(proxy: &Proxy) -> Vec<bool> {
    join_all(proxy.backends.iter().map(|backend| backend.readiness.now())).await
}
