//! A column of a segment: as it is stored, which `segments.proto` describes, and as it is cached.
//!
//! Integers stay narrow in the cache. To widen them at each read takes less time than to fetch wide ones from memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, NullBufferBuilder, StringArray,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::{cast, concat, kernels::length::length, max, min};
use arrow::datatypes::{DataType, Int64Type, TimestampMicrosecondType};

use crate::catalog::batch::nulls;
use crate::error::{Result, bail, error};
use crate::format::proto::segments::Chunk;
use crate::types::UTC;
use crate::types::kernels::vectorized;

pub enum Packed {
    Nulls,
    /// Or times.
    Ints(Ints),
    Other(ArrayRef),
}

pub struct Ints {
    base: i64,
    width: usize,
    offsets: Buffer,
    nulls: Option<NullBuffer>,
}

/// Some rows of a segment, and then some of its patch.
#[derive(Clone)]
pub struct Run {
    pub stored: Range<usize>,
    pub patched: Range<usize>,
}

/// Appends the column to `file`.
pub fn pack(array: &ArrayRef, file: &mut Vec<u8>) -> Result<Chunk> {
    let size =
        |count: usize| u32::try_from(count).map_err(|_| error!(Internal, "a segment is too large"));
    let nulls = size(array.null_count())?;
    if array.null_count() == array.len() {
        return Ok(Chunk { nulls, ..Chunk::default() });
    }
    let is_text = matches!(array.data_type(), DataType::Utf8 | DataType::Binary);
    let numbers = cast(&if is_text { length(array)? } else { array.clone() }, &DataType::Int64)?;
    let numbers = numbers.as_primitive::<Int64Type>();
    let (min, max) = (min(numbers).unwrap_or_default(), max(numbers).unwrap_or_default());
    let (width, mut plain) = (width_of(min, max), Vec::new());
    for number in numbers {
        plain.extend(&number.unwrap_or(min).wrapping_sub(min).to_le_bytes()[..width]);
    }
    if let Some(valid) = array.nulls().filter(|_| nulls > 0) {
        plain.extend(&valid.inner().sliced()[..array.len().div_ceil(8)]);
    }
    if is_text {
        cast(array, &DataType::Binary)?
            .as_binary::<i32>()
            .iter()
            .flatten()
            .for_each(|own| plain.extend(own));
    }
    let compressed = lz4_flex::block::compress(&plain);
    // A small gain is not worth the time that it takes to unpack.
    let stored = if compressed.len() < plain.len() / 4 * 3 { &compressed } else { &plain };
    file.extend(stored);
    let (bytes, unpacked_bytes) = (size(stored.len())?, size(plain.len())?);
    Ok(Chunk { bytes, unpacked_bytes, checksum: crc32c::crc32c(stored), nulls, min, max })
}

fn width_of(min: i64, max: i64) -> usize {
    match max.abs_diff(min) {
        0 => 0,
        range => (range.ilog2() as usize / 8 + 1).next_power_of_two(),
    }
}

impl Packed {
    /// From the chunk's stored bytes.
    pub fn read(chunk: &Chunk, stored: &[u8], data_type: &DataType, rows: usize) -> Result<Self> {
        if chunk.nulls as usize == rows {
            return Ok(Self::Nulls);
        } else if crc32c::crc32c(stored) != chunk.checksum {
            bail!(Corrupt, "a column fails its checksum");
        }
        let plain = Buffer::from_vec(match chunk.unpacked_bytes == chunk.bytes {
            true => stored.to_vec(),
            false => lz4_flex::block::decompress(stored, chunk.unpacked_bytes as usize)
                .map_err(|cause| error!(Corrupt, "a column cannot be unpacked: {cause}"))?,
        });
        let width = width_of(chunk.min, chunk.max);
        let text_start = rows * width + if chunk.nulls > 0 { rows.div_ceil(8) } else { 0 };
        if plain.len() < text_start {
            bail!(Corrupt, "a column is too short");
        }
        let valid = (chunk.nulls > 0)
            .then(|| BooleanBuffer::new(plain.slice(rows * width), 0, rows).into());
        let ints = Ints { base: chunk.min, width, offsets: plain.clone(), nulls: valid.clone() };
        Ok(Self::Other(match data_type {
            DataType::Boolean => {
                let flags = BooleanBuffer::collect_bool(rows, |row| ints.get(row) == Some(1));
                Arc::new(BooleanArray::new(flags, valid))
            }
            DataType::Utf8 | DataType::Binary => {
                let (offsets, bytes) = (ints.as_offsets(rows), plain.slice(text_start));
                match data_type {
                    DataType::Utf8 => Arc::new(StringArray::try_new(offsets, bytes, valid)?),
                    _ => Arc::new(BinaryArray::try_new(offsets, bytes, valid)?),
                }
            }
            _ => return Ok(Self::Ints(ints)),
        }))
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Nulls => 0,
            Self::Ints(own) => own.offsets.capacity(),
            Self::Other(own) => own.get_array_memory_size(),
        }
    }

    /// For a part of the key.
    #[inline]
    pub fn int(&self, row: usize) -> Option<i64> {
        if let Self::Ints(own) = self { own.get(row) } else { None }
    }

    /// The runs, one after the other. `patch` is the patch's column, which has the type that is wanted.
    pub fn unpack(&self, runs: &[Run], patch: &ArrayRef) -> Result<ArrayRef> {
        let rows = runs.iter().map(|own| own.stored.len() + own.patched.len()).sum();
        let stored = match self {
            Self::Ints(own) => return Ok(own.unpack(runs, patch, rows)),
            Self::Nulls if patch.null_count() == patch.len() => {
                return Ok(nulls(patch.data_type(), rows));
            }
            Self::Nulls => nulls(patch.data_type(), runs.last().map_or(0, |own| own.stored.end)),
            Self::Other(own) => own.clone(),
        };
        let parts = runs.iter().flat_map(|own| [(&stored, &own.stored), (patch, &own.patched)]);
        let parts = parts.filter(|(_, rows)| !rows.is_empty());
        let parts: Vec<_> =
            parts.map(|(array, rows)| array.slice(rows.start, rows.len())).collect();
        Ok(match parts.as_slice() {
            [] => patch.slice(0, 0),
            [only] => only.clone(),
            _ => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        })
    }
}

