//! Which of a table's columns each field of a file holds.

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::hive::{HiveColumn, PathValues};
use crate::catalog::CatalogState;
use crate::error::{Result, bail};
use crate::format::tables::NAME_MAPPING;
use crate::lake::files::DataFile;
use crate::types::Column;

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
pub struct NameMapping {
    entries: Vec<Entry>,
    hive_columns: Vec<HiveColumn>,
}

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
    /// `columns` are those of the table that will be read.
    pub async fn read(
        state: &CatalogState,
        table_id: i64,
        mapping_id: i64,
        columns: &[&Column],
    ) -> Result<Self> {
        let mut entries = Vec::new();
        for row in state.read(&NAME_MAPPING, &[mapping_id]).await?.iter() {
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
        let mut hive_columns = Vec::new();
        for entry in entries.iter().filter(|entry| entry.is_partition) {
            if let Some(column) = columns.iter().find_map(|column| column.with_id(entry.target)) {
                hive_columns.push(HiveColumn::read(state, table_id, column, &entry.name).await?);
            }
        }
        Ok(Self { entries, hive_columns })
    }

    pub fn ids(&self, field: &Field) -> FieldIds {
        self.ids_of(field, self.below(None).find(|entry| entry.names(field)))
    }

    pub fn path_values(&self, data: &DataFile) -> Result<PathValues> {
        let value = |column: &HiveColumn| Ok((column.id, column.value(data.id, &data.file.path)?));
        self.hive_columns.iter().map(value).collect()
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
        self.entries.iter().filter(move |entry| entry.parent == parent)
    }
}

impl Entry {
    fn names(&self, field: &Field) -> bool {
        !self.is_partition && self.name.eq_ignore_ascii_case(field.name())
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
