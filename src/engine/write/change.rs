//! `UPDATE`, `DELETE` and `MERGE`. Each clause is planned as a query that gives the address of every row
//! that it changes, and the row's new values. So any join or subquery works, and no predicate can be lost.
//!
//! `UPDATE t SET a = a + 1 FROM s WHERE t.k = s.k` becomes `SELECT <address>, t.*, a + 1 FROM t, s WHERE t.k = s.k`.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::{DataType, Int64Type};
use futures::SinkExt;
use futures::channel::mpsc;
use futures::stream::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::insert::{Defaults, labels, sources};
use super::sink::{Target, in_schema, schema_of};
use super::work::Work;
use crate::catalog::PROVISIONAL_IDS;
use crate::error::{Error, Result, bail, error};
use crate::format::tables::INLINED_ROW;
use crate::lake::VirtualColumn;
use crate::lake::files::DataFile;
use crate::lake::write::Trailing;
use crate::sql::bind::Bound;
use crate::sql::parse::write::{Change, Clause, Columns, Effect, Fragment, Matching};
use crate::txn::{InlinedVersion, Step};
use crate::types::checked_cast;

/// The first columns of a clause's query are the [virtual ones](VirtualColumn::ALL).
const ADDRESS: usize = VirtualColumn::ALL.len();

/// The rows that a statement has taken so far.
#[derive(Default)]
struct Taken {
    /// By a data file's path.
    positions: HashMap<String, RoaringTreemap>,
    /// By schema version and row id: the snapshot that inserted the row.
    inlined: BTreeMap<(i64, i64), i64>,
    count: i64,
}

struct Changing<'a, 'w> {
    work: &'a Work<'w>,
    target: &'a Target,
    is_merge: bool,
    taken: RefCell<Taken>,
}

pub async fn change(work: &mut Work<'_>, change: &Change) -> Result<i64> {
    let target = Target::named(work, &change.table).await?;
    let (table, mut steps, mut inserted) = (target.open(work).await?, Vec::new(), 0);
    let files = table.files().await?;
    check_repeatable(work, change).await?;
    let changing = Changing {
        work,
        target: &target,
        is_merge: change.join.is_some(),
        taken: RefCell::default(),
    };
    // Deletes go first, so that an update finds out about a row that one of them takes too.
    let mut clauses: Vec<_> = change.clauses.iter().enumerate().collect();
    clauses.sort_by_key(|(_, own)| !matches!(own.effect, Effect::Delete));
    for (at, Clause { effect, .. }) in clauses {
        let bound = work.plan(&query(work, &target, change, at).await?).await?;
        match effect {
            Effect::Nothing => {}
            Effect::Delete => {
                let rows = work.rows(&bound).await?.1;
                rows.try_for_each(|batch| {
                    std::future::ready(changing.take(&batch, false).map(drop))
                })
                .await?;
            }
            Effect::Update(columns, values) => {
                steps.extend(changing.update(&bound, columns, values.as_deref()).await?)
            }
            Effect::Insert(columns, values) => {
                let (count, step) = changing.insert(&bound, columns, values.as_deref()).await?;
                inserted += count;
                steps.extend(step);
            }
            Effect::Error(_) => {
                if let Some(batch) = work
                    .rows(&bound)
                    .await?
                    .1
                    .try_filter(|own| std::future::ready(own.num_rows() > 0))
                    .try_next()
                    .await?
                {
                    let message = checked_cast(batch.column(0), &DataType::Utf8)?;
                    bail!(
                        Invalid,
                        "a row meets an ERROR clause of the MERGE{}",
                        message
                            .as_string::<i32>()
                            .iter()
                            .flatten()
                            .take(1)
                            .map(|own| format!(": {own}"))
                            .collect::<String>()
                    );
                }
            }
        }
    }
    let taken = changing.taken.into_inner();
    let (count, is_temporary) = (taken.count + inserted, target.relation.is_temporary());
    if inserted > 0 && !is_temporary {
        // Or two upserts of one key would both insert it.
        work.add(
            false,
            Step::ExpectNoNewRows {
                table: target.table.clone(),
                since: work.base,
                excludes_inserts: true,
            },
        )
        .await?;
    }
    if taken.count > 0 {
        let own_snapshot = work.state().has_pending().then_some(work.base + 1);
        let inlined =
            taken.inlined.into_iter().map(|((schema_version, row_id), begin)| InlinedVersion {
                schema_version,
                row_id,
                begin: Some(begin).filter(|own| Some(*own) != own_snapshot),
                end: None,
            });
        let (mut positions, destination, table) = (taken.positions, &target.destination, &table);
        let touched: Vec<(&DataFile, _)> =
            files.iter().filter_map(|own| Some((own, positions.remove(&own.file.path)?))).collect();
        if !positions.is_empty() {
            bail!(Internal, "a row is in a file that its table does not list");
        }
        let stored = Some(work.base).filter(|_| !is_temporary);
        let (flushes, files) = destination.delete(table, touched, stored).await?;
        let (table, inlined) = (target.table.clone(), inlined.collect());
        steps.insert(0, Step::Delete { table, inlined, files });
        if !flushes.is_empty() {
            steps.insert(0, Step::FlushDeletes { table: target.table.id, files: flushes });
        }
    }
    work.add_all(is_temporary, steps).await.map(|()| count)
}

