//! Reads the 32-bit columns that DuckDB delta-encodes in 64 bits.
//!
//! With `parquet_version = 2`, DuckDB takes the differences of 32-bit values without wrapping them.
//! Between -2^31 and 2^31 - 1 that needs 33 bits, which the format does not allow and the reader
//! refuses. The encoding is otherwise the same for both widths. So we declare such a column as
//! 64-bit, and keep the low half of each value. DuckDB picks an encoding for each row group, and a
//! dictionary's values do have 32 bits, so this goes by runs of row groups.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, Int64Array, RecordBatch, RecordBatchOptions, make_array};
use arrow::datatypes::{DataType, Int32Type, Schema};
use datafusion::parquet::basic::{ConvertedType, Encoding, Type as PhysicalType};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData};
use datafusion::parquet::file::statistics::Statistics;

use super::schema::with_plain_leaves;
use crate::error::Result;

/// Row groups that follow each other, and have the same leaf columns to widen.
pub struct Run {
    pub row_groups: Vec<usize>,
    pub wide_leaves: Vec<usize>,
}

pub fn runs(metadata: &ParquetMetaData, row_groups: Vec<usize>) -> Vec<Run> {
    let is_duckdb =
        metadata.file_metadata().created_by().is_some_and(|writer| writer.starts_with("DuckDB"));
    let mut runs: Vec<Run> = Vec::new();
    for group in row_groups {
        let chunks = metadata.row_group(group).columns();
        let wide_leaves: Vec<_> =
            (0..chunks.len()).filter(|&at| is_duckdb && may_be_wide(&chunks[at])).collect();
        match runs.last_mut() {
            Some(run) if run.wide_leaves == wide_leaves => run.row_groups.push(group),
            _ => runs.push(Run { row_groups: vec![group], wide_leaves }),
        }
    }
    runs
}

/// The same row groups, under a schema in which `leaves` are plain 64-bit integers.
pub fn widened(metadata: &ParquetMetaData, leaves: &[usize]) -> Result<ParquetMetaData> {
    let file = metadata.file_metadata();
    let wide = |at| leaves.binary_search(&at).is_ok().then_some((PhysicalType::INT64, -1));
    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        file.created_by().map(str::to_owned),
        None,
        with_plain_leaves(file.schema_descr(), wide)?,
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, metadata.row_groups().to_vec()))
}

/// Gives the leading columns the types that `own` has for them.
pub fn narrowed(batch: &RecordBatch, own: &Schema) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (batch.schema().fields().to_vec(), batch.columns().to_vec());
    for (at, field) in own.fields().iter().enumerate() {
        columns[at] = make_array(narrow(columns[at].to_data(), field.data_type())?);
        fields[at] = field.clone();
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?)
}

fn may_be_wide(chunk: &ColumnChunkMetaData) -> bool {
    use ConvertedType::{DATE, INT_32, NONE, UINT_32};
    let meaning = chunk.column_descr().converted_type();
    let bounds = match chunk.statistics() {
        Some(Statistics::Int32(values)) => values.min_opt().zip(values.max_opt()),
        _ => None,
    };
    let is_narrow = bounds.is_some_and(|(&min, &max)| match meaning {
        UINT_32 => min >= 0 && max >= 0,
        _ => max.checked_sub(min).is_some(),
    });
    chunk.column_type() == PhysicalType::INT32
        && matches!(meaning, NONE | INT_32 | UINT_32 | DATE)
        && chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BINARY_PACKED)
        && chunk.dictionary_page_offset().is_none()
        && !is_narrow
}

fn narrow(data: ArrayData, to: &DataType) -> Result<ArrayData> {
    let child_types: Vec<_> = match to {
        same if same == data.data_type() => return Ok(data),
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        DataType::List(child) | DataType::Map(child, _) => vec![child.data_type()],
        _ => {
            let low = Int64Array::from(data).unary::<_, Int32Type>(|wide| wide as i32);
            return Ok(low.into_data().into_builder().data_type(to.clone()).build()?);
        }
    };
    let children = data.child_data().iter().zip(child_types);
    let children = children.map(|(child, to)| narrow(child.clone(), to)).collect::<Result<_>>()?;
    Ok(data.into_builder().data_type(to.clone()).child_data(children).build()?)
}
