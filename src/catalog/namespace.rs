//! The schemas, tables and views that exist at one snapshot, by name.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use arrow::array::Int64Array;

use super::paths::{self, TablePath};
use super::rows::{Row, Rows};
use super::state::CatalogState;
use crate::error::Result;
use crate::format::tables::{METADATA, SCHEMA, TABLE, VIEW};
use crate::metering::unmetered;

const RECENT_NAMESPACES: usize = 8;

#[derive(Debug)]
pub struct Namespace {
    pub snapshot: i64,
    /// Absent from RockLake's catalogs unless the user gives it.
    pub data_path: Option<String>,
    pub is_encrypted: bool,
    /// Ascending by id, as are `relations`.
    pub schemas: Vec<SchemaEntry>,
    pub relations: Vec<Relation>,
    /// The ids of the schemas, of the tables and of the views, ascending.
    pub schema_ids: Int64Array,
    pub table_ids: Int64Array,
    pub view_ids: Int64Array,
    /// By schema position and name in lower case.
    by_name: HashMap<(usize, String), usize>,
}

#[derive(Debug)]
pub struct SchemaEntry {
    pub id: i64,
    pub name: String,
    pub path: String,
}

/// A table or a view.
#[derive(Debug)]
pub struct Relation {
    pub id: i64,
    /// A position in [`Namespace::schemas`].
    pub schema: usize,
    pub name: String,
    pub begin_snapshot: i64,
    pub kind: RelationKind,
}

#[derive(Debug)]
pub enum RelationKind {
    Table(TablePath),
    View(ViewText),
}

#[derive(Debug)]
pub struct ViewText {
    pub dialect: Option<String>,
    pub sql: String,
    pub column_aliases: Option<String>,
}

/// The namespaces built last, each with the serial of its state.
#[derive(Default)]
pub(super) struct Recent(VecDeque<(u64, Arc<Namespace>)>);

impl CatalogState {
    pub async fn namespace(&self, snapshot: i64) -> Result<Arc<Namespace>> {
        let is_wanted = |(serial, found): &&(u64, Arc<Namespace>)| {
            *serial == self.serial && found.snapshot == snapshot
        };
        if let Some((_, found)) = self.catalog.namespaces.lock().0.iter().find(is_wanted) {
            return Ok(found.clone());
        }
        let namespace = Arc::new(unmetered(Namespace::read(self, snapshot)).await?);
        let recent = &mut self.catalog.namespaces.lock().0;
        recent.truncate(RECENT_NAMESPACES - 1);
        recent.push_front((self.serial, namespace.clone()));
        Ok(namespace)
    }

    /// Whether the user gave the data path, which is then relative to our working namespace.
    pub fn has_own_data_path(&self) -> bool {
        self.catalog.options.data_path.is_some()
    }
}

impl Namespace {
    /// Names match as in DuckDB: ASCII case is ignored.
    pub fn find_schema(&self, name: &str) -> Option<usize> {
        self.schemas.iter().position(|schema| schema.name.eq_ignore_ascii_case(name))
    }

    pub fn find(&self, schema: &str, name: &str) -> Option<&Relation> {
        let key = (self.find_schema(schema)?, name.to_ascii_lowercase());
        self.by_name.get(&key).map(|&position| &self.relations[position])
    }

    fn position_of(&self, id: i64) -> Option<usize> {
        self.relations.binary_search_by_key(&id, |relation| relation.id).ok()
    }

    pub fn with_id(&self, id: i64) -> Option<&Relation> {
        self.position_of(id).map(|position| &self.relations[position])
    }

    pub fn schema_of(&self, relation: &Relation) -> &SchemaEntry {
        &self.schemas[relation.schema]
    }

    /// `schema.name`, for messages.
    pub fn full_name(&self, relation: &Relation) -> String {
        format!("{}.{}", self.schema_of(relation).name, relation.name)
    }

    async fn read(state: &CatalogState, snapshot: i64) -> Result<Self> {
        let (options, schemas, tables, views) = futures::try_join!(
            state.read(&METADATA, &[]),
            state.read(&SCHEMA, &[]),
            state.read(&TABLE, &[]),
            state.read(&VIEW, &[]),
        )?;
        let option = |key| {
            let mut global = options.iter().filter(|row| row.text("scope").is_none());
            global.find(|row| row.text("key") == Some(key))?.text("value")
        };
        let data_path = state.catalog.options.data_path.as_deref().or(option("data_path"));
        let mut namespace = Self {
            snapshot,
            data_path: data_path.map(paths::as_directory),
            is_encrypted: option("encrypted") == Some("true"),
            schemas: Vec::new(),
            relations: Vec::new(),
            schema_ids: Int64Array::new_null(0),
            table_ids: Int64Array::new_null(0),
            view_ids: Int64Array::new_null(0),
            by_name: HashMap::new(),
        };
        let root = namespace.data_path.clone().unwrap_or_default();
        for (id, row) in newest(&schemas, "schema_id", snapshot)? {
            namespace.schemas.push(SchemaEntry {
                id,
                name: row.string("schema_name").unwrap_or_default(),
                path: paths::join(&root, row.text("path"), row.flag("path_is_relative")),
            });
        }
        let capabilities = state.head().capabilities();
        for (id, row) in newest(&tables, "table_id", snapshot)? {
            namespace.add(id, row, "table_name", |schema| {
                RelationKind::Table(TablePath::new(&schema.path, row, capabilities))
            })?;
        }
        for (id, row) in newest(&views, "view_id", snapshot)? {
            namespace.add(id, row, "view_name", |_| {
                RelationKind::View(ViewText {
                    dialect: row.string("dialect"),
                    sql: row.string("sql").unwrap_or_default(),
                    column_aliases: row.string("column_aliases"),
                })
            })?;
        }
        namespace.relations.sort_by_key(|relation| relation.id);
        for (position, relation) in namespace.relations.iter().enumerate() {
            namespace
                .by_name
                .insert((relation.schema, relation.name.to_ascii_lowercase()), position);
        }
        let ids = |is_table| {
            let relations = namespace.relations.iter();
            relations
                .filter(|own| own.table_path().is_some() == is_table)
                .map(|own| own.id)
                .collect()
        };
        (namespace.table_ids, namespace.view_ids) = (ids(true), ids(false));
        namespace.schema_ids = namespace.schemas.iter().map(|schema| schema.id).collect();
        Ok(namespace)
    }

    /// Leaves out orphans and RockLake's nameless placeholders.
    fn add(
        &mut self,
        id: i64,
        row: Row,
        name_column: &str,
        kind: impl FnOnce(&SchemaEntry) -> RelationKind,
    ) -> Result<()> {
        let schema = self.schemas.binary_search_by_key(&row.id("schema_id")?, |schema| schema.id);
        if let (Ok(schema), Some(name)) =
            (schema, row.string(name_column).filter(|n| !n.is_empty()))
        {
            let (begin_snapshot, kind) = (row.id("begin_snapshot")?, kind(&self.schemas[schema]));
            self.relations.push(Relation { id, schema, name, begin_snapshot, kind });
        }
        Ok(())
    }
}

impl Relation {
    pub fn table_path(&self) -> Option<&TablePath> {
        match &self.kind {
            RelationKind::Table(path) => Some(path),
            RelationKind::View(_) => None,
        }
    }
}

/// Where several versions of an id are visible, key order puts the newest last.
fn newest<'a>(rows: &'a Rows, id: &str, snapshot: i64) -> Result<BTreeMap<i64, Row<'a>>> {
    rows.visible_at(snapshot).map(|row| Ok((row.id(id)?, row))).collect()
}
