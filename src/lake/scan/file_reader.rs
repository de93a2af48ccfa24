//! Reads the selected rows of one data file, as the table's columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::{CastExpr, Column as ColumnExpr};
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};
use futures::FutureExt;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};

use super::conform::{absent, conform};
use super::deletes::{Deletes, SNAPSHOT_FIELD};
use super::hive::PathValues;
use super::mapping::FieldIds;
use crate::error::{Error, Result, bail, error};
use crate::lake::files::{DataFile, Selection};
use crate::lake::parquet::{ParquetFile, ReadOptions, int_column};
use crate::lake::table::{Output, ScanPlan};

const ROW_ID_FIELD: &str = "_ducklake_internal_row_id";

/// Opens `data`, or the row groups that start in `part` of it. Every error names the file.
pub async fn read_file(
    plan: Arc<ScanPlan>,
    data: Arc<DataFile>,
    part: Option<Range<u64>>,
    context: Arc<TaskContext>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let place = format!("cannot read {} of table {}", data.file.path, plan.table.name);
    let table = plan.table.clone();
    let reading = async {
        let (reader, options) = FileReader::open(plan, data, &context).await?;
        let batches = reader.parquet.read(ReadOptions { part, ..options }, context)?;
        Ok(batches.map(move |batch| reader.finish(batch?)))
    };
    let explained = move |error: Error| {
        let (table, place) = (table.clone(), place.clone());
        async move { table.explain(error).await.context(place) }
    };
    match reading.await {
        Ok(rows) => Ok(rows.or_else(move |error| explained(error).map(Err)).boxed()),
        Err(error) => Err(explained(error).await),
    }
}

struct FileReader {
    plan: Arc<ScanPlan>,
    data: Arc<DataFile>,
    parquet: ParquetFile,
    deletes: Deletes,
    /// For each top-level field of the file.
    ids: Vec<FieldIds>,
    from_path: PathValues,
    /// The fields that are read, in the order in which they arrive.
    fields: Vec<usize>,
}

impl FileReader {
    async fn open(
        plan: Arc<ScanPlan>,
        data: Arc<DataFile>,
        context: &Arc<TaskContext>,
    ) -> Result<(Self, ReadOptions)> {
        let table = &plan.table;
        if !matches!(data.file.format.as_str(), "parquet" | "") {
            bail!(Unsupported, "its format {:?} is unknown", data.file.format);
        }
        let stored = table.storage.file(&table.state, &data.file.path, data.file.size)?;
        let opening = ParquetFile::open(stored, data.file.footer_size);
        let (parquet, deletes) = futures::try_join!(opening, Deletes::read(table, &data, context))?;
        if parquet.rows() != data.record_count {
            bail!(
                Corrupt,
                "it has {} rows, but the catalog records {}",
                parquet.rows(),
                data.record_count
            );
        }
        let ids = field_ids(&plan, &data, &parquet)?;
        let mapping = data.mapping_id.and_then(|id| plan.mappings.get(&id));
        let from_path = mapping.map(|m| m.path_values(&data)).transpose()?.unwrap_or_default();
        let mut reader = Self { plan, data, parquet, deletes, ids, from_path, fields: Vec::new() };

        let schema = reader.parquet.schema.clone();
        let mut fields: Vec<usize> =
            reader.plan.columns().filter_map(|column| reader.field_of(column.id)).collect();
        let with_positions = match reader.plan.table.selection {
            Selection::At(snapshot) if reader.data.is_partial_at(snapshot) => {
                let field = schema.index_of(SNAPSHOT_FIELD);
                fields.push(
                    field
                        .map_err(|_| error!(Corrupt, "it is merged but has no snapshot column"))?,
                );
                !reader.deletes.all.is_empty()
            }
            Selection::At(_) => !reader.deletes.all.is_empty(),
            Selection::Inserted(_) | Selection::Deleted(_) => {
                let own = [SNAPSHOT_FIELD, ROW_ID_FIELD].into_iter();
                let own = own.filter(|_| reader.data.mapping_id.is_none());
                fields.extend(own.flat_map(|name| schema.index_of(name)));
                true
            }
        };
        fields.sort_unstable();
        fields.dedup();
        reader.fields = fields.clone();
        let predicate = reader.predicate();
        Ok((reader, ReadOptions { fields, with_positions, predicate, part: None }))
    }

    fn field_of(&self, column_id: i64) -> Option<usize> {
        self.ids.iter().position(|ids| ids.id == Some(column_id))
    }

