//! Apache Fluss's KV record batch, the unit of a backup. `docs/format.md` has the layout.

use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

use super::Change;

pub const HEADER_BYTES: usize = 28;
/// Room for the largest value, after a batch's worth of others.
pub const MAX_BATCH_BYTES: usize = 80 << 20;
const MAGIC: u8 = 0;
const CHECKSUMMED_FROM: usize = 9;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KvBatch {
    pub schema_id: i16,
    pub writer_id: i64,
    pub sequence: i32,
    /// An empty value cannot be told from a delete.
    pub records: Vec<Change>,
}

/// The offset counts from the start of the batch.
#[derive(Debug, PartialEq, Eq)]
pub struct BatchFault {
    pub offset: usize,
    pub reason: &'static str,
}

/// The size of the whole batch that starts with these bytes.
pub fn batch_size(length_field: [u8; 4]) -> Result<usize, BatchFault> {
    let size = usize::try_from(i32::from_le_bytes(length_field)).map(|length| length + 4);
    let size = size.ok().filter(|size| (HEADER_BYTES..=MAX_BATCH_BYTES).contains(size));
    size.ok_or(BatchFault { offset: 0, reason: "a batch has an impossible length" })
}

impl KvBatch {
    /// The records must fit [`MAX_BATCH_BYTES`].
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![0; CHECKSUMMED_FROM];
        bytes.extend(self.schema_id.to_le_bytes());
        bytes.push(0);
        bytes.extend(self.writer_id.to_le_bytes());
        bytes.extend(self.sequence.to_le_bytes());
        bytes.extend((self.records.len() as u32).to_le_bytes());
        for Change { key, value } in &self.records {
            let value = value.as_deref().unwrap_or_default();
            let length = encoded_len_varint(key.len() as u64) + key.len() + value.len();
            bytes.extend((length as u32).to_le_bytes());
            encode_varint(key.len() as u64, &mut bytes);
            bytes.extend(key);
            bytes.extend(value);
        }
        let (length, checksum) =
            (bytes.len() as u32 - 4, crc32c::crc32c(&bytes[CHECKSUMMED_FROM..]));
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        bytes[4] = MAGIC;
        bytes[5..CHECKSUMMED_FROM].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// `bytes` must be exactly one batch.
    pub fn decode(bytes: &[u8]) -> Result<Self, BatchFault> {
        let mut cursor = Cursor { rest: bytes, size: bytes.len() };
        let fault = |offset, reason| Err(BatchFault { offset, reason });
        if batch_size(cursor.take()?)? != bytes.len() {
            return fault(0, "a batch is not as long as it says");
        }
        if cursor.take()? != [MAGIC] {
            return fault(4, "a batch has an unknown magic byte");
        }
        if u32::from_le_bytes(cursor.take()?) != crc32c::crc32c(cursor.rest) {
            return fault(5, "a batch has a bad checksum");
        }
        let (schema_id, [_attributes]) = (i16::from_le_bytes(cursor.take()?), cursor.take()?);
        let (writer_id, sequence) =
            (i64::from_le_bytes(cursor.take()?), i32::from_le_bytes(cursor.take()?));
        let count = u32::from_le_bytes(cursor.take()?);
        let records = (0..count).map(|_| cursor.record()).collect::<Result<_, _>>()?;
        if !cursor.rest.is_empty() {
            return Err(cursor.fault("a batch has bytes after its last record"));
        }
        Ok(Self { schema_id, writer_id, sequence, records })
    }
}

struct Cursor<'a> {
    rest: &'a [u8],
    size: usize,
}

impl Cursor<'_> {
    fn fault(&self, reason: &'static str) -> BatchFault {
        BatchFault { offset: self.size - self.rest.len(), reason }
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], BatchFault> {
        let (taken, rest) =
            self.rest.split_first_chunk().ok_or_else(|| self.fault("a batch ends early"))?;
        self.rest = rest;
        Ok(*taken)
    }

    fn record(&mut self) -> Result<Change, BatchFault> {
        let malformed = self.fault("a record runs past its end");
        let length = u32::from_le_bytes(self.take()?) as usize;
        let record = self.rest.split_off(..length).and_then(|mut record| {
            let key_length = usize::try_from(decode_varint(&mut record).ok()?).ok()?;
            record.split_at_checked(key_length)
        });
        let (key, value) = record.ok_or(malformed)?;
        Ok(Change { key: key.to_vec(), value: (!value.is_empty()).then(|| value.to_vec()) })
    }
}
