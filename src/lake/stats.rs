//! A column's per-file statistics, decoded to its own type.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use crate::catalog::{CatalogState, Row};
use crate::error::Result;
use crate::format::tables::{FILE_COLUMN_STATS, TABLE_COLUMN_STATS};
use crate::types::Column;
use crate::types::literal::parse_scalar;

/// Only `Value` may prune a file.
#[derive(Clone, Debug, PartialEq)]
pub enum Statistic {
    /// Bounds, of which one may be NULL. They can be wider than the values.
    Value {
        min: ScalarValue,
        max: ScalarValue,
        null_count: Option<i64>,
        contains_nan: Option<bool>,
    },
    /// A row with no bounds.
    Null { null_count: Option<i64> },
    /// No row for the file.
    Missing,
    /// Stored texts, of which some are not of the column's type.
    TypeError(Vec<String>),
    /// The stored texts of duplicate rows that disagree.
    Conflict(Vec<String>),
}

impl Statistic {
    pub fn state(&self) -> &'static str {
        match self {
            Self::Value { .. } => "value",
            Self::Null { .. } => "null",
            Self::Missing => "missing",
            Self::TypeError(_) => "type_error",
            Self::Conflict(_) => "conflict",
        }
    }
}

/// One statistic for each of `file_ids`.
pub async fn column_statistics(
    state: &CatalogState,
    table_id: i64,
    column: &Column,
    file_ids: impl Iterator<Item = i64>,
) -> Result<Vec<Statistic>> {
    if !state.head().capabilities().trusted_statistics {
        return Ok(file_ids.map(|_| Statistic::Missing).collect());
    }
    let rows = state.read(&FILE_COLUMN_STATS, &[table_id, column.id]).await?;
    let mut by_file: HashMap<Option<i64>, Vec<Stored>> = HashMap::new();
    for row in rows.iter() {
        by_file.entry(row.int("data_file_id")).or_default().push(Stored::from(row));
    }
    let null = ScalarValue::try_from(&column.data_type)?;
    let stored = |id| by_file.get(&Some(id)).map_or(&[][..], Vec::as_slice);
    Ok(file_ids.map(|id| decode(column, &null, stored(id))).collect())
}

/// How many integers lie within each column's bounds, by column id. These bounds can be too
/// narrow, so this is for guessing the size of joins only.
pub async fn integer_spans(state: &CatalogState, table_id: i64) -> HashMap<i64, usize> {
    let Ok(rows) = state.read(&TABLE_COLUMN_STATS, &[table_id]).await else {
        return HashMap::new();
    };
    let span = |row: Row| {
        let [min, max] = ["min_value", "max_value"].map(|name| row.text(name)?.parse::<i64>().ok());
        Some((row.int("column_id")?, usize::try_from(max?.checked_sub(min?)?).ok()? + 1))
    };
    rows.iter()
        .filter(|_| state.head().capabilities().trusted_statistics)
        .filter_map(span)
        .collect()
}

#[derive(PartialEq)]
struct Stored<'a> {
    bounds: [Option<&'a str>; 2],
    null_count: Option<i64>,
    contains_nan: Option<bool>,
}

impl<'a> From<Row<'a>> for Stored<'a> {
    fn from(row: Row<'a>) -> Self {
        Self {
            bounds: [row.text("min_value"), row.text("max_value")],
            null_count: row.int("null_count"),
            contains_nan: row.flag("contains_nan"),
        }
    }
}

fn decode(column: &Column, null: &ScalarValue, rows: &[Stored]) -> Statistic {
    let Some(first @ &Stored { bounds, null_count, contains_nan }) = rows.first() else {
        return Statistic::Missing;
    };
    let texts = |rows: &[Stored]| {
        rows.iter().flat_map(|row| row.bounds).flatten().map(str::to_owned).collect()
    };
    if rows.iter().any(|row| row != first) {
        return Statistic::Conflict(texts(rows));
    }
    if bounds == [None, None] {
        return Statistic::Null { null_count };
    }
    let parse = |text: &str| match column.data_type {
        _ if column.unreadable.is_some() => None,
        DataType::Binary => hex::decode(text).ok().map(|bytes| ScalarValue::Binary(Some(bytes))),
        _ => parse_scalar(&column.data_type, text),
    };
    match bounds.map(|bound| bound.map_or_else(|| Some(null.clone()), parse)) {
        [Some(min), Some(max)] => Statistic::Value { min, max, null_count, contains_nan },
        _ => Statistic::TypeError(texts(&rows[..1])),
    }
}
