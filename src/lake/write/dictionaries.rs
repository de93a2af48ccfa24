//! Chooses which leaves of a row group are encoded with a dictionary.
//!
//! Parquet's writer begins each chunk with one, and goes on with plain values when it is full. For a leaf whose
//! values hardly repeat, that costs time and makes the file larger, in every row group anew.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory,
};
use datafusion::parquet::basic::{Encoding, PageType};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;

use super::layout::Layout;
use crate::error::{Error, Result};
use crate::types::Column;

/// After a leaf has outgrown its dictionary, so many row groups go without. Then its values may have changed.
const PLAIN_GROUPS: u8 = 15;

pub struct Dictionaries {
    with: ArrowRowGroupWriterFactory,
    without: ArrowRowGroupWriterFactory,
    /// For each leaf, how many more row groups go without.
    plain_groups: Vec<AtomicU8>,
}

impl Dictionaries {
    pub fn new(layout: &Layout, properties: &WriterProperties) -> Result<Self> {
        let factory = |has_dictionary| {
            let own = properties.clone().into_builder().set_dictionary_enabled(has_dictionary);
            let any = SerializedFileWriter::new(
                Vec::new(),
                layout.parquet.clone(),
                Arc::new(own.build()),
            )?;
            Ok::<_, Error>(ArrowRowGroupWriterFactory::try_new(&any, layout.arrow.clone())?)
        };
        let leaves = layout.columns.iter().flat_map(Column::leaves);
        let plain_groups = leaves.map(|_| AtomicU8::new(0)).collect();
        Ok(Self { with: factory(true)?, without: factory(false)?, plain_groups })
    }

    /// One for each leaf of the next row group.
    pub fn column_writers(&self) -> Result<Vec<ArrowColumnWriter>> {
        let both = self
            .with
            .create_column_writers(0)?
            .into_iter()
            .zip(self.without.create_column_writers(0)?);
        let chosen = both.zip(&self.plain_groups).map(|((with, without), left)| {
            let is_plain = left.fetch_update(Relaxed, Relaxed, |own| own.checked_sub(1)).is_ok();
            if is_plain { without } else { with }
        });
        Ok(chosen.collect())
    }

    pub fn learn_from(&self, chunks: &[ArrowColumnChunk]) {
        for (chunk, left) in chunks.iter().zip(&self.plain_groups) {
            if has_outgrown_dictionary(chunk) {
                left.store(PLAIN_GROUPS, Relaxed);
            }
        }
    }
}

fn has_outgrown_dictionary(chunk: &ArrowColumnChunk) -> bool {
    let pages = chunk.close().metadata.page_encoding_stats().into_iter().flatten();
    let (dictionary, data): (Vec<_>, Vec<_>) =
        pages.partition(|own| own.page_type == PageType::DICTIONARY_PAGE);
    !dictionary.is_empty() && data.iter().any(|own| own.encoding != Encoding::RLE_DICTIONARY)
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};

    use super::*;
    use crate::lake::write::Options;
    use crate::lake::write::file::Encoder;

    #[test]
    fn only_a_leaf_that_has_outgrown_its_dictionary_goes_without_for_a_while() -> Result<()> {
        let columns = [("id", "int64"), ("kind", "int64"), ("note", "varchar")];
        let columns = columns.iter().map(|(name, kind)| Column::new(name, kind, Vec::new()));
        let layout = Layout::new(columns.collect::<Result<_>>()?)?;
        let encoder = Encoder::new(layout, Options::default().parquet()?)?;
        let dictionaries = |rows: i64| {
            let arrays: [ArrayRef; 3] = [
                Arc::new(Int64Array::from_iter_values(0..rows)),
                Arc::new(Int64Array::from_iter_values((0..rows).map(|own| own % 7))),
                Arc::new(StringArray::from_iter_values((0..rows).map(|own| own.to_string()))),
            ];
            let chunks = encoder
                .encode(&[RecordBatch::try_new(encoder.layout.arrow.clone(), arrays.into())?])?;
            let offsets = chunks.iter().map(|own| own.close().metadata.dictionary_page_offset());
            Ok::<Vec<_>, Error>(offsets.map(|own| own.is_some()).collect())
        };
        assert_eq!(dictionaries(50_000)?, [true; 3]);
        for _ in 0..PLAIN_GROUPS {
            assert_eq!(dictionaries(10)?, [false, true, false]);
        }
        assert_eq!([dictionaries(10)?, dictionaries(10)?], [[true; 3]; 2]);
        Ok(())
    }
}
