//! The catalog as Arrow: decoded rows, their cache, MVCC visibility, and one consistent state.
//!
//! A SlateDB reader only moves forward, and two of its scans can straddle a commit. So a [`CatalogState`]
//! remembers the commit at which it began, the catalog logs the key ranges that later commits
//! touch, and a read of a touched range fails with `Changed` instead of mixing two states.

mod batch;
mod cache;
mod capabilities;
mod columns;
pub mod entries;
mod head;
pub mod namespace;
pub mod paths;
mod retry;
mod rows;
mod snapshots;
mod state;
pub mod tally;
mod watch;

pub use batch::arrow_schema;
pub use cache::Piece;
pub use columns::column_trees;
pub use head::{Head, read_format, read_hot_key};
pub use retry::{ATTEMPTS, retry_if_changed};
pub use rows::{Row, Rows, is_versioned, visibility};
pub use state::{CatalogState, Held};

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{Error, Result, bail};
use crate::format::key::KeyRange;
use crate::store::{Location, Reader};
use cache::Cache;

/// How many commits a state can fall behind before all of its reads count as changed.
const LOGGED_COMMITS: usize = 256;

const CATCH_UP_WAIT: Duration = Duration::from_secs(10);

/// What copies a source into the catalog.
#[async_trait::async_trait]
pub trait CatchUp: Send + Sync {
    /// Returns when a look at the source that began after this call has ended.
    async fn catch_up(&self);
}

#[derive(Clone, Debug)]
pub struct CatalogOptions {
    /// The budget for decoded rows; 0 turns the cache off.
    pub cache_bytes: usize,
    /// How often to look for new commits.
    pub poll: Duration,
    /// Replaces the lake's own `data_path`.
    pub data_path: Option<String>,
}

impl Default for CatalogOptions {
    fn default() -> Self {
        Self { cache_bytes: 1 << 30, poll: Duration::from_millis(500), data_path: None }
    }
}

pub struct Catalog {
    reader: Arc<Reader>,
    options: CatalogOptions,
    latest: Mutex<Latest>,
    /// Lets one task at a time bring `latest` up to the reader's.
    refreshing: tokio::sync::Mutex<()>,
    /// A lock for each range being loaded, so that concurrent first queries share one load.
    loading: Mutex<HashMap<Vec<u8>, Weak<tokio::sync::Mutex<()>>>>,
    namespaces: Mutex<namespace::Recent>,
    /// The last time at which the store is known to have had nothing newer than `latest`.
    newest_at: tokio::sync::watch::Sender<Instant>,
    /// Set if this process copies the catalog from a source.
    follower: OnceLock<Arc<dyn CatchUp>>,
    /// Why the catalog can be followed no more.
    lost: tokio::sync::watch::Sender<Option<Error>>,
}

/// The cache always holds rows of `head`'s state.
struct Latest {
    head: Arc<Head>,
    /// Counts the heads that this process has seen.
    serial: u64,
    /// What each of the latest heads changed, oldest first.
    touched: VecDeque<Vec<KeyRange>>,
    cache: Cache,
}

impl Catalog {
    /// Opens a catalog read-only and follows its writer from then on.
    pub async fn open(location: &Location, options: CatalogOptions) -> Result<Arc<Self>> {
        let opened_at = Instant::now();
        let reader = Arc::new(Reader::open(location, options.poll).await?);
        let head = Head::read(&reader).await.map_err(|error| error.context(location))?;
        let cache = Cache::new(options.cache_bytes);
        let latest = Latest { head: Arc::new(head), serial: 0, touched: VecDeque::new(), cache };
        let poll = options.poll;
        let catalog = Arc::new(Self {
            reader: reader.clone(),
            options,
            latest: Mutex::new(latest),
            refreshing: tokio::sync::Mutex::new(()),
            loading: Mutex::default(),
            namespaces: Mutex::default(),
            newest_at: tokio::sync::watch::Sender::new(opened_at),
            follower: OnceLock::new(),
            lost: tokio::sync::watch::Sender::new(None),
        });
        tokio::spawn(watch::follow(Arc::downgrade(&catalog), reader, poll));
        Ok(catalog)
    }

