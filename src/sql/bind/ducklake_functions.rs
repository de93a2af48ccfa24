//! DuckLake's table functions, under its own names and columns. `lake.snapshots()` is
//! `ducklake_snapshots('lake')`, and so for each.

use std::collections::BTreeMap;

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr};

use super::change_feed::{changes, one_side};
use super::table_names::{Target, find};
use super::time_travel::{constant, snapshot_of};
use super::{Binder, Bound, Extras};
use crate::catalog::namespace::RelationKind;
use crate::error::{Result, bail, error};
use crate::lake::Selection;
use crate::sql::context::SnapshotRef;
use crate::sql::session::Dialect;

/// Each with the arguments that follow the catalog's name.
const FUNCTIONS: [(&str, &str); 7] = [
    ("current_snapshot", ""),
    ("list_files", ", 'table' [, schema => ..., snapshot_version => ..., snapshot_time => ...]"),
    ("snapshots", ""),
    ("table_changes", RANGE),
    ("table_deletions", RANGE),
    ("table_info", ""),
    ("table_insertions", RANGE),
];
const RANGE: &str = ", 'schema', 'table', first_snapshot, last_snapshot";

/// The keys of `changes`, in its order, and what `changes_made` calls them.
const KINDS_OF_CHANGE: [(&str, &str); 19] = [
    ("schemas_created", "created_schema"),
    ("schemas_dropped", "dropped_schema"),
    ("tables_created", "created_table"),
    ("views_created", "created_view"),
    ("scalar_macros_created", "created_scalar_macro"),
    ("table_macros_created", "created_table_macro"),
    ("tables_dropped", "dropped_table"),
    ("tables_altered", "altered_table"),
    ("tables_inserted_into", "inserted_into_table"),
    ("tables_deleted_from", "deleted_from_table"),
    ("views_dropped", "dropped_view"),
    ("scalar_macros_dropped", "dropped_scalar_macro"),
    ("table_macros_dropped", "dropped_table_macro"),
    ("views_altered", "altered_view"),
    ("inlined_insert", "inlined_insert"),
    ("inlined_delete", "inlined_delete"),
    ("flushed_inlined", "inline_flush|flushed_inlined"),
    ("merge_adjacent", "merge_adjacent"),
    ("rewrite_delete", "rewrite_delete"),
];
/// An entry is `kind:7` or `kind:"schema"."name"`. Ids are sorted as numbers, and a plain word loses its quotes.
const SNAPSHOTS: &str = r#"
    SELECT snapshot_id, snapshot_time, schema_version,
           map_from_entries([kind FOR kind IN [
               {key: kind.key, value: [own.name FOR own IN list_sort(list_distinct(
                   [{id: entry.id, name: entry.name} FOR entry IN entries IF regexp_full_match(entry.kind, kind.written)]
               ))]} FOR kind IN [KINDS]
           ] IF len(kind.value) > 0]) AS changes,
           author, commit_message, commit_extra_info
    FROM (SELECT *, [{
              kind: split_part(entry, ':', 1),
              id: TRY_CAST(split_part(entry, ':', 2) AS BIGINT),
              name: array_to_string([
                  if(regexp_full_match(part, '"[A-Za-z_]\w*"'), part[2:-2], part)
                  FOR part IN regexp_extract_all(entry, '"(?:[^"]|"")*"|\d+$')], '.')
          } FOR entry IN regexp_extract_all(coalesce(changes_made, ''), '(?:[^,"]|"[^"]*")+')] AS entries
          FROM snapshots)"#;
const CURRENT_SNAPSHOT: &str = "SELECT max(snapshot_id) AS id FROM snapshots";
const TABLE_INFO: &str = "
    SELECT table_name, schema_id, table_id, table_uuid, file_count, file_size_bytes,
           delete_file_count, delete_file_size_bytes
    FROM tables";
/// No query sees an encryption key.
const FILES: &str = "
    SELECT f.path AS data_file, f.file_size_bytes AS data_file_size_bytes,
           f.footer_size AS data_file_footer_size, NULL::BLOB AS data_file_encryption_key,
           d.path AS delete_file, d.file_size_bytes AS delete_file_size_bytes,
           d.footer_size AS delete_file_footer_size, NULL::BLOB AS delete_file_encryption_key
    FROM files f LEFT JOIN delete_files d ON d.table_id = f.table_id AND d.data_file_id = f.data_file_id
    WHERE f.table_id = ";

