//! A lake table as a DataFusion table provider.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;

use super::files::{DataFile, Selection, data_files};
use super::scan::LakeScan;
use super::scan::inlined::read_inlined;
use super::scan::mapping::NameMapping;
use super::scan::prune::prune;
use super::stats::integer_spans;
use super::storage::Storage;
use crate::catalog::namespace::{Namespace, Relation};
use crate::catalog::paths::TablePath;
use crate::catalog::{CatalogState, Rows, column_trees};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::format::tables::{COLUMN, DATA_FILE, DELETE_FILE};
use crate::types::Column;

/// A `CASE` skips no file, and DataFusion says so in a text that doubles with each one inside it.
const MAX_CASES: usize = 6;

/// Its columns are named in lower case, as the planner expects. A change feed has two more after
/// them: `_snapshot_id` and `_row_id`.
#[derive(Clone)]
pub struct LakeTable {
    pub id: i64,
    pub name: String,
    pub columns: Arc<[Column]>,
    pub(super) state: CatalogState,
    pub(super) storage: Arc<Storage>,
    pub(super) selection: Selection,
    namespace: Arc<Namespace>,
    path: TablePath,
    column_versions: Arc<Rows>,
    schema: SchemaRef,
}

/// What every reader of one scan shares.
pub struct ScanPlan {
    pub table: LakeTable,
    pub outputs: Vec<Output>,
    pub schema: SchemaRef,
    /// Over the table's whole schema.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    pub mappings: HashMap<i64, NameMapping>,
    /// A guess at the most distinct values of integer columns, by id.
    pub spans: HashMap<i64, usize>,
}

#[derive(Clone, Copy)]
pub enum Output {
    Column(usize),
    Snapshot,
    RowId,
}

impl LakeTable {
    /// `namespace` must be that of the selection's last snapshot.
    pub async fn open(
        state: &CatalogState,
        storage: &Arc<Storage>,
        namespace: &Arc<Namespace>,
        relation: &Relation,
        selection: Selection,
    ) -> Result<Self> {
        let name = namespace.full_name(relation);
        let Some(path) = relation.table_path() else {
            bail!(Invalid, "{name} is a view, not a table")
        };
        let column_versions = state.read(&COLUMN, &[relation.id]).await?;
        let columns = column_trees(column_versions.visible_at(namespace.snapshot))?;
        if columns.is_empty() {
            bail!(
                Corrupt,
                "table {name} has no columns; if RockLake renamed it, run `lakeflight repair`"
            );
        }
        let mut fields: Vec<_> =
            columns.iter().map(|c| c.field(&c.name.to_ascii_lowercase())).collect();
        if !matches!(selection, Selection::At(_)) {
            fields.extend(
                ["_snapshot_id", "_row_id"].map(|n| Field::new(n, DataType::Int64, true).into()),
            );
        }
        Ok(Self {
            id: relation.id,
            name,
            columns: columns.into(),
            state: state.clone(),
            storage: storage.clone(),
            selection,
            namespace: namespace.clone(),
            path: path.clone(),
            column_versions: Arc::new(column_versions),
            schema: Arc::new(Schema::new(fields)),
        })
    }

    pub async fn files(&self) -> Result<Vec<DataFile>> {
        data_files(&self.state, self.id, &self.path, &self.selection).await
    }

    /// A file that is missing may have been cleaned up since the query's state, in which case the
    /// error is `Changed`.
    pub(super) async fn explain(&self, error: Error) -> Error {
        if !matches!(error.kind, ErrorKind::MissingFile | ErrorKind::Corrupt) {
            return error;
        }
        let files = [&DATA_FILE, &DELETE_FILE].map(|table| table.range(&[self.id]));
        self.state.check_still_true(&files).await.err().unwrap_or(error)
    }

    pub(super) fn columns_at(&self, snapshot: i64) -> Result<Vec<Column>> {
        column_trees(self.column_versions.visible_at(snapshot))
    }

    /// Every type that a column has had.
    pub(super) fn past_types(&self, column_id: i64) -> Vec<String> {
        let versions =
            self.column_versions.iter().filter(|row| row.int("column_id") == Some(column_id));
        versions.filter_map(|row| row.string("column_type")).collect()
    }

    async fn plan_scan(
        &self,
        session: &dyn Session,
        projection: Vec<usize>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<LakeScan> {
        let predicate = match conjunction(filters.iter().cloned()) {
            Some(filter) => {
                let filter = datafusion::logical_expr::expr_rewriter::unnormalize_col(filter);
                Some(
                    session
                        .create_physical_expr(filter, &DFSchema::try_from(self.schema.clone())?)?,
                )
            }
            None => None,
        };
        let output = |&index: &usize| match index.checked_sub(self.columns.len()) {
            None => Output::Column(index),
            Some(0) => Output::Snapshot,
            Some(_) => Output::RowId,
        };
        let mut plan = ScanPlan {
            table: self.clone(),
            outputs: projection.iter().map(output).collect(),
            schema: Arc::new(self.schema.project(&projection)?),
            predicate,
            mappings: HashMap::new(),
            spans: integer_spans(&self.state, self.id).await,
        };
        if let Some((column, kind)) = plan.columns().find_map(|c| Some((c, c.unreadable.as_ref()?)))
        {
            bail!(
                Unsupported,
                "column {} of {} needs the type {kind}, which Lakeflight cannot read; select the \
                 other columns",
                column.name,
                self.name
            );
        }

        let mut files = self.files().await?;
        self.check_reachable(&files)?;
        let visible_files = files.len();
        if let Some(predicate) = &plan.predicate {
            files = prune(self, &self.schema, predicate, files).await?;
        }
        let (columns, mut mappings) = (plan.columns().collect::<Vec<_>>(), HashMap::new());
        for id in files.iter().filter_map(|file| file.mapping_id) {
            if let Entry::Vacant(slot) = mappings.entry(id) {
                slot.insert(NameMapping::read(&self.state, self.id, id, &columns).await?);
            }
        }
        plan.mappings = mappings;
        let inlined = read_inlined(&plan).await?;
        let partitions = session.config().target_partitions();
        Ok(LakeScan::new(plan, files, visible_files, inlined, limit, partitions))
    }

    fn check_reachable(&self, files: &[DataFile]) -> Result<()> {
        let name = &self.name;
        if self.namespace.is_encrypted && !files.is_empty() {
            bail!(
                Unsupported,
                "the lake is encrypted, and Lakeflight cannot read the files of {name}"
            );
        }
        let is_relative = |file: &DataFile| {
            !file.file.path.starts_with(['/', '~']) && !file.file.path.contains("://")
        };
        if self.namespace.data_path.is_none() && files.iter().any(is_relative) {
            bail!(
                NotReady,
                "the catalog does not say where the files of {name} are; set --data-path"
            );
        }
        Ok(())
    }
}

impl ScanPlan {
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

impl fmt::Debug for LakeTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.name, self.selection)
    }
}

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
        Ok(DataSourceExec::from_data_source(
            self.plan_scan(session, projection, filters, limit).await?,
        ))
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
