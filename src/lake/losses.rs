//! What RockLake's own record shows that it failed to store.
//!
//! RockLake keeps DuckDB's note of each commit's changes even where it drops the rows. A note
//! with no rows behind it means that the table now reads wrong, and cannot be put right.

use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;

use crate::catalog::CatalogState;
use crate::error::Result;
use crate::format::tables::{
    DATA_FILE, DELETE_FILE, INLINED_DELETE, INLINED_ROW, SNAPSHOT_CHANGES,
};

/// Warns of each loss once.
#[derive(Default)]
pub struct LossLog(Mutex<Logged>);

#[derive(Default)]
struct Logged {
    /// The one that was last searched.
    snapshot: Option<i64>,
    /// Each with its table's id.
    warnings: HashSet<(i64, String)>,
}

impl LossLog {
    pub async fn warn(&self, state: &CatalogState) {
        let snapshot = state.head().current_snapshot();
        if state.head().capabilities().complete_history || self.0.lock().snapshot == Some(snapshot)
        {
            return;
        }
        // A damaged row has logged itself, and must fail only the queries that need it.
        let Ok((losses, namespace)) =
            futures::try_join!(find_losses(state, snapshot), state.namespace(snapshot))
        else {
            return;
        };
        let mut logged = self.0.lock();
        logged.snapshot = Some(snapshot);
        for (id, warning) in losses {
            if let Some(table) = namespace.with_id(id)
                && logged.warnings.insert((id, warning.clone()))
            {
                tracing::warn!(table = namespace.full_name(table), "{warning}");
            }
        }
    }
}

/// A warning for each table id that is affected at `snapshot`.
pub async fn find_losses(state: &CatalogState, snapshot: i64) -> Result<BTreeMap<i64, String>> {
    let mut warnings = BTreeMap::new();
    if state.head().capabilities().complete_history {
        return Ok(warnings);
    }
    let mut notes: BTreeMap<i64, Vec<(i64, &str)>> = BTreeMap::new();
    let changes = state.read(&SNAPSHOT_CHANGES, &[]).await?;
    for row in changes.iter() {
        let made_at = row.id("snapshot_id")?;
        for change in row.text("changes_made").unwrap_or_default().split(',') {
            if let Some((kind, table_id)) = change.split_once(':')
                && let Ok(table_id) = table_id.parse()
                && (is_merge(kind) || matches!(kind, "deleted_from_table" | "inlined_delete"))
                && made_at <= snapshot
            {
                notes.entry(table_id).or_default().push((made_at, kind));
            }
        }
    }
    for (table_id, notes) in notes {
        let found = table_losses(state, table_id, &notes).await?;
        if !found.is_empty() {
            warnings.insert(table_id, found.join("; "));
        }
    }
    Ok(warnings)
}

async fn table_losses(
    state: &CatalogState,
    table_id: i64,
    notes: &[(i64, &str)],
) -> Result<Vec<String>> {
    let id = [table_id];
    let snapshots = async |table, column| -> Result<HashSet<i64>> {
        Ok(state.read(table, &id).await?.iter().filter_map(|row| row.int(column)).collect())
    };
    let first_file = snapshots(&DATA_FILE, "begin_snapshot").await?.into_iter().min();
    let files_ended = snapshots(&DATA_FILE, "end_snapshot").await?;
    let mut deletes_kept = snapshots(&DELETE_FILE, "begin_snapshot").await?;
    deletes_kept.extend(snapshots(&INLINED_DELETE, "begin_snapshot").await?);
    let inlined_ended = snapshots(&INLINED_ROW, "end_snapshot").await?;

    // Only deletes from Parquet files get lost, so a table that had none yet is sound.
    let suspect = notes.iter().filter(|(at, kind)| {
        let is_kept = match *kind {
            "inlined_delete" => deletes_kept.contains(at) || inlined_ended.contains(at),
            "deleted_from_table" => deletes_kept.contains(at),
            _ => false,
        };
        first_file.is_some_and(|first| first < *at) && !files_ended.contains(at) && !is_kept
    });
    let (merges, deletes): (Vec<_>, Vec<_>) = suspect.partition(|(_, kind)| is_merge(kind));
    let lost = deletes.first().map(|(at, _)| {
        format!("RockLake kept no record of a delete at snapshot {at}, so deleted rows may be back")
    });
    let doubled = merges.first().map(|(at, _)| {
        format!("RockLake kept the old files of a merge at snapshot {at}, so rows are doubled")
    });
    Ok(lost.into_iter().chain(doubled).collect())
}

fn is_merge(kind: &str) -> bool {
    matches!(kind, "merge_adjacent" | "compacted_table" | "rewrite_delete")
}
