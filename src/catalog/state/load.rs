//! Reads one uncached key range into batches, offering each to the cache.

use arrow::array::RecordBatch;
use bytes::Bytes;

use super::CatalogState;
use crate::catalog::batch::{BATCH_ROWS, BatchBuilder};
use crate::catalog::cache::Priority;
use crate::catalog::entries::{Entries, report};
use crate::error::{Error, Result};
use crate::format::key::{self, KeyRange};
use crate::format::tables::Table;

/// Keeps a batch of large rows far below the limit of Arrow's 32-bit offsets.
const BATCH_BYTES: usize = 16 << 20;
/// Decoding is CPU work on the async runtime, so it lets other tasks run this often.
const YIELD_ROWS: usize = 512;

pub struct Load {
    state: CatalogState,
    table: &'static Table,
    entries: Entries,
    /// What is still to be read.
    rest: KeyRange,
    lookahead: Option<(Bytes, Bytes)>,
    /// A fault found after good rows, which a `LIMIT` may never need to hear of.
    fault: Option<Error>,
    priority: Priority,
    loaded_bytes: usize,
}

pub struct Loaded {
    pub rows: RecordBatch,
    pub cached: bool,
}

impl Load {
    pub async fn open(
        state: CatalogState,
        table: &'static Table,
        range: KeyRange,
        priority: Priority,
    ) -> Result<Self> {
        let catalog = &state.catalog;
        let has_old_rows = state.head.hot.has_rocklake_rows;
        let fail = |key: &[u8], fault| Err(report(&fault, table, key));
        let entries = Entries::open(&catalog.reader, table, &range, has_old_rows, fail).await;
        // The entries are of a state between the query's and the one that this refresh finds.
        catalog.refresh().await?;
        catalog.latest.lock().check_unchanged(state.serial, &range)?;
        let entries = entries?;
        let (lookahead, fault) = (None, None);
        Ok(Self { state, table, entries, rest: range, lookahead, fault, priority, loaded_bytes: 0 })
    }

    pub fn into_rest(self) -> Option<KeyRange> {
        Some(self.rest).filter(|rest| !rest.is_empty())
    }

    pub async fn next(&mut self) -> Result<Option<Loaded>> {
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        if self.rest.is_empty() {
            return Ok(None);
        }
        let mut builder = BatchBuilder::new(self.table);
        let (mut bytes, mut last_key) = (0, Bytes::new());
        let end = loop {
            let entry = match self.lookahead.take() {
                Some(entry) => Some(entry),
                None => self.entries.next().await?,
            };
            let Some((key, value)) = entry else { break self.rest.end.clone() };
            // The cache cannot see ordinals, so a batch ends only between groups.
            let full = builder.rows() >= BATCH_ROWS || bytes >= BATCH_BYTES;
            if full && key::group(&key) > key::group(&last_key) {
                let end = key::group(&key).to_vec();
                self.lookahead = Some((key, value));
                break end;
            }
            match self.table.decode(&key, &value) {
                Ok(cells) => builder.push(&cells),
                Err(fault) => {
                    self.fault = Some(report(&fault, self.table, &key));
                    return Ok(Some(Loaded { rows: builder.finish()?, cached: false }));
                }
            }
            (bytes, last_key) = (bytes + value.len(), key);
            if builder.rows().is_multiple_of(YIELD_ROWS) {
                tokio::task::yield_now().await;
            }
        };
        let range = KeyRange { start: std::mem::replace(&mut self.rest.start, end.clone()), end };
        let rows = builder.finish()?;
        self.loaded_bytes += bytes;
        Ok(Some(Loaded { cached: self.offer(range, rows.clone()), rows }))
    }

    /// The fault that the next call would return.
    pub fn pending_fault(&self) -> Option<&Error> {
        self.fault.as_ref()
    }

    fn offer(&mut self, range: KeyRange, rows: RecordBatch) -> bool {
        if self.loaded_bytes > self.state.hot_bytes() {
            self.priority = self.priority.min(Priority::Bulk);
        }
        let mut latest = self.state.catalog.latest.lock();
        latest.check_unchanged(self.state.serial, &range).is_ok()
            && latest.cache.insert(self.table, range, rows, self.priority)
    }
}
