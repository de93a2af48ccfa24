//! Finds the table function that a name means, and evaluates its arguments.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr};

use super::change_feed::{self, named_table};
use super::time_travel::constant;
use super::{Binder, Bound, ducklake_functions, summaries};
use crate::error::{Result, bail, error};
use crate::sql::context::SnapshotRef;
use crate::sql::parse::nodes::{DESCRIBE, SUMMARIZE};
use crate::sql::parse::parse_name;
use crate::sql::session::Dialect;
use crate::sql::system::column_stats::find_column;
use crate::sql::system::{ComputedTable, Rows};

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
    match (name, arguments) {
        (DESCRIBE, [FunctionArg::Unnamed(FunctionArgExpr::Expr(subject))]) => {
            return Box::pin(summaries::describe(binder, subject)).await;
        }
        (SUMMARIZE, [FunctionArg::Unnamed(FunctionArgExpr::Expr(subject))]) => {
            return Box::pin(summaries::summarize(binder, subject)).await;
        }
        ("duckdb_functions", []) => return summaries::functions(binder),
        _ => {}
    }
    if let Some(bound) = Box::pin(ducklake_functions::bind(binder, name, arguments)).await? {
        return Ok(bound);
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
            let table = named_table(
                binder,
                &parse_name(table_name)?,
                Rows::At(at.unwrap_or(binder.snapshot)),
            )
            .await?;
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
            change_feed::changes(binder, &parse_name(text(table)?)?, first, last).await?
        }
        ("table_changes", _) => {
            bail!(Invalid, "write table_changes('schema.table', first_snapshot, last_snapshot)")
        }
        _ => {
            let function = binder.state.table_functions().get(name).ok_or_else(|| {
                    error!(NotFound, "there is no table function {name}; there are column_stats, table_changes, generate_series, range, and DuckLake's, such as ducklake_snapshots")
                })?;
            let wide = |own: &ScalarValue| {
                if own.data_type().is_integer() {
                    own.cast_to(&DataType::Int64)
                } else {
                    Ok(own.clone())
                }
            };
            let literals =
                values.iter().map(|own| wide(own).map(lit)).collect::<Result<Vec<_>, _>>()?;
            let provider = function.create_table_provider_with_args(TableFunctionArgs::new(
                &literals,
                &*binder.state,
            ))?;
            let mut bound = Bound::scan(format!("{name}({values:?})"), provider)?;
            if binder.dialect == Dialect::DuckDb {
                Arc::make_mut(&mut bound.columns)[0].label = name.to_owned();
            }
            bound
        }
    };
    Ok(Bound { path: vec![name.to_owned()], ..bound })
}

fn text(value: &ScalarValue) -> Result<&str> {
    value.try_as_str().flatten().ok_or_else(|| error!(Invalid, "{value} is not a name in quotes"))
}
