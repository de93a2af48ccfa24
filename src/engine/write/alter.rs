//! `ALTER TABLE` and `ALTER VIEW`.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use futures::TryStreamExt;

use super::place::{Place, kind_of};
use super::sink::{Target, schema_of, sort_query};
use super::stored_sql::{check_no_override, with_default};
use super::work::Work;
use crate::catalog::namespace::Relation;
use crate::error::{Result, bail, error};
use crate::lake::write::{Partitioning, Trailing};
use crate::sql::parse::write::{Alteration, Fragment, Given, Source, with_column_renamed};
use crate::sql::system::in_memory;
use crate::txn::{PartitionKey, SortKey, Step};
use crate::types::{Column, check_names};

pub async fn alter(
    work: &mut Work<'_>,
    source: &Source,
    relation: Relation,
    change: &Alteration,
) -> Result<()> {
    let is_temporary = relation.is_temporary();
    if let Alteration::Rename(to) = change {
        let schema = work.binder.names().await?.schema_of(&relation).clone();
        let place = Place { schema_id: schema.id, schema: schema.name, name: to.clone() };
        place.check_may_make(work).await?;
        if let Some(other) = place.relation(work).await?.filter(|own| own.id != relation.id) {
            bail!(AlreadyExists, "{} {} already exists", kind_of(&other).name(), place.full_name());
        }
        return work
            .add(
                is_temporary,
                Step::Rename {
                    kind: kind_of(&relation),
                    id: relation.id,
                    from: relation.name,
                    to: to.clone(),
                },
            )
            .await;
    }
    let target = Target::of(work, relation).await?;
    let (table, mut columns, mut steps) =
        (target.table.clone(), target.columns().to_vec(), Vec::new());
    let mut last_id = table.definition.last_column_id;
    match change {
        Alteration::AddColumn { parent, new, if_missing } => {
            let mut column =
                with_default(work, source, new.column.clone(), new.default.as_ref()).await?;
            let siblings = fields_of(&mut columns, &target, parent)?;
            if *if_missing && siblings.iter().any(|own| own.name.eq_ignore_ascii_case(&column.name))
            {
                return Ok(());
            } else if column.default_value.is_some() && column.initial_default.is_none()
                || !column.nullable
            {
                bail!(
                    Unsupported,
                    "a new column can have only a literal for its default, and no NOT NULL; add it, and then ALTER it"
                );
            }
            column.number(&mut last_id);
            siblings.push(column);
            check_names(siblings)?;
        }
        Alteration::DropColumn { path, if_exists: true } if column_at(&target, path).is_err() => {
            return Ok(());
        }
        Alteration::DropColumn { path, .. } => {
            let (id, name) = column_at(&target, path).map(|own| (own.id, own.name.clone()))?;
            let is_sorted = |key: &SortKey| {
                path.len() == 1
                    && matches!(with_column_renamed(&key.expression, &name, ""), Ok(Some(_)))
            };
            let siblings = fields_of(&mut columns, &target, &path[..path.len() - 1])?;
            siblings.retain(|own| own.id != id);
            if siblings.is_empty() {
                bail!(
                    Invalid,
                    "{name} cannot be dropped, as it is the last of its table or struct"
                );
            } else if table.definition.partitioning.iter().any(|own| own.column_id == id)
                || target.sort_order.iter().any(is_sorted)
            {
                bail!(
                    NotReady,
                    "{} is partitioned or sorted by {name}; RESET that first",
                    table.name
                );
            }
        }
        Alteration::RenameColumn { path, to } => {
            let from = std::mem::replace(&mut edit(&mut columns, &target, path)?.name, to.clone());
            check_names(fields_of(&mut columns, &target, &path[..path.len() - 1])?)?;
            let (mut keys, mut is_named) = (target.sort_order.clone(), false);
            for key in keys.iter_mut().filter(|_| path.len() == 1) {
                if let Some(renamed) = with_column_renamed(&key.expression, &from, to)? {
                    (key.expression, is_named) = (renamed, true);
                }
            }
            steps.extend(is_named.then(|| Step::SetSortOrder { table: table.clone(), keys }));
        }
        Alteration::SetType { path, to } => {
            let column = edit(&mut columns, &target, path)?;
            let old = column.clone();
            *column = retyped(&old, to, &mut last_id)?;
            let is_bucket_key =
                |own: &PartitionKey| own.column_id == old.id && own.transform.starts_with("bucket");
            // Only signed integers have one hash in all of their types.
            let keeps_hash = old.type_name == column.type_name
                || [&old, column].iter().all(|own| {
                    ["int8", "int16", "int32", "int64"].contains(&own.type_name.as_str())
                });
            if !keeps_hash && table.definition.partitioning.iter().any(is_bucket_key) {
                bail!(
                    NotReady,
                    "the buckets of {} depend on the type of {}; RESET PARTITIONED BY first",
                    table.name,
                    old.name
                );
            }
            Partitioning::new(&table.definition.partitioning, &columns)?;
        }
        Alteration::SetDefault { path, default } => {
            let column = edit(&mut columns, &target, path)?;
            let initial_default = column.initial_default.clone();
            *column = Column {
                initial_default,
                ..with_default(work, source, column.clone(), default.as_ref()).await?
            };
        }
        Alteration::SetNullable { path, .. } if path.len() > 1 => {
            bail!(Unsupported, "only a whole column can be NOT NULL")
        }
        Alteration::SetNullable { path, is_nullable } => {
            edit(&mut columns, &target, path)?.nullable = *is_nullable;
            if !is_nullable {
                check_no_nulls(work, &target, &path[0]).await?;
                steps.push(Step::ExpectNoNewRows {
                    table: table.clone(),
                    since: work.base,
                    excludes_inserts: false,
                });
            }
        }
        Alteration::SetPartitioning(keys) => {
            let key = |(name, transform): &(String, String)| {
                Ok(PartitionKey {
                    column_id: column_at(&target, std::slice::from_ref(name))?.id,
                    transform: transform.clone(),
                })
            };
            let keys = keys.iter().map(key).collect::<Result<Vec<_>>>()?;
            Partitioning::new(&keys, &columns)?;
            steps.push(Step::SetPartitioning { table: table.clone(), keys });
        }
        Alteration::SetSortOrder(keys) => {
            steps.push(sort_order(work, source, &target, keys).await?)
        }
        Alteration::Rename(_) => {}
    }
    if columns != **target.columns() {
        let keeps_order = !steps.iter().any(|own| matches!(own, Step::SetSortOrder { .. }));
        if keeps_order
            && !target.sort_order.is_empty()
            && plan_sort(work, &target.sort_order, &columns).await.is_err()
            && plan_sort(work, &target.sort_order, target.columns()).await.is_ok()
        {
            bail!(
                NotReady,
                "{} could no longer be sorted by its keys; RESET SORTED BY first",
                table.name
            );
        }
        steps.push(Step::SetColumns { table, columns });
    }
    work.add_all(is_temporary, steps).await
}

