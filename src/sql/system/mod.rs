//! The table providers: the 28 stored tables, the `ducklake.*` views over them, and the lake's tables.
//!
//! A provider is plain data. When it is scanned, it takes the catalog's state and the principal from
//! the [query's context](super::context). For `WHERE table_id = 7` on a stored table, [`key_ranges`]
//! turns the filter into a range of keys, and [`catalog_scan`] reads that range through the cache.

mod catalog_scan;
mod catalog_table;
pub mod catalog_views;
pub mod column_stats;
mod computed;
mod filtering;
mod in_context;
mod key_ranges;
mod lake_table;
pub mod owners;
mod reports;
mod sealed;
pub mod subtotals;

pub use catalog_scan::CatalogScan;
pub use catalog_table::{CatalogTable, cannot_fail};
pub use computed::ComputedTable;
pub use filtering::matching;
pub use in_context::{Snapshots, in_context};
pub use lake_table::{LakeTableProvider, Rows};
pub use reports::{Report, ReportTable};
pub use sealed::{SealedTable, without_cause};

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::error::Result;

pub fn batch_of<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<RecordBatch> {
    let field = |(name, array): (&str, ArrayRef)| {
        (Field::new(name, array.data_type().clone(), true), array)
    };
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().map(field).unzip();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

pub fn in_memory(rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
}

/// The filter's types are settled already.
pub fn compile(
    session: &dyn Session,
    filter: Expr,
    schema: &Schema,
) -> Result<Arc<dyn PhysicalExpr>> {
    let schema = DFSchema::try_from(schema.clone())?;
    let (properties, context) = (session.execution_props(), PhysicalPlanningContext::default());
    let compiled = create_physical_expr(&unnormalize_col(filter), &schema, properties, &context)?;
    Ok(super::functions::with_quick_likes(compiled)?.data)
}

/// A subquery's value is not known until the query runs.
pub fn can_run_in_scan(filter: &Expr) -> bool {
    use datafusion::common::tree_node::TreeNode;
    let is_late = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::SetComparison(_)
                | Expr::OuterReferenceColumn(..)
        ))
    };
    !filter.is_volatile() && !filter.exists(is_late).unwrap_or(true)
}
