//! Reads a request whole, within the limits and the budget.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT};
use http::request::Parts;
use tokio::time::{Instant, timeout};

use super::blocking::{self, run_if_large};
use super::body::{BodyCollector, BodyError, discard};
use super::memory::{Budget, FREE_BYTES, Reservation};
use super::unpack::Compression;
use crate::config::Limits;
use crate::conversation::Error;
use crate::json;
use crate::proxy::error;

/// While others wait for its room, a request must bring an eighth of its size in each such time.
const PACE_PERIOD: Duration = Duration::from_secs(5);
/// More than this is not asked, even of a very large one.
const FASTEST_PACE: usize = 512 << 10;
/// Long enough to read what has come during a wait.
const CATCH_UP: Duration = Duration::from_millis(100);
/// A request whose size is unknown gets room in steps of this factor.
const GROWTH: usize = 4;

pub async fn read_request(
    limits: &Limits,
    budget: &Budget,
    request: Request,
) -> Result<(Parts, String, Reservation), Error> {
    let (mut parts, incoming) = request.into_parts();
    let compression = Compression::take(&mut parts.headers)?;
    parts.headers.remove(CONTENT_LENGTH);
    let mut body = BodyCollector::new(incoming, limits.request_bytes, limits.body_timeout);
    let mut room = match collect(budget, limits.request_bytes, &mut body).await {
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
    let bytes = match compression {
        Some(compression) => unpack(limits, budget, &mut room, compression, body.bytes.into()).await?,
        None => body.bytes,
    };
    room.shrink_to_request(bytes.len());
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

/// The sizes that are tried in turn for a request whose size is unknown.
fn steps(budget: &Budget, limit: usize) -> impl Iterator<Item = usize> {
    let next = move |size: &usize| (*size < limit).then(|| size.saturating_mul(GROWTH).min(limit));
    std::iter::successors(Some(budget.small_bytes().clamp(1, limit.max(1))), next)
}

/// `room` holds the packed bytes, and is made to hold the others.
async fn unpack(
    limits: &Limits,
    budget: &Budget,
    room: &mut Reservation,
    compression: Compression,
    packed: Bytes,
) -> Result<Vec<u8>, Error> {
    for size in steps(budget, limits.request_bytes).filter(|size| *size >= packed.len()) {
        // A request is counted twice, so this covers both forms.
        budget.grow_request(room, size).await?;
        let packed = packed.clone();
        if let Some(bytes) = blocking::run(move || compression.unpack(&packed, size)).await?? {
            return Ok(bytes);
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
    let mut last_read = Instant::now();
    if let Some(size) = body.size() {
        let room = budget.request(size).await.map_err(BodyError::NoRoom)?;
        body.reserve();
        return keep_pace(budget, body, size, last_read).await.map(|()| room);
    }
    let mut room = budget.start_of_request().await.map_err(BodyError::NoRoom)?;
    for size in steps(budget, limit) {
        if size > budget.small_bytes() {
            budget.grow_request(&mut room, size).await.map_err(BodyError::NoRoom)?;
        }
        keep_pace(budget, body, size, last_read).await?;
        last_read = Instant::now();
        if body.is_complete() {
            break;
        }
    }
    Ok(room)
}

/// Reads to the end, or past `size` bytes. A client that dawdles may keep its room only while no one else needs it.
async fn keep_pace(
    budget: &Budget,
    body: &mut BodyCollector<Body>,
    size: usize,
    last_read: Instant,
) -> Result<(), BodyError> {
    let usual = (PACE_PERIOD, FASTEST_PACE.min(size / 8));
    // A wait for room counts, or each stalled upload in a long queue would have a whole period in its turn.
    // Little is asked for that time, since the socket's buffers could take no more.
    let (mut period, mut least) = match last_read.elapsed() {
        waited if waited < CATCH_UP => usual,
        waited => (PACE_PERIOD.saturating_sub(waited).max(CATCH_UP), FREE_BYTES.min(size / 8)),
    };
    loop {
        let before = body.bytes.len();
        if let Ok(outcome) = timeout(period, body.read_until(size.saturating_add(1))).await {
            return outcome;
        }
        if body.bytes.len() - before < least && budget.queue().waits_for_uploads() {
            return Err(BodyError::Crowded);
        }
        (period, least) = usual;
    }
}
