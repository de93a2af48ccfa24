//! `column_stats(table, column)`: a row for each visible file, with bounds in the column's type.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, ListBuilder, RecordBatch, StringArray, StringBuilder, new_empty_array,
};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;

use super::batch_of;
use crate::catalog::CatalogState;
use crate::error::Result;
use crate::lake::LakeTable;
use crate::lake::files::DataFile;
use crate::lake::stats::{Statistic, column_statistics};
use crate::sql::parse::parse_name;
use crate::types::Column;

/// `name` may be a path to a nested field, such as `address.city`.
pub fn find_column<'a>(columns: &'a [Column], name: &str) -> Result<Option<&'a Column>> {
    let path = parse_name(name)?;
    Ok(Column::find(columns, &[name.to_owned()]).or_else(|| Column::find(columns, &path)))
}

pub fn schema(column: &Column) -> Result<SchemaRef> {
    Ok(rows(column, &[], &[])?.schema())
}

pub async fn read(
    catalog: &CatalogState,
    table: &LakeTable,
    column: &Column,
) -> Result<RecordBatch> {
    let files = table.files().await?;
    let ids = files.iter().map(|file| file.id);
    rows(column, &files, &column_statistics(catalog, table.id, column, ids).await?)
}

fn rows(column: &Column, files: &[DataFile], statistics: &[Statistic]) -> Result<RecordBatch> {
    let null = ScalarValue::try_from(&column.data_type)?;
    let bounds = |side: usize| -> Result<ArrayRef> {
        if statistics.is_empty() {
            return Ok(new_empty_array(&column.data_type));
        }
        Ok(ScalarValue::iter_to_array(statistics.iter().map(|statistic| match statistic {
            Statistic::Value { min, max, .. } => [min, max][side].clone(),
            _ => null.clone(),
        }))?)
    };
    let null_counts = statistics.iter().map(|statistic| match statistic {
        Statistic::Value { null_count, .. } | Statistic::Null { null_count } => *null_count,
        _ => None,
    });
    let mut alternatives = ListBuilder::new(StringBuilder::new());
    alternatives.extend(statistics.iter().map(|statistic| match statistic {
        Statistic::TypeError(texts) | Statistic::Conflict(texts) => Some(texts.iter().map(Some)),
        _ => None,
    }));
    batch_of([
        (
            "data_file_id",
            Arc::new(Int64Array::from_iter_values(files.iter().map(|file| file.id))) as ArrayRef,
        ),
        ("path", Arc::new(StringArray::from_iter_values(files.iter().map(|f| &f.file.path)))),
        ("state", Arc::new(StringArray::from_iter_values(statistics.iter().map(Statistic::state)))),
        ("min_value", bounds(0)?),
        ("max_value", bounds(1)?),
        ("null_count", Arc::new(null_counts.collect::<Int64Array>())),
        ("alternatives", Arc::new(alternatives.finish())),
    ])
}
