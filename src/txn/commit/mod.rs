//! The one commit function: an intent becomes the edits that make one snapshot.
//!
//! Each step checks the rows that it relies on, as they are at the head. So it does not matter who changed
//! them, or whether the snapshots that did so have expired. [`objects`] has the steps that change names and
//! columns, [`rows`] those that insert and delete, and [`maintenance`] the rest.

mod maintenance;
mod objects;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::draft::Draft;
use super::draft::definition::Definition;
use super::intent::{Authorship, Step, TableRef};
use crate::catalog::{PROVISIONAL_IDS, TEMPORARY_IDS};
use crate::error::{Error, Result, bail, error};
use crate::format::tables::{
    INLINED_DATA_TABLES, INLINED_ROW, METADATA, SCHEMA_VERSIONS, SNAPSHOT, SNAPSHOT_CHANGES,
};
use crate::format::{Record, record};
use crate::types::Column;

/// PostgreSQL cuts a longer name short.
const MAX_INLINED_NAME_BYTES: usize = 63;
const MAX_INLINED_COLUMNS: usize = 1000;

/// A row of `ducklake_snapshot`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    pub id: i64,
    pub time: i64,
    pub schema_version: i64,
    pub next_catalog_id: i64,
    pub next_file_id: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Commit,
    /// What is made gets provisional ids, which are the same in every preview.
    Preview,
    /// Temporary tables have no history: all happens at snapshot 0.
    Temporary,
}

struct Commit<'d, 's> {
    draft: &'d mut Draft<'s>,
    purpose: Purpose,
    /// With the counters as they were before any step.
    head: Snapshot,
    new: Snapshot,
    /// By the first provisional row id of each insert: the first that it has now.
    row_ids: BTreeMap<i64, i64>,
    next_provisional_row: i64,
    /// The entries of `changes_made`.
    listed: Vec<String>,
    /// The tables that take the new schema version, and whether each needs a new inlined table.
    versioned: BTreeMap<i64, bool>,
}

/// Returns the new head, which is `head` if no step makes a snapshot. After an error, the draft is as it was.
pub async fn apply(
    draft: &mut Draft<'_>,
    mut head: Snapshot,
    steps: &[Arc<Step>],
    authorship: &Authorship,
    purpose: Purpose,
) -> Result<Snapshot> {
    let unchanged = head;
    if purpose == Purpose::Preview {
        (head.next_catalog_id, head.next_file_id) = (PROVISIONAL_IDS, PROVISIONAL_IDS);
    }
    let id = if purpose == Purpose::Temporary { 0 } else { head.id + 1 };
    // A lost reply is settled by this time, and time travel wants it to rise.
    let time = chrono::Utc::now().timestamp_micros().max(head.time.saturating_add(1));
    let mut commit = Commit {
        draft,
        purpose,
        head,
        new: Snapshot { id, time, ..head },
        row_ids: BTreeMap::new(),
        next_provisional_row: PROVISIONAL_IDS,
        listed: Vec::new(),
        versioned: BTreeMap::new(),
    };
    let outcome = commit.run(steps, authorship).await;
    if outcome.is_ok() {
        draft.settle()
    } else {
        draft.undo()
    }
    Ok(outcome?.unwrap_or(unchanged))
}

impl Snapshot {
    pub fn of(row: &Record) -> Self {
        let int = |name| row.int(name).unwrap_or_default();
        Self {
            id: int("snapshot_id"),
            time: int("snapshot_time"),
            schema_version: int("schema_version"),
            next_catalog_id: int("next_catalog_id"),
            next_file_id: int("next_file_id"),
        }
    }

    pub fn to_record(self) -> Record {
        record!(SNAPSHOT, snapshot_id: self.id, snapshot_time: self.time, schema_version: self.schema_version,
            next_catalog_id: self.next_catalog_id, next_file_id: self.next_file_id)
    }
}

