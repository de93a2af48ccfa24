//! Tests a batch's rows, and keeps some. Plain integers go through our own [kernels].

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, prep_null_mask_filter};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};

use crate::error::Result;
use crate::types::{checked_cast, kernels};

/// The rows for which `filter` is true, with no NULLs.
pub fn matching(filter: &dyn PhysicalExpr, rows: &RecordBatch) -> Result<BooleanArray> {
    if let Some(verdicts) = compare_integers(filter, rows) {
        return Ok(verdicts.into());
    }
    let verdicts = filter.evaluate(rows)?.into_array(rows.num_rows())?;
    let verdicts = checked_cast(&verdicts, &DataType::Boolean)?;
    Ok(match verdicts.null_count() {
        0 => verdicts.as_boolean().clone(),
        _ => prep_null_mask_filter(verdicts.as_boolean()),
    })
}

/// `mask` has no NULLs.
pub fn filtered(rows: &RecordBatch, mask: &BooleanArray) -> Result<RecordBatch> {
    let predicate = FilterBuilder::new(mask).build();
    if predicate.count() == rows.num_rows() {
        return Ok(rows.clone());
    }
    let filter = |column: &ArrayRef| match column.as_primitive_opt::<Int64Type>() {
        Some(own) if own.null_count() == 0 => {
            Ok(Arc::new(Int64Array::from(kernels::kept(own.values(), mask.values()))) as ArrayRef)
        }
        _ => predicate.filter(column),
    };
    let columns = rows.columns().iter().map(filter).collect::<Result<_, _>>()?;
    let count = RecordBatchOptions::new().with_row_count(Some(predicate.count()));
    Ok(RecordBatch::try_new_with_options(rows.schema(), columns, &count)?)
}

/// `None` unless the filter compares a column of integers with a constant.
fn compare_integers(filter: &dyn PhysicalExpr, rows: &RecordBatch) -> Option<BooleanBuffer> {
    let test = filter.downcast_ref::<BinaryExpr>()?;
    let column = rows.columns().get(test.left().downcast_ref::<Column>()?.index())?;
    let column = column.as_primitive_opt::<Int64Type>()?;
    let &ScalarValue::Int64(Some(value)) = test.right().downcast_ref::<Literal>()?.value() else {
        return None;
    };
    let range = match test.op() {
        Operator::Eq => value..=value,
        Operator::Lt => i64::MIN..=value.checked_sub(1)?,
        Operator::LtEq => i64::MIN..=value,
        Operator::Gt => value.checked_add(1)?..=i64::MAX,
        Operator::GtEq => value..=i64::MAX,
        _ => return None,
    };
    let verdicts = kernels::within(column.values(), range);
    Some(column.nulls().map_or(verdicts.clone(), |valid| &verdicts & valid.inner()))
}
