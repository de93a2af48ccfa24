//! Conversions between Arrow types that never lose a value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use crate::error::Result;

/// Casts that fail rather than give NULL.
pub fn checked_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// Arrow sorts a NaN with its sign bit set below every number; DuckDB has one NaN, on top.
pub fn with_one_nan(array: ArrayRef) -> ArrayRef {
    macro_rules! replace {
        ($arrow:ty, $float:ty) => {
            if let Some(floats) = array.as_primitive_opt::<$arrow>()
                && floats.values().iter().fold(false, |found, float| found | float.is_nan())
            {
                let one = |float: $float| if float.is_nan() { <$float>::NAN } else { float };
                return Arc::new(floats.unary::<_, $arrow>(one));
            }
        };
    }
    replace!(Float32Type, f32);
    replace!(Float64Type, f64);
    array
}

/// From its 16 bytes.
pub fn uuid_text(bytes: &[u8]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}

/// In lower case, with dashes. DuckDB takes either case, dashes anywhere or nowhere, and braces.
pub fn parse_uuid(text: &str) -> Option<String> {
    let inner = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    hex::decode(inner.replace('-', ""))
        .ok()
        .filter(|bytes| bytes.len() == 16)
        .map(|bytes| uuid_text(&bytes))
}