pub fn column_at<'a>(target: &'a Target, path: &[String]) -> Result<&'a Column> {
    Column::find(target.columns(), path)
        .ok_or_else(|| error!(NotFound, "{} has no column {}", target.table.name, path.join(".")))
}

/// Whether every value of the one scalar type reads back unchanged as the other.
pub fn is_widening(from: &Column, to: &Column) -> bool {
    let bits = |own: &Column| {
        let name = own.type_name.as_str();
        let signed = name
            .strip_prefix("int")
            .and_then(|own| own.parse::<u32>().ok())
            .map(|bits| (true, bits - 1));
        signed.or(name
            .strip_prefix("uint")
            .and_then(|own| own.parse().ok())
            .map(|bits| (false, bits)))
    };
    match (bits(from), bits(to), &from.data_type, &to.data_type) {
        _ if from.type_name == to.type_name => true,
        (Some((was_signed, old)), Some((is_signed, new)), ..) => {
            old <= new && (is_signed || !was_signed)
        }
        (Some((_, bits)), _, _, &DataType::Decimal128(digits, scale)) => {
            bits < 127 && (1_u128 << bits).ilog10() < u32::from(digits - scale.cast_unsigned())
        }
        (Some((_, bits)), _, _, DataType::Float32) => bits <= 24,
        (Some((_, bits)), _, _, DataType::Float64) => bits <= 53,
        (_, None, &DataType::Decimal128(a, old), &DataType::Decimal128(b, new)) => {
            old <= new && a.cast_signed() - old <= b.cast_signed() - new
        }
        (_, _, DataType::Decimal128(..=15, _) | DataType::Float32, DataType::Float64) => true,
        (_, _, DataType::Date32, DataType::Timestamp(_, None)) => to.type_name == "timestamp",
        (_, _, DataType::Timestamp(old, None), DataType::Timestamp(_, None)) => {
            to.type_name == "timestamp" && *old != arrow::datatypes::TimeUnit::Nanosecond
        }
        _ => false,
    }
}

