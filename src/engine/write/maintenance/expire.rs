//! Expires snapshots, forgets what only they saw, and erases the files that nothing names.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::stream::{self, StreamExt, TryStreamExt};

use super::Report;
use super::Run;
use crate::catalog::Row;
use crate::engine::write::work::Work;
use crate::error::{Error, Result, bail};
use crate::format::tables::{
    self, COLUMN_MAPPING, DATA_FILE, DELETE_FILE, MACRO, MACRO_IMPL, MACRO_PARAMETERS, METADATA,
    NAME_MAPPING, SCHEDULED_FILE, SCHEMA, SNAPSHOT, TABLE, TAG, Table, VIEW,
};
use crate::lake::survey::retention::{
    DELETE_FILE_GRACE, data_path, each_path, file_name, orphans, scheduled_path,
};
use crate::lake::write::Options;
use crate::sql::bind::Extras;
use crate::sql::parse::parse_query;
use crate::sql::session::Dialect;
use crate::txn::Step;
use crate::types::quote_text;
use crate::types::value::read_rows;

/// How many files, snapshots or tables one commit forgets at most.
const UNIT: usize = 2000;
const PARALLEL_DELETES: usize = 16;

/// With neither `versions` nor a time, the lake's `expire_older_than` decides.
pub async fn expire(
    run: &Run<'_>,
    versions: Option<BTreeSet<i64>>,
    older_than: Option<i64>,
    is_dry: bool,
) -> Result<Report> {
    if versions.is_some() && older_than.is_some() {
        bail!(Invalid, "give either versions or older_than");
    }
    let choose = async |work: &mut Work| {
        let (cutoff, rows) = (
            cutoff(work, older_than, "expire_older_than").await?,
            work.state().read(&SNAPSHOT, &[]).await?,
        );
        let is_chosen = |own: &Row| match &versions {
            Some(ids) => own.int("snapshot_id").is_some_and(|id| ids.contains(&id)),
            None => {
                own.micros("snapshot_time").zip(cutoff).is_some_and(|(made, cutoff)| made < cutoff)
            }
        };
        let ids = rows
            .iter()
            .filter(is_chosen)
            .filter_map(|own| own.int("snapshot_id"))
            .filter(|&id| id < work.base);
        described(work, &ids.collect()).await
    };
    let report = run.unit(choose).await?;
    if is_dry {
        return Ok(report);
    }
    for some in report.chunks(UNIT) {
        run.unit(async |work| {
            work.add(
                false,
                Step::Expire { snapshots: some.iter().map(|own| own[0].long()).collect() },
            )
            .await
        })
        .await?;
    }
    // What no snapshot sees stays unseen, so this needs no lock, and finishes what a stopped expiry left.
    let tables = run
        .unit(async |work| Ok(ids(work.state().read(&TABLE, &[]).await?.iter(), "table_id")))
        .await?;
    let mut rest = tables.iter().copied().collect::<Vec<_>>();
    while !rest.is_empty() {
        run.report_progress(tables.len() - rest.len(), tables.len());
        let finished = run.unit(async |work| forget_files(work, &rest).await).await?;
        rest.drain(..finished);
    }
    while run.unit(async |work| forget_objects(work).await).await? {}
    Ok(report)
}

pub async fn clean_up(run: &Run<'_>, older_than: Option<i64>, is_dry: bool) -> Result<Report> {
    let choose = async |work: &mut Work| {
        let (cutoff, root) =
            (cutoff(work, older_than, "delete_older_than").await?, data_path(work.state()).await?);
        let rows = work.state().read(&SCHEDULED_FILE, &[]).await?;
        let whole = |own: Row| Ok((own.id("data_file_id")?, scheduled_path(&root, own)));
        // The rows of one id go together.
        let later =
            ids(rows.iter().filter(|own| own.micros("schedule_start") >= cutoff), "data_file_id");
        let due = rows
            .iter()
            .filter(|own| own.int("data_file_id").is_some_and(|id| !later.contains(&id)));
        let files = due.map(whole).collect::<Result<Vec<_>>>()?;
        let added_again = still_named(work, files.iter().map(|own| own.1.as_str())).await?;
        Ok((files, added_again))
    };
    let (files, added_again) = run.unit(choose).await?;
    for (at, some) in files.chunks(UNIT).enumerate().filter(|_| !is_dry) {
        run.report_progress(at * UNIT, files.len());
        let forget = async |work: &mut Work| {
            erase(work, some.iter().map(|own| &own.1).filter(|own| !added_again.contains(*own)))
                .await?;
            work.add(
                false,
                Step::Remove {
                    table: &SCHEDULED_FILE,
                    prefixes: some.iter().map(|own| vec![own.0]).collect(),
                    only_ended: false,
                },
            )
            .await
        };
        run.unit(forget).await?;
    }
    let erased = files.into_iter().filter(|(_, path)| !added_again.contains(path));
    Ok(erased.map(|(_, path)| vec![path.into()]).collect())
}

