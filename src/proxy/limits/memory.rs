//! `limits.memory_bytes`: one budget for what all requests and replies hold.
//!
//! The budget is split into pools to prevent deadlock: a reply never waits for memory that a request holds. A request
//! of known size takes its whole room at once, so those that are half read cannot lock each other out. Other requests
//! grow, and so do replies, so one at a time may overdraw each pool, and that one can always finish. Small requests and
//! small replies have pools of their own, so that large ones cannot keep them waiting.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::conversation::{Error, ErrorKind};

/// What a connection may hold without asking. It is about the size of its own buffers.
pub const FREE_BYTES: usize = 32 << 10;
/// A request is kept as it came, and once more as it is sent.
const REQUEST_COPIES: usize = 2;
/// A reply's text is held, read into calls, and written again.
const REPLY_COPIES: usize = 3;
const MAX_SMALL: usize = 1 << 20;
const MAX_SMALL_REPLY: usize = 256 << 10;
/// A request gives up once no waiting one has got room for this long, or after this many such periods.
const PATIENCE: (Duration, usize) = (Duration::from_secs(10), 6);
/// A waiting request holds up to about 100 KB, in its start and its connection's buffers, so their number is bounded too.
const MAX_WAITERS: usize = 1024;
/// The bytes that one permit stands for.
const UNIT: usize = 1024;

pub struct Budget {
    small: Pool,
    /// For the starts of requests whose size is unknown.
    starts: Pool,
    large: Pool,
    small_replies: Pool,
    large_replies: Pool,
    queue: Arc<Queue>,
    /// How many waits have ended well.
    served: AtomicUsize,
}

/// How many are waiting for room, in memory or among the connections. While any are, slow clients must make way.
#[derive(Default)]
pub struct Queue {
    requests: AtomicUsize,
    replies: AtomicUsize,
    listeners: AtomicUsize,
}

/// Counts as waiting for as long as it lives.
pub struct Waiter<'a>(&'a AtomicUsize);

/// A request has waited too long for room.
pub struct NoRoom;

/// Its waiters are served first come, first served.
struct Pool {
    permits: Arc<Semaphore>,
    size: u32,
    overdraft: Arc<Semaphore>,
}

/// Room in the budget, which is given back when this is dropped.
#[derive(Default)]
pub struct Reservation {
    permit: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
    is_large_reply: bool,
}

impl Queue {
    /// Whether anyone waits for what an upload holds: a request's room, or a connection.
    pub fn waits_for_uploads(&self) -> bool {
        self.requests.load(Ordering::Relaxed) > 0 || self.listeners.load(Ordering::Relaxed) > 0
    }

    pub fn is_empty(&self) -> bool {
        !self.waits_for_uploads() && self.replies.load(Ordering::Relaxed) == 0
    }

    pub fn wait_for_connection(&self) -> Waiter<'_> {
        Waiter::new(&self.listeners)
    }
}

