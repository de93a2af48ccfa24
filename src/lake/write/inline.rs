//! A few rows as the catalog keeps them, in place of a file.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use prost::Message;

use super::layout::{Layout, stored};
use super::stats::Stats;
use crate::error::Result;
use crate::format::proto::{InlinedValue, InlinedValues, inlined_value};
use crate::txn::{ColumnStats, InlinedRow};
use crate::types::value::{Value, canonical, print, read};
use crate::types::{Column, Zone};

/// Larger rows are better off in a file.
const MAX_ROW_BYTES: usize = 64 << 10;
/// A row in PostgreSQL has at most 8,160 bytes, and a value that it does not move elsewhere takes up to 32.
const MAX_ROW_VALUES: usize = 240;

/// `rows` have the table's columns, and then maybe row ids. `None` if one of them must go to a file.
pub fn inline(
    columns: &[Column],
    rows: &RecordBatch,
) -> Result<Option<(Vec<InlinedRow>, Vec<ColumnStats>)>> {
    let mut contents = vec![InlinedValues::default(); rows.num_rows()];
    for (column, array) in columns.iter().zip(rows.columns()) {
        // What is inlined must also fit a file, or no flush could ever succeed.
        if column
            .leaves()
            .iter()
            .any(|own| ["interval", "int128", "uint128"].contains(&own.type_name.as_str()))
        {
            stored(array, column, Layout::new(vec![column.clone()])?.arrow.field(0))
                .map_err(|error| error.context(format_args!("column {}", column.name)))?;
        }
        for (content, value) in contents.iter_mut().zip(read(array)?) {
            let value = match value {
                Value::Null => None,
                Value::Blob(bytes) => Some(inlined_value::Value::Raw(bytes)),
                other => {
                    let text = print(&other, &canonical(&column.data_type), Zone::UTC)?;
                    if !reads_back(column, &text) {
                        return Ok(None);
                    }
                    Some(inlined_value::Value::Text(if column.type_name == "timetz" {
                        text + "+00"
                    } else {
                        text
                    }))
                }
            };
            content.values.push(InlinedValue { column_name: Some(column.name.clone()), value });
        }
    }
    let values_in =
        |row: &InlinedValues| row.values.iter().filter(|own| own.value.is_some()).count();
    if contents
        .iter()
        .any(|own| own.encoded_len() > MAX_ROW_BYTES || values_in(own) > MAX_ROW_VALUES)
    {
        return Ok(None);
    }
    let (mut stats, ids) = (Stats::new(columns), rows.columns().get(columns.len()));
    stats.observe(columns, rows, &[])?;
    let row = |(at, content): (usize, InlinedValues)| InlinedRow {
        row_id: ids.map(|own| own.as_primitive::<Int64Type>().value(at)),
        content: content.encode_to_vec(),
    };
    Ok(Some((contents.into_iter().enumerate().map(row).collect(), stats.0)))
}

/// Whether the text means the same to every reader, from every kind of catalog.
fn reads_back(column: &Column, text: &str) -> bool {
    match column.data_type {
        // DuckDB writes a struct with doubled quotes, but reads it with backslashes. It reads a `JSON[]` as JSON,
        // and a `TIMETZ` that has no offset in its session's zone.
        _ if !column.children.is_empty() => {
            !text.contains(['\\', '\0'])
                && column
                    .leaves()
                    .iter()
                    .all(|own| !["json", "timetz"].contains(&own.type_name.as_str()))
        }
        // PostgreSQL would round it.
        DataType::Time64(_) => column.type_name != "time_ns",
        DataType::Utf8 | DataType::Utf8View => !text.contains('\0'),
        _ => true,
    }
}
