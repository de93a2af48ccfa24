//! A catalog that is its lake's only one, as a target. Its one writer needs no lock.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::runtime::Handle;

use super::commit::Snapshot;
use super::draft::Stored;
use super::queue::Queue;
use super::target::Target;
use crate::catalog::entries::report;
use crate::catalog::tally::{changes_of, hot_key_after};
use crate::catalog::{Catalog, Head};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::format::proto::HotKey;
use crate::format::tables::{SNAPSHOT, Table};
use crate::format::{Edits, Record};
use crate::store::{Location, Reader, WriteMode, Writer, check_change, fenced};

/// How often an idle writer looks whether another has taken the catalog.
const FENCE_CHECK: Duration = Duration::from_secs(1);

pub struct OwnedTarget {
    location: Location,
    /// What this process reads the same catalog through.
    catalog: Arc<Catalog>,
    /// Where the store's tables are merged, so that no commit waits behind that.
    upkeep: Handle,
    /// Dropped after a failed write, whose outcome only the store knows.
    writer: Option<Writer>,
    /// Of the last writer that this target opened.
    epoch: Option<u64>,
    /// Set when a writer is opened. Another may have committed just before, and been fenced in turn.
    is_reopened: bool,
}

impl OwnedTarget {
    /// Fences any other writer.
    pub async fn open(location: &Location, catalog: Arc<Catalog>, upkeep: Handle) -> Result<Self> {
        let mut target = Self {
            location: location.clone(),
            catalog,
            upkeep,
            writer: None,
            epoch: None,
            is_reopened: false,
        };
        target.open_writer().await?;
        Ok(target)
    }

    /// Commits what the queue brings. Ends when that closes, or another writer has taken the catalog.
    pub async fn run(mut self, mut queue: Queue) -> Result<()> {
        loop {
            match tokio::time::timeout(FENCE_CHECK, queue.next_batch()).await {
                Ok(Some(batch)) => queue.commit(batch, &mut self).await.acknowledge(),
                Ok(None) => break,
                Err(_) => {}
            }
            if queue.is_empty()
                && let Err(error) = self.check_hold().await
                && error.kind == ErrorKind::Fenced
            {
                return Err(error);
            }
        }
        match self.writer {
            Some(writer) => writer.close().await,
            None => Ok(()),
        }
    }

    async fn check_hold(&mut self) -> Result<()> {
        match &self.writer {
            Some(writer) if writer.is_open() => Ok(()),
            _ => self.open_writer().await,
        }
    }

    async fn open_writer(&mut self) -> Result<()> {
        self.is_reopened = true;
        if let Some(failed) = self.writer.take() {
            tokio::spawn(failed.close());
        }
        let reader = Reader::open(&self.location, Duration::from_secs(3600)).await?;
        let head = Head::read(&reader).await;
        reader.close().await?;
        let hot = head?.hot;
        if !hot.is_owned {
            bail!(NotReady, "{} is a copy, and not a catalog that Lakeflight owns", self.location);
        }
        // Opening a writer would take the catalog back from one that took it during an outage.
        if self.epoch.is_some_and(|own| hot.writer_epoch > own) {
            return Err(fenced());
        }
        let opened =
            Writer::open_with_upkeep_on(self.upkeep.clone(), &self.location, WriteMode::Live);
        let mut writer = opened.await.map_err(unsure)?;
        self.epoch = Some(writer.epoch());
        // Claim the epoch now, or a writer that comes after an idle one would get the same.
        let hot = HotKey { restore: None, ..writer.hot_key().clone() };
        writer.commit(Vec::new(), hot).await.map_err(unsure)?;
        self.catalog.take_commit(writer.hot_key(), &Edits::default());
        self.writer = Some(writer);
        Ok(())
    }

    fn writer(&self) -> Result<&Writer> {
        self.writer
            .as_ref()
            .ok_or_else(|| error!(Unavailable, "the writer has lost its hold on the catalog"))
    }
}

#[async_trait]
impl Stored for OwnedTarget {
    async fn read(&self, table: &'static Table, prefixes: Vec<Vec<i64>>) -> Result<Vec<Record>> {
        let (writer, mut records) = (self.writer()?, Vec::new());
        let Some((first, last)) = prefixes.first().zip(prefixes.last()) else { return Ok(records) };
        let (mut range, mut wanted) =
            (table.range(first), prefixes.iter().map(|ids| table.range(ids)));
        range.end = table.range(last).end;
        let mut scan = writer.scan(&range).await.map_err(unsure)?;
        let mut ahead: Option<(bytes::Bytes, bytes::Bytes)> = None;
        for range in &mut wanted {
            if ahead.as_ref().is_some_and(|(key, _)| **key < *range.start) {
                scan.skip_to(&range.start).await.map_err(unsure)?;
                ahead = None;
            }
            loop {
                if ahead.is_none() {
                    ahead = scan.next().await.map_err(unsure)?;
                }
                let Some((key, value)) = ahead.take_if(|(key, _)| **key < *range.end) else {
                    break;
                };
                records.push(
                    Record::decode(table, &key, &value)
                        .map_err(|fault| report(&fault, table, &key))?,
                );
            }
            if ahead.is_none() {
                break;
            }
        }
        Ok(records)
    }
}

#[async_trait]
impl Target for OwnedTarget {
    async fn begin(&mut self) -> Result<bool> {
        self.check_hold().await.map(|()| !std::mem::take(&mut self.is_reopened))
    }

    async fn head(&self) -> Result<Snapshot> {
        let newest = self.writer()?.hot_key().current_snapshot_id.cast_signed();
        let head = self.read(&SNAPSHOT, vec![vec![newest]]).await?;
        head.first().map(Snapshot::of).ok_or_else(|| {
            error!(Corrupt, "the newest snapshot has no row; run `lakeflight verify`")
        })
    }

    async fn commit(&mut self, edits: Edits) -> Result<()> {
        let (hot, changes) = (hot_key_after(self.writer()?.hot_key(), &edits), changes_of(&edits));
        changes.iter().try_for_each(check_change)?;
        let Some(mut writer) = self.writer.take() else { return self.writer().map(drop) };
        if let Err(error) = writer.commit(changes, hot).await {
            tokio::spawn(writer.close());
            return Err(Error { kind: ErrorKind::Unavailable, ..error });
        }
        self.catalog.take_commit(writer.hot_key(), &edits);
        self.writer = Some(writer);
        Ok(())
    }

    async fn roll_back(&mut self) {}
}

/// A write whose reply was lost looks like fencing too. The next writer that is opened tells which.
fn unsure(error: Error) -> Error {
    match error.kind {
        ErrorKind::Fenced => error!(Unavailable, "the writer has lost its hold on the catalog"),
        _ => error,
    }
}