impl<'a> Waiter<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Pool {
    fn new(bytes: usize) -> Self {
        let size = (bytes / UNIT).clamp(1, 1 << 28);
        Self { permits: Semaphore::new(size).into(), size: size as u32, overdraft: Semaphore::new(1).into() }
    }

    /// What is too large for the pool takes all of it, and so runs alone.
    fn cost(&self, bytes: usize) -> u32 {
        u32::try_from(bytes.div_ceil(UNIT)).map_or(self.size, |cost| cost.min(self.size))
    }

    fn try_take(&self, bytes: usize) -> Option<Reservation> {
        let permit = self.permits.clone().try_acquire_many_owned(self.cost(bytes)).ok()?;
        Some(Reservation { permit: Some(permit), ..Reservation::default() })
    }

    async fn take(&self, bytes: usize) -> Reservation {
        let permit = self.permits.clone().acquire_many_owned(self.cost(bytes)).await.ok();
        Reservation { permit, ..Reservation::default() }
    }

    /// For one who holds room already, which those ahead may be waiting for.
    async fn take_or_overdraw(&self, bytes: usize) -> Reservation {
        tokio::select! {
            biased;
            room = self.take(bytes) => room,
            overdraft = self.overdraft.clone().acquire_owned() => {
                Reservation { overdraft: overdraft.ok(), ..Reservation::default() }
            }
        }
    }
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let [small, starts, large, small_replies, large_replies] =
            [4, 2, 18, 3, 5].map(|parts| Pool::new(bytes / 32 * parts));
        Self { small, starts, large, small_replies, large_replies, queue: Arc::default(), served: 0.into() }
    }

    /// The size of the largest request that counts as small.
    pub fn small_bytes(&self) -> usize {
        MAX_SMALL.min(self.small.size as usize * UNIT / REQUEST_COPIES / 4)
    }

    /// Ends every request's wait, with no room given.
    pub fn close(&self) {
        [&self.small, &self.starts, &self.large].iter().for_each(|pool| pool.permits.close());
    }

    pub fn is_closed(&self) -> bool {
        self.large.permits.is_closed()
    }

    /// How many requests are waiting for room.
    pub fn waiters(&self) -> usize {
        self.queue.requests.load(Ordering::Relaxed)
    }

    pub fn queue(&self) -> Arc<Queue> {
        self.queue.clone()
    }

    /// Room for a whole request. A small one may use the large ones' pool while none of them waits.
    pub async fn request(&self, bytes: usize) -> Result<Reservation, NoRoom> {
        let (pool, cost) = self.pool_and_cost(bytes);
        match pool.try_take(cost).or_else(|| self.large.try_take(cost)) {
            Some(room) => Ok(room),
            None => self.wait(pool.take(cost)).await,
        }
    }

    /// Exchanges a request's `room` for one that holds `bytes`, as its size comes to light.
    pub async fn grow_request(&self, room: &mut Reservation, bytes: usize) -> Result<(), NoRoom> {
        if room.overdraft.is_none() {
            let (pool, cost) = self.pool_and_cost(bytes);
            *room = self.wait(pool.take_or_overdraw(cost)).await?;
        }
        Ok(())
    }

    fn pool_and_cost(&self, bytes: usize) -> (&Pool, usize) {
        let pool = if bytes <= self.small_bytes() { &self.small } else { &self.large };
        (pool, bytes.saturating_mul(REQUEST_COPIES))
    }

    /// Room for the start of a request whose size is unknown. Its holder may go on to wait for the large
    /// pool, so it must have no part of that.
    pub async fn start_of_request(&self) -> Result<Reservation, NoRoom> {
        self.wait(self.starts.take(self.small_bytes() * REQUEST_COPIES)).await
    }

    async fn wait(&self, taking: impl Future<Output = Reservation>) -> Result<Reservation, NoRoom> {
        let (mut taking, (period, periods)) = (std::pin::pin!(taking), PATIENCE);
        if self.waiters() >= MAX_WAITERS {
            return taking.now_or_never().ok_or(NoRoom);
        }
        let _waiter = Waiter::new(&self.queue.requests);
        for _ in 0..periods {
            let served = self.served.load(Ordering::Relaxed);
            match tokio::time::timeout(period, &mut taking).await {
                Ok(room) => {
                    self.served.fetch_add(1, Ordering::Relaxed);
                    return Ok(room);
                }
                Err(_) if self.served.load(Ordering::Relaxed) == served => break,
                Err(_) => {}
            }
        }
        Err(NoRoom)
    }

    /// Waits until a reply's `room` has room for it to hold `bytes`.
    pub async fn grow_reply(&self, room: &mut Reservation, bytes: usize) {
        if bytes > MAX_SMALL_REPLY {
            room.count_as_large_reply();
        }
        let pool = if room.is_large_reply { &self.large_replies } else { &self.small_replies };
        let taken = room.permit.as_ref().map_or(0, |permit| permit.num_permits() * UNIT);
        let missing = bytes.saturating_sub(FREE_BYTES).saturating_mul(REPLY_COPIES).saturating_sub(taken);
        if missing == 0 || room.overdraft.is_some() {
            return;
        }
        let _waiter = Waiter::new(&self.queue.replies);
        let more = pool.take_or_overdraw(missing).await;
        room.overdraft = more.overdraft;
        match (&mut room.permit, more.permit) {
            (Some(permit), Some(more)) => permit.merge(more),
            (None, more) => room.permit = more,
            (Some(_), None) => {}
        }
    }
}

