//! What a scan gives, and all that its tasks share.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;

use super::mapping::NameMapping;
use crate::error::Result;
use crate::lake::table::LakeTable;
use crate::types::Column;

pub struct ScanSpec {
    pub table: LakeTable,
    pub outputs: Vec<Output>,
    pub schema: SchemaRef,
    /// Over the table's whole schema.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    pub mappings: HashMap<i64, NameMapping>,
}

#[derive(Clone, Copy)]
pub enum Output {
    Column(usize),
    Snapshot,
    RowId,
}

impl ScanSpec {
    /// The table's columns among the outputs.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.outputs.iter().filter_map(|output| match output {
            Output::Column(index) => Some(&self.table.columns[*index]),
            Output::Snapshot | Output::RowId => None,
        })
    }

    pub fn batch(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}
