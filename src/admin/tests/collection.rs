//! Readers beside a live writer, and through its compaction and garbage collection.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use slatedb::admin::Admin;
use slatedb::config::{GarbageCollectorDirectoryOptions, GarbageCollectorOptions};

use super::at;
use crate::catalog::{Catalog, CatalogOptions, Head};
use crate::error::Result;
use crate::format::proto::HotKey;
use crate::format::row::{self, Cell};
use crate::format::tables::TABLE_STATS;
use crate::format::{Change, key};
use crate::store::{Location, Reader, WriteMode, Writer};

async fn add_row(writer: &mut Writer, id: u64) {
    let mut cells = vec![Cell::Null; TABLE_STATS.columns.len()];
    cells[0] = Cell::Int(id.cast_signed());
    let row = Change::put(
        key::with_ordinal(TABLE_STATS.group_key(&cells), 0),
        row::encode(TABLE_STATS.columns, &cells),
    );
    writer
        .commit(vec![row], HotKey { current_snapshot_id: id, ..HotKey::default() })
        .await
        .unwrap();
}

/// A state has as many rows as its snapshot's id.
async fn checked_snapshot(replica: &Arc<Catalog>) -> Result<u64> {
    let state = replica.state();
    let rows = state.read(&TABLE_STATS, &[]).await?.iter().count() as u64;
    assert_eq!(rows, state.head().hot.current_snapshot_id);
    Ok(rows)
}

/// Collects at once what SlateDB would keep for some minutes more.
async fn collect_garbage(store: &Arc<InMemory>) {
    let admin = Admin::builder("", store.clone()).build();
    for checkpoint in admin.list_checkpoints(None).await.unwrap() {
        admin.delete_checkpoint(checkpoint.id).await.unwrap();
    }
    let now =
        Some(GarbageCollectorDirectoryOptions { min_age: Duration::ZERO, ..Default::default() });
    let options = GarbageCollectorOptions {
        manifest_options: now,
        wal_options: now,
        compacted_options: now,
        ..Default::default()
    };
    admin.run_gc_once(options).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_with_no_cache_outlives_the_tables_that_it_first_read() {
    let store = Arc::<InMemory>::default();
    let tables = async || {
        store
            .list(Some(&"compacted".into()))
            .map_ok(|table| table.location)
            .try_collect::<Vec<_>>()
            .await
            .unwrap()
    };
    let mut writer = Writer::open(&at(&store), WriteMode::Live).await.unwrap();
    let mut id = 0;
    while tables().await.is_empty() {
        id += 1;
        add_row(&mut writer, id).await;
    }
    let first = tables().await.remove(0);
    let open = async |poll| {
        Catalog::open(&at(&store), CatalogOptions { cache_bytes: 0, poll, data_path: None })
            .await
            .unwrap()
    };
    let (replica, stalled) =
        (open(Duration::from_millis(100)).await, open(Duration::from_secs(3600)).await);

    while tables().await.contains(&first) {
        assert!(id < 5000, "the first table was never compacted away");
        for _ in 0..32 {
            id += 1;
            add_row(&mut writer, id).await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        collect_garbage(&store).await;
        // Either may fail for a moment, but neither may count wrongly.
        let _ = (checked_snapshot(&replica).await, checked_snapshot(&stalled).await);
    }
    let caught_up = async {
        while checked_snapshot(&replica).await != Ok(id) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), caught_up).await.unwrap();
}

#[tokio::test]
async fn one_state_can_be_read_though_commits_come_faster_than_a_reader_opens() {
    let store = Arc::new(InMemory::new());
    let mut writer = Writer::open(&at(&store), WriteMode::Live).await.unwrap();
    add_row(&mut writer, 1).await;
    let writing = async {
        for id in 2.. {
            add_row(&mut writer, id).await;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let delays =
        ThrottleConfig { wait_get_per_call: Duration::from_millis(5), ..ThrottleConfig::default() };
    let far = Location::in_store("far", Arc::new(ThrottledStore::new(store.clone(), delays)));
    let reading = Reader::at_one_state(&far, async |reader| {
        let snapshot = Head::read(reader).await?.hot.current_snapshot_id;
        // Time for the reader's first look, which finds new commits.
        tokio::time::sleep(Duration::from_millis(500)).await;
        let rows = reader.scan(&TABLE_STATS.range(&[])).await?.collect().await?;
        Ok((snapshot, rows.len() as u64))
    });
    let (snapshot, rows) = tokio::select! {
        () = writing => unreachable!(),
        read = reading => read.unwrap(),
    };
    assert_eq!(snapshot, rows);
}