impl Ints {
    #[inline]
    fn get(&self, row: usize) -> Option<i64> {
        let mut bytes = [0; 8];
        bytes[..self.width].copy_from_slice(&self.offsets[row * self.width..][..self.width]);
        let is_valid = self.nulls.as_ref().is_none_or(|own| own.is_valid(row));
        is_valid.then(|| self.base.wrapping_add(i64::from_le_bytes(bytes)))
    }

    /// Appends the rows' numbers. That of a NULL is the base.
    fn widen(&self, rows: Range<usize>, wide: &mut Vec<i64>) {
        let (bytes, base) =
            (&self.offsets[rows.start * self.width..rows.end * self.width], self.base);
        macro_rules! extend {
            ($narrow:ty) => {
                vectorized(
                    #[inline(always)]
                    || {
                        let widen =
                            |own: &_| base.wrapping_add(<$narrow>::from_le_bytes(*own).into());
                        wide.extend(bytes.as_chunks().0.iter().map(widen))
                    },
                )
            };
        }
        match self.width {
            0 => wide.resize(wide.len() + rows.len(), base),
            1 => extend!(u8),
            2 => extend!(u16),
            4 => extend!(u32),
            _ => extend!(i64),
        }
    }

    /// For the lengths of texts.
    fn as_offsets(&self, rows: usize) -> OffsetBuffer<i32> {
        let mut lengths = Vec::with_capacity(rows);
        self.widen(0..rows, &mut lengths);
        if let Some(valid) = &self.nulls {
            (!valid.inner()).set_indices().for_each(|row| lengths[row] = 0);
        }
        OffsetBuffer::from_lengths(lengths.into_iter().map(|own| own as usize))
    }

    fn unpack(&self, runs: &[Run], patch: &ArrayRef, rows: usize) -> ArrayRef {
        let times = patch.as_primitive_opt::<TimestampMicrosecondType>();
        let patched =
            times.map_or_else(|| patch.as_primitive::<Int64Type>().values(), |own| own.values());
        let (mut wide, mut valid) = (Vec::with_capacity(rows), NullBufferBuilder::new(rows));
        for run in runs {
            self.widen(run.stored.clone(), &mut wide);
            wide.extend(&patched[run.patched.clone()]);
            for (nulls, rows) in [(self.nulls.as_ref(), &run.stored), (patch.nulls(), &run.patched)]
            {
                match nulls {
                    Some(own) => valid.append_buffer(&own.slice(rows.start, rows.len())),
                    None => valid.append_n_non_nulls(rows.len()),
                }
            }
        }
        let ints = Int64Array::new(wide.into(), valid.finish());
        match times {
            Some(_) => {
                Arc::new(ints.reinterpret_cast::<TimestampMicrosecondType>().with_timezone(UTC))
            }
            None => Arc::new(ints),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn number() -> impl Strategy<Value = Option<i64>> {
        let edges =
            prop::sample::select(&[i64::MIN, -1, 0, 255, 256, 65_536, 1 << 32, i64::MAX][..]);
        prop::option::of(prop_oneof![9 => 0..3_i64, 1 => edges])
    }

    proptest! {
        #![proptest_config(crate::format::tests::seeded(256))]

        #[test]
        fn a_column_of_any_type_comes_back_as_it_was(numbers in prop::collection::vec(number(), 1..40), skipped in 0..9_usize) {
            let ints: ArrayRef = Arc::new(Int64Array::from(numbers));
            let ints = ints.slice(skipped % ints.len(), ints.len() - skipped % ints.len());
            let texts = cast(&ints, &DataType::Utf8).unwrap();
            let time = DataType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, Some(UTC.into()));
            for (from, to) in [(&ints, DataType::Int64), (&ints, DataType::Boolean), (&ints, time), (&texts, DataType::Utf8), (&texts, DataType::Binary)] {
                let (array, mut file) = (cast(from, &to).unwrap(), Vec::new());
                let (chunk, rows) = (pack(&array, &mut file).unwrap(), array.len());
                // The array is its own patch, and gives every other third.
                let runs = [Run { stored: 0..rows / 3, patched: rows / 3..rows / 2 }, Run { stored: rows / 2..rows, patched: 0..0 }];
                prop_assert_eq!(&Packed::read(&chunk, &file, &to, rows).unwrap().unpack(&runs, &array).unwrap(), &array);
                if let Some(byte) = file.last_mut() {
                    *byte ^= 1;
                    prop_assert!(Packed::read(&chunk, &file, &to, rows).is_err());
                }
            }
        }
    }
}
