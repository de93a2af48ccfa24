//! Puts a UUID's text in the one form that the lake's columns have.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use super::scalar::function;
use crate::sql::resolve::CANONICAL_UUID;
use crate::types::{checked_cast, parse_uuid};

pub fn canonical_uuid() -> Arc<ScalarUDF> {
    let body = |values: &[ColumnarValue]| {
        let texts = checked_cast(&ColumnarValue::values_to_arrays(values)?[0], &DataType::Utf8)?;
        let changed = texts.as_string::<i32>().iter().map(|text| text.map(canonical));
        Ok(ColumnarValue::Array(Arc::new(changed.collect::<StringArray>())))
    };
    function(CANONICAL_UUID, 1, |_| Ok(DataType::Utf8), body)
}

/// Text that is no UUID equals none.
fn canonical(text: &str) -> String {
    parse_uuid(text).unwrap_or_else(|| text.to_lowercase())
}
