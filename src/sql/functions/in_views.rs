//! The functions that a translated view calls, so that it gives DuckDB's value or none.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use super::scalar::function;
use crate::error::{Result, bail};
use crate::metering::Lazy;
use crate::sql::parse::duckdb_view::has_offset;
use crate::types::checked_cast;

pub fn view_function(name: &str) -> Option<Arc<ScalarUDF>> {
    static ALL: Lazy<HashMap<&str, Arc<ScalarUDF>>> = Lazy::new(view_functions);
    ALL.get(name).cloned()
}

fn view_functions() -> HashMap<&'static str, Arc<ScalarUDF>> {
    HashMap::from([
        only("duckdb_text", "as text", |t| {
            let is_simple = matches!(t, DataType::Boolean | DataType::Date32 | DataType::Null);
            is_simple || t.is_string() || t.is_integer() || t.is_decimal()
        }),
        only("duckdb_string", "in length()", |t| t.is_string() || t.is_null()),
        only("duckdb_parts", "in a date part", |t| !matches!(t, DataType::Duration(_))),
        ("duckdb_local", function("duckdb_local", 1, |types| Ok(types[0].clone()), without_offset)),
        by_letter("duckdb_lower", |letter| letter.to_lowercase().next().unwrap_or(letter)),
        by_letter("duckdb_upper", |letter| match letter.to_uppercase() {
            _ if letter == 'ß' => 'ẞ',
            mut one if one.len() == 1 => one.next().unwrap_or(letter),
            _ => letter,
        }),
    ])
}

type Named = (&'static str, Arc<ScalarUDF>);

/// Passes its argument on, if the two engines treat its type alike.
fn only(name: &'static str, role: &'static str, is_alike: fn(&DataType) -> bool) -> Named {
    let checked = move |types: &[DataType]| match &types[0] {
        alike if is_alike(alike) => Ok(alike.clone()),
        other => bail!(Unsupported, "a {other} {role} is not the same here as in DuckDB"),
    };
    (name, function(name, 1, checked, |values| Ok(values[0].clone())))
}

/// DuckDB changes case one letter at a time.
fn by_letter(name: &'static str, change: fn(char) -> char) -> Named {
    let body = move |values: &[ColumnarValue]| {
        let texts = texts(values)?;
        let changed = texts.iter().map(|text| Some(text?.chars().map(change).collect::<String>()));
        Ok(ColumnarValue::Array(Arc::new(changed.collect::<StringArray>())))
    };
    (name, function(name, 1, |_| Ok(DataType::Utf8), body))
}

/// DuckDB drops an offset in text that is cast to TIMESTAMP, and DataFusion applies it.
fn without_offset(values: &[ColumnarValue]) -> Result<ColumnarValue> {
    if values[0].data_type().is_string() && texts(values)?.iter().flatten().any(has_offset) {
        bail!(
            Unsupported,
            "a view casts a time with an offset to TIMESTAMP, which differs from DuckDB here"
        );
    }
    Ok(values[0].clone())
}

fn texts(values: &[ColumnarValue]) -> Result<StringArray> {
    Ok(checked_cast(&ColumnarValue::values_to_arrays(values)?[0], &DataType::Utf8)?
        .as_string()
        .clone())
}
