//! Which partition each row belongs to, and the directory that DuckDB has for it.

use std::collections::HashMap;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::DataType;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::{Result, bail, error};
use crate::txn::PartitionKey;
use crate::types::calendar::{DAY, Date, HOUR, INFINITE_DATE, is_infinite};
use crate::types::value::{Conversion, Value, canonical, print, read};
use crate::types::{Column, TIMESTAMP, Zone};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Of one directory on a disk.
const MAX_NAME_BYTES: usize = 255;
/// Of S3's 1,024 for a key, this leaves room for the table's path and the file's name.
const MAX_DIRECTORY_BYTES: usize = 700;

/// A text for each key, as the catalog has it.
pub type PartitionValues = Vec<Option<String>>;

#[derive(Clone, Default)]
pub struct Partitioning(Vec<Key>);

#[derive(Clone)]
struct Key {
    /// Among the table's columns.
    position: usize,
    column: Column,
    transform: Transform,
    /// In a directory's name.
    label: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
}

impl Partitioning {
    /// Fails if a key does not fit its column.
    pub fn new(keys: &[PartitionKey], columns: &[Column]) -> Result<Self> {
        let mut all: Vec<Key> = Vec::new();
        for PartitionKey { column_id, transform: name } in keys {
            let position = columns.iter().position(|own| own.id == *column_id);
            let position = position
                .ok_or_else(|| error!(Unsupported, "a partition key is no top-level column"))?;
            let column = columns[position].clone();
            let is_time = matches!(column.data_type, DataType::Date32 | DataType::Timestamp(..));
            let buckets =
                name.strip_prefix("bucket(").and_then(|own| own.strip_suffix(')')?.parse().ok());
            let transform = match (name.as_str(), buckets) {
                _ if !column.children.is_empty() => {
                    bail!(Unsupported, "{} is nested, so it cannot be a partition key", column.name)
                }
                ("identity", _) => Transform::Identity,
                ("year", _) if is_time => Transform::Year,
                ("month", _) if is_time => Transform::Month,
                ("day", _) if is_time => Transform::Day,
                ("hour", _) if is_time => Transform::Hour,
                (_, Some(count @ 1..)) => Transform::Bucket(count),
                _ => bail!(Unsupported, "{} cannot be partitioned by {name}", column.name),
            };
            let word = name.split('(').next().unwrap_or_default();
            let label = match transform {
                Transform::Identity => column.name.clone(),
                _ if all.iter().any(|own| own.label == word) => format!("{word}_{}", column.name),
                _ => word.to_owned(),
            };
            all.push(Key { position, column, transform, label });
        }
        Ok(Self(all))
    }

    /// Each part keeps the order of its rows.
    pub fn split(&self, rows: RecordBatch) -> Result<Vec<(PartitionValues, RecordBatch)>> {
        if self.0.is_empty() {
            return Ok(vec![(Vec::new(), rows)]);
        }
        let keys = self.0.iter().map(|key| key.values(&rows)).collect::<Result<Vec<_>>>()?;
        let (mut parts, mut by_key) = (Vec::<Vec<u32>>::new(), HashMap::new());
        for row in 0..rows.num_rows() {
            let at = *by_key
                .entry(keys.iter().map(|own| &own[row]).collect::<Vec<_>>())
                .or_insert(parts.len());
            parts.resize_with(parts.len().max(at + 1), Vec::new);
            parts[at].push(row as u32);
        }
        let part = |indices: Vec<u32>| {
            let texts = self
                .0
                .iter()
                .zip(&keys)
                .map(|(key, values)| key.text(&values[indices[0] as usize]));
            Ok((
                texts.collect::<Result<_>>()?,
                take_record_batch(&rows, &UInt32Array::from(indices))?,
            ))
        };
        parts.into_iter().map(part).collect()
    }

    /// Ending in a slash. Empty with no keys, and where a disk or a bucket might refuse the name for its length.
    pub fn directory(&self, values: &[Option<String>]) -> String {
        let level = |(key, value): (&Key, &Option<String>)| {
            let value = value.as_deref().unwrap_or("__HIVE_DEFAULT_PARTITION__");
            format!(
                "{}={}/",
                utf8_percent_encode(&key.label, ESCAPED),
                utf8_percent_encode(value, ESCAPED)
            )
        };
        let path: String = self.0.iter().zip(values).map(level).collect();
        let fits = path.len() <= MAX_DIRECTORY_BYTES
            && path.split('/').all(|own| own.len() <= MAX_NAME_BYTES);
        if fits { path } else { String::new() }
    }
}

impl Key {
    fn values(&self, rows: &RecordBatch) -> Result<Vec<Value>> {
        let array = rows.column(self.position);
        let values = match (self.transform, array.data_type()) {
            (Transform::Identity, _) => return read(array),
            (Transform::Bucket(_), _) | (_, DataType::Date32) => read(array)?,
            _ => Conversion::strict(Zone::UTC).values(array, &TIMESTAMP)?,
        };
        let transformed = |value: &Value| {
            let (days, clock) = match (self.transform, array.data_type()) {
                _ if value.is_null() => return Ok(Value::Null),
                (Transform::Bucket(count), _) => {
                    return Ok(Value::Int(((self.hash(value)? & 0x7FFF_FFFF) % count).into()));
                }
                (_, DataType::Date32) if value.long().abs() != INFINITE_DATE => (value.long(), 0),
                (_, DataType::Timestamp(..)) if !is_infinite(value.long()) => {
                    (value.long().div_euclid(DAY), value.long().rem_euclid(DAY))
                }
                _ => return Ok(Value::Null),
            };
            let date = Date::of_days(days);
            Ok(Value::from(match self.transform {
                Transform::Year => date.year,
                Transform::Month => date.month,
                Transform::Day => date.day,
                _ => clock / HOUR,
            }))
        };
        values.iter().map(transformed).collect()
    }

    fn hash(&self, value: &Value) -> Result<u32> {
        let (name, data_type) = (self.column.type_name.as_str(), &self.column.data_type);
        let is_wide = name.starts_with("uint")
            || matches!(data_type, DataType::Decimal128(19.., _) | DataType::Decimal256(..));
        let bytes = match value {
            Value::Text(_) | Value::Blob(_) => value.bytes().to_vec(),
            Value::Bool(own) => i64::from(*own).to_le_bytes().into(),
            Value::Float(own) => (own + 0.0).to_le_bytes().into(),
            Value::Int(_) if !is_wide => value.long().to_le_bytes().into(),
            _ => print(value, data_type, Zone::UTC)?.into_bytes(),
        };
        murmur3::murmur3_32(&mut bytes.as_slice(), 0).map_err(|e| error!(Internal, "{e}"))
    }

    fn text(&self, value: &Value) -> Result<Option<String>> {
        let data_type = if self.transform == Transform::Identity {
            canonical(&self.column.data_type)
        } else {
            DataType::Int64
        };
        value.present().map(|own| print(own, &data_type, Zone::UTC)).transpose()
    }
}
