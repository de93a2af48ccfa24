//! A `levenshtein` that can be stopped. DataFusion's neither yields nor allocates while it fills its
//! table, which for two texts of 200,000 letters takes minutes.

use std::sync::Arc;

use arrow::array::{AsArray, Int32Array};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use crate::error::error;
use crate::metering;
use crate::sql::functions::function;
use crate::types::checked_cast;

pub fn levenshtein() -> Arc<ScalarUDF> {
    let return_type = |types: &[DataType]| match types.iter().all(|t| t.is_string() || t.is_null())
    {
        true => Ok(DataType::Int32),
        false => Err(error!(Invalid, "levenshtein takes two texts")),
    };
    let body = |texts: &[ColumnarValue]| {
        let texts = ColumnarValue::values_to_arrays(texts)?;
        let from = checked_cast(&texts[0], &DataType::Utf8View)?;
        let to = checked_cast(&texts[1], &DataType::Utf8View)?;
        let (mut row, pairs) = (Vec::new(), from.as_string_view().iter().zip(to.as_string_view()));
        let distances = pairs.map(|(from, to)| Some(distance(from?, to?, &mut row)));
        Ok(ColumnarValue::Array(Arc::new(distances.collect::<Int32Array>())))
    };
    function("levenshtein", 2, return_type, body)
}

/// `row` is scratch: each letter of `to`, with the distance of the text up to it.
fn distance(from: &str, to: &str, row: &mut Vec<(char, i32)>) -> i32 {
    row.clear();
    row.extend(to.chars().zip(1..));
    let mut left = row.last().map_or(0, |last| last.1);
    for (letter, before) in from.chars().zip(0..) {
        metering::checkpoint();
        let mut diagonal = before;
        left = before + 1;
        for (other, above) in row.iter_mut() {
            left = (diagonal + i32::from(letter != *other)).min(left.min(*above) + 1);
            diagonal = std::mem::replace(above, left);
        }
    }
    left
}