/// `None` if the name is not one of them.
pub async fn bind(binder: &Binder, name: &str, arguments: &[FunctionArg]) -> Result<Option<Bound>> {
    let catalog = binder.context.server.catalog_name.to_ascii_lowercase();
    let as_method = name.strip_prefix(&catalog).and_then(|rest| rest.strip_prefix('.'));
    let short =
        as_method.map(|own| own.trim_start_matches("main.")).or(name.strip_prefix("ducklake_"));
    let Some(&(function, usage)) = FUNCTIONS.iter().find(|(own, _)| Some(*own) == short) else {
        return Ok(None);
    };
    let misuse = || error!(Invalid, "write ducklake_{function}('{catalog}'{usage})");
    let (mut values, mut options) = evaluate(binder, name, arguments).await?;
    if as_method.is_none() {
        let given = text(values.first().ok_or_else(misuse)?)?;
        if !given.eq_ignore_ascii_case(&catalog) {
            bail!(NotFound, "catalog {given} does not exist; this one is {catalog}");
        }
        values.remove(0);
    }
    let bound = match (function, values.as_slice()) {
        ("current_snapshot", []) => over_views(binder, CURRENT_SNAPSHOT, None)?,
        ("table_info", []) => over_views(binder, TABLE_INFO, None)?,
        ("snapshots", []) => {
            let kinds = KINDS_OF_CHANGE
                .map(|(key, written)| format!("{{key: '{key}', written: '{written}'}}"));
            over_views(binder, &SNAPSHOTS.replace("KINDS", &kinds.join(", ")), None)?
        }
        ("list_files", [table]) => {
            let path = options
                .remove("schema")
                .iter()
                .chain([table])
                .map(text)
                .collect::<Result<Vec<_>>>()?;
            let moment =
                options.remove("snapshot_version").or_else(|| options.remove("snapshot_time"));
            list_files(binder, &path, moment).await?
        }
        (_, [path @ .., first, last]) if usage == RANGE && matches!(path.len(), 1 | 2) => {
            let path = path.iter().map(text).collect::<Result<Vec<_>>>()?;
            match function {
                "table_insertions" => {
                    one_side(binder, &path, Selection::Inserted, first, last).await?
                }
                "table_deletions" => {
                    one_side(binder, &path, Selection::Deleted, first, last).await?
                }
                _ => changes(binder, &path, first, last).await?,
            }
        }
        _ => return Err(misuse()),
    };
    if !options.is_empty() {
        return Err(misuse());
    }
    Ok(Some(Bound { path: vec![name.rsplit('.').next().unwrap_or(name).to_owned()], ..bound }))
}

/// The arguments that go by position, and those that have names.
async fn evaluate(
    binder: &Binder,
    function: &str,
    arguments: &[FunctionArg],
) -> Result<(Vec<ScalarValue>, BTreeMap<String, ScalarValue>)> {
    let (mut values, mut options) = (Vec::new(), BTreeMap::new());
    for argument in arguments {
        let (name, expr) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => (None, expr),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => (Some(name), expr),
            _ => bail!(Invalid, "{function}() takes plain values, not {argument}"),
        };
        let waits = || error!(NeedsParameters, "the parameters of {function}() have no values yet");
        let value = constant(binder, expr).await?.ok_or_else(waits)?;
        match name {
            Some(name) => drop(options.insert(name.value.clone(), value)),
            None => values.push(value),
        }
    }
    Ok((values, options))
}

async fn list_files(
    binder: &Binder,
    path: &[String],
    moment: Option<ScalarValue>,
) -> Result<Bound> {
    let at = match moment {
        Some(own) => SnapshotRef::Fixed(snapshot_of(&binder.context.catalog, None, own).await?),
        None => binder.snapshot,
    };
    match find(binder, path, &*binder.context.namespace(at).await?)? {
        Target::Lake(table) if !matches!(table.kind, RelationKind::View(_)) => {
            over_views(binder, &format!("{FILES}{}", table.id), Some(at))
        }
        _ => bail!(Invalid, "{} is not one of the lake's tables", path.join(".")),
    }
}

/// Plans SQL whose tables are the catalog views.
fn over_views(binder: &Binder, sql: &str, at: Option<SnapshotRef>) -> Result<Bound> {
    binder.plan_template(sql, Dialect::DuckDb, Extras::None, |name| binder.catalog_view(name, at))
}

fn text(value: &ScalarValue) -> Result<String> {
    let text = value.try_as_str().flatten().map(str::to_owned);
    text.ok_or_else(|| error!(Invalid, "{value} is not a name in quotes"))
}