/// Those of the whole `paths` that a data file's row may name: one file can be added twice, or to two tables.
async fn still_named<'a>(
    work: &Work<'_>,
    paths: impl Iterator<Item = &'a str>,
) -> Result<HashSet<String>> {
    let (mut by_name, mut named) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    paths.for_each(|path| by_name.entry(file_name(path)).or_default().push(path));
    if !by_name.is_empty() {
        each_path(work.state(), &DATA_FILE, |stored| {
            let alike = by_name.get(file_name(stored)).into_iter().flatten();
            named.extend(alike.filter(|own| own.ends_with(stored)).map(|own| (*own).to_owned()));
        })
        .await?;
    }
    Ok(named)
}

pub async fn delete_orphans(
    run: &Run<'_>,
    older_than: Option<i64>,
    is_dry: bool,
) -> Result<Report> {
    let find = async |work: &mut Work| {
        let cutoff = cutoff(work, older_than, "delete_older_than").await?;
        let all = orphans(work.state(), &work.binder.context.server.storage).await?;
        Ok(all
            .into_iter()
            .filter(|own| Some(own.modified) < cutoff)
            .map(|own| own.path)
            .collect::<Vec<_>>())
    };
    let files = run.unit(find).await?;
    if !is_dry {
        run.unit(async |work| erase(work, files.iter()).await).await?;
    }
    Ok(files.into_iter().map(|path| vec![path.into()]).collect())
}

/// The given time, or else the one that lies an option's interval back.
async fn cutoff(work: &Work<'_>, given: Option<i64>, option: &str) -> Result<Option<i64>> {
    match given {
        Some(_) => Ok(given),
        None => Options::read(work.state(), None).await?.cutoff(option),
    }
}

/// The rows that `snapshots()` has for them.
async fn described(work: &Work<'_>, ids: &BTreeSet<i64>) -> Result<Report> {
    let Some((first, last)) = ids.first().zip(ids.last()) else { return Ok(Vec::new()) };
    let sql = format!(
        "FROM ducklake_snapshots({}) WHERE snapshot_id BETWEEN {first} AND {last} ORDER BY 1",
        quote_text(&work.run.engine.options.name)
    );
    let bound = work
        .binder
        .for_new_sql("main", Dialect::DuckDb, false)
        .plan_statement(parse_query(&sql, Dialect::DuckDb)?, Extras::None)
        .await?;
    let (mut batches, mut report) = (work.rows(&bound).await?.1, Vec::new());
    while let Some(batch) = batches.try_next().await? {
        report.extend(read_rows(&batch)?.into_iter().filter(|row| ids.contains(&row[0].long())));
    }
    Ok(report)
}

/// Tells whether a version has ended, with no snapshot left that sees it, or that comes within `grace` snapshots of that.
async fn unseen(work: &Work<'_>, grace: i64) -> Result<impl Fn(&Row) -> bool + use<>> {
    let kept = ids(work.state().read(&SNAPSHOT, &[]).await?.iter(), "snapshot_id");
    Ok(move |row: &Row| {
        let life = row.int("begin_snapshot").zip(row.int("end_snapshot"));
        life.is_some_and(|(begin, end)| {
            kept.range(begin..).next().is_some_and(|&next| next >= end.saturating_add(grace))
        })
    })
}

