//! One Parquet file, opened by its recorded sizes and read through DataFusion's Parquet source.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSource;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::{RowNumber, parquet_to_arrow_schema};
use datafusion::parquet::basic::{ConvertedType, Type as PhysicalType};
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use datafusion::parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::{BoxFuture, FutureExt};

use super::conform::checked_cast;
use super::storage::StoredFile;
use crate::error::{Error, Result, bail, error};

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
        let footer_length = match tail.last_chunk() {
            Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u32::from_le_bytes([a, b, c, d]),
            Some([.., b'P', b'A', b'R', b'E']) => {
                bail!(Unsupported, "it is encrypted, and Lakeflight does not read encrypted files")
            }
            _ => bail!(Corrupt, "it does not end as a Parquet file does"),
        };
        let needed = u64::from(footer_length) + TAIL_BYTES;
        if needed > tail.len() as u64 {
            let start = size.checked_sub(needed);
            let start = start.ok_or_else(|| error!(Corrupt, "its footer is longer than it is"))?;
            tail = file.read_one(start..size).await?;
        }
        let footer = &tail[tail.len() - needed as usize..][..footer_length as usize];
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
    let plain = SchemaDescriptor::new(without_intervals(&schema.root_schema_ptr())?);
    let options = ParquetMetaDataOptions::new().with_schema(Arc::new(plain));
    ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))
}

fn without_intervals(node: &TypePtr) -> ParquetResult<TypePtr> {
    Ok(match node.as_ref() {
        Type::GroupType { basic_info, fields } => Arc::new(Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(without_intervals).collect::<ParquetResult<_>>()?,
        }),
        Type::PrimitiveType { basic_info: info, .. }
            if info.converted_type() == ConvertedType::INTERVAL =>
        {
            let bytes =
                Type::primitive_type_builder(info.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY)
                    .with_length(12)
                    .with_repetition(info.repetition())
                    .with_id(info.has_id().then(|| info.id()));
            Arc::new(bytes.build()?)
        }
        Type::PrimitiveType { .. } => node.clone(),
    })
}

/// From the Parquet types alone: a writer's Arrow hints would bring in dictionaries and the like.
fn arrow_schema(parquet: &SchemaDescriptor) -> ParquetResult<SchemaRef> {
    let schema = parquet_to_arrow_schema(parquet, None)?;
    let stored = parquet.root_schema().get_fields();
    let fields = schema.fields().iter().zip(stored).map(|(field, stored)| {
        let data_type = match field.data_type() {
            DataType::Utf8 => DataType::Utf8View,
            // INT96 spans more years than nanoseconds do.
            DataType::Timestamp(_, zone) if stored.get_physical_type() == PhysicalType::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            other => other.clone(),
        };
        field.as_ref().clone().with_data_type(data_type)
    });
    Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}
