//! The times at which a driver must act though nothing has arrived, and its one timer for them all.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::{Instant, Sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::config::Limits;

/// Well under the shortest idle limit of any known client, which is two minutes.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// When a heartbeat was due and none could be written.
const RETRY_HEARTBEAT: Duration = Duration::from_secs(1);

pub struct Timers {
    /// It is not moved at each event. When it fires, the times below say what is due.
    sleep: Pin<Box<Sleep>>,
    shutdown: Pin<Box<WaitForCancellationFutureOwned>>,
    token: CancellationToken,
    /// Whom those two will wake. While that is the same, neither needs to be polled again.
    waker: Option<Waker>,
    idle_timeout: Duration,
    started: Instant,
    last_read: Instant,
    last_tick: Instant,
    last_write: Option<Instant>,
    /// When a stream is to begin without the backend's headers, unless it has begun.
    begin_at: Option<Instant>,
    /// When to stop waiting for the rest of a response whose reply is complete.
    end_at: Option<Instant>,
}

pub enum Due {
    Shutdown,
    End,
    IdleTimeout(Duration),
    Begin,
    Heartbeat,
}

impl Timers {
    pub fn new(limits: &Limits, token: CancellationToken) -> Self {
        let now = Instant::now();
        let first = HEARTBEAT.min(limits.silence_timeout).min(limits.header_wait.unwrap_or(HEARTBEAT));
        Self {
            sleep: Box::pin(tokio::time::sleep_until(now + first)),
            shutdown: Box::pin(token.clone().cancelled_owned()),
            token,
            waker: None,
            idle_timeout: limits.silence_timeout,
            started: now,
            last_read: now,
            last_tick: now,
            last_write: None,
            begin_at: limits.header_wait.map(|wait| now + wait),
            end_at: None,
        }
    }

    pub fn note_read(&mut self) -> Instant {
        self.last_read = Instant::now();
        self.last_read
    }

    /// Returns the time since the request, if this is the first write.
    pub fn note_write(&mut self) -> Option<Duration> {
        // Output follows a read or a tick at once, which spares a look at the clock.
        let now = self.last_read.max(self.last_tick);
        self.last_write.replace(now).is_none().then(|| self.started.elapsed())
    }

    pub fn end_within(&mut self, limit: Option<Duration>) {
        self.end_at = limit.map(|limit| self.last_read + limit);
        if let Some(end_at) = self.end_at
            && end_at < self.sleep.deadline()
        {
            self.sleep.as_mut().reset(end_at);
            self.waker = None;
        }
    }

    /// `is_reading` says that the driver is waiting for the next piece of a stream.
    pub fn poll_due(&mut self, context: &mut Context, is_reading: bool) -> Poll<Due> {
        if self.token.is_cancelled() {
            return Poll::Ready(Due::Shutdown);
        }
        let is_known_task = self.waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker()));
        if is_known_task && !self.sleep.is_elapsed() {
            return Poll::Pending;
        }
        self.waker = None;
        if self.shutdown.as_mut().poll(context).is_ready() {
            return Poll::Ready(Due::Shutdown);
        }
        while self.sleep.as_mut().poll(context).is_ready() {
            if let Some(due) = self.tick(is_reading) {
                return Poll::Ready(due);
            }
        }
        self.waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// What is due now. If nothing is, the timer is set for the next thing that may be.
    #[cold]
    fn tick(&mut self, is_reading: bool) -> Option<Due> {
        let now = Instant::now();
        let end_at = if is_reading { self.end_at } else { None };
        let idle_at = if is_reading { self.last_read } else { now } + self.idle_timeout;
        let heartbeat_at =
            (self.last_write.unwrap_or(self.started) + HEARTBEAT).max(self.last_tick + RETRY_HEARTBEAT);
        let due = if end_at.is_some_and(|end_at| end_at <= now) {
            Due::End
        } else if idle_at <= now {
            Due::IdleTimeout(self.idle_timeout)
        } else if self.begin_at.take_if(|begin_at| *begin_at <= now).is_some() {
            Due::Begin
        } else if heartbeat_at <= now {
            Due::Heartbeat
        } else {
            let next =
                [end_at, self.begin_at].into_iter().flatten().fold(idle_at.min(heartbeat_at), Instant::min);
            self.sleep.as_mut().reset(next);
            return None;
        };
        self.last_tick = now;
        Some(due)
    }
}
