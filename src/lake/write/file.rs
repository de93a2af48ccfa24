//! One Parquet file, put together from row groups that were encoded apart.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;

use super::layout::{Layout, stored};
use crate::error::{Result, error};
use crate::lake::storage::Upload;
use crate::txn::NewFile;
use crate::types::value::Value;

/// Makes row groups, on any thread, for any file of one layout.
pub struct Encoder {
    pub layout: Layout,
    properties: Arc<WriterProperties>,
    factory: ArrowRowGroupWriterFactory,
}

pub struct FileWriter {
    /// From the table's directory.
    path: String,
    writer: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
    pub rows: i64,
}

impl Encoder {
    pub fn new(layout: Layout, properties: WriterProperties) -> Result<Self> {
        let properties = Arc::new(properties);
        let any =
            SerializedFileWriter::new(Vec::new(), layout.parquet.clone(), properties.clone())?;
        Ok(Self {
            factory: ArrowRowGroupWriterFactory::try_new(&any, layout.arrow.clone())?,
            layout,
            properties,
        })
    }

    /// A chunk for each leaf. The batches begin with the layout's columns.
    pub fn encode(&self, batches: &[RecordBatch]) -> Result<Vec<ArrowColumnChunk>> {
        let (mut writers, mut chunks) =
            (self.factory.create_column_writers(0)?.into_iter(), Vec::new());
        for (at, (column, field)) in
            self.layout.columns.iter().zip(self.layout.arrow.fields()).enumerate()
        {
            let mut own: Vec<_> = writers.by_ref().take(column.leaves().len()).collect();
            for rows in batches {
                let array = stored(rows.column(at), column, field)
                    .map_err(|error| error.context(format_args!("column {}", column.name)))?;
                own.iter_mut()
                    .zip(compute_leaves(field, &array)?)
                    .try_for_each(|(writer, leaf)| writer.write(&leaf))?;
            }
            chunks.extend(
                own.into_iter().map(|writer| writer.close()).collect::<Result<Vec<_>, _>>()?,
            );
        }
        Ok(chunks)
    }

    pub fn start_file(&self, path: String, upload: Upload) -> Result<FileWriter> {
        let writer = SerializedFileWriter::new(
            Vec::new(),
            self.layout.parquet.clone(),
            self.properties.clone(),
        )?;
        Ok(FileWriter { path, writer, upload, rows: 0 })
    }
}

impl FileWriter {
    pub async fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
        self.rows += {
            let mut group = self.writer.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?.num_rows()
        };
        self.upload.write(std::mem::take(self.writer.inner_mut())).await
    }

    pub fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub async fn finish(mut self) -> Result<NewFile> {
        self.writer.finish()?;
        self.writer.flush().map_err(|e| error!(Internal, "{e}"))?;
        let (size, end) = (self.size().cast_signed(), std::mem::take(self.writer.inner_mut()));
        let footer_size = end
            .last_chunk::<8>()
            .and_then(|own| own.first_chunk())
            .map(|own| u32::from_le_bytes(*own).into());
        self.upload.write(end).await?;
        self.upload.finish().await?;
        Ok(NewFile { path: self.path, is_relative: true, size, footer_size, rows: self.rows })
    }
}

/// Those that the writer has found for a column of text, unless it has cut them short.
pub fn text_bounds(chunk: &ArrowColumnChunk) -> Option<(Value, Value)> {
    let found = chunk
        .close()
        .metadata
        .statistics()
        .filter(|own| own.min_is_exact() && own.max_is_exact())?;
    let [min, max] = [found.min_bytes_opt()?, found.max_bytes_opt()?]
        .map(|own| str::from_utf8(own).ok().map(Value::from));
    min.zip(max)
}

/// DuckDB skips a row group by its bounds, and would miss the NaN that they leave out.
pub fn clear_bounds(chunk: &mut ArrowColumnChunk) -> Result<()> {
    let closed = chunk.close_mut();
    closed.metadata = closed.metadata.clone().into_builder().clear_statistics().build()?;
    Ok(())
}