/// Returns how many of the first tables have nothing more to forget.
async fn forget_files(work: &mut Work<'_>, tables: &[i64]) -> Result<usize> {
    let (is_unseen, is_unneeded, mut room) =
        (unseen(work, 0).await?, unseen(work, DELETE_FILE_GRACE).await?, UNIT);
    for (at, &table) in tables.iter().enumerate() {
        let data = work.state().read(&DATA_FILE, &[table]).await?;
        let data_files: Vec<_> =
            ids(data.iter().filter(&is_unseen), "data_file_id").into_iter().take(room).collect();
        let deletes = work.state().read(&DELETE_FILE, &[table]).await?;
        let pairs = deletes
            .iter()
            .filter(&is_unneeded)
            .filter_map(|own| Some([own.int("data_file_id")?, own.int("delete_file_id")?]));
        let delete_files: Vec<_> = pairs.take(room - data_files.len()).collect();
        room -= data_files.len() + delete_files.len();
        if !data_files.is_empty() || !delete_files.is_empty() {
            work.add(false, Step::Forget { table, data_files, delete_files }).await?;
        }
        if room == 0 {
            return Ok(at);
        }
    }
    Ok(tables.len())
}

/// Dropped tables with all that belongs to them, and ended schemas, views, macros and tags. True if more may be left.
async fn forget_objects(work: &mut Work<'_>) -> Result<bool> {
    let (is_unseen, state, mut removed) = (
        unseen(work, 0).await?,
        work.state().clone(),
        Vec::<(&'static Table, Vec<Vec<i64>>, bool)>::new(),
    );
    let gone = async |table: &'static Table| {
        let rows = state.read(table, &[]).await?;
        let seen = ids(rows.iter().filter(|own| !is_unseen(own)), table.key[0]);
        Ok::<_, Error>(
            ids(rows.iter(), table.key[0])
                .difference(&seen)
                .map(|&id| vec![id])
                .collect::<Vec<_>>(),
        )
    };
    let mut dropped = gone(&TABLE).await?;
    for id in dropped.clone() {
        // Its files are forgotten first. One that another commit has just let go waits for the next expiry.
        if state.read(&DATA_FILE, &id).await?.iter().next().is_some() {
            dropped.retain(|own| *own != id);
        }
    }
    dropped.truncate(UNIT / 20);
    if !dropped.is_empty() {
        let mappings = state
            .read_ranges(
                &COLUMN_MAPPING,
                &dropped.iter().map(|id| COLUMN_MAPPING.range(id)).collect::<Vec<_>>(),
            )
            .await?;
        removed.push((
            &NAME_MAPPING,
            ids(mappings.iter(), "mapping_id").into_iter().map(|id| vec![id]).collect(),
            false,
        ));
        let parts =
            tables::ALL.iter().copied().filter(|own| own.key[0] == "table_id").chain([&METADATA]);
        removed.extend(parts.map(|table| (table, dropped.clone(), false)));
    } else {
        let (macros, schemas) = (gone(&MACRO).await?, gone(&SCHEMA).await?);
        removed.extend(
            [&MACRO, &MACRO_IMPL, &MACRO_PARAMETERS].map(|table| (table, macros.clone(), false)),
        );
        removed.push((&SCHEMA, schemas, false));
        for table in [&VIEW, &TAG] {
            let rows = state.read(table, &[]).await?;
            // Rows that share a key go together, so none goes while one that has ended is still seen.
            let keys = |is_wanted: bool| {
                rows.iter()
                    .filter(|own| own.int("end_snapshot").is_some() && is_unseen(own) == is_wanted)
                    .filter_map(|own| {
                        Some(vec![own.int(table.key[0])?, own.int("begin_snapshot")?])
                    })
                    .collect::<BTreeSet<_>>()
            };
            removed.push((table, keys(true).difference(&keys(false)).cloned().collect(), true));
        }
    }
    removed.retain(|(_, prefixes, _)| !prefixes.is_empty());
    let steps = removed.into_iter().map(|(table, prefixes, only_ended)| Step::Remove {
        table,
        prefixes,
        only_ended,
    });
    work.add_all(false, steps.collect()).await.map(|()| !dropped.is_empty())
}

fn ids<'a>(rows: impl Iterator<Item = Row<'a>>, column: &str) -> BTreeSet<i64> {
    rows.filter_map(|own| own.int(column)).collect()
}

async fn erase(work: &Work<'_>, paths: impl Iterator<Item = &String>) -> Result<()> {
    let storage = &work.binder.context.server.storage;
    stream::iter(paths)
        .map(|path| storage.erase(work.state(), path))
        .buffer_unordered(PARALLEL_DELETES)
        .try_collect()
        .await
}