/// Each clause reads the source anew, so they must all find the same rows.
async fn check_repeatable(work: &Work<'_>, change: &Change) -> Result<()> {
    if change.clauses.len() > 1 {
        let source = Fragment::compose("{} SELECT * FROM {}", &[&change.with, &change.source])?;
        let source = work.plan(&source).await?;
        if source.is_volatile() || source.has_unsorted_limit()? {
            bail!(
                Unsupported,
                "the source of a MERGE with several clauses cannot be random, or have a LIMIT with no ORDER BY; put its rows in a temporary table first"
            );
        }
    }
    Ok(())
}

/// The query of one clause. It leaves out the rows that an earlier clause takes.
pub async fn query(
    work: &Work<'_>,
    target: &Target,
    change: &Change,
    at: usize,
) -> Result<Fragment> {
    let (clause, mut table) = (&change.clauses[at], target.sql_name(work).await?);
    let own = Fragment::name([change.alias.as_deref().unwrap_or(&target.relation.name)])?;
    if change.alias.is_some() {
        table = Fragment::compose("{} AS {}", &[&table, &own])?;
    }
    let source = &change.source;
    let from = match (&change.join, clause.rows) {
        (None, _) if source.is_empty() => table,
        (None, _) => Fragment::compose("{}, {}", &[&table, source])?,
        (Some(join), Matching::Both) => {
            Fragment::compose("{} JOIN {} {}", &[&table, source, join])?
        }
        (Some(join), Matching::SourceOnly) => {
            Fragment::compose("{} ANTI JOIN {} {}", &[source, &table, join])?
        }
        (Some(join), Matching::TargetOnly) => {
            Fragment::compose("{} ANTI JOIN {} {}", &[&table, source, join])?
        }
    };
    let mut condition = clause.condition.clone().map_or_else(|| Fragment::of("true"), Ok)?;
    for earlier in change.clauses[..at].iter().filter(|own| own.rows == clause.rows) {
        let Some(taken) = &earlier.condition else {
            bail!(
                Invalid,
                "a clause of the MERGE follows one with no condition, so it can never apply"
            )
        };
        condition =
            Fragment::compose("CASE WHEN {} THEN false ELSE ({}) END", &[taken, &condition])?;
    }
    let columns = VirtualColumn::ALL.map(|column| {
        format!("{{}}.\"{}\" AS \"address {}\"", column.private_label(), column.label())
    });
    let address = Fragment::compose(&columns.join(", "), &[&own; ADDRESS])?;
    let given = |values: &[Fragment]| {
        let null = Fragment::of("NULL")?;
        Fragment::outputs(
            values.iter().map(|own| if own.is("default") { &null } else { own }).chain([&null]),
        )
    };
    let outputs = match &clause.effect {
        Effect::Update(_, Some(values)) => {
            Fragment::compose("{}, {}.*, {}", &[&address, &own, &given(values)?])?
        }
        Effect::Update(_, None) => {
            Fragment::compose("{}, {}.*, {}.*", &[&address, &own, &source.alias()?])?
        }
        Effect::Insert(_, Some(values)) => given(values)?,
        Effect::Insert(_, None) => Fragment::of("*")?,
        Effect::Error(message) if !message.is_empty() => given(std::slice::from_ref(message))?,
        Effect::Error(_) | Effect::Nothing => given(&[])?,
        Effect::Delete => address,
    };
    let query = Fragment::compose(
        "{} SELECT {} FROM {} WHERE ({})",
        &[&change.with, &outputs, &from, &condition],
    )?;
    // Any other query would give addresses of the user's own.
    if !query.is_one_select(work.dialect())? {
        bail!(Invalid, "a query among the tables of UPDATE, DELETE or MERGE must be in brackets");
    }
    Ok(query)
}

impl Changing<'_, '_> {
    async fn insert(
        &self,
        bound: &Bound,
        columns: &Columns,
        values: Option<&[Fragment]>,
    ) -> Result<(i64, Option<Step>)> {
        let (sources, defaults) =
            (self.given(&labels(bound), columns, values)?, Defaults::new(self.work));
        let sources: Vec<_> = sources.into_iter().map(Option::flatten).collect();
        let rows = self
            .work
            .rows(bound)
            .await?
            .1
            .and_then(async |batch| defaults.complete(self.target, &sources, &batch).await);
        self.target.store(self.work, rows.boxed_local(), Trailing::Nothing).await
    }

