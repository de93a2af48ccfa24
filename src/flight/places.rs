//! The places that `--max-connections` gives out.
//!
//! A connection is a stranger until it makes an authenticated call. When no place is free, the
//! oldest stranger is closed, so those who cannot log in cannot keep out those who can.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// How long a newcomer waits for the place of a stranger that is being closed.
const EVICTION_WAIT: Duration = Duration::from_secs(1);

/// Ends when its connection must close.
pub type Eviction = Fuse<BoxFuture<'static, ()>>;

type Strangers = Arc<Mutex<BTreeMap<u64, oneshot::Sender<()>>>>;

pub struct Places {
    free: Arc<Semaphore>,
    /// By order of arrival.
    strangers: Strangers,
    arrivals: AtomicU64,
}

pub struct Place {
    arrival: u64,
    strangers: Strangers,
    _permit: OwnedSemaphorePermit,
}

impl Places {
    pub fn new(count: usize) -> Self {
        let free = Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        Self { free, strangers: Arc::default(), arrivals: AtomicU64::new(0) }
    }

    /// `None` if clients that have logged in hold every place.
    pub async fn take(&self) -> Option<(Place, Eviction)> {
        let permit = match self.free.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) if self.evict_oldest_stranger() => {
                tokio::time::timeout(EVICTION_WAIT, self.free.clone().acquire_owned())
                    .await
                    .ok()?
                    .ok()?
            }
            Err(_) => return None,
        };
        let (arrival, (evict, evicted)) =
            (self.arrivals.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.strangers.lock().insert(arrival, evict);
        let eviction = async {
            if evicted.await.is_err() {
                std::future::pending().await
            }
        };
        let place = Place { arrival, strangers: self.strangers.clone(), _permit: permit };
        Some((place, eviction.boxed().fuse()))
    }

    /// False if there is none.
    pub fn evict_oldest_stranger(&self) -> bool {
        let oldest = self.strangers.lock().pop_first();
        oldest.map(|(_, evict)| evict.send(())).is_some()
    }
}

impl Place {
    /// Its connection is no stranger from now on.
    pub fn keep(&self) {
        self.strangers.lock().remove(&self.arrival);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.keep();
    }
}
