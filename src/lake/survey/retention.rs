//! The files that can go: by an expiry, by a cleanup, or because nothing names them.

use std::collections::HashSet;

use arrow::array::RecordBatch;
use futures::TryStreamExt;

use super::Survey;
use super::runs::{Columns, rows_in};
use super::timeline::Timeline;
use crate::catalog::{CatalogState, Row, paths, retry_if_changed};
use crate::error::{Result, error};
use crate::format::tables::{DATA_FILE, DELETE_FILE, SCHEDULED_FILE, TABLE, Table};
use crate::lake::storage::{ListedFile, Storage};

/// A delete file is needed for this many snapshots after its last: only beside it does the next one tell which rows it deleted itself.
pub const DELETE_FILE_GRACE: i64 = 1;

/// A snapshot, and the files that no later one sees.
pub struct Expirable {
    pub snapshot: i64,
    pub time: i64,
    pub files: i64,
    pub bytes: i64,
}

/// How many snapshots go, and the files that only they see.
pub struct Expiry {
    pub snapshots: i64,
    pub files: i64,
    pub bytes: i64,
}

pub struct ScheduledFile {
    pub id: Option<i64>,
    pub path: String,
    pub since: Option<i64>,
}

/// Every table that the catalog still has rows of, dropped ones too.
pub async fn every_table(state: &CatalogState) -> Result<Vec<i64>> {
    let mut ids: Vec<_> =
        state.read(&TABLE, &[]).await?.iter().filter_map(|own| own.int("table_id")).collect();
    ids.dedup();
    Ok(ids)
}

/// Each snapshot but the newest, oldest first. To expire the first few frees the sum of their files.
pub async fn expirable(state: &CatalogState) -> Result<Vec<Expirable>> {
    let (snapshot, tables) = (state.stored_snapshot(), every_table(state).await?);
    let (survey, timeline) =
        (Survey { state, snapshot, tables: &tables }, Timeline::read(state, 0..=snapshot).await?);
    let mut freed = vec![[0_i64; 2]; timeline.before(snapshot)];
    survey
        .each_ended(|_, end, bytes| {
            if let Some([files, all_bytes]) = freed.get_mut(timeline.before(end).saturating_sub(1))
            {
                (*files, *all_bytes) = (*files + 1, all_bytes.saturating_add(bytes));
            }
        })
        .await?;
    let listed = timeline.ids.iter().zip(&timeline.times).zip(freed);
    Ok(listed
        .map(|((&snapshot, &time), [files, bytes])| Expirable { snapshot, time, files, bytes })
        .collect())
}

/// What an expiry of the oldest snapshots would do, up to the first that was made at `time` or later.
pub async fn expiry_before(state: &CatalogState, time: i64) -> Result<Expiry> {
    let (snapshot, tables) = (state.stored_snapshot(), every_table(state).await?);
    let timeline = Timeline::read(state, 0..=snapshot).await?;
    let earlier = &timeline.times[..timeline.before(snapshot)];
    let snapshots = earlier.iter().take_while(|&&own| own < time).count();
    let mut all = Expiry { snapshots: snapshots as i64, files: 0, bytes: 0 };
    if snapshots > 0 {
        let oldest_kept = timeline.ids.get(snapshots).copied().unwrap_or(snapshot);
        let survey = Survey { state, snapshot, tables: &tables };
        for [files, bytes] in survey.ended_by(oldest_kept).await? {
            (all.files, all.bytes) = (all.files + files, all.bytes.saturating_add(bytes));
        }
    }
    Ok(all)
}