    /// The newest state known, for one query.
    pub fn state(self: &Arc<Self>) -> CatalogState {
        let latest = self.latest.lock();
        CatalogState { catalog: self.clone(), head: latest.head.clone(), serial: latest.serial }
    }

    /// The time since the store was last seen to have nothing newer.
    pub fn lag(&self) -> Duration {
        self.newest_at.borrow().elapsed()
    }

    pub fn set_follower(&self, follower: Arc<dyn CatchUp>) {
        let _ = self.follower.set(follower);
    }

    /// Tries, for a few seconds at most, to reach the state that the lake has at this moment.
    pub async fn catch_up(&self) {
        let catching_up = async {
            if let Some(follower) = self.follower.get() {
                follower.catch_up().await;
            }
            let (asked_at, mut newest_at) = (Instant::now(), self.newest_at.subscribe());
            while *newest_at.borrow_and_update() < asked_at {
                self.reader.poll_now();
                let _ = newest_at.changed().await;
            }
        };
        let _ = tokio::time::timeout(CATCH_UP_WAIT, catching_up).await;
    }

    /// Returns when the newest state known passes `test`, which is tried again after each poll.
    pub async fn wait_until(&self, test: impl Fn(&Head) -> bool) {
        let mut polls = self.newest_at.subscribe();
        let has_passed = || test(&self.latest.lock().head);
        if !has_passed() {
            self.reader.poll_now();
        }
        while !has_passed() {
            let _ = polls.changed().await;
        }
    }

    /// Ends if the catalog is replaced, or takes a form that this program cannot read.
    pub async fn lost(&self) -> Error {
        let mut lost = self.lost.subscribe();
        loop {
            if let Some(error) = lost.borrow_and_update().clone() {
                return error;
            }
            let _ = lost.changed().await;
        }
    }

    pub fn cached_bytes(&self) -> usize {
        self.latest.lock().cache.used()
    }

    /// Catches up with whatever the reader can see by now.
    pub async fn refresh(&self) -> Result<()> {
        let head = self.latest.lock().head.clone();
        if head.is_current(&self.reader).await? {
            return Ok(());
        }
        let _alone = self.refreshing.lock().await;
        let old = self.latest.lock().head.clone();
        if old.is_current(&self.reader).await? {
            return Ok(());
        }
        let new = Head::read(&self.reader).await?;
        let touched = new.touched_since(&old, &self.reader).await?;
        let mut latest = self.latest.lock();
        for range in &touched {
            latest.cache.forget(range);
        }
        if latest.touched.len() == LOGGED_COMMITS {
            latest.touched.pop_front();
        }
        latest.touched.push_back(touched);
        latest.serial += 1;
        latest.head = Arc::new(new);
        Ok(())
    }

    fn load_lock(&self, range: &KeyRange) -> Arc<tokio::sync::Mutex<()>> {
        let mut loading = self.loading.lock();
        loading.retain(|_, lock| lock.strong_count() > 0);
        let slot = loading.entry(range.start.clone()).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let lock = Arc::default();
            *slot = Arc::downgrade(&lock);
            lock
        })
    }
}

impl Latest {
    /// Fails if `range` may differ between the head numbered `serial` and the current one.
    fn check_unchanged(&self, serial: u64, range: &KeyRange) -> Result<()> {
        let behind = usize::try_from(self.serial - serial).unwrap_or(usize::MAX);
        let mut since = self.touched.iter().rev().take(behind).flatten();
        if behind > self.touched.len() || since.any(|touched| touched.overlaps(range)) {
            bail!(Changed, "the catalog changed while this query was reading it; run it again");
        }
        Ok(())
    }
}