    async fn update(
        &self,
        bound: &Bound,
        columns: &Columns,
        values: Option<&[Fragment]>,
    ) -> Result<Vec<Step>> {
        let (first, defaults) = (ADDRESS + self.target.columns().len(), Defaults::new(self.work));
        let given = self.given(&labels(bound)[first..], columns, values)?.into_iter().enumerate();
        let sources: Vec<_> = given
            .map(|(at, own)| own.map_or(Some(ADDRESS + at), |own| own.map(|at| first + at)))
            .collect();
        // A row that this transaction inserted has no lasting id to keep, so it gets a new one. One run of the query
        // feeds both kinds, as a second could pick other rows.
        let (sender, new_rows) = mpsc::channel(1);
        let split = async |batch: RecordBatch, mut sender: mpsc::Sender<RecordBatch>| {
            let batch = filter_record_batch(&batch, &self.take(&batch, self.is_merge)?)?;
            let ids = batch.column(VirtualColumn::RowId as usize);
            let mut arrays =
                defaults.complete(self.target, &sources, &batch).await?.columns().to_vec();
            arrays.push(ids.clone());
            let rows = |trailing, are_wanted: &BooleanArray| {
                let all = in_schema(&schema_of(self.target.columns(), trailing), &arrays)?;
                Ok::<_, Error>(filter_record_batch(&all, are_wanted)?)
            };
            let are_new = BooleanArray::from_unary(ids.as_primitive::<Int64Type>(), |id| {
                id >= PROVISIONAL_IDS
            });
            if are_new.true_count() > 0 {
                // The receiver goes only with an error of its own.
                let _ = sender.send(rows(Trailing::Nothing, &are_new)?).await;
            }
            rows(Trailing::RowId, &not(&are_new)?)
        };
        let (split, rows) = (&split, self.work.rows(bound).await?.1);
        let old_rows = rows.and_then(move |batch| split(batch, sender.clone()));
        let ((_, old), (_, new)) = futures::try_join!(
            self.target.store(self.work, old_rows.boxed_local(), Trailing::RowId),
            self.target.store(self.work, new_rows.map(Ok).boxed_local(), Trailing::Nothing),
        )?;
        Ok(old.into_iter().chain(new).collect())
    }

    /// For each of the table's columns that a clause gives a value: its position, unless it is `DEFAULT`.
    fn given(
        &self,
        labels: &[String],
        columns: &Columns,
        values: Option<&[Fragment]>,
    ) -> Result<Vec<Option<Option<usize>>>> {
        // A NULL follows the values.
        if values.is_some_and(|all| all.len() + 1 != labels.len()) {
            bail!(Invalid, "an expression that stands for one value gives several columns");
        }
        let sources =
            sources(self.target, columns, &labels[..values.map_or(labels.len(), <[_]>::len)])?;
        let is_default = |at: &usize| values.is_some_and(|all| all[*at].is("default"));
        Ok(sources
            .into_iter()
            .map(|own| own.map(|at| Some(at).filter(|at| !is_default(at))))
            .collect())
    }

    /// Marks the rows, and says which of them were not marked before.
    fn take(&self, rows: &RecordBatch, refuses_repeats: bool) -> Result<BooleanArray> {
        let ints = |column: VirtualColumn| {
            rows.column(column as usize).as_primitive::<Int64Type>().values()
        };
        let (snapshots, ids, positions) = (
            ints(VirtualColumn::SnapshotId),
            ints(VirtualColumn::RowId),
            ints(VirtualColumn::FileRowNumber),
        );
        let paths =
            checked_cast(rows.column(VirtualColumn::FileName as usize), &DataType::Utf8View)?;
        let (inlined_prefix, taken) = (
            format!("{}_{}_", INLINED_ROW.name, self.target.table.id),
            &mut *self.taken.borrow_mut(),
        );
        let later = self.work.since.map_or(0..0, |since| since + 1..self.work.base + 1);
        let take_one = |(row, path): (usize, Option<&str>)| {
            let path = path.unwrap_or_default();
            if later.contains(&snapshots[row]) {
                bail!(
                    Conflict,
                    "conflict: another transaction has written a row of {} since this one began",
                    self.target.table.name
                );
            }
            let is_new = match path.strip_prefix(&inlined_prefix).and_then(|own| own.parse().ok()) {
                Some(version) => {
                    taken.inlined.insert((version, ids[row]), snapshots[row]).is_none()
                }
                None if let Some(known) = taken.positions.get_mut(path) => {
                    known.insert(positions[row].cast_unsigned())
                }
                None => taken
                    .positions
                    .entry(path.to_owned())
                    .or_default()
                    .insert(positions[row].cast_unsigned()),
            };
            if !is_new && refuses_repeats {
                return Err(error!(
                    Invalid,
                    "the MERGE would change one row of {} twice, as several rows of its source match it",
                    self.target.table.name
                ));
            }
            taken.count += i64::from(is_new);
            Ok(Some(is_new))
        };
        paths.as_string_view().iter().enumerate().map(take_one).collect()
    }
}
