//! Values that DuckLake keeps as DuckDB's text: inlined rows, defaults, bounds, partition values.

mod nested;
mod scalar;
mod temporal;
#[cfg(test)]
mod tests;

pub use nested::Style;
pub use scalar::parse_scalar;
pub use temporal::units_per_second;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::column::Column;
use crate::error::{Error, Result, error};

/// A value taken apart as far as its leaves.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    /// A blob, or a string's UTF-8.
    Bytes(&'a [u8]),
    /// A list's elements, a struct's fields in order, or a map's keys and values in turn.
    Parts(Vec<Value<'a>>),
}

impl<'a> Value<'a> {
    pub fn parse(column: &Column, text: &'a str, style: Style) -> Result<Self> {
        if column.children.is_empty() {
            return Ok(Self::Text(text.into()));
        }
        nested::parse(column, text, style).ok_or_else(|| not_of_type(column, text))
    }

    fn parts(&self) -> &[Self] {
        match self {
            Self::Parts(parts) => parts,
            _ => &[],
        }
    }
}

/// Builds an array of `column`'s type.
pub fn to_array(column: &Column, values: &[&Value]) -> Result<ArrayRef> {
    let nulls = || Some(values.iter().map(|value| **value != Value::Null).collect::<NullBuffer>());
    let offsets =
        |step| OffsetBuffer::from_lengths(values.iter().map(|value| value.parts().len() / step));
    let flattened = |child: usize, step: usize| {
        let parts = values.iter().flat_map(|value| value.parts().iter().skip(child).step_by(step));
        to_array(&column.children[child], &parts.collect::<Vec<_>>())
    };
    Ok(match &column.data_type {
        data_type if values.is_empty() => new_empty_array(data_type),
        DataType::List(element) => {
            Arc::new(ListArray::try_new(element.clone(), offsets(1), flattened(0, 1)?, nulls())?)
        }
        DataType::Map(entries, _) => {
            let DataType::Struct(fields) = entries.data_type() else {
                return Err(error!(Internal, "a map's entries are no struct"));
            };
            let pairs = vec![flattened(0, 2)?, flattened(1, 2)?];
            let pairs = StructArray::try_new(fields.clone(), pairs, None)?;
            Arc::new(MapArray::try_new(entries.clone(), offsets(2), pairs, nulls(), false)?)
        }
        DataType::Struct(fields) => {
            let children = column.children.iter().enumerate().map(|(index, child)| {
                let parts = values.iter().map(|v| v.parts().get(index).unwrap_or(&Value::Null));
                to_array(child, &parts.collect::<Vec<_>>())
            });
            Arc::new(StructArray::try_new(
                fields.clone(),
                children.collect::<Result<_>>()?,
                nulls(),
            )?)
        }
        _ => {
            let scalars = values.iter().map(|value| leaf(column, value));
            ScalarValue::iter_to_array(scalars.collect::<Result<Vec<_>>>()?)?
        }
    })
}

fn leaf(column: &Column, value: &Value) -> Result<ScalarValue> {
    let parse =
        |text| parse_scalar(&column.data_type, text).ok_or_else(|| not_of_type(column, text));
    match value {
        Value::Text(text) => parse(text),
        Value::Bytes(bytes) if column.data_type == DataType::Binary => {
            Ok(ScalarValue::Binary(Some(bytes.to_vec())))
        }
        Value::Bytes(bytes) => {
            parse(str::from_utf8(bytes).map_err(|_| not_of_type(column, "bytes"))?)
        }
        Value::Null | Value::Parts(_) => Ok(ScalarValue::try_from(&column.data_type)?),
    }
}

fn not_of_type(column: &Column, text: &str) -> Error {
    let shown: String = text.chars().take(80).collect();
    error!(Corrupt, "{shown:?} in column {} cannot be read as {}", column.name, column.type_name)
}
