//! One Parquet file, opened by its recorded sizes and read through DataFusion's Parquet source.

mod schema;
mod wide_deltas;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, SchemaRef};
use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSource;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::parquet::arrow::RowNumber;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::basic::ConvertedType;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{
    FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::storage::StoredFile;
use crate::error::{Error, Result, bail, error};
use crate::types::checked_cast;
use schema::{arrow_schema, without_intervals};
use wide_deltas::Run;

/// The footer's length and the magic.
const TAIL_BYTES: u64 = 8;
const FOOTER_GUESS: u64 = 64 << 10;
/// A file this small is fetched whole with its footer, in one request.
const SMALL_FILE_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct ParquetFile {
    file: StoredFile,
    /// The end of the file, already fetched.
    tail: Bytes,
    metadata: Arc<ParquetMetaData>,
    pub schema: SchemaRef,
}

#[derive(Clone)]
pub struct ReadOptions {
    /// Ascending positions of top-level fields.
    pub fields: Vec<usize>,
    /// Adds each row's position in the file as a last column.
    pub with_positions: bool,
    /// Skips row groups and pages; rows that do not match can still come.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    /// Reads only the row groups that start in these bytes.
    pub part: Option<Range<u64>>,
}

impl ParquetFile {
    pub async fn open(file: StoredFile, footer_size: Option<u64>) -> Result<Self> {
        let size = file.size;
        let guess = footer_size.unwrap_or(FOOTER_GUESS).saturating_add(TAIL_BYTES);
        let start = if size <= SMALL_FILE_BYTES { 0 } else { size.saturating_sub(guess) };
        let mut tail = file.read_one(start..size).await?;
        let end = tail.last_chunk().and_then(|end| FooterTail::try_new(end).ok());
        let end = end.ok_or_else(|| error!(Corrupt, "it does not end as a Parquet file does"))?;
        if end.is_encrypted_footer() {
            bail!(Unsupported, "it is encrypted, and Lakeflight does not read encrypted files");
        }
        let footer_length = end.metadata_length();
        let needed = footer_length as u64 + TAIL_BYTES;
        if needed > tail.len() as u64 {
            let start = size.checked_sub(needed);
            let start = start.ok_or_else(|| error!(Corrupt, "its footer is longer than it is"))?;
            tail = file.read_one(start..size).await?;
        }
        let footer = &tail[tail.len() - needed as usize..][..footer_length];
        let metadata = Arc::new(decode_footer(footer)?);
        let schema = arrow_schema(metadata.file_metadata().schema_descr())?;
        Ok(Self { file, tail, metadata, schema })
    }

    pub fn rows(&self) -> u64 {
        self.metadata.row_groups().iter().map(|group| group.num_rows().cast_unsigned()).sum()
    }

    pub fn read(
        &self,
        options: ReadOptions,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let runs = wide_deltas::runs(&self.metadata);
        if runs.iter().all(|run| run.wide_leaves.is_empty()) {
            return Ok(self.scan(options, context)?.err_into().boxed());
        }
        let (file, part) = (self.clone(), options.part.clone().unwrap_or(0..self.file.size));
        let streams = runs.into_iter().filter_map(move |Run { bytes, wide_leaves }| {
            let own = bytes.start.max(part.start)..bytes.end.min(part.end);
            let options = ReadOptions { part: Some(own.clone()), ..options.clone() };
            (!own.is_empty()).then(|| file.scan_widened(&wide_leaves, options, context.clone()))
        });
        Ok(stream::iter(streams).try_flatten().boxed())
    }

    /// Reads `leaves` as 64-bit integers, and gives them back in their own types.
    fn scan_widened(
        &self,
        leaves: &[usize],
        options: ReadOptions,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let metadata = Arc::new(wide_deltas::widened(&self.metadata, leaves)?);
        let schema = arrow_schema(metadata.file_metadata().schema_descr())?;
        let own = self.schema.project(&options.fields)?;
        // The statistics are still of 32 bits.
        let predicate = options.predicate.clone().filter(|_| leaves.is_empty());
        let wide = Self { metadata, schema, ..self.clone() };
        let batches = wide.scan(ReadOptions { predicate, ..options }, context)?;
        Ok(batches.map(move |batch| wide_deltas::narrowed(&batch?, &own)).boxed())
    }

    fn scan(
        &self,
        options: ReadOptions,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut table_schema = TableSchema::builder(self.schema.clone());
        let mut projection = options.fields;
        if options.with_positions {
            let field = Field::new("_lakeflight_position", DataType::Int64, false);
            table_schema =
                table_schema.with_virtual_columns(vec![field.with_extension_type(RowNumber)]);
            projection.push(self.schema.fields().len());
        }
        let mut source = ParquetSource::new(table_schema.build())
            .with_parquet_file_reader_factory(Arc::new(self.clone()));
        if let Some(predicate) = options.predicate {
            source = source.with_predicate(predicate);
        }
        // Reads come back to this file through the factory, so the name and the URL are unused.
        let mut file =
            PartitionedFile::new("file", self.file.size).with_arrow_schema(self.schema.clone());
        if let Some(part) = options.part {
            file = file.with_range(part.start.cast_signed(), part.end.cast_signed());
        }
        let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
            .with_file(file)
            .with_projection_indices(Some(projection))?
            .build();
        Ok(scan.open(0, context)?)
    }

    async fn fetch(&self, ranges: Vec<Range<u64>>) -> ParquetResult<Vec<Bytes>> {
        let start = self.file.size - self.tail.len() as u64;
        let is_held =
            |r: &Range<u64>| start <= r.start && r.start <= r.end && r.end <= self.file.size;
        if ranges.iter().all(is_held) {
            let slice = |r: Range<u64>| {
                self.tail.slice((r.start - start) as usize..(r.end - start) as usize)
            };
            return Ok(ranges.into_iter().map(slice).collect());
        }
        self.file.read(ranges).await.map_err(|error| ParquetError::External(Box::new(error)))
    }
}

/// One of DuckLake's bookkeeping columns, if it was read.
pub fn int_column(batch: &RecordBatch, name: &str) -> Result<Option<Int64Array>> {
    let Some(column) = batch.column_by_name(name) else { return Ok(None) };
    Ok(Some(checked_cast(column, &DataType::Int64)?.as_primitive().clone()))
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        error!(Corrupt, "{error}")
    }
}

impl ParquetFileReaderFactory for ParquetFile {
    fn create_reader(
        &self,
        _partition: usize,
        _file: PartitionedFile,
        _size_hint: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(self.clone()))
    }
}

impl AsyncFileReader for ParquetFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        async { Ok(self.fetch(vec![range]).await?.pop().unwrap_or_default()) }.boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.fetch(ranges).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        futures::future::ok(self.metadata.clone()).boxed()
    }
}

/// The Parquet reader drops an interval's months, so intervals are declared as plain bytes.
fn decode_footer(footer: &[u8]) -> ParquetResult<ParquetMetaData> {
    let metadata = ParquetMetaDataReader::decode_metadata(footer)?;
    let schema = metadata.file_metadata().schema_descr();
    if schema.columns().iter().all(|column| column.converted_type() != ConvertedType::INTERVAL) {
        return Ok(metadata);
    }
    let options = ParquetMetaDataOptions::new().with_schema(without_intervals(schema)?);
    ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))
}