impl From<NoRoom> for Error {
    fn from(_: NoRoom) -> Self {
        Self::proxy(503, "other requests hold the memory that this one needs (limits.memory_bytes)")
            .of_kind(ErrorKind::Unavailable)
    }
}

impl Reservation {
    /// Gives back any room among the small replies, which this one must not keep while it waits.
    pub fn count_as_large_reply(&mut self) {
        if !self.is_large_reply {
            *self = Self { is_large_reply: true, ..Self::default() };
        }
    }

    /// Gives back what a request of this size does not need.
    pub fn shrink_to_request(&mut self, bytes: usize) {
        if let Some(permit) = &mut self.permit {
            drop(permit.split(permit.num_permits().saturating_sub((bytes * REQUEST_COPIES).div_ceil(UNIT))));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test]
    async fn large_requests_wait_in_order_and_small_ones_pass_them() {
        let budget = Budget::new(64 * MIB);
        let first = budget.request(15 * MIB).now_or_never().unwrap();
        let (mut second, mut third) = (pin!(budget.request(500 * MIB)), pin!(budget.request(2 * MIB)));
        assert!(second.as_mut().now_or_never().is_none() && third.as_mut().now_or_never().is_none());
        assert!(budget.waiters() > 0 && budget.request(MIB / 2).now_or_never().is_some());

        drop(first);
        let second = second.now_or_never().unwrap();
        assert!(third.as_mut().now_or_never().is_none());
        drop(second);
        assert!(third.now_or_never().is_some() && budget.waiters() == 0);
    }

    #[tokio::test]
    async fn a_full_queue_refuses_only_those_who_would_have_to_wait() {
        let budget = Budget::new(64 * MIB);
        let _first = budget.request(500 * MIB).now_or_never().unwrap();
        let mut queue = Vec::from_iter((0..MAX_WAITERS).map(|_| Box::pin(budget.request(2 * MIB))));
        assert!(queue.iter_mut().all(|waiter| tokio::task::unconstrained(waiter).now_or_never().is_none()));
        assert!(budget.request(2 * MIB).await.is_err());
        assert!(budget.request(MIB / 2).await.is_ok() && budget.start_of_request().await.is_ok());
    }

    #[tokio::test]
    async fn one_of_the_requests_that_fill_their_pool_can_always_grow() {
        let budget = Budget::new(64 * MIB);
        let [mut one, mut other] =
            [(); 2].map(|()| budget.request(8 * MIB).now_or_never().unwrap().ok().unwrap());
        let grows = |room: &mut Reservation, bytes| budget.grow_request(room, bytes).now_or_never().is_some();
        assert!(grows(&mut one, 16 * MIB) && grows(&mut one, 64 * MIB) && !grows(&mut other, 16 * MIB));
        drop(one);
        assert!(grows(&mut other, 16 * MIB));
    }

    #[test]
    fn one_of_the_replies_that_fill_their_lane_can_always_go_on() {
        let budget = Budget::new(40 * MIB);
        let (mut one, mut other) = (Reservation::default(), Reservation::default());
        let grows = |room: &mut Reservation, bytes| budget.grow_reply(room, bytes).now_or_never().is_some();
        assert!(grows(&mut one, MIB) && grows(&mut other, MIB));
        assert!(grows(&mut one, 50 * MIB) && !grows(&mut other, 2 * MIB));
        drop(one);
        assert!(grows(&mut other, 2 * MIB));
    }
}
