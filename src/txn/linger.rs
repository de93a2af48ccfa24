//! When a batch waits for more writers before it commits.
//!
//! Writers that commit in a loop fall into two groups, of which each waits out the other's write. If they come back
//! sooner than a write takes, it is quicker to wait for them and write once.

use std::time::{Duration, Instant};

const LONGEST_WAIT: Duration = Duration::from_millis(10);
/// A wait in vain suspends all waiting for this many times its length. So writers that do not come back at once
/// cost the others little.
const REST: u32 = 20;

pub struct Linger {
    /// How many were at work during the last commit.
    writers: usize,
    /// From the end of that commit until they are no longer expected.
    span: (Instant, Instant),
    rests_until: Instant,
}

impl Linger {
    pub fn new(now: Instant) -> Self {
        Self { writers: 0, span: (now, now), rests_until: now }
    }

    /// `writers` counts those of the commit, and those that have queued up meanwhile.
    pub fn note_commit(&mut self, writers: usize, start: Instant, end: Instant) {
        let wait = if end < self.rests_until { Duration::ZERO } else { end - start };
        (self.writers, self.span) = (writers, (end, end + wait.min(LONGEST_WAIT)));
    }

    /// How many writers the next batch should wait for, and until when.
    pub fn awaited(&self, now: Instant) -> Option<(usize, Instant)> {
        (now < self.span.1).then_some((self.writers, self.span.1))
    }

    pub fn note_wait_in_vain(&mut self, now: Instant) {
        self.rests_until = now + (self.span.1 - self.span.0) * REST;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> impl Fn(u64) -> Instant {
        let zero = Instant::now();
        move |millis| zero + Duration::from_millis(millis)
    }

    #[test]
    fn a_batch_waits_as_long_as_the_last_commit_took_up_to_a_limit() {
        let at = clock();
        let mut linger = Linger::new(at(0));
        assert_eq!(linger.awaited(at(0)), None);
        linger.note_commit(8, at(0), at(3));
        assert_eq!((linger.awaited(at(5)), linger.awaited(at(6))), (Some((8, at(6))), None));
        linger.note_commit(2, at(10), at(100));
        assert_eq!(linger.awaited(at(100)), Some((2, at(110))));
    }

    #[test]
    fn after_a_wait_in_vain_batches_do_not_wait_for_a_while() {
        let at = clock();
        let mut linger = Linger::new(at(0));
        linger.note_commit(8, at(0), at(2));
        linger.note_wait_in_vain(at(4));
        linger.note_commit(8, at(41), at(43));
        assert_eq!(linger.awaited(at(43)), None);
        linger.note_commit(8, at(43), at(45));
        assert_eq!(linger.awaited(at(45)), Some((8, at(47))));
    }
}
