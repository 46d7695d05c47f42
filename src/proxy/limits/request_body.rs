//! Reads a request whole, within the limits and the budget.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT};
use http::request::Parts;
use tokio::time::timeout;

use super::blocking::{self, run_if_large};
use super::body::{BodyCollector, BodyError, discard};
use super::memory::{Budget, FREE_BYTES, Reservation};
use super::unpack::Compression;
use crate::config::Limits;
use crate::conversation::Error;
use crate::json;
use crate::proxy::error;

/// While others wait for its room, a request must bring this many bytes in this time.
const LEAST_PACE: (usize, Duration) = (16 << 10, Duration::from_secs(5));

pub async fn read_request(
    limits: &Limits,
    budget: &Budget,
    request: Request,
) -> Result<(Parts, String, Reservation), Error> {
    let (mut parts, incoming) = request.into_parts();
    let compression = Compression::take(&mut parts.headers)?;
    parts.headers.remove(CONTENT_LENGTH);
    let mut body = BodyCollector::new(incoming, limits.request_bytes, limits.body_timeout);
    let room = match collect(budget, limits.request_bytes, &mut body).await {
        Ok(room) => room,
        Err(error) => {
            if matches!(error, BodyError::NoRoom(_))
                || matches!(error, BodyError::TooLarge) && !parts.headers.contains_key(EXPECT)
            {
                tokio::spawn(discard(body.source));
            }
            return Err(error.of_client(limits.request_bytes, limits.body_timeout));
        }
    };
    let (bytes, room) = match compression {
        Some(compression) => {
            drop(room);
            unpack(limits, budget, compression, body.bytes.into()).await?
        }
        None => (body.bytes, room),
    };
    if budget.is_closed() {
        return Err(error::stopping());
    }
    Ok((parts, run_if_large(bytes.len(), || into_text(bytes)).await??, room))
}

fn into_text(mut bytes: Vec<u8>) -> Result<String, Error> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    if json::has_too_many_values(&bytes) {
        return Err(Error::client(
            413,
            format!("the request holds more than {} JSON values", json::MAX_VALUES),
        ));
    }
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    String::from_utf8(bytes)
        .map_err(|cause| Error::client(400, format!("the request is not in UTF-8: {cause}")))
}

/// The size is known only afterwards. Trying a small one first spares most requests a wait for the largest.
async fn unpack(
    limits: &Limits,
    budget: &Budget,
    compression: Compression,
    packed: Bytes,
) -> Result<(Vec<u8>, Reservation), Error> {
    for limit in [budget.small_bytes().min(limits.request_bytes), limits.request_bytes] {
        let (mut room, packed) = (budget.request(limit).await?, packed.clone());
        if let Some(bytes) = blocking::run(move || compression.unpack(&packed, limit)).await?? {
            room.shrink_to_request(bytes.len());
            return Ok((bytes, room));
        }
    }
    Err(BodyError::TooLarge.of_client(limits.request_bytes, limits.body_timeout))
}

async fn collect(
    budget: &Budget,
    limit: usize,
    body: &mut BodyCollector<Body>,
) -> Result<Reservation, BodyError> {
    // A client that only declares a size gets no room for it.
    body.read_until(FREE_BYTES).await?;
    let mut start = None;
    if body.size().is_none() {
        start = Some(budget.start_of_request().await.map_err(BodyError::NoRoom)?);
        keep_pace(budget, body, budget.small_bytes()).await?;
    }
    let mut room = match start {
        Some(start) if body.is_complete() => start,
        _ => budget.request(body.size().unwrap_or(limit)).await.map_err(BodyError::NoRoom)?,
    };
    body.reserve();
    keep_pace(budget, body, usize::MAX).await?;
    room.shrink_to_request(body.bytes.len());
    Ok(room)
}

/// Reads on to `goal` bytes. A client that dawdles may keep its room only as long as no one else needs it.
async fn keep_pace(budget: &Budget, body: &mut BodyCollector<Body>, goal: usize) -> Result<(), BodyError> {
    let (least, period) = LEAST_PACE;
    loop {
        let before = body.bytes.len();
        if let Ok(outcome) = timeout(period, body.read_until(goal)).await {
            return outcome;
        }
        if body.bytes.len() - before < least && budget.waiters() > 0 {
            return Err(BodyError::Crowded);
        }
    }
}
