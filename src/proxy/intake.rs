//! Reads a request whole, within the limits and the budget.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use http::header::EXPECT;
use http::request::Parts;
use tokio::time::timeout;

use super::body::{BodyCollector, BodyError, discard};
use super::budget::{FREE_BYTES, Reservation};
use super::error;
use super::heavy::offload;
use super::state::Proxy;
use crate::conversation::Error;
use crate::json;

/// While others wait for its room, a request must bring this many bytes in this time.
const LEAST_PACE: (usize, Duration) = (16 << 10, Duration::from_secs(5));

pub async fn read_request(proxy: &Proxy, request: Request) -> Result<(Parts, Vec<u8>, Reservation), Error> {
    let ((head, incoming), limits) = (request.into_parts(), &proxy.config.limits);
    let mut body = BodyCollector::new(incoming, limits.request_bytes, limits.body_timeout);
    let share = match gather(proxy, &mut body).await {
        Ok(share) => share,
        Err(fault) => {
            if matches!(fault, BodyError::TooLarge) && !head.headers.contains_key(EXPECT) {
                tokio::spawn(discard(body.source));
            }
            return Err(fault.of_client(limits.request_bytes, limits.body_timeout));
        }
    };
    if proxy.budget.is_closed() {
        return Err(error::stopping());
    }
    let bytes = body.bytes;
    let bytes = offload(bytes.len(), || (!json::has_too_many_values(&bytes)).then_some(bytes)).await?;
    let too_many =
        || Error::client(413, format!("the request holds more than {} JSON values", json::MAX_VALUES));
    Ok((head, bytes.ok_or_else(too_many)?, share))
}

async fn gather(proxy: &Proxy, body: &mut BodyCollector<Body>) -> Result<Reservation, BodyError> {
    let (budget, limit) = (&proxy.budget, proxy.config.limits.request_bytes);
    // A client that only declares a size gets no room for it.
    body.read_until(FREE_BYTES).await?;
    let mut start = None;
    if body.size().is_none() {
        start = Some(budget.start_of_request().await);
        keep_pace(proxy, body, budget.small_bytes()).await?;
    }
    let mut share = match start {
        Some(start) if body.is_complete() => start,
        _ => budget.request(body.size().unwrap_or(limit)).await,
    };
    body.reserve();
    keep_pace(proxy, body, usize::MAX).await?;
    share.shrink_to_request(body.bytes.len());
    Ok(share)
}

/// Reads on to `goal` bytes. A client that dawdles may keep its room only as long as no one else needs it.
async fn keep_pace(proxy: &Proxy, body: &mut BodyCollector<Body>, goal: usize) -> Result<(), BodyError> {
    let (least, period) = LEAST_PACE;
    loop {
        let before = body.bytes.len();
        if let Ok(outcome) = timeout(period, body.read_until(goal)).await {
            return outcome;
        }
        if body.bytes.len() - before < least && proxy.budget.has_waiters() {
            return Err(BodyError::Crowded);
        }
    }
}
