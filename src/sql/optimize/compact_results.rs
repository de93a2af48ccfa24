//! Copies the rows of a materialized query out of the buffers that they are slices of.
//!
//! DataFusion charges each batch that it holds with the whole of its buffers. A grouping's batches are all slices of one, so
//! a million groups would count as gigabytes, and spill.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::materialized_cte::MaterializedCteExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;

use crate::sql::wrapper::{Role, wrapped};

#[derive(Clone, Debug)]
pub struct CompactResults;

impl PhysicalOptimizerRule for CompactResults {
    fn name(&self) -> &str {
        "compact_results"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let compacted = plan.transform_up(|node| {
            // Its first input is the query that it holds.
            let mut is_held = node.is::<MaterializedCteExec>();
            node.map_children(|input| {
                Ok(match std::mem::take(&mut is_held) {
                    true => Transformed::yes(wrapped(input, Self)),
                    false => Transformed::no(input),
                })
            })
        });
        Ok(compacted?.data)
    }

    fn schema_check(&self) -> bool {
        true
    }
}

impl Role for CompactResults {
    const NAME: &str = "CompactExec";

    fn pass_on(&self, batches: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let schema = batches.schema();
        Box::pin(RecordBatchStreamAdapter::new(schema, batches.map(|own| compact(&own?))))
    }
}

fn compact(rows: &RecordBatch) -> Result<RecordBatch> {
    let all = UInt32Array::from_iter_values(0..rows.num_rows() as u32);
    let copy = |column: &ArrayRef| {
        // Of texts, `take` copies only the views, and `gc` may copy only what those point to.
        take(column, &all, None).map(|taken| match taken.as_string_view_opt() {
            // Rows that share one long text are smaller as they are.
            Some(texts) if texts.total_buffer_bytes_used() < taken.get_buffer_memory_size() => {
                Arc::new(texts.gc())
            }
            _ => taken,
        })
    };
    let columns = rows.columns().iter().map(copy).collect::<Result<_, _>>()?;
    let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(rows.schema(), columns, &count)?)
}
