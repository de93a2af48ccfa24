//! The value of an expression that reads no table, for a clause that needs one before planning.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;

use crate::error::Result;

/// An array of one row.
pub fn evaluate(expr: Expr, state: &SessionState) -> Result<ArrayRef> {
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let one_row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &one_row)?;
    Ok(state.create_physical_expr(expr, &DFSchema::empty())?.evaluate(&one_row)?.into_array(1)?)
}
