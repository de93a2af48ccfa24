//! `column_stats`, `table_changes`, `generate_series` and `range`.

use std::sync::Arc;

use datafusion::catalog::TableFunctionArgs;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr};

use super::table_names::{Target, find};
use super::time_travel::{constant, first_snapshot_of, snapshot_of};
use super::{Binder, Bound, Extras};
use crate::error::{Result, bail, error};
use crate::lake::Selection;
use crate::sql::context::SnapshotRef;
use crate::sql::parse::parse_name;
use crate::sql::resolve::number_repeats;
use crate::sql::system::column_stats::find_column;
use crate::sql::system::{ComputedTable, LakeTableProvider, Rows};

/// A row that one snapshot both deletes and inserts was updated.
const CHANGES: &str = "
    SELECT * FROM (
        SELECT a._snapshot_id AS snapshot_id, a._row_id AS rowid,
               CASE WHEN b._row_id IS NULL THEN 'insert' ELSE 'update_postimage' END AS change_type,
               a.* EXCLUDE (_snapshot_id, _row_id)
        FROM inserted a LEFT JOIN (SELECT DISTINCT _snapshot_id, _row_id FROM deleted) b
          ON a._snapshot_id = b._snapshot_id AND a._row_id = b._row_id
        UNION ALL
        SELECT a._snapshot_id, a._row_id,
               CASE WHEN b._row_id IS NULL THEN 'delete' ELSE 'update_preimage' END,
               a.* EXCLUDE (_snapshot_id, _row_id)
        FROM deleted a LEFT JOIN (SELECT DISTINCT _snapshot_id, _row_id FROM inserted) b
          ON a._snapshot_id = b._snapshot_id AND a._row_id = b._row_id)";

/// `at` is the snapshot that an `AT` clause gave.
pub async fn bind(
    binder: &Binder,
    name: &str,
    arguments: &[FunctionArg],
    at: Option<SnapshotRef>,
) -> Result<Bound> {
    if at.is_some() && name != "column_stats" {
        bail!(Invalid, "AT cannot apply to {name}()");
    }
    let mut values = Vec::new();
    for argument in arguments {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument else {
            bail!(Invalid, "{name}() takes plain values, not {argument}");
        };
        let waits = || error!(NeedsParameters, "the parameters of {name}() have no values yet");
        values.push(constant(binder, expr).await?.ok_or_else(waits)?);
    }
    let bound = match (name, values.as_slice()) {
        ("column_stats", [table, column]) => {
            let (table_name, column_name) = (text(table)?, text(column)?);
            let table =
                named_table(binder, table_name, Rows::At(at.unwrap_or(binder.snapshot))).await?;
            let column = find_column(table.columns(), column_name)?.cloned();
            let column = column.ok_or_else(|| {
                error!(NotFound, "table {table_name} has no column {column_name}")
            })?;
            Bound::scan(
                format!("{name}({table}, {})", column.id),
                Arc::new(ComputedTable::column_stats(table, column)?),
            )?
        }
        ("column_stats", _) => bail!(Invalid, "write column_stats('schema.table', 'column')"),
        ("table_changes", [table, first, last]) => {
            table_changes(binder, text(table)?, first, last).await?
        }
        ("table_changes", _) => {
            bail!(Invalid, "write table_changes('schema.table', first_snapshot, last_snapshot)")
        }
        _ => {
            let function = binder.state.table_functions().get(name).ok_or_else(|| {
                    error!(NotFound, "there is no table function {name}; there are column_stats, table_changes, generate_series and range")
                })?;
            let literals: Vec<_> = values.iter().cloned().map(lit).collect();
            let provider = function.create_table_provider_with_args(TableFunctionArgs::new(
                &literals,
                &*binder.state,
            ))?;
            Bound::scan(format!("{name}({values:?})"), provider)?
        }
    };
    Ok(Bound { path: vec![name.to_owned()], ..bound })
}

async fn table_changes(
    binder: &Binder,
    name: &str,
    first: &ScalarValue,
    last: &ScalarValue,
) -> Result<Bound> {
    if !binder.context.catalog.head().capabilities().row_ids {
        bail!(
            Unsupported,
            "RockLake keeps neither true row ids nor all deletes, so its lakes have no change feed"
        );
    }
    let first = first_snapshot_of(&binder.context.catalog, first.clone()).await?;
    let last = snapshot_of(&binder.context.catalog, None, last.clone()).await?;
    let side = async |selection| {
        Bound::lake_table(name, named_table(binder, name, Rows::Changed(selection)).await?)
    };
    let inserted = side(Selection::Inserted(first..=last)).await?;
    let deleted = side(Selection::Deleted(first..=last)).await?;
    let feed = |name: &str| Ok(if name == "inserted" { &inserted } else { &deleted }.clone());
    let mut changes = binder.plan_template(CHANGES, Extras::None, feed)?;
    number_repeats(Arc::make_mut(&mut changes.columns));
    Ok(changes)
}

async fn named_table(binder: &Binder, name: &str, rows: Rows) -> Result<LakeTableProvider> {
    let namespace = binder.context.namespace(rows.snapshot()).await?;
    match find(binder, &parse_name(name)?, &namespace)? {
        Target::Lake(relation) => LakeTableProvider::new(&binder.context, relation.id, rows).await,
        Target::BuiltIn(_) => bail!(Invalid, "{name} is not one of the lake's tables"),
    }
}

fn text(value: &ScalarValue) -> Result<&str> {
    value.try_as_str().flatten().ok_or_else(|| error!(Invalid, "{value} is not a name in quotes"))
}