impl Survey<'_> {
    /// `visit` gets each data file and delete file that has ended: its table, the first snapshot that does not need it, and its bytes.
    pub(super) async fn each_ended(self, mut visit: impl FnMut(i64, i64, i64)) -> Result<()> {
        let (names, mut deletes) =
            (["data_file_id", "end_snapshot", "file_size_bytes"], Vec::new());
        self.each_run(&DELETE_FILE, names, |table, [data, end, bytes], run| {
            let needed_until = |row| end.or_never(row).saturating_add(DELETE_FILE_GRACE);
            deletes
                .extend(run.map(|row| ([table, data.at(row)], (needed_until(row), bytes.at(row)))));
        })
        .await?;
        let mut later = deletes.iter_mut().peekable();
        self.each_run(&DATA_FILE, names, |table, [id, end, bytes], run| {
            for row in rows_in(&end.up_to(self.snapshot, &run), &run) {
                let (file, end) = ([table, id.at(row)], end.at(row));
                visit(table, end, bytes.at(row));
                // A delete file goes with its data file at the latest.
                while let Some((owner, (own_end, _))) = later.next_if(|own| own.0 <= file) {
                    if *owner == file {
                        *own_end = end.min(*own_end);
                    }
                }
            }
        })
        .await?;
        for ([table, _], (end, bytes)) in deletes {
            if end - DELETE_FILE_GRACE <= self.snapshot {
                visit(table, end, bytes);
            }
        }
        Ok(())
    }
}

/// Those that wait for a cleanup.
pub async fn scheduled(state: &CatalogState) -> Result<Vec<ScheduledFile>> {
    let root = state
        .namespace(state.head().current_snapshot())
        .await?
        .data_path
        .clone()
        .unwrap_or_default();
    let file = |row: Row| ScheduledFile {
        id: row.int("data_file_id"),
        path: scheduled_path(&root, row),
        since: row.micros("schedule_start"),
    };
    Ok(state.read(&SCHEDULED_FILE, &[]).await?.iter().map(file).collect())
}

/// The whole path of a row of the files that are scheduled for deletion.
pub fn scheduled_path(root: &str, row: Row) -> String {
    paths::join(root, Some(row.text("path").unwrap_or_default()), row.flag("path_is_relative"))
}

/// The Parquet files under the data path that the catalog does not name, with whole paths, in their order.
///
/// A file is known by its name, wherever the catalog has it, so that no spelling of a path can make it an orphan.
pub async fn orphans(state: &CatalogState, storage: &Storage) -> Result<Vec<ListedFile>> {
    let root = data_path(state).await?;
    let listed = storage
        .list(state, &root)?
        .try_filter(|own| std::future::ready(own.path.ends_with(".parquet")));
    let whole = listed.map_ok(|own| ListedFile { path: format!("{root}{}", own.path), ..own });
    let mut files: Vec<_> = whole.try_collect().await?;
    // Ours are staged until the catalog names them, and the catalog is read after this.
    let staged = storage.staged_names();
    let unknown = || {
        error!(
            Unavailable,
            "the catalog's newest state cannot be read, so no file is known to be an orphan"
        )
    };
    let unnamed = retry_if_changed(|| async {
        let newest = state.caught_up().await.ok_or_else(unknown)?;
        let mut names: HashSet<_> = files.iter().map(|own| file_name(&own.path)).collect();
        for table in [&DATA_FILE, &DELETE_FILE, &SCHEDULED_FILE] {
            each_path(&newest, table, |path| _ = names.remove(file_name(path))).await?;
        }
        Ok(names.into_iter().map(str::to_owned).collect::<HashSet<_>>())
    });
    let unnamed = &unnamed.await? - &staged;
    files.retain(|own| unnamed.contains(file_name(&own.path)));
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// Gives `visit` the path of each row of `table`, as it is stored.
pub async fn each_path(
    state: &CatalogState,
    table: &'static Table,
    mut visit: impl FnMut(&str),
) -> Result<()> {
    let each = |rows: RecordBatch| {
        Columns(table, &rows).texts("path").iter().flatten().for_each(&mut visit)
    };
    state.each_batch(table, &[table.range(&[])], &["path"], each).await
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

pub async fn data_path(state: &CatalogState) -> Result<String> {
    let path = state.namespace(state.head().current_snapshot()).await?.data_path.clone();
    path.filter(|own| !own.is_empty()).ok_or_else(|| {
        error!(NotReady, "the catalog does not say where the lake's files are; set --data-path")
    })
}
