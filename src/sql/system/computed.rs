//! The small tables whose rows are made in one piece, when a query scans them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::lake_table::LakeTableProvider;
use super::{column_stats, in_memory};
use crate::error::Result;
use crate::sql::context::QueryContext;
use crate::types::Column;

#[derive(Debug)]
pub struct ComputedTable {
    schema: SchemaRef,
    /// `None` for `ducklake.queries`.
    statistics_of: Option<(LakeTableProvider, Column)>,
}

impl ComputedTable {
    pub fn queries(context: &QueryContext) -> Result<Self> {
        let schema = context.server.queries.visible_to(&context.session.principal)?.schema();
        Ok(Self { schema, statistics_of: None })
    }

    pub fn column_stats(table: LakeTableProvider, column: Column) -> Result<Self> {
        Ok(Self { schema: column_stats::schema(&column)?, statistics_of: Some((table, column)) })
    }
}

#[async_trait]
impl TableProvider for ComputedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let context = QueryContext::of(session)?;
        let rows = match &self.statistics_of {
            Some((table, column)) => {
                column_stats::read(&context.catalog, &table.open(&context).await?, column).await?
            }
            None => context.server.queries.visible_to(&context.session.principal)?,
        };
        in_memory(rows)?.scan(session, projection, &[], None).await
    }
}
