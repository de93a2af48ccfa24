//! `ducklake_add_data_files`: makes Parquet files that lie under the data path part of a table.
//!
//! Each file is read once, as a query would read it. That proves that its values fit, and gives its statistics.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;

use super::alter::is_widening;
use super::arguments::Arguments;
use super::sink::Target;
use super::work::Work;
use crate::error::{Result, bail, error};
use crate::format::tables::SCHEDULED_FILE;
use crate::lake::scan::{file_schema, read_files};
use crate::lake::survey::retention::{file_name, scheduled_path};
use crate::lake::write::{Partitioning, Stats};
use crate::txn::{MappedName, NewDataFile, NewFile, Step};
use crate::types::{Column, LakeType};

struct Mapping<'a> {
    names: Vec<MappedName>,
    given: &'a Arguments,
}

pub async fn add(work: &mut Work<'_>, given: &Arguments) -> Result<()> {
    let name: Vec<_> = given.text("schema")?.into_iter().chain(given.text("table")?).collect();
    let target = Target::named(work, &name).await?;
    let root =
        work.binder.names().await?.data_path.clone().filter(|_| !target.relation.is_temporary());
    let root = root.ok_or_else(|| {
        error!(Invalid, "files can be added only to a table that has a data path")
    })?;
    let mut known: HashSet<_> =
        target.open(work).await?.files().await?.into_iter().map(|own| own.file.path).collect();
    let scheduled = work.state().read(&SCHEDULED_FILE, &[]).await?;
    let scheduled: HashSet<_> = scheduled.iter().map(|own| scheduled_path(&root, own)).collect();
    let (first_step, mut added) = (work.steps.len(), Vec::new());
    for pattern in given.texts("files")? {
        for (path, size) in matching(work, &root, &pattern).await? {
            if !known.insert(path.clone()) {
                bail!(AlreadyExists, "{} has the file {path} already", target.table.name);
            }
            if scheduled.contains(&path) {
                bail!(NotReady, "{path} is scheduled for deletion; add a copy of it");
            }
            work.staged().protect(file_name(&path));
            let described = describe(work, &target, given, &path, size).await;
            added
                .push(described.map_err(|error| error.context(format_args!("cannot add {path}")))?);
        }
    }
    let steps = |added: &[(NewDataFile, Vec<MappedName>)]| {
        let alike = added.chunk_by(|a, b| a.1 == b.1);
        let step = |own: &[(NewDataFile, Vec<MappedName>)]| Step::InsertFiles {
            table: target.table.clone(),
            files: own.iter().map(|own| own.0.clone()).collect(),
            mapping: Some(own[0].1.clone()),
        };
        alike.map(step).collect::<Vec<_>>()
    };
    work.add_all(false, steps(&added)).await?;
    work.refresh().await?;
    let table = target.open(work).await?;
    let (mut files, partitioning) = (
        table.files().await?,
        Partitioning::new(&target.table.definition.partitioning, target.columns())?,
    );
    for (file, (new, _)) in files.split_off(files.len() - added.len()).into_iter().zip(&mut added) {
        let (mut stats, mut partitions) = (Stats::new(target.columns()), HashSet::new());
        let mut rows = read_files(&table, vec![file], &[]).await?;
        while let Some(batch) = rows.try_next().await? {
            stats.observe(target.columns(), &target.checked(batch.clone())?, &[])?;
            if partitions.len() < 2 {
                partitions.extend(partitioning.split(batch)?.into_iter().map(|(values, _)| values));
            }
        }
        // A file that spans partitions belongs to none.
        (new.stats, new.partition_values) = (
            stats.0,
            partitions.iter().next().filter(|_| partitions.len() == 1).cloned().unwrap_or_default(),
        );
    }
    work.steps.truncate(first_step);
    work.add_all(false, steps(&added)).await
}

/// The whole paths and the sizes of the files that a path, or one with `*` and `**`, stands for.
async fn matching(work: &Work<'_>, root: &str, pattern: &str) -> Result<Vec<(String, u64)>> {
    let (storage, state) = (&work.binder.context.server.storage, work.state());
    let fixed = pattern
        .find('*')
        .map_or(pattern.len(), |star| pattern[..star].rfind('/').map_or(0, |slash| slash + 1));
    let Some(within) = storage.path_within(state, root, &pattern[..fixed])? else {
        bail!(Forbidden, "only files under the lake's data path, {root}, can be added");
    };
    let mut found = Vec::new();
    if fixed == pattern.len() {
        let path = format!("{root}{within}");
        found.extend(storage.size(state, &path).await?.map(|size| (path, size)));
    } else {
        let directory = crate::catalog::paths::as_directory(&format!("{root}{within}"));
        let written = regex::escape(&pattern[fixed..])
            .replace(r"\*\*/", "(?:.+/)?")
            .replace(r"\*\*", ".+")
            .replace(r"\*", "[^/]*");
        let matcher =
            regex::Regex::new(&format!("^{written}$")).map_err(|e| error!(Invalid, "{e}"))?;
        let mut files = storage.list(state, &directory)?;
        while let Some(file) = files.try_next().await? {
            let path = format!("{directory}{}", file.path);
            if matcher.is_match(&file.path) && storage.path_within(state, root, &path)?.is_some() {
                found.push((path, file.size));
            }
        }
    }
    found.sort_unstable();
    if found.is_empty() { bail!(NotFound, "no file matches {pattern}") } else { Ok(found) }
}

