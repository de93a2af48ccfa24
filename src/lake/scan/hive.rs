//! The values that a registered file has in its path, as in `region=eu/year=2026/part.parquet`.
//!
//! DuckDB casts such text to the column's type, and its casts take many spellings: `True`, `1.0`
//! for an integer, a time with an offset. When it registers the file, it stores the result of that
//! cast as the file's statistics, in the one spelling that it prints. So that is what we read,
//! unless the column had another type then.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use crate::catalog::CatalogState;
use crate::error::{Result, bail};
use crate::format::tables::{COLUMN, DATA_FILE, FILE_COLUMN_STATS};
use crate::types::Column;

/// By column id, at any depth: a value as DuckDB prints it, or `None` for NULL.
pub type PathValues = HashMap<i64, Option<String>>;

/// A column that the files of one mapping take from their paths.
#[derive(Debug)]
pub struct HiveColumn {
    pub id: i64,
    key: String,
    type_name: String,
    /// By file id.
    cast_values: HashMap<i64, String>,
}

impl HiveColumn {
    pub async fn read(
        state: &CatalogState,
        table_id: i64,
        column: &Column,
        key: &str,
    ) -> Result<Self> {
        let (id, key, type_name) = (column.id, key.to_owned(), column.type_name.clone());
        let mut hive = Self { id, key, type_name, cast_values: HashMap::new() };
        if !hive.is_text() && state.head().capabilities().trusted_statistics {
            for row in state.read(&FILE_COLUMN_STATS, &[table_id, id]).await?.iter() {
                let value =
                    row.string("min_value").filter(|min| row.text("max_value") == Some(min));
                hive.cast_values.extend(row.int("data_file_id").zip(value));
            }
            hive.forget_casts_to_other_types(state, table_id).await?;
        }
        Ok(hive)
    }

    /// `k=1.5` was cast to 2 for an integer, but is 1.5 once the column is a double.
    async fn forget_casts_to_other_types(
        &mut self,
        state: &CatalogState,
        table_id: i64,
    ) -> Result<()> {
        let versions = state.read(&COLUMN, &[table_id, self.id]).await?;
        for other in versions.iter().filter(|v| v.text("column_type") != Some(&self.type_name)) {
            let life = other.id("begin_snapshot")?..other.int("end_snapshot").unwrap_or(i64::MAX);
            for file in state.read(&DATA_FILE, &[table_id]).await?.iter() {
                if life.contains(&file.id("begin_snapshot")?) {
                    self.cast_values.remove(&file.id("data_file_id")?);
                }
            }
        }
        Ok(())
    }

    pub fn value(&self, file_id: i64, path: &str) -> Result<Option<String>> {
        let Some(raw) = find(path, &self.key) else {
            bail!(Corrupt, "its path has no {}= segment, which its mapping needs", self.key);
        };
        if raw.eq_ignore_ascii_case("NULL")
            || raw == "__HIVE_DEFAULT_PARTITION__"
            || (raw.is_empty() && !self.is_text())
        {
            return Ok(None);
        }
        if let Some(cast) = self.cast_values.get(&file_id) {
            return Ok(Some(cast.clone()));
        }
        // With no statistics, a spelling is taken only if it means to us what it does to DuckDB.
        let text = percent_decode_str(raw).decode_utf8_lossy();
        let clock = text.split_once(':').unwrap_or_default().1;
        let is_plain = match self.type_name.as_str() {
            "uuid" => text.split('-').map(str::len).eq([8, 4, 4, 4, 12]),
            "time" | "timestamp" => !clock.contains(['+', '-']),
            "timestamp_s" | "timestamp_ms" => !clock.contains(['+', '-', '.']),
            _ => true,
        };
        if !is_plain {
            bail!(Unsupported, "{raw:?} in its path cannot be read as {}", self.type_name);
        }
        let has_no_case = matches!(self.type_name.as_str(), "boolean" | "uuid");
        Ok(Some(if has_no_case { text.to_ascii_lowercase() } else { text.into_owned() }))
    }

    fn is_text(&self) -> bool {
        matches!(self.type_name.as_str(), "varchar" | "json")
    }
}

/// The value of the first folder of the whole path that has exactly this key.
fn find<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let (folders, _) = path.rsplit_once(['/', '\\'])?;
    folders.split(['/', '\\']).find_map(|folder| {
        let value = folder.strip_prefix(key)?.strip_prefix('=')?;
        (!value.contains(['=', '?', '\n'])).then_some(value)
    })
}