impl Commit<'_, '_> {
    async fn run(
        &mut self,
        steps: &[Arc<Step>],
        authorship: &Authorship,
    ) -> Result<Option<Snapshot>> {
        for step in steps {
            Box::pin(self.step(step)).await?;
        }
        if self.listed.is_empty() || self.purpose == Purpose::Temporary {
            return Ok(Some(self.new).filter(|_| self.purpose == Purpose::Temporary));
        }
        if self.purpose == Purpose::Commit && authorship.message.is_none() {
            let options = self.draft.rows(&METADATA, &[]).await?;
            let is_it = |own: &&Record| own.text("key") == Some("require_commit_message");
            if options.iter().filter(is_it).any(|own| own.text("value") == Some("true")) {
                bail!(
                    NotReady,
                    "the lake has require_commit_message; CALL set_commit_message in a transaction"
                );
            }
        }
        for (table, needs_layout) in std::mem::take(&mut self.versioned) {
            self.add_version(table, needs_layout).await?;
        }
        let mut seen = std::collections::HashSet::new();
        let listed: Vec<_> =
            self.listed.iter().filter(|own| seen.insert(*own)).map(String::as_str).collect();
        let Authorship { author, message, extra_info } = authorship.clone();
        self.draft.insert(self.new.to_record());
        self.draft.insert(
            record!(SNAPSHOT_CHANGES, snapshot_id: self.new.id, changes_made: listed.join(","),
            author: author, commit_message: message, commit_extra_info: extra_info),
        );
        Ok(Some(self.new))
    }

