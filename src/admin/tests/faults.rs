//! Every writing command over a failing store: what is served is always a whole state, what was
//! acknowledged stays, and running it again ends the job. FAULT_SEEDS=200 makes a longer run.

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use object_store::memory::InMemory;

use super::failing_store::FailingStore;
use super::{at, in_checkout, rocklake_basic, served, source};
use crate::admin::backup::backup;
use crate::admin::restore::restore;
use crate::admin::upgrade::{needs_upgrade, upgrade};
use crate::error::{ErrorKind, Result};
use crate::store::Location;
use crate::sync::{Follower, import};

const ATTEMPTS: usize = 100;

type Rows = Vec<(Bytes, Bytes)>;

/// Runs `job` until it is acknowledged, and returns how often it failed.
async fn converge(
    store: &FailingStore,
    before: Option<&Rows>,
    after: &Rows,
    mut job: impl AsyncFnMut() -> Result<()>,
) -> usize {
    for failures in 0..ATTEMPTS {
        let outcome = job().await;
        let state = served(&store.sound).await;
        if outcome.is_ok() {
            assert!(state.unwrap() == *after, "an acknowledged commit is missing");
            return failures;
        }
        match state {
            Ok(rows) => assert!(
                Some(&rows) == before || rows == *after,
                "a state is neither the old nor the new"
            ),
            Err(error) => assert!(
                before.is_none()
                    && [ErrorKind::NotFound, ErrorKind::NotReady].contains(&error.kind),
                "{error}"
            ),
        }
    }
    panic!("the job failed {ATTEMPTS} times: {:?}", job().await);
}

/// Adds a snapshot with a file, and ends an old file.
fn commit_to(lake: &std::path::Path) {
    rusqlite::Connection::open(lake).unwrap().execute_batch(
        "BEGIN;
         CREATE TEMP TABLE new AS SELECT max(snapshot_id) + 1 AS id FROM ducklake_snapshot;
         INSERT INTO ducklake_snapshot SELECT id, '2027-01-01 00:00:00+00', 0, 100, 1000 + id FROM new;
         INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made) SELECT id, 'inserted_into_table:3' FROM new;
         UPDATE ducklake_data_file SET end_snapshot = (SELECT id FROM new) WHERE data_file_id =
             (SELECT min(data_file_id) FROM ducklake_data_file WHERE table_id = 3 AND end_snapshot IS NULL);
         INSERT INTO ducklake_data_file (data_file_id, table_id, begin_snapshot) SELECT 999 + id, 3, id FROM new;
         COMMIT",
    ).unwrap();
}

/// The commits acknowledged, the attempts that failed, and the errors, delays and lost replies.
async fn one_seed(seed: u64) -> [usize; 5] {
    let directory = tempfile::tempdir().unwrap();
    let (lake, file) = (directory.path().join("lake.sqlite"), directory.path().join("backup"));
    std::fs::copy(in_checkout("examples/demo/lake/lake.sqlite"), &lake).unwrap();
    let (source, model, quiet) = (source(&lake), Arc::new(InMemory::new()), || Arc::new(()));
    let expected = async || {
        import(&source, &at(&model), quiet()).await.unwrap();
        served(&model).await.unwrap()
    };
    let failing = |sound, salt| {
        let store = FailingStore::new(sound, seed * 3 + salt);
        (Location::in_store("the failing catalog", store.clone()), store)
    };
    let ((location, synced), mut state) = (failing(Arc::default(), 0), expected().await);
    let mut failures = vec![
        converge(&synced, None, &state, async || {
            import(&source, &location, quiet()).await.map(drop)
        })
        .await,
    ];

    let mut follower = None;
    for _ in 0..4 {
        commit_to(&lake);
        let before = std::mem::replace(&mut state, expected().await);
        failures.push(
            converge(&synced, Some(&before), &state, async || {
                let follower = match &mut follower {
                    Some(follower) => follower,
                    None => follower.insert(Follower::start(&source, &location, quiet()).await?),
                };
                follower.poll().await.map(drop)
            })
            .await,
        );
    }

    backup(&at(&model), &file, &()).await.unwrap();
    let (location, restored) = failing(Arc::default(), 1);
    failures.push(
        converge(&restored, None, &state, async || restore(&file, &location, &()).await.map(drop))
            .await,
    );

    let (location, upgraded) = failing(rocklake_basic().await, 2);
    let state = served(&upgraded.sound).await.unwrap();
    failures.push(
        converge(&upgraded, Some(&state), &state, async || upgrade(&location, &()).await.map(drop))
            .await,
    );
    assert!(!needs_upgrade(&at(&upgraded.sound)).await.unwrap());

    let counts = [synced, restored, upgraded].map(|store| store.counts());
    let total = |pick: fn(&super::failing_store::Counts) -> u32| {
        counts.iter().map(pick).sum::<u32>() as usize
    };
    [
        failures.len(),
        failures.iter().sum(),
        total(|c| c.errors),
        total(|c| c.delays),
        total(|c| c.lost_replies),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn no_acknowledged_commit_is_lost_and_a_rerun_converges() {
    let seeds = std::env::var("FAULT_SEEDS").map_or(8, |count| count.parse().unwrap());
    let runs = futures::stream::iter(0..seeds).map(one_seed).buffer_unordered(8);
    let totals =
        runs.fold([0; 5], async |totals, run| std::array::from_fn(|at| totals[at] + run[at])).await;
    let [acknowledged, failed, errors, delays, lost_replies] = totals;
    println!(
        "{seeds} seeds: {acknowledged} jobs acknowledged and kept, after {failed} failed attempts; \
         {errors} errors, {delays} delays, {lost_replies} lost replies"
    );
    assert!(totals.iter().all(|&count| count > 0), "some kind of fault never happened");
}
