//! The `table_schema` column of GetTables, made a message at a time: all of it can be very large.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BinaryBuilder, RecordBatch};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::common::HashMap;
use futures::stream::{self, StreamExt};

use super::encode::{AIMED_MESSAGE_BYTES, column_metadata, schema_bytes};
use crate::engine::Batches;
use crate::error::Result;
use crate::sql::bind::listing::{Columns, ListedColumn};

/// Leaves room in a message for the last schema, and for the tables' names.
const PART_BYTES: usize = AIMED_MESSAGE_BYTES / 10 * 9;

/// Batches of `names`, which has a row for each table of `columns`, and the tables' schemas.
pub fn with_schemas(schema: SchemaRef, names: Vec<ArrayRef>, mut columns: Columns) -> Batches {
    let (mut first, tables) = (0, names[0].len());
    let next = move || {
        (first < tables).then(|| {
            let part = next_part(&mut columns)?;
            let rows = first..first + part.len();
            first = rows.end;
            let own = names.iter().map(|column| column.slice(rows.start, rows.len()));
            Ok(RecordBatch::try_new(schema.clone(), own.chain([Arc::new(part) as _]).collect())?)
        })
    };
    stream::iter(std::iter::from_fn(next)).boxed()
}

fn next_part(columns: &mut Columns) -> Result<BinaryArray> {
    // Columns of one type and comment share their metadata.
    let mut alike = HashMap::new();
    let mut field = |column: ListedColumn| {
        let metadata = alike
            .entry((column.data_type.clone(), column.comment))
            .or_insert_with_key(|(data_type, comment)| column_metadata(data_type, comment.clone()));
        Field::new(column.name, column.data_type, column.nullable).with_metadata(metadata.clone())
    };
    let mut part = BinaryBuilder::with_capacity(0, AIMED_MESSAGE_BYTES);
    while part.values_slice().len() < PART_BYTES
        && let Some(own) = columns.next()
    {
        let fields: Fields = own?.into_iter().map(&mut field).collect();
        part.append_value(schema_bytes(&Schema::new(fields))?);
    }
    Ok(part.finish())
}
