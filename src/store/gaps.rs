//! Finds the commits that a store has lost.
//!
//! SlateDB takes an emptied log file for a writer's fence, and replays the commits after it, which
//! gives a state that never existed. But each commit leaves a record under its generation, and
//! generations have no gaps. A loss at the very end of the log shows only against the manifest.

use super::Reader;
use super::layout::{LOG, MANIFESTS};
use super::polls::{Finding, damaged};
use super::writer::KEPT_COMMITS;
use crate::error::{Error, Result, error};
use crate::format::key::KeyRange;
use crate::format::proto::{CommitRecord, HotKey};
use crate::format::system;

impl Reader {
    /// Checks the commits that came from the log. The reader must have reached `finding`.
    pub(super) async fn check_log(&self, finding: &Finding) -> Result<()> {
        let manifest = self.manifest();
        // RockLake counts no generations, and `repair` must get at a hot key that is damaged.
        let stored = self.get(system::HOT_KEY).await?;
        let hot = stored.and_then(|value| system::decode_message::<HotKey>(&value).ok());
        let Some(hot) = hot.filter(|hot| hot.generation > 0) else { return Ok(()) };
        for generation in (hot.generation.saturating_sub(KEPT_COMMITS) + 1..=hot.generation).rev() {
            match self.sequence_of(&system::commit_key(generation)).await? {
                Some(sequence) if sequence > manifest.last_l0_seq() => {}
                Some(_) => break,
                // `verify` tells of a record that is lost alone.
                None if generation == hot.generation => break,
                None => return Err(lost_commit(generation)),
            }
        }
        if manifest.id() != finding.manifest {
            return Ok(());
        }
        let counted = manifest.next_wal_sst_id().saturating_sub(1);
        if counted > finding.last_log.unwrap_or(0).max(manifest.replay_after_wal_id()) {
            return Err(damaged(counted, "is missing"));
        }
        // A writer raises the manifest's epoch before it leaves its fence. The listings rule out a
        // hot key that is newer than the finding.
        if finding.ends_in_fence
            && hot.store_epoch == manifest.writer_epoch()
            && self.location.list(MANIFESTS, manifest.id() + 1).await?.is_empty()
            && self.location.list(LOG, finding.last_log.unwrap_or(0) + 1).await?.is_empty()
        {
            return Err(damaged(finding.last_log.unwrap_or(0), "is empty, so a commit is lost"));
        }
        Ok(())
    }

    /// Checks all the records that are kept, also those of commits that have left the log.
    pub async fn check_commit_records(&self) -> Result<()> {
        let records = self.scan(&KeyRange::prefix(system::COMMIT_PREFIX.into())).await?;
        let generation_of = |key: &[u8]| key.last_chunk().copied().map_or(0, u64::from_be_bytes);
        let mut records = records.collect().await?;
        let newest = records.last().map_or(0, |(key, _)| generation_of(key));
        records.retain(|(key, _)| is_recorded(generation_of(key), newest));
        let (mut last, mut has_changed_rows) = (None, false);
        for (key, value) in records {
            let generation = generation_of(&key);
            let record = system::decode_message::<CommitRecord>(&value);
            has_changed_rows |= record.is_ok_and(|record| !record.touched_prefixes.is_empty());
            // A restore ends by taking its backup's generation. Its commits name no rows.
            match last.replace(generation) {
                Some(last) if generation > last + 1 && has_changed_rows => {
                    return Err(lost_commit(last + 1));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether the record of `generation` is kept while `newest` is the catalog's generation.
pub fn is_recorded(generation: u64, newest: u64) -> bool {
    generation.saturating_add(KEPT_COMMITS) > newest
}

pub fn lost_commit(generation: u64) -> Error {
    error!(
        Corrupt,
        "the catalog's store is damaged: commit {generation} is lost, as when a log file is \
         removed or emptied"
    )
}
