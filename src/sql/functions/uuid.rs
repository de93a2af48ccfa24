//! Puts a UUID's text in the one form that the lake's columns have.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use super::scalar::function;
use crate::sql::resolve::CANONICAL_UUID;
use crate::types::{checked_cast, uuid_text};

pub fn canonical_uuid() -> Arc<ScalarUDF> {
    let body = |values: &[ColumnarValue]| {
        let texts = checked_cast(&ColumnarValue::values_to_arrays(values)?[0], &DataType::Utf8)?;
        let changed = texts.as_string::<i32>().iter().map(|text| text.map(canonical));
        Ok(ColumnarValue::Array(Arc::new(changed.collect::<StringArray>())))
    };
    function(CANONICAL_UUID, 1, |_| Ok(DataType::Utf8), body)
}

/// DuckDB takes either case, dashes anywhere or nowhere, and braces. Other text equals no UUID.
fn canonical(text: &str) -> String {
    let inner = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    match hex::decode(inner.replace('-', "")) {
        Ok(bytes) if bytes.len() == 16 => uuid_text(&bytes),
        _ => text.to_lowercase(),
    }
}
