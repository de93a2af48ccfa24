//! Which snapshot a version number or a time means.

use chrono::DateTime;

use super::Row;
use super::state::CatalogState;
use crate::error::{Result, bail};
use crate::format::tables::SNAPSHOT;

impl CatalogState {
    /// Fails, naming the readable range, unless snapshot `id` exists and is retained.
    pub async fn check_snapshot(&self, id: i64) -> Result<i64> {
        let (floor, current) = (self.head.retention_floor(), self.head.current_snapshot());
        // After RockLake's `checkpoint restore`, the current snapshot has no row.
        if id == current
            || (id >= floor && self.read(&SNAPSHOT, &[id]).await?.iter().next().is_some())
        {
            return Ok(id);
        }
        let snapshots = self.read(&SNAPSHOT, &[]).await?;
        let mut ids = snapshots.iter().filter_map(|row| row.int("snapshot_id"));
        let oldest = ids.find(|&id| id >= floor).unwrap_or(current);
        let fate =
            if (0..current).contains(&id) { "has expired or never was" } else { "does not exist" };
        bail!(
            OutOfRange,
            "snapshot {id} {fate}; snapshots run from {oldest} to {current}, and \
             ducklake.snapshots lists them"
        )
    }

    /// The last snapshot made at or before `micros`.
    pub async fn snapshot_at(&self, micros: i64) -> Result<i64> {
        let floor = self.head.retention_floor();
        let snapshots = self.read(&SNAPSHOT, &[]).await?;
        let timed = || {
            let all = snapshots.iter();
            let timed =
                all.filter_map(|row| row.int("snapshot_id").zip(row.micros("snapshot_time")));
            timed.filter(|&(id, _)| id >= floor)
        };
        if let Some((id, _)) = timed().rfind(|&(_, made)| made <= micros) {
            return Ok(id);
        }
        let Some(((oldest, from), (newest, to))) = timed().next().zip(timed().next_back()) else {
            bail!(OutOfRange, "the lake has no snapshots");
        };
        bail!(
            OutOfRange,
            "there is no snapshot at or before {}; snapshots run from {oldest} ({}) to {newest} ({})",
            time(micros),
            time(from),
            time(to)
        )
    }

    /// The snapshot after the last one made before `micros`, which may be still to come. So windows
    /// of time that follow each other share no snapshot, even if writers' clocks disagree.
    pub async fn snapshot_from(&self, micros: i64) -> Result<i64> {
        let snapshots = self.read(&SNAPSHOT, &[]).await?;
        let is_earlier = |row: &Row| row.micros("snapshot_time").is_some_and(|made| made < micros);
        let later = snapshots.iter().rev().take_while(|row| !is_earlier(row));
        let ids = later.filter_map(|row| row.int("snapshot_id"));
        let first = ids.filter(|&id| id >= self.head.retention_floor()).min();
        Ok(first.unwrap_or(self.head.current_snapshot().saturating_add(1)))
    }
}

fn time(micros: i64) -> String {
    DateTime::from_timestamp_micros(micros).map_or_else(|| micros.to_string(), |t| t.to_string())
}