    /// The parts of the filter that the file's own statistics can be trusted to judge.
    fn predicate(&self) -> Option<Arc<dyn PhysicalExpr>> {
        let in_file = |expr: Arc<dyn PhysicalExpr>| {
            let Some(reference) = expr.downcast_ref::<ColumnExpr>() else {
                return Ok(Transformed::no(expr));
            };
            let column = self.plan.table.columns.get(reference.index());
            let found = column.and_then(|column| Some((column, self.field_of(column.id)?)));
            let Some((column, index)) = found else { return Err(unusable()) };
            let (field, wanted) = (self.parquet.schema.field(index), &column.data_type);
            let stored: Arc<dyn PhysicalExpr> = Arc::new(ColumnExpr::new(field.name(), index));
            match field.data_type() {
                // Parquet's bounds leave out NaN.
                _ if wanted.is_floating() || wanted.is_nested() => Err(unusable()),
                same if same == wanted => Ok(Transformed::yes(stored)),
                narrow if narrow.is_integer() && wanted.is_integer() => {
                    Ok(Transformed::yes(Arc::new(CastExpr::new(stored, wanted.clone(), None)) as _))
                }
                _ => Err(unusable()),
            }
        };
        let parts = split_conjunction(self.plan.predicate.as_ref()?).into_iter();
        conjunction_opt(
            parts.filter_map(|part| Some(part.clone().transform_up(in_file).ok()?.data)),
        )
    }

    fn finish(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let (batch, snapshots) = self.select(batch)?;
        let rows = batch.num_rows();
        let arrays = self.plan.outputs.iter().map(|output| -> Result<ArrayRef> {
            let column = match *output {
                Output::Column(index) => &self.plan.table.columns[index],
                Output::Snapshot => return Ok(Arc::new(Int64Array::from(snapshots.clone()))),
                Output::RowId => return self.row_ids(&batch),
            };
            match self.field_of(column.id).and_then(|field| self.fields.binary_search(&field).ok())
            {
                Some(read) => conform(
                    batch.column(read),
                    &self.ids[self.fields[read]],
                    column,
                    &self.from_path,
                ),
                None => absent(column, &self.from_path, rows),
            }
        });
        self.plan.batch(arrays.collect::<Result<_>>()?, rows)
    }

    /// Keeps the selected rows. For a change feed, also gives the snapshot of each change.
    fn select(&self, batch: RecordBatch) -> Result<(RecordBatch, Vec<i64>)> {
        let positions = self.positions(&batch);
        let inserted = self.bookkeeping(&batch, SNAPSHOT_FIELD)?;
        let inserted_at = |row: usize| match &inserted {
            Some(snapshots) if snapshots.is_valid(row) => snapshots.value(row),
            _ => self.data.file.begin_snapshot,
        };
        let position = |row: usize| positions.map(|positions| positions.value(row).cast_unsigned());
        let mut snapshots = Vec::new();
        let keep = match &self.plan.table.selection {
            Selection::At(_) if positions.is_none() && inserted.is_none() => {
                return Ok((batch, snapshots));
            }
            Selection::At(snapshot) => BooleanBuffer::collect_bool(batch.num_rows(), |row| {
                inserted_at(row) <= *snapshot
                    && !position(row).is_some_and(|p| self.deletes.all.contains(p))
            }),
            changes => BooleanBuffer::collect_bool(batch.num_rows(), |row| {
                let marked = position(row).and_then(|position| self.deletes.deleted_at(position));
                let picked = changes.pick(inserted_at(row), marked.or(self.data.end_snapshot));
                snapshots.extend(picked);
                picked.is_some()
            }),
        };
        Ok((filter_record_batch(&batch, &BooleanArray::from(keep))?, snapshots))
    }

    /// In a registered file, such a column tells of the table that the file was first written for.
    fn bookkeeping(&self, batch: &RecordBatch, name: &str) -> Result<Option<Int64Array>> {
        if self.data.mapping_id.is_some() { Ok(None) } else { int_column(batch, name) }
    }

    fn positions<'a>(&self, batch: &'a RecordBatch) -> Option<&'a Int64Array> {
        batch.columns().get(self.fields.len()).map(|positions| positions.as_primitive())
    }

    fn row_ids(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let ids = match (
            self.bookkeeping(batch, ROW_ID_FIELD)?,
            self.data.row_id_start,
            self.positions(batch),
        ) {
            (Some(stored), ..) => stored,
            (None, Some(start), Some(positions)) => positions.unary(|p| start.saturating_add(p)),
            _ => bail!(Corrupt, "it has neither row ids nor a row_id_start"),
        };
        Ok(Arc::new(ids))
    }
}

fn field_ids(plan: &ScanPlan, data: &DataFile, parquet: &ParquetFile) -> Result<Vec<FieldIds>> {
    let fields = parquet.schema.fields().iter();
    if let Some(mapping) = data.mapping_id.and_then(|id| plan.mappings.get(&id)) {
        return Ok(fields.map(|field| mapping.ids(field)).collect());
    }
    let embedded: Vec<FieldIds> = fields.map(|field| FieldIds::embedded(field)).collect();
    if embedded.iter().any(|ids| ids.id.is_some()) {
        return Ok(embedded);
    }
    let columns = plan.table.columns_at(data.file.begin_snapshot)?;
    Ok(columns.iter().take(embedded.len()).map(FieldIds::positional).collect())
}

fn unusable() -> DataFusionError {
    DataFusionError::Plan(String::new())
}
