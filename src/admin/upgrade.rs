//! Adopts a RockLake catalog in place: stamps the version, then moves its rows to today's tags.
//!
//! Readers convert whatever has not moved yet, and each group of rows moves in one commit, so every
//! state on the way reads the same, and a run that was killed goes on from any of them.

use crate::catalog::Head;
use crate::catalog::entries::convert_range;
use crate::catalog::tally::Tally;
use crate::error::Result;
use crate::format::Change;
use crate::format::from_rocklake::{FILE_INDEX_TAG, indexed_file};
use crate::format::key::{self, KeyRange};
use crate::format::system::Format;
use crate::format::tables::{self, DATA_FILE, Table};
use crate::store::{Location, Reader, WriteMode, Writer};
use crate::sync::Progress;

const CHANGES_PER_COMMIT: usize = 2000;

pub struct Upgraded {
    pub moved: u64,
    /// Rows that stay as RockLake wrote them, for `repair`.
    pub damaged: usize,
}

pub async fn needs_upgrade(location: &Location) -> Result<bool> {
    Ok(head(location).await?.hot.has_rocklake_rows)
}

/// Fences RockLake for good.
pub async fn upgrade(location: &Location, progress: &dyn Progress) -> Result<Upgraded> {
    head(location).await?;
    let mut writer = Writer::open(location, WriteMode::Live).await?;
    // Only now can RockLake commit no more.
    let head = head(location).await?;
    let mut hot = head.hot.clone();
    if head.format() == Format::RockLake {
        writer.commit(Vec::new(), hot.clone()).await?;
    }
    progress.begin(tables::ALL.len() as u64);
    let mut upgraded = Upgraded { moved: 0, damaged: 0 };
    let reader = Reader::open(location, std::time::Duration::from_secs(3600)).await?;
    // Backwards, as the changes' rows take their authors from RockLake's snapshot rows.
    for table in tables::ALL.iter().rev() {
        move_table(&reader, &mut writer, table, &mut upgraded).await?;
        progress.advance(1);
    }
    reader.close().await?;
    drop_file_index(&mut writer, &mut upgraded).await?;
    if upgraded.damaged == 0 {
        let mut tally = Tally::default();
        for table in tables::ALL {
            let mut scan = writer.scan(&table.range(&[])).await?;
            while let Some((key, value)) = scan.next().await? {
                tally.add(table, &key, &value);
            }
        }
        (hot.tables, hot.has_rocklake_rows) = (tally.into_summaries(), false);
        writer.commit(Vec::new(), hot).await?;
    }
    writer.close().await?;
    Ok(upgraded)
}

async fn head(location: &Location) -> Result<Head> {
    Reader::at_one_state(location, async |reader| {
        Head::read(reader).await.map_err(|error| error.context(location))
    })
    .await
}

async fn move_table(
    reader: &Reader,
    writer: &mut Writer,
    table: &'static Table,
    upgraded: &mut Upgraded,
) -> Result<()> {
    let count_damage = |_: &[u8], _| {
        upgraded.damaged += 1;
        Ok(())
    };
    let groups = convert_range(reader, table, &table.range(&[]), count_damage).await?;
    let mut changes = Vec::new();
    for (group, rows) in groups {
        // Where both tags hold a row, the new tag wins.
        let has_moved = writer.get(&key::with_ordinal(group.clone(), 0)).await?.is_some();
        for (row, ordinal) in rows.into_iter().zip(0..) {
            changes.push(Change::delete(row.old_key));
            changes.extend(
                (!has_moved)
                    .then(|| Change::put(key::with_ordinal(group.clone(), ordinal), row.value)),
            );
            upgraded.moved += 1;
        }
        commit_some(writer, &mut changes, CHANGES_PER_COMMIT).await?;
    }
    commit_some(writer, &mut changes, 1).await
}

/// RockLake's second copy of a file's row stays only if the first is gone.
async fn drop_file_index(writer: &mut Writer, upgraded: &mut Upgraded) -> Result<()> {
    let (mut index, mut changes) =
        (writer.scan(&KeyRange::prefix(vec![FILE_INDEX_TAG])).await?, Vec::new());
    while let Some((key, _)) = index.next().await? {
        let Some(ids) = indexed_file(&key) else { continue };
        match writer.get(&key::with_ordinal(DATA_FILE.range(&ids).start, 0)).await? {
            Some(_) => changes.push(Change::delete(key)),
            None => upgraded.damaged += 1,
        }
        commit_some(writer, &mut changes, CHANGES_PER_COMMIT).await?;
    }
    commit_some(writer, &mut changes, 1).await
}

async fn commit_some(
    writer: &mut Writer,
    changes: &mut Vec<Change>,
    at_least: usize,
) -> Result<()> {
    if changes.len() >= at_least {
        writer.commit(std::mem::take(changes), writer.hot_key().clone()).await?;
    }
    Ok(())
}
