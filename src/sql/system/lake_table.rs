//! A table of the lake as a DataFusion table provider.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::lake::LakeTable;
use crate::lake::scan::plan_scan;

/// A `CASE` skips no file, and DataFusion says so in a text that doubles with each one inside it.
const MAX_CASES: usize = 6;

#[async_trait]
impl TableProvider for LakeTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        let verdict = |filter: &&Expr| match count_cases(filter) > MAX_CASES {
            true => TableProviderFilterPushDown::Unsupported,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(verdict).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let all = || (0..self.schema.fields().len()).collect();
        let projection = projection.map_or_else(all, <[usize]>::to_vec);
        Ok(plan_scan(self, session, projection, filters, limit).await?)
    }
}

fn count_cases(filter: &Expr) -> usize {
    let mut count = 0;
    let _ = filter.apply(|part| {
        count += usize::from(matches!(part, Expr::Case(_)));
        Ok(TreeNodeRecursion::Continue)
    });
    count
}
