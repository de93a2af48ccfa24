//! One state of the catalog, as a query reads it.
//!
//! A query takes a [`CatalogState`] when it is planned, and reads every key range through it. Say that
//! it has read table 7's files, and a commit then adds one to table 9. It can still read table 7's
//! deletes, but a read of table 9's files fails with `Changed`, and the query starts again.

mod load;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::task::JoinSet;

use super::Catalog;
use super::cache::{Piece, Priority};
use super::head::Head;
use super::rows::Rows;
use crate::error::Result;
use crate::format::key::KeyRange;
use crate::format::tables::Table;
use crate::metering::unmetered;
use load::Load;

/// Above this many ids, one scan of a whole table is cheaper than a scan for each.
const MAX_SEPARATE_SCANS: usize = 64;

/// Every read returns rows as they were when this was taken, or fails with `Changed`.
#[derive(Clone)]
pub struct CatalogState {
    pub(super) catalog: Arc<Catalog>,
    pub(super) head: Arc<Head>,
    pub(super) serial: u64,
}

/// Ranges that a query has taken hold of. Later commits can affect only the unread pieces.
#[derive(Debug, Default)]
pub struct Held {
    pub pieces: Vec<Piece>,
    pub keys_read: usize,
    pub cache_hits: usize,
}

impl CatalogState {
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Whether the catalog has seen no commit since this state was taken.
    pub fn is_latest(&self) -> bool {
        self.catalog.latest.lock().serial == self.serial
    }

    /// Catches up with the lake, and fails with `Changed` if that changes any of `ranges`.
    pub async fn check_still_true(&self, ranges: &[KeyRange]) -> Result<()> {
        let check = || {
            let latest = self.catalog.latest.lock();
            ranges.iter().try_for_each(|range| latest.check_unchanged(self.serial, range))
        };
        check()?;
        unmetered(self.catalog.catch_up()).await;
        check()
    }

    /// Takes hold of what is cached of `ranges`, which must ascend without overlap.
    pub fn cached(&self, ranges: &[KeyRange]) -> Result<Held> {
        let mut held = Held::default();
        let mut latest = self.catalog.latest.lock();
        for range in ranges {
            latest.check_unchanged(self.serial, range)?;
            latest.cache.find(range, &mut held.pieces);
        }
        held.cache_hits = held.rows();
        Ok(held)
    }

    /// Takes hold of `ranges`, loading on every core as much as the cache will keep.
    pub async fn hold(&self, table: &'static Table, ranges: &[KeyRange]) -> Result<Held> {
        let cached = self.cached(ranges)?;
        if cached.is_complete() {
            return Ok(cached);
        }
        unmetered(self.load_ranges(table, ranges)).await
    }

    async fn load_ranges(&self, table: &'static Table, ranges: &[KeyRange]) -> Result<Held> {
        let lock = self.catalog.load_lock(&ranges[0]);
        let _only_loader = lock.lock().await;
        let cached = self.cached(ranges)?;
        let priority = self.priority(table, ranges);
        let pieces = self.split_unread(table, cached.pieces);

        let mut slots: Vec<Vec<Piece>> = Vec::new();
        let mut loads = JoinSet::new();
        let width = std::thread::available_parallelism().map_or(2, usize::from) * 2;
        for piece in pieces {
            if let Piece::Unread(range) = &piece {
                if loads.len() == width {
                    finish_one(&mut loads, &mut slots).await?;
                }
                let (slot, state, range) = (slots.len(), self.clone(), range.clone());
                loads.spawn(async move { Ok((slot, state.load(table, range, priority).await?)) });
            }
            slots.push(vec![piece]);
        }
        while !loads.is_empty() {
            finish_one(&mut loads, &mut slots).await?;
        }
        let mut held = Held { pieces: slots.concat(), keys_read: 0, cache_hits: cached.cache_hits };
        held.keys_read = held.rows() - held.cache_hits;
        Ok(held)
    }

    /// Reads an unread piece, a batch at a time.
    pub fn stream(
        &self,
        table: &'static Table,
        range: KeyRange,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let priority = self.priority(table, &[table.range(&[])]);
        let batches = |load: Load| {
            stream::try_unfold(load, |mut load| async move {
                Ok(unmetered(load.next()).await?.map(|loaded| (loaded.rows, load)))
            })
        };
        let opening = unmetered(Load::open(self.clone(), table, range, priority));
        stream::once(opening).map_ok(batches).try_flatten().boxed()
    }

