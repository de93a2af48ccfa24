//! What the optimizer is told of a scan's size.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;

use super::spec::{Output, ScanSpec};
use crate::lake::files::{DataFile, Selection};

/// The planner's guess at a value whose width varies.
const VARIABLE_WIDTH_BYTES: usize = 32;

/// Exact only where the catalog proves it, since the planner then answers `count(*)` with it.
pub fn row_count(spec: &ScanSpec, files: &[DataFile], inlined: &[RecordBatch]) -> Precision<usize> {
    let mut rows: u64 = inlined.iter().map(|batch| batch.num_rows() as u64).sum();
    for file in files {
        let mut deleted: Vec<u64> = file.inlined_deletes.iter().map(|own| own.position).collect();
        deleted.retain(|&position| position < file.record_count);
        deleted.sort_unstable();
        deleted.dedup();
        rows = rows.saturating_add(file.record_count - deleted.len() as u64);
    }
    let is_exact = match spec.table.selection {
        Selection::At(snapshot) => {
            spec.predicate.is_none()
                && spec.table.state.head().capabilities().exact_totals
                && files.iter().all(|f| f.delete_files.is_empty() && !f.is_partial_at(snapshot))
        }
        Selection::Inserted(_) | Selection::Deleted(_) => false,
    };
    let rows = usize::try_from(rows).unwrap_or(usize::MAX);
    if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows) }
}

/// `spans` guess at the most distinct values of integer columns, by id.
pub fn estimate(
    spec: &ScanSpec,
    num_rows: Precision<usize>,
    spans: &HashMap<i64, usize>,
) -> Statistics {
    let mut statistics = Statistics { num_rows, ..Statistics::new_unknown(&spec.schema) };
    let (rows, mut row_bytes) = (num_rows.to_inexact(), 0);
    let columns = statistics.column_statistics.iter_mut().zip(spec.schema.fields());
    for ((column, field), output) in columns.zip(&spec.outputs) {
        let width = field.data_type().primitive_width().unwrap_or(VARIABLE_WIDTH_BYTES);
        column.byte_size = rows.map(|rows| rows.saturating_mul(width));
        row_bytes += width;
        if let Output::Column(index) = *output
            && field.data_type().is_integer()
            && let Some(&span) = spans.get(&spec.table.columns[index].id)
        {
            column.distinct_count = rows.map(|rows| rows.min(span));
        }
    }
    statistics.total_byte_size = rows.map(|rows| rows.saturating_mul(row_bytes));
    statistics
}
