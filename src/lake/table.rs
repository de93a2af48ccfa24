//! A table of the lake at one state of the catalog: its columns, their history, and its files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::files::{DataFile, Selection, data_files};
use super::storage::Storage;
use crate::catalog::namespace::{Namespace, Relation};
use crate::catalog::paths::TablePath;
use crate::catalog::{CatalogState, Rows, column_trees};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::format::tables::{COLUMN, DATA_FILE, DELETE_FILE};
use crate::types::Column;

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
    pub schema: SchemaRef,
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

    /// Fails if the lake is encrypted, or has no data path to find `files` under.
    pub(super) fn check_reachable(&self, files: &[DataFile]) -> Result<()> {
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

    pub(super) fn columns_at(&self, snapshot: i64) -> Result<Vec<Column>> {
        column_trees(self.column_versions.visible_at(snapshot))
    }

    /// Every type that a column has had.
    pub(super) fn past_types(&self, column_id: i64) -> Vec<String> {
        let versions =
            self.column_versions.iter().filter(|row| row.int("column_id") == Some(column_id));
        versions.filter_map(|row| row.string("column_type")).collect()
    }
}
