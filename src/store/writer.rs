//! The one commit path: rows, counters, the hot key and a commit record in one durable batch.

use std::collections::BTreeSet;

use bytes::Bytes;
use slatedb::config::{
    CompactorOptions, FlushOptions, FlushType, GarbageCollectorOptions, Settings,
};
use slatedb::{CompactorBuilder, Db, SstBlockSize, WriteBatch};
use tokio::runtime::Handle;

use super::guarded::GuardedStore;
use super::reader::scan_options;
use super::{Location, STORE_RETRIES, Scan, block_cache};
use crate::error::{Result, error};
use crate::format::key::{self, KeyRange};
use crate::format::proto::{CommitRecord, HotKey};
use crate::format::tables::{self, Table};
use crate::format::{Change, envelope, system};

/// How many commit records stay behind the newest.
pub(super) const KEPT_COMMITS: u64 = 1024;
/// How many commits a new reader may have to replay from the log, a request each.
const LOGGED_COMMITS: u64 = 32;
/// The same in a directory, where a read costs far less than the files that end the log do.
const LOGGED_LOCAL_COMMITS: u64 = 128;
/// Past this many blocks of ids, a commit record names all rows that share a first id instead.
const MAX_TOUCHED_BLOCKS: usize = 128;
/// Past this many prefixes, a commit record names whole tables instead.
const MAX_TOUCHED_PREFIXES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteMode {
    /// For filling a catalog that nobody reads yet. Rows arrive in key order and go straight
    /// into sorted tables that never overlap, so there is no log to write and nothing to compact.
    Bulk,
    /// For commits that readers should see soon.
    Live,
}

pub struct Writer {
    db: Db,
    mode: WriteMode,
    logged_commits: u64,
    hot: HotKey,
    epoch: u64,
    /// SlateDB's own, which also counts the writers that never commit.
    store_epoch: u64,
}

impl Writer {
    /// Creates the store if need be, and **fences any other writer**, RockLake included. Open a
    /// reader first: it checks the format, and that the log has no gap, which a writer would seal.
    pub async fn open(location: &Location, mode: WriteMode) -> Result<Self> {
        Self::open_with_upkeep_on(Handle::current(), location, mode).await
    }

    /// As [`Self::open`], but the merging of tables and garbage collection run on `upkeep`.
    pub async fn open_with_upkeep_on(
        upkeep: Handle,
        location: &Location,
        mode: WriteMode,
    ) -> Result<Self> {
        location.create()?;
        location.check_conditional_puts().await?;
        let store = GuardedStore::wrap(location.open()?, None);
        let mut builder = Db::builder("", store.clone())
            .with_settings(settings(location, mode))
            .with_sst_block_size(SstBlockSize::Block32Kib)
            .with_db_cache(block_cache(), 0)
            .with_gc_runtime(upkeep.clone());
        if mode == WriteMode::Live {
            let compactor = CompactorBuilder::new("", store).with_options(compactor_options());
            builder = builder.with_compactor_builder(compactor.with_runtime(upkeep));
        }
        let db = builder.build().await?;
        // A hot key that cannot be read is rewritten by the next commit; `repair` relies on that.
        let stored = db.get(system::HOT_KEY).await?;
        let hot: HotKey = stored.and_then(|v| system::decode_message(&v).ok()).unwrap_or_default();
        let store_epoch = db.manifest().writer_epoch();
        let logged_commits =
            if location.is_directory() { LOGGED_LOCAL_COMMITS } else { LOGGED_COMMITS };
        Ok(Self { db, mode, logged_commits, epoch: hot.writer_epoch + 1, store_epoch, hot })
    }

    /// The hot key of the last commit.
    pub fn hot_key(&self) -> &HotKey {
        &self.hot
    }

    /// False once a write has failed, or SlateDB has noticed another writer.
    pub fn is_open(&self) -> bool {
        self.db.subscribe().borrow().close_reason.is_none()
    }