    /// Every row version whose leading key parts are `ids`.
    pub async fn read(&self, table: &'static Table, ids: &[i64]) -> Result<Rows> {
        self.read_ranges(table, &[table.range(ids)]).await
    }

    pub async fn read_ranges(&self, table: &'static Table, ranges: &[KeyRange]) -> Result<Rows> {
        let mut batches = Vec::new();
        for piece in self.hold(table, ranges).await?.pieces {
            match piece {
                Piece::Rows(rows) => batches.push(rows),
                Piece::Unread(range) => {
                    batches.extend(self.stream(table, range).try_collect::<Vec<_>>().await?);
                }
            }
        }
        Ok(Rows::new(table, batches))
    }

    /// Ranges that hold the rows of the ascending `ids`; when those are many, other rows too.
    pub fn ranges_covering(table: &Table, ids: &[i64]) -> Vec<KeyRange> {
        if ids.len() > MAX_SEPARATE_SCANS {
            return vec![table.range(&[])];
        }
        ids.iter().map(|&id| table.range(&[id])).collect()
    }

    /// The most that one load may put in the cache's protected class.
    pub(super) fn hot_bytes(&self) -> usize {
        self.catalog.options.cache_bytes / 32
    }

    fn priority(&self, table: &Table, ranges: &[KeyRange]) -> Priority {
        let Some(summary) = self.head.hot.summary(table).filter(|_| ranges == [table.range(&[])])
        else {
            return Priority::Hot;
        };
        // Decoded integers are wider than stored ones.
        match usize::try_from(summary.bytes).unwrap_or(usize::MAX) {
            bytes if bytes.saturating_add(bytes / 2) > self.catalog.options.cache_bytes => {
                Priority::Oversized
            }
            bytes if bytes > self.hot_bytes() => Priority::Bulk,
            _ => Priority::Hot,
        }
    }

    /// Cuts unread pieces at the table's split keys, so that they can be read in parallel.
    pub fn split_unread(&self, table: &Table, pieces: Vec<Piece>) -> Vec<Piece> {
        let split_keys = self.head.hot.summary(table).map_or(&[][..], |s| &s.split_keys);
        let mut split = Vec::new();
        for mut piece in pieces {
            if let Piece::Unread(range) = &mut piece {
                for key in split_keys {
                    if range.start < *key && *key < range.end {
                        let start = std::mem::replace(&mut range.start, key.clone());
                        split.push(Piece::Unread(KeyRange { start, end: key.clone() }));
                    }
                }
            }
            split.push(piece);
        }
        split
    }

    /// Loads until the cache refuses a batch: what it does not keep would count against no budget.
    async fn load(
        self,
        table: &'static Table,
        range: KeyRange,
        priority: Priority,
    ) -> Result<Vec<Piece>> {
        if priority == Priority::Oversized {
            return Ok(vec![Piece::Unread(range)]);
        }
        let mut pieces = Vec::new();
        let mut load = Load::open(self, table, range, priority).await?;
        while let Some(loaded) = load.next().await? {
            if let Some(fault) = load.pending_fault() {
                return Err(fault.clone());
            }
            pieces.push(Piece::Rows(loaded.rows));
            if !loaded.cached {
                break;
            }
        }
        pieces.extend(load.into_rest().map(Piece::Unread));
        Ok(pieces)
    }
}

impl fmt::Debug for CatalogState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CatalogState({})", self.serial)
    }
}

impl Held {
    pub fn is_complete(&self) -> bool {
        self.pieces.iter().all(|piece| matches!(piece, Piece::Rows(_)))
    }

    /// How many rows are in memory.
    pub fn rows(&self) -> usize {
        let count = |piece: &Piece| match piece {
            Piece::Rows(rows) => rows.num_rows(),
            Piece::Unread(_) => 0,
        };
        self.pieces.iter().map(count).sum()
    }
}

async fn finish_one(
    loads: &mut JoinSet<Result<(usize, Vec<Piece>)>>,
    slots: &mut [Vec<Piece>],
) -> Result<()> {
    if let Some(finished) = loads.join_next().await {
        let (slot, pieces) = finished??;
        slots[slot] = pieces;
    }
    Ok(())
}
