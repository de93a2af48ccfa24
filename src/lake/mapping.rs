//! Which of a table's columns each field of a file holds.

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use percent_encoding::percent_decode_str;

use super::columns::Column;
use crate::catalog::View;
use crate::error::{Result, bail};
use crate::format::tables::NAME_MAPPING;

/// A field's column id, and those of the fields inside it.
#[derive(Clone, Debug, Default)]
pub struct FieldIds {
    pub id: Option<i64>,
    pub children: Vec<FieldIds>,
}

impl FieldIds {
    /// By the ids that the file carries.
    pub fn embedded(field: &Field) -> Self {
        Self {
            id: field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok()),
            children: child_fields(field).iter().map(|child| Self::embedded(child)).collect(),
        }
    }

    /// For data laid out just as `column` is.
    pub fn positional(column: &Column) -> Self {
        Self {
            id: Some(column.id),
            children: column.children.iter().map(Self::positional).collect(),
        }
    }
}

/// How the names in a registered file map to column ids.
#[derive(Debug)]
pub struct NameMapping(Vec<Entry>);

#[derive(Debug)]
struct Entry {
    /// `id` and `parent` are local to the mapping.
    id: i64,
    parent: Option<i64>,
    name: String,
    target: i64,
    is_partition: bool,
}

impl NameMapping {
    pub async fn read(view: &View, mapping_id: i64) -> Result<Self> {
        let mut entries = Vec::new();
        for row in view.read(&NAME_MAPPING, &[mapping_id]).await?.iter() {
            entries.push(Entry {
                id: row.id("column_id")?,
                parent: row.int("parent_column"),
                name: row.string("source_name").unwrap_or_default(),
                target: row.id("target_field_id")?,
                is_partition: row.flag("is_partition") == Some(true),
            });
        }
        if entries.is_empty() {
            bail!(Corrupt, "a file needs column mapping {mapping_id}, which the catalog lacks");
        }
        Ok(Self(entries))
    }

    pub fn ids(&self, field: &Field) -> FieldIds {
        self.ids_of(field, self.below(None).find(|entry| entry.names(field)))
    }

    /// For a column that the file's path holds as `key=value`: its text, or `None` for NULL.
    pub fn partition_value(&self, column_id: i64, path: &str) -> Result<Option<Option<String>>> {
        let Some(entry) = self.0.iter().find(|e| e.is_partition && e.target == column_id) else {
            return Ok(None);
        };
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let mut segments = path.rsplit(['/', '\\']).skip(1).filter_map(|s| s.split_once('='));
        let Some((_, value)) =
            segments.find(|(key, _)| decoded(key).eq_ignore_ascii_case(&entry.name))
        else {
            bail!(Corrupt, "its path has no {}= segment, which its mapping needs", entry.name);
        };
        let is_null = value.eq_ignore_ascii_case("NULL") || value == "__HIVE_DEFAULT_PARTITION__";
        Ok(Some((!is_null).then(|| decoded(value).into_owned())))
    }

    fn ids_of(&self, field: &Field, entry: Option<&Entry>) -> FieldIds {
        let Some(entry) = entry else { return FieldIds::default() };
        let child = |(position, child): (usize, &Field)| {
            let mut candidates = self.below(Some(entry.id));
            // Writers differ in what they call a list's element and a map's key and value.
            let found = match field.data_type() {
                DataType::Struct(_) => candidates.find(|candidate| candidate.names(child)),
                _ => candidates.nth(position),
            };
            self.ids_of(child, found)
        };
        let children = child_fields(field);
        let children = children.iter().map(AsRef::as_ref).enumerate().map(child).collect();
        FieldIds { id: Some(entry.target), children }
    }

    fn below(&self, parent: Option<i64>) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(move |entry| entry.parent == parent && !entry.is_partition)
    }
}

impl Entry {
    fn names(&self, field: &Field) -> bool {
        self.name.eq_ignore_ascii_case(field.name())
    }
}

/// A struct's fields, a list's element, or a map's key and value.
fn child_fields(field: &Field) -> Fields {
    match field.data_type() {
        DataType::Struct(fields) => fields.clone(),
        DataType::List(element) => Fields::from([element.clone()]),
        DataType::Map(entries, _) => child_fields(entries),
        _ => Fields::empty(),
    }
}