/// Without its statistics.
async fn describe(
    work: &Work<'_>,
    target: &Target,
    given: &Arguments,
    path: &str,
    size: u64,
) -> Result<(NewDataFile, Vec<MappedName>)> {
    let (schema, rows) =
        file_schema(&work.binder.context.server.storage, work.state(), path, size).await?;
    let mut mapping = Mapping { names: Vec::new(), given };
    let is_hive = given
        .get("hive_partitioning", &DataType::Boolean)?
        .present()
        .is_none_or(|own| own.is_true());
    let keys = path
        .split('/')
        .rev()
        .skip(1)
        .filter_map(|own| Some(own.split_once('=')?.0))
        .filter(|_| is_hive);
    let fields: Vec<_> = schema.fields().iter().map(AsRef::as_ref).collect();
    mapping.add_fields(&fields, target.columns(), None, &keys.collect::<Vec<_>>())?;
    let own = path.strip_prefix(&target.destination.directory).filter(|own| !own.contains('='));
    let file = NewFile {
        path: own.unwrap_or(path).to_owned(),
        is_relative: own.is_some(),
        size: size.cast_signed(),
        footer_size: None,
        rows: rows.cast_signed(),
    };
    Ok((
        NewDataFile {
            file,
            has_row_ids: false,
            snapshots: None,
            partition_values: Vec::new(),
            stats: Vec::new(),
            deletes: None,
        },
        mapping.names,
    ))
}

impl Mapping<'_> {
    /// `keys` are those of the `key=value` directories in the file's path.
    fn add_fields(
        &mut self,
        fields: &[&Field],
        columns: &[Column],
        parent: Option<i64>,
        keys: &[&str],
    ) -> Result<()> {
        for column in columns {
            let is_it = |name: &str| name.eq_ignore_ascii_case(&column.name);
            match (fields.iter().find(|own| is_it(own.name())), keys.iter().find(|own| is_it(own)))
            {
                (Some(field), _) => self.add(field.name(), field, column, parent)?,
                (None, Some(key)) => self.names.push(MappedName {
                    name: (*key).to_owned(),
                    column_id: column.id,
                    parent,
                    is_partition: true,
                }),
                _ if self.given.flag("allow_missing")? => {}
                _ => bail!(
                    Invalid,
                    "it has no column {}; with allow_missing => true, its rows get the default",
                    column.name
                ),
            }
        }
        let extra = fields
            .iter()
            .find(|own| !columns.iter().any(|column| column.name.eq_ignore_ascii_case(own.name())));
        match extra {
            Some(own) if !self.given.flag("ignore_extra_columns")? => bail!(
                Invalid,
                "the table has no column {}; ignore_extra_columns => true leaves it out",
                own.name()
            ),
            _ => Ok(()),
        }
    }

    fn add(
        &mut self,
        name: &str,
        field: &Field,
        column: &Column,
        parent: Option<i64>,
    ) -> Result<()> {
        let own = Some(self.names.len() as i64);
        self.names.push(MappedName {
            name: name.to_owned(),
            column_id: column.id,
            parent,
            is_partition: false,
        });
        match (field.data_type(), column.type_name.as_str()) {
            (DataType::Struct(fields), "struct") => self.add_fields(
                &fields.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
                &column.children,
                own,
                &[],
            ),
            (DataType::List(element), "list") => {
                self.add("list", element, &column.children[0], own)
            }
            (DataType::Map(entries, _), "map")
                if let DataType::Struct(pair) = entries.data_type() =>
            {
                ["key", "value"]
                    .iter()
                    .zip(pair)
                    .zip(&column.children)
                    .try_for_each(|((name, field), child)| self.add(name, field, child, own))
            }
            (DataType::FixedSizeBinary(16), "uuid")
            | (DataType::FixedSizeBinary(12), "interval")
            | (DataType::Null, _) => Ok(()),
            (DataType::Utf8 | DataType::Utf8View, "json")
            | (DataType::Timestamp(_, None), "timestamp_s") => Ok(()),
            _ => match Column::of_field(name, field, &LakeType::Unknown)? {
                stored if is_widening(&stored, column) => Ok(()),
                stored => bail!(
                    Invalid,
                    "its column {name} is {}, and the table's is {}",
                    stored.sql_type(),
                    column.sql_type()
                ),
            },
        }
    }
}
