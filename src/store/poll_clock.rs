//! A clock whose sleep can be cut short. SlateDB's reader polls by its clock, and has no other way
//! to be told to poll now.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use slatedb_common::clock::{DefaultSystemClock, SystemClock, SystemClockTicker};
use tokio::sync::Notify;

#[derive(Debug, Default)]
pub struct PollClock {
    clock: DefaultSystemClock,
    alarm: Notify,
}

impl PollClock {
    /// Ends the current sleep, or else the next.
    pub fn wake(&self) {
        self.alarm.notify_one();
    }
}

impl SystemClock for PollClock {
    fn now(&self) -> DateTime<Utc> {
        self.clock.now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'_, ()> {
        Box::pin(async move { drop(tokio::time::timeout(duration, self.alarm.notified()).await) })
    }

    fn ticker(&self, duration: Duration) -> SystemClockTicker<'_> {
        SystemClockTicker::new(self, duration)
    }
}