    async fn step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::CreateSchema { name, uuid } => self.create_schema(name, uuid).await,
            Step::Create { schema, name, uuid, object } => {
                self.create(self.id(*schema), name, uuid, object).await
            }
            Step::Drop { kind, id, name } => self.drop_object(*kind, self.id(*id), name).await,
            Step::Rename { kind, id, from, to } => self.rename(*kind, self.id(*id), from, to).await,
            Step::SetColumns { table, columns } => self.set_columns(table, columns).await,
            Step::SetPartitioning { table, keys } => self.set_partitioning(table, keys).await,
            Step::SetSortOrder { table, keys } => self.set_sort_order(table, keys).await,
            Step::Comment { kind, id, column, text } => {
                self.comment(*kind, self.id(*id), *column, text).await
            }
            Step::SetOption { scope, key, value } => self.set_option(*scope, key, value).await,
            Step::ExpectNoNewRows { table, since, excludes_inserts } => {
                self.expect_no_new_rows(table, *since, *excludes_inserts).await
            }
            Step::InsertRows { table, rows, stats } => self.insert_rows(table, rows, stats).await,
            Step::InsertFiles { table, files, mapping } => {
                self.insert_files(table, files, mapping.as_deref()).await
            }
            Step::Delete { table, inlined, files } => self.delete(table, inlined, files).await,
            Step::Merge { table, partition, sources, files } => {
                self.merge(*table, *partition, sources, files).await
            }
            Step::Rewrite { table, sources, files } => self.rewrite(table, sources, files).await,
            Step::FlushRows { table, partition, rows, files } => {
                self.flush_rows(*table, *partition, rows, files).await
            }
            Step::FlushDeletes { table, files } => self.flush_deletes(*table, files).await,
            Step::Expire { snapshots } => self.expire(snapshots).await,
            Step::Forget { table, data_files, delete_files } => {
                self.forget(*table, data_files, delete_files).await
            }
            Step::Remove { table, prefixes, only_ended } => {
                let rows = self.draft.rows_of(table, prefixes.clone()).await?;
                rows.iter()
                    .filter(|own| !*only_ended || !own.is_live())
                    .for_each(|own| self.draft.remove(own));
                Ok(())
            }
        }
    }

    /// What a schema's, table's, view's or macro's id in a step stands for.
    fn id(&self, id: i64) -> i64 {
        lasting(id, self.head.next_catalog_id)
    }

    fn file_id(&self, id: i64) -> i64 {
        lasting(id, self.head.next_file_id)
    }

    fn row_id(&self, id: i64) -> i64 {
        self.row_ids
            .range(..=id)
            .next_back()
            .map_or(id, |(provisional, first)| first + (id - provisional))
    }

    fn new_id(&mut self) -> i64 {
        self.new.next_catalog_id += 1;
        self.new.next_catalog_id - 1
    }

    fn new_file_id(&mut self) -> i64 {
        self.new.next_file_id += 1;
        self.new.next_file_id - 1
    }

    fn list(&mut self, kinds: &[&str], value: impl std::fmt::Display) {
        self.listed.extend(kinds.iter().map(|kind| format!("{kind}:{value}")));
    }

    /// Ends a version.
    fn end(&mut self, row: &Record) {
        self.draft.replace(row, row.clone().with("end_snapshot", self.new.id));
    }

    /// Ends a version, or removes it if no snapshot would ever see it.
    fn retire(&mut self, row: &Record) {
        if self.is_own(row) { self.draft.remove(row) } else { self.end(row) }
    }

    fn is_own(&self, row: &Record) -> bool {
        row.int("begin_snapshot") == Some(self.new.id)
    }

    /// Its id and its definition, if that is as the step expects.
    async fn table(&mut self, table: &TableRef) -> Result<(i64, Arc<Definition>)> {
        let id = self.id(table.id);
        match self.draft.definition(id).await? {
            same if same.is_like(&table.definition) => Ok((id, same)),
            gone if gone.columns.is_empty() => {
                Err(conflict(format_args!("dropped {}", table.name)))
            }
            _ => Err(conflict(format_args!("altered {}", table.name))),
        }
    }

    /// Comes last, when the table has the columns that the snapshot will show. DuckDB inserts into the newest
    /// inlined table by position, so it needs a new one even from a writer that inlines nothing.
    async fn add_version(&mut self, table: i64, needs_layout: bool) -> Result<()> {
        let (columns, version) =
            (self.draft.definition(table).await?.columns.to_vec(), self.new.schema_version);
        self.draft.insert(
            record!(SCHEMA_VERSIONS, table_id: table, begin_snapshot: self.new.id, schema_version: version),
        );
        let is_dropped = columns.is_empty();
        if !needs_layout || is_dropped || columns.iter().any(|own| own.unwritable().is_some()) {
            return Ok(());
        }
        if !can_inline(&columns) {
            return self.drop_layouts(table).await;
        }
        if self.purpose == Purpose::Commit {
            let name = format!("{}_{table}_{version}", INLINED_ROW.name);
            self.draft.insert(record!(INLINED_DATA_TABLES, table_id: table, table_name: name, schema_version: version));
            self.draft.edits.layouts.insert((table, version), columns);
        }
        Ok(())
    }

    /// For a table that can get no new inlined table, so that DuckDB does not insert into an old one.
    async fn drop_layouts(&mut self, table: i64) -> Result<()> {
        if !self.draft.rows(&INLINED_ROW, &[table]).await?.is_empty() {
            bail!(
                NotReady,
                "the table has inlined rows, and its new columns cannot be inlined; CALL flush_inlined_data first"
            );
        }
        self.draft.remove_all(&INLINED_DATA_TABLES, [vec![table]]).await?;
        Ok(())
    }
}

fn lasting(id: i64, first: i64) -> i64 {
    if (PROVISIONAL_IDS..TEMPORARY_IDS).contains(&id) { first + (id - PROVISIONAL_IDS) } else { id }
}

fn can_inline(columns: &[Column]) -> bool {
    let is_plain = |column: &Column| {
        column.name.len() <= MAX_INLINED_NAME_BYTES
            && ![
                "row_id",
                "begin_snapshot",
                "end_snapshot",
                "ctid",
                "xmin",
                "xmax",
                "cmin",
                "cmax",
                "tableoid",
            ]
            .iter()
            .any(|own| own.eq_ignore_ascii_case(&column.name))
    };
    (1..=MAX_INLINED_COLUMNS).contains(&columns.len()) && columns.iter().all(is_plain)
}

/// `done` is what the other commit did, such as "dropped main.t".
fn conflict(done: impl std::fmt::Display) -> Error {
    error!(Conflict, "conflict: another transaction has {done}")
}
