//! Schemas and batches as Flight messages.

use std::collections::VecDeque;
use std::time::Duration;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Metadata, Schema, SchemaRef};
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions};
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::engine::{Batches, Message};
use crate::error::Result;
use crate::types::wire::{precision_and_scale, type_name};

/// Half of the least that clients accept by default.
const MAX_MESSAGE_BYTES: usize = 2 << 20;
/// ADBC takes rows in fastest from messages that all but fill its buffers of 1 MiB.
pub const AIMED_MESSAGE_BYTES: usize = 1_000_000;

/// The metadata from which drivers take a column's SQL type.
pub fn column_metadata(data_type: &DataType, remarks: Option<String>) -> Metadata {
    let name = type_name(data_type);
    let (precision, scale) = precision_and_scale(data_type).unzip();
    let entries = [
        ("ARROW:FLIGHT:SQL:TYPE_NAME", name.split('(').next().map(str::to_owned)),
        ("ARROW:FLIGHT:SQL:PRECISION", precision.map(|digits| digits.to_string())),
        ("ARROW:FLIGHT:SQL:SCALE", scale.flatten().map(|digits| digits.to_string())),
        ("ARROW:FLIGHT:SQL:REMARKS", remarks),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// A result's schema. It has no remarks, which JDBC would take for column labels.
pub fn result_schema(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| {
        field.as_ref().clone().with_metadata(column_metadata(field.data_type(), None))
    });
    Schema::new(fields.collect::<Vec<_>>()).into()
}

pub fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    let IpcMessage(bytes) = SchemaAsIpc::new(schema, &IpcWriteOptions::default()).try_into()?;
    Ok(bytes)
}

pub type Messages = BoxStream<'static, Result<FlightData>>;

/// The schema, and then `rows`. While none are ready, an empty batch goes out every `keep_alive`,
/// or proxies end the stream.
pub fn with_header(schema: SchemaRef, rows: Messages, keep_alive: Duration) -> Messages {
    let header = FlightData::from(SchemaAsIpc::new(&schema, &IpcWriteOptions::default()));
    let kept_alive = stream::try_unfold((rows, schema), move |(mut rows, schema)| async move {
        let next = match tokio::time::timeout(keep_alive, rows.try_next()).await {
            Ok(next) => next?,
            Err(_) => {
                let unsent = [RecordBatch::new_empty(schema.clone())].into();
                Encoder { unsent, ..Encoder::default() }.next_message()?
            }
        };
        Ok(next.map(|message| (message, (rows, schema))))
    });
    stream::iter([Ok(header)]).chain(kept_alive).boxed()
}

impl Message for FlightData {
    fn encode(batches: Batches) -> Messages {
        let start = (batches, Encoder::default());
        let encoded = stream::try_unfold(start, |(mut batches, mut encoder)| async move {
            if encoder.unsent.is_empty() {
                encoder.unsent.extend(batches.try_next().await?);
            }
            Ok(encoder.next_message()?.map(|message| (message, (batches, encoder))))
        });
        encoded.boxed()
    }

    fn bytes(&self) -> usize {
        self.data_header.len() + self.data_body.len()
    }
}

/// Cuts batches into messages, and encodes each only when the connection is ready for it.
#[derive(Default)]
struct Encoder {
    unsent: VecDeque<RecordBatch>,
    context: IpcWriteContext,
}

impl Encoder {
    fn next_message(&mut self) -> Result<Option<FlightData>> {
        while let Some(batch) = self.unsent.pop_front() {
            let (rows, estimate) = (batch.num_rows(), own_bytes(&batch));
            if rows > 1 && estimate > AIMED_MESSAGE_BYTES {
                self.cut(&batch, estimate.div_ceil(AIMED_MESSAGE_BYTES));
                continue;
            }
            self.context.set_reserve_scratch(!self.unsent.is_empty());
            let (_, encoded) = IpcDataGenerator::default().encode(
                &batch,
                &mut DictionaryTracker::new(false),
                &IpcWriteOptions::default(),
                &mut self.context,
            )?;
            let bytes = encoded.arrow_data.len() + encoded.ipc_message.len();
            if bytes <= MAX_MESSAGE_BYTES || rows <= 1 {
                return Ok(Some(encoded.into()));
            }
            self.cut(&batch, bytes.div_ceil(AIMED_MESSAGE_BYTES));
        }
        Ok(None)
    }

    fn cut(&mut self, batch: &RecordBatch, parts: usize) {
        let rows = batch.num_rows();
        let step = rows.div_ceil(parts);
        let parts = (0..rows).step_by(step).map(|first| batch.slice(first, step.min(rows - first)));
        parts.rev().for_each(|part| self.unsent.push_front(part));
    }
}

/// The bytes of the flat columns. A slice of a nested one can only be measured by encoding it.
fn own_bytes(batch: &RecordBatch) -> usize {
    let flat = batch.columns().iter().filter(|column| !column.data_type().is_nested());
    flat.filter_map(|column| column.to_data().get_slice_memory_size().ok()).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, ListArray, StringArray};
    use arrow::buffer::OffsetBuffer;
    use arrow::compute::concat_batches;
    use arrow::datatypes::Field;
    use arrow_flight::utils::flight_data_to_batches;

    use super::*;

    #[tokio::test]
    async fn messages_keep_the_rows_in_order_and_only_a_single_row_exceeds_the_limit() {
        let length = |row: usize| if row % 997 == 500 { 3 << 20 } else { row % 700 };
        let texts = (0..5000).map(|row| format!("{row}{}", "x".repeat(length(row))));
        let flat: ArrayRef = Arc::new(StringArray::from_iter_values(texts));
        let item = Arc::new(Field::new_list_field(DataType::Utf8, true));
        let lists = ListArray::new(item, OffsetBuffer::from_lengths([1; 5000]), flat.clone(), None);
        for column in [flat, Arc::new(lists)] {
            let batch = RecordBatch::try_from_iter([("value", column)]).unwrap();
            let rows = FlightData::encode(stream::iter([Ok(batch.clone())]).boxed());
            let sent: Vec<_> =
                with_header(batch.schema(), rows, Duration::MAX).try_collect().await.unwrap();
            let parts = flight_data_to_batches(&sent).unwrap();
            for (message, part) in sent[1..].iter().zip(&parts) {
                assert!(message.data_body.len() <= MAX_MESSAGE_BYTES || part.num_rows() == 1);
            }
            assert!(concat_batches(&batch.schema(), &parts).unwrap() == batch);
        }
    }
}