/// A struct's fields are matched by name. Those that come or go are added or dropped.
fn retyped(old: &Column, to: &Column, last_id: &mut i64) -> Result<Column> {
    // Not a widening for `add_data_files`: there, nobody has said that the times are in UTC.
    let gains_zone =
        (old.type_name.as_str(), to.type_name.as_str()) == ("timestamp", "timestamptz");
    if !is_widening(old, to) && !gains_zone {
        bail!(
            Unsupported,
            "{} cannot change from {} to {}: old files stay as they are, so a type can only widen",
            old.name,
            old.sql_type(),
            to.sql_type()
        );
    }
    let mut children = Vec::new();
    for own in &old.children {
        let new = to.children.iter().find(|new| new.name.eq_ignore_ascii_case(&own.name));
        children.extend(new.map(|new| retyped(own, new, last_id)).transpose()?);
    }
    for new in to
        .children
        .iter()
        .filter(|new| !old.children.iter().any(|own| own.name.eq_ignore_ascii_case(&new.name)))
    {
        children.push_mut(new.clone()).number(last_id);
    }
    Ok(Column {
        type_name: to.type_name.clone(),
        data_type: if old.type_name == to.type_name { old } else { to }.data_type.clone(),
        children,
        ..old.clone()
    })
}

fn edit<'a>(columns: &'a mut [Column], target: &Target, path: &[String]) -> Result<&'a mut Column> {
    let missing =
        || column_at(target, path).err().unwrap_or_else(|| error!(Internal, "a column is lost"));
    let named = |among: &'a mut [Column], name: &String| {
        among.iter_mut().find(|own| own.name.eq_ignore_ascii_case(name)).ok_or_else(missing)
    };
    path[1..]
        .iter()
        .try_fold(named(columns, &path[0])?, |parent, name| named(&mut parent.children, name))
}

/// Of the struct at `path`, or with none, of the table.
fn fields_of<'a>(
    columns: &'a mut Vec<Column>,
    target: &Target,
    path: &[String],
) -> Result<&'a mut Vec<Column>> {
    if path.is_empty() {
        return Ok(columns);
    }
    match edit(columns, target, path)? {
        own if own.type_name == "struct" => Ok(&mut own.children),
        own => bail!(Invalid, "{} is no struct, so its fields cannot change", own.name),
    }
}

async fn check_no_nulls(work: &Work<'_>, target: &Target, column: &str) -> Result<()> {
    let query = Fragment::compose(
        "SELECT 1 FROM {} WHERE {} IS NULL LIMIT 1",
        &[&target.sql_name(work).await?, &Fragment::name([column])?],
    )?;
    let found: Vec<_> = work.rows(&work.plan(&query).await?).await?.1.try_collect().await?;
    if found.iter().any(|own| own.num_rows() > 0) {
        bail!(
            Invalid,
            "column {column} of {} has NULL values, so it cannot be NOT NULL",
            target.table.name
        );
    }
    Ok(())
}

async fn sort_order(
    work: &Work<'_>,
    source: &Source,
    target: &Target,
    written: &[(Fragment, bool, bool)],
) -> Result<Step> {
    let mut keys = Vec::new();
    for (key, is_descending, has_nulls_first) in written {
        let (expression, table) = (key.stored_text(source, "")?, target.sql_name(work).await?);
        if !matches!(Given::from(key.clone()), Given::Expression(_)) {
            bail!(Invalid, "{expression} is a constant, so it sorts nothing");
        }
        check_no_override(
            &work.binder,
            work.dialect(),
            &Fragment::compose("SELECT ({}) FROM {}", &[key, &table])?,
        )
        .await?;
        keys.push(SortKey {
            expression,
            is_descending: *is_descending,
            has_nulls_first: *has_nulls_first,
        });
    }
    if !keys.is_empty() {
        plan_sort(work, &keys, target.columns()).await?;
    }
    Ok(Step::SetSortOrder { table: target.table.clone(), keys })
}

/// Fails if rows of those columns cannot be sorted by the keys.
async fn plan_sort(work: &Work<'_>, keys: &[SortKey], columns: &[Column]) -> Result<()> {
    let none = in_memory(RecordBatch::new_empty(schema_of(columns, Trailing::Nothing)))?;
    let sorted = work.binder.plan_over_rows(&sort_query(keys), none, columns).await?;
    work.binder.analyzed(sorted.plan).map(drop)
}
