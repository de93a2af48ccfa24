//! Schemas and batches as Flight messages.

use std::collections::HashMap;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions};
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::error::Result;
use crate::sql::Batches;
use crate::sql::wire::{precision_and_scale, type_name};

/// Half of the least that clients accept by default.
const MAX_MESSAGE_BYTES: usize = 2 << 20;

/// Adds the metadata from which drivers take a column's SQL type.
pub fn with_column_metadata(field: Field, remarks: Option<String>) -> Field {
    let name = type_name(field.data_type());
    let (precision, scale) = precision_and_scale(field.data_type()).unzip();
    let entries = [
        ("TYPE_NAME", name.split('(').next().map(str::to_owned)),
        ("PRECISION", precision.map(|digits| digits.to_string())),
        ("SCALE", scale.flatten().map(|digits| digits.to_string())),
        ("REMARKS", remarks),
    ];
    let entries = entries
        .into_iter()
        .filter_map(|(key, value)| Some((format!("ARROW:FLIGHT:SQL:{key}"), value?)));
    field.with_metadata(entries.collect::<HashMap<_, _>>())
}

/// A result's schema. It has no remarks, which JDBC would take for column labels.
pub fn result_schema(schema: &Schema) -> SchemaRef {
    let fields =
        schema.fields().iter().map(|field| with_column_metadata(field.as_ref().clone(), None));
    Schema::new(fields.collect::<Vec<_>>()).into()
}

pub fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    let IpcMessage(bytes) = SchemaAsIpc::new(schema, &IpcWriteOptions::default()).try_into()?;
    Ok(bytes)
}

/// While no batch is ready, an empty one goes out every `keep_alive`, or proxies end the stream.
pub fn messages(
    schema: SchemaRef,
    batches: Batches,
    keep_alive: Duration,
) -> BoxStream<'static, Result<FlightData>> {
    let header = FlightData::from(SchemaAsIpc::new(&schema, &IpcWriteOptions::default()));
    let encoded = stream::try_unfold((batches, schema), move |(mut batches, schema)| async move {
        let next = tokio::time::timeout(keep_alive, batches.try_next()).await;
        let Some(batch) =
            next.unwrap_or_else(|_| Ok(Some(RecordBatch::new_empty(schema.clone()))))?
        else {
            return Ok(None);
        };
        let mut parts = Vec::new();
        split(&batch, &mut parts)?;
        Result::<_>::Ok(Some((stream::iter(parts).map(Ok), (batches, schema))))
    });
    stream::iter([Ok(header)]).chain(encoded.try_flatten()).boxed()
}

/// Goes by the encoded size, so a few huge rows among small ones get messages of their own.
fn split(batch: &RecordBatch, parts: &mut Vec<FlightData>) -> Result<()> {
    let (options, mut context) = (IpcWriteOptions::default(), IpcWriteContext::default());
    let (_, encoded) = IpcDataGenerator::default().encode(
        batch,
        &mut DictionaryTracker::new(false),
        &options,
        &mut context,
    )?;
    let (rows, bytes) = (batch.num_rows(), encoded.arrow_data.len() + encoded.ipc_message.len());
    if bytes <= MAX_MESSAGE_BYTES || rows <= 1 {
        parts.push(encoded.into());
        return Ok(());
    }
    drop(encoded);
    let step = rows.div_ceil(bytes / MAX_MESSAGE_BYTES + 1);
    (0..rows)
        .step_by(step)
        .try_for_each(|first| split(&batch.slice(first, step.min(rows - first)), parts))
}
