//! `column_stats`, `table_changes`, `generate_series` and `range`.

use std::sync::Arc;

use datafusion::catalog::TableFunctionArgs;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr};

use super::planner_context::Scope;
use super::table_names::Target;
use super::time_travel::{first_snapshot_of, snapshot_of};
use super::{Binder, Bound, scan};
use crate::error::{Result, bail, error};
use crate::lake::{LakeTable, Selection};
use crate::sql::parse::parse_name;
use crate::sql::resolve::number_repeats;
use crate::sql::system::column_stats::column_stats;
use crate::sql::system::in_memory;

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

impl Binder {
    /// `at` is the snapshot that an `AT` clause gave.
    pub async fn table_function(
        &self,
        name: &str,
        arguments: &[FunctionArg],
        at: Option<i64>,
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
            values.push(self.constant(expr)?.ok_or_else(waits)?);
        }
        let bound = match (name, values.as_slice()) {
            ("column_stats", [table, column]) => {
                let snapshot = if let Some(at) = at { at } else { self.snapshot().await? };
                let table = self.named_table(text(table)?, Selection::At(snapshot)).await?;
                let rows = column_stats(&self.catalog, &table, text(column)?).await?;
                Bound::of(scan(format!("{name}({table:?}, {column})"), in_memory(rows)?)?)
            }
            ("column_stats", _) => bail!(Invalid, "write column_stats('schema.table', 'column')"),
            ("table_changes", [table, first, last]) => {
                self.table_changes(text(table)?, first, last).await?
            }
            ("table_changes", _) => {
                bail!(Invalid, "write table_changes('schema.table', first_snapshot, last_snapshot)")
            }
            _ => {
                let function = self.state.table_functions().get(name).ok_or_else(|| {
                    error!(NotFound, "there is no table function {name}; there are column_stats, table_changes, generate_series and range")
                })?;
                let literals: Vec<_> = values.iter().cloned().map(lit).collect();
                let provider = function.create_table_provider_with_args(TableFunctionArgs::new(
                    &literals,
                    &*self.state,
                ))?;
                Bound::of(scan(format!("{name}({values:?})"), provider)?)
            }
        };
        Ok(Bound { path: vec![name.to_owned()], ..bound })
    }

    async fn table_changes(
        &self,
        name: &str,
        first: &ScalarValue,
        last: &ScalarValue,
    ) -> Result<Bound> {
        if !self.catalog.head().capabilities().row_ids {
            bail!(
                Unsupported,
                "RockLake keeps neither true row ids nor all deletes, so its lakes have no change feed"
            );
        }
        let first = first_snapshot_of(&self.catalog, first.clone()).await?;
        let last = snapshot_of(&self.catalog, None, last.clone()).await?;
        let inserted =
            self.scan_lake(self.named_table(name, Selection::Inserted(first..=last)).await?)?;
        let deleted =
            self.scan_lake(self.named_table(name, Selection::Deleted(first..=last)).await?)?;
        let feed = |name: &str| Ok(if name == "inserted" { &inserted } else { &deleted }.clone());
        let mut changes = self.plan_template(CHANGES, Scope::default(), feed)?;
        number_repeats(Arc::make_mut(&mut changes.columns));
        Ok(changes)
    }

    async fn named_table(&self, name: &str, selection: Selection) -> Result<LakeTable> {
        let namespace: Arc<_> = self.catalog.namespace(selection.last_snapshot()).await?;
        match self.find(&parse_name(name)?, &namespace)? {
            Target::Lake(relation) => self.lake_table(&namespace, relation, selection).await,
            Target::BuiltIn(_) => bail!(Invalid, "{name} is not one of the lake's tables"),
        }
    }
}

fn text(value: &ScalarValue) -> Result<&str> {
    value.try_as_str().flatten().ok_or_else(|| error!(Invalid, "{value} is not a name in quotes"))
}