    pub async fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.db.get(key).await?)
    }

    pub async fn scan(&self, range: &KeyRange) -> Result<Scan> {
        let keys = range.start.as_slice()..range.end.as_slice();
        Ok(Scan(self.db.scan_with_options(keys, &scan_options()).await?))
    }

    /// Writes part of an unfinished catalog. It is durable with the next commit.
    pub async fn stage(&self, changes: Vec<Change>) -> Result<()> {
        if !self.hot.unfinished {
            return Err(error!(Internal, "rows were staged into a published catalog"));
        }
        if !changes.is_empty() {
            self.db.write(checked_batch(changes)?).await?;
        }
        Ok(())
    }

    /// Applies `changes` and `hot` atomically, under the next generation. `Ok` means durable.
    /// After an error the commit may or may not have happened: open a new writer to find out.
    pub async fn commit(&mut self, changes: Vec<Change>, mut hot: HotKey) -> Result<()> {
        hot.generation = self.hot.generation.max(hot.generation) + 1;
        (hot.writer_epoch, hot.store_epoch) = (self.epoch, self.store_epoch);
        let record = CommitRecord { touched_prefixes: touched_prefixes(&changes) };
        let mut batch = checked_batch(changes)?;
        batch.put(system::FORMAT_VERSION, system::encode_version(hot.format_version()));
        batch.put(system::HOT_KEY, system::encode_message(&hot));
        batch.put(system::commit_key(hot.generation), system::encode_message(&record));
        if let Some(expired) = hot.generation.checked_sub(KEPT_COMMITS) {
            batch.delete(system::commit_key(expired));
        }
        if self.mode == WriteMode::Bulk {
            // Staged rows get a table of their own: with the system keys, it would overlap all.
            self.flush(FlushType::MemTable).await?;
        }
        let written = self.db.write(batch).await?;
        let is_logged =
            self.mode == WriteMode::Live && !hot.generation.is_multiple_of(self.logged_commits);
        self.flush(if is_logged { FlushType::Wal } else { FlushType::MemTable }).await?;
        written.await_durable().await?;
        self.hot = hot;
        Ok(())
    }

    async fn flush(&self, flush_type: FlushType) -> Result<()> {
        Ok(self.db.flush_with_options(FlushOptions { flush_type }).await?)
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub async fn close(self) -> Result<()> {
        Ok(self.db.close().await?)
    }
}

fn compactor_options() -> CompactorOptions {
    CompactorOptions {
        enable_trivial_move: true,
        max_concurrent_compactions: 1,
        object_store_max_retries: STORE_RETRIES,
        ..CompactorOptions::default()
    }
}

fn settings(location: &Location, mode: WriteMode) -> Settings {
    let live = mode == WriteMode::Live;
    let collector = GarbageCollectorOptions {
        // Boundary files need a conditional update, which a file system lacks.
        boundary_files_enabled: !location.is_directory(),
        object_store_max_retries: STORE_RETRIES,
        ..GarbageCollectorOptions::default()
    };
    Settings {
        wal_enabled: live,
        l0_sst_size_bytes: 32 << 20,
        max_unflushed_bytes: 128 << 20,
        // A bulk load leaves many tables in level 0; no later write may stall on their number.
        l0_max_ssts: usize::MAX / 2,
        l0_max_ssts_per_key: usize::MAX / 2,
        // Reads are range scans, which a bloom filter does not help.
        min_filter_keys: u32::MAX,
        // A live writer is given a compactor of its own.
        compactor_options: None,
        garbage_collector_options: live.then_some(collector),
        object_store_max_retries: STORE_RETRIES,
        ..Settings::default()
    }
}

/// Refuses what could not be read back.
pub fn check_change(Change { key, value }: &Change) -> Result<()> {
    let Some(&tag) = key.first() else { return Err(error!(Invalid, "a key is empty")) };
    let Some(value) = value else { return Ok(()) };
    let table = tables::by_tag(tag);
    let name = table.map_or("system entry", |table| table.name);
    envelope::check_size(value)
        .map_err(|e| e.context(format_args!("{name}, key {}", hex::encode(key))))?;
    match table {
        Some(table) => table.decode(key, value).map(drop),
        None => envelope::unwrap(value).map(drop),
    }
    .map_err(|fault| fault.at(name, key))
}

fn checked_batch(changes: Vec<Change>) -> Result<WriteBatch> {
    let mut batch = WriteBatch::new();
    for change in changes {
        check_change(&change)?;
        match change.value {
            Some(value) => batch.put_bytes(change.key.into(), value.into()),
            None => batch.delete(change.key),
        }
    }
    Ok(batch)
}

/// The narrowest prefixes of which there are few enough. A reader loads each again by itself.
fn touched_prefixes(changes: &[Change]) -> Vec<Vec<u8>> {
    let rows =
        || changes.iter().filter_map(|own| Some((tables::by_tag(*own.key.first()?)?, &own.key)));
    let first_part = |key: &[u8]| key::prefix(key[0], key::take_part(&mut &key[1..]));
    // The rows whose last id differs only in its low byte.
    let block = |table: &Table, key: &[u8]| {
        let ids = table.key.iter().filter(|part| **part != "begin_snapshot").count();
        let mut rest = &key[1..];
        match (0..ids).all(|_| key::take_part(&mut rest).flatten().is_some()) {
            true if ids > 1 => key[..key.len() - rest.len() - 1].to_vec(),
            _ => first_part(key),
        }
    };
    let mut prefixes: BTreeSet<_> = rows().map(|(table, key)| block(table, key)).collect();
    if prefixes.len() > MAX_TOUCHED_BLOCKS {
        prefixes = rows().map(|(_, key)| first_part(key)).collect();
    }
    if prefixes.len() > MAX_TOUCHED_PREFIXES {
        prefixes = prefixes.iter().map(|prefix| prefix[..1].to_vec()).collect();
    }
    prefixes.into_iter().collect()
}
