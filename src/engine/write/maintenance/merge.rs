//! Merges small files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use futures::stream::StreamExt;

use super::Run;
use super::units::{Compaction, Counts, Report, Scope, Subject, UNIT_FILES, each_table, in_units};
use crate::engine::write::sink::write_sorted;
use crate::engine::write::work::Work;
use crate::error::Result;
use crate::lake::Selection;
use crate::lake::VirtualColumn::{RowId, SnapshotId};
use crate::lake::files::DataFile;
use crate::lake::scan::read_files;
use crate::lake::survey::Survey;
use crate::lake::survey::compaction::Rules;
use crate::lake::survey::live::LiveFile;
use crate::lake::survey::retention::file_name;
use crate::lake::write::{DataWriter, PartitionValues, Partitioning, Trailing};
use crate::txn::{Definition, Draft, Step};

pub struct MergeLimits {
    /// Of the files that may be merged.
    pub sizes: Range<u64>,
    /// How many files may be made, for each table.
    pub outputs: u64,
}

struct Merging<'a> {
    limits: &'a MergeLimits,
    /// What each file that the call has made stands for, by its name. It counts as its sources did. So it is
    /// merged again only if its run was cut at the size of a unit, as `ducklake.compaction` forecasts.
    made: RefCell<HashMap<String, (i64, i64)>>,
}

/// Files that become one.
struct Merge {
    partition: Option<i64>,
    values: PartitionValues,
    files: Vec<DataFile>,
    /// The age of the first, and the bytes of all.
    stands_for: (i64, i64),
}

pub async fn merge(run: &Run<'_>, scope: &Scope, limits: &MergeLimits) -> Result<Report> {
    each_table(run, scope, &Merging { limits, made: RefCell::default() }).await
}

impl Compaction for Merging<'_> {
    type Unit = Vec<Merge>;

    async fn plan(&self, work: &Work<'_>, subject: &Subject<'_>) -> Result<Vec<Self::Unit>> {
        let &Subject { target, table, until, reported } = subject;
        let survey = Survey { state: work.state(), snapshot: work.base, tables: &[table.id] };
        let (layout, rules) = (survey.layout().await?, Rules::of(&target.destination.options)?);
        let mut stored: HashMap<_, _> =
            table.files().await?.into_iter().map(|own| (own.id, own)).collect();
        let (mut merges, made, sizes) =
            (Vec::new(), self.made.borrow().clone(), &self.limits.sizes);
        survey
            .each_table(|_, live| {
                let as_counted = |own: &LiveFile| {
                    let (age, bytes) = *made.get(file_name(&stored.get(&own.id)?.file.path))?;
                    Some(LiveFile { age, bytes, ..*own })
                };
                let mut files: Vec<_> =
                    live.iter().map(|own| as_counted(own).unwrap_or(*own)).collect();
                files
                    .retain(|own| own.begin <= until && sizes.contains(&own.bytes.cast_unsigned()));
                layout.each_merge(
                    table.id,
                    &files,
                    (rules, UNIT_FILES),
                    |(partition, tuple), run| {
                        let run: Vec<_> = run.collect();
                        merges.push(Merge {
                            partition,
                            values: layout.values[tuple].clone(),
                            files: run.iter().filter_map(|own| stored.remove(&own.id)).collect(),
                            stands_for: (
                                run[0].age,
                                run.iter().fold(0, |sum: i64, own| sum.saturating_add(own.bytes)),
                            ),
                        });
                    },
                );
            })
            .await?;

        let outputs = usize::try_from(self.limits.outputs).unwrap_or(usize::MAX);
        merges.truncate(outputs.saturating_sub(reported));
        Ok(in_units(merges, UNIT_FILES as u64, |own| own.files.len() as u64))
    }

    async fn carry_out(
        &self,
        work: &mut Work<'_>,
        subject: &Subject<'_>,
        merges: Self::Unit,
    ) -> Result<Counts> {
        let &Subject { target, table, until, .. } = subject;
        let (mut counts, mut destination) = (Vec::new(), target.destination.clone());
        destination.options = destination.options.with("target_file_size", &u64::MAX.to_string());
        for Merge { partition, values, files, stands_for } in merges {
            let oldest = files.iter().map(|own| own.file.begin_snapshot).min().unwrap_or(until);
            let then = table.as_of(oldest, Selection::At(work.base))?;
            let keys =
                Definition::partition_keys(&mut Draft::new(work.state()), table.id, partition)
                    .await?;
            // The commit that wrote the files can also have dropped a key's column. The keys only name the directory.
            let has_keys =
                keys.iter().all(|key| then.columns.iter().any(|own| own.id == key.column_id));
            let partitioning =
                Partitioning::new(if has_keys { &keys } else { &[] }, &then.columns)?;
            let writer =
                DataWriter::new(&destination, &then.columns, partitioning, Trailing::Snapshot)?
                    .within(values);
            let sources: Vec<_> = files.iter().map(|own| own.id).collect();
            let rows = read_files(&then, files, &[RowId, SnapshotId]).await?.boxed_local();
            let files = write_sorted(work, writer, &subject.order_for(&then), rows).await?;
            counts.push(vec![sources.len() as i64, files.len() as i64]);
            self.made
                .borrow_mut()
                .extend(files.iter().map(|own| (file_name(&own.file.path).to_owned(), stands_for)));
            work.add(false, Step::Merge { table: table.id, partition, sources, files }).await?;
        }
        Ok(counts)
    }
}
