//! Refuses to merge a different lake into a catalog, or to take a catalog back in time.

use std::collections::HashSet;

use super::target::Target;
use crate::error::{Result, bail};
use crate::format::tables::{SCHEMA, SNAPSHOT, Table};
use crate::source::{Entry, Source, SourceThread, Subset};

/// Every lake has a schema `main` with a random UUID, and no two histories share a snapshot's time.
pub async fn check_same_lake(
    source: &Source,
    thread: &SourceThread,
    target: &Target,
) -> Result<()> {
    let newest = i64::try_from(target.hot_key().current_snapshot_id).unwrap_or(i64::MAX);
    let (schemas, snapshots) = thread
        .run(move |reading| {
            Ok((
                reading.collect(&SCHEMA, &Subset::All)?,
                reading.collect(&SNAPSHOT, &Subset::From(newest))?,
            ))
        })
        .await?;
    if !target.is_published() {
        if snapshots.is_empty() {
            bail!(Invalid, "{source} is not a whole DuckLake: it has no snapshot");
        }
        return Ok(());
    }
    let location = &target.location;
    let (theirs, ours) = (
        values(&SCHEMA, "schema_uuid", &schemas),
        values(&SCHEMA, "schema_uuid", &stored(target, &SCHEMA, &[]).await?),
    );
    if !ours.is_empty() && theirs.is_disjoint(&ours) {
        bail!(NotReady, "{location} holds a different lake than {source}; import into a new place");
    }
    let Some(first) = snapshots.first() else {
        bail!(
            NotReady,
            "{source} is older than {location}, which has snapshot {newest}; to go back, import into a new place"
        );
    };
    let ours = stored(target, &SNAPSHOT, &[newest]).await?;
    let times = [&snapshots[..1], &ours].map(|rows| values(&SNAPSHOT, "snapshot_time", rows));
    if ours.first().is_some_and(|own| own.0 == first.0)
        && !times[1].is_empty()
        && times[0] != times[1]
    {
        bail!(
            NotReady,
            "{location} holds a different lake than {source}: their snapshots {newest} differ; import into a new place"
        );
    }
    Ok(())
}

async fn stored(target: &Target, table: &Table, ids: &[i64]) -> Result<Vec<Entry>> {
    let Some(scan) = target.scan(&table.range(ids)).await? else { return Ok(Vec::new()) };
    Ok(scan.collect().await?.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

/// A damaged row proves nothing, and the sync will replace it.
fn values(table: &Table, column: &str, entries: &[Entry]) -> HashSet<String> {
    let value = |(key, value): &Entry| {
        Some(format!("{:?}", table.decode(key, value).ok()?[table.position(column)?]))
    };
    entries.iter().filter_map(value).collect()
}
