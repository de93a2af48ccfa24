//! The steps that make, change and drop schemas, tables, views and macros.

use std::collections::BTreeMap;

use super::{Commit, Purpose, conflict};
use crate::catalog::PROVISIONAL_IDS;
use crate::error::Result;
use crate::format::row::Cell;
use crate::format::tables::{
    COLUMN, COLUMN_TAG, DATA_FILE, DELETE_FILE, FILE_COLUMN_STATS, MACRO, MACRO_IMPL,
    MACRO_PARAMETERS, METADATA, PARTITION_COLUMN, PARTITION_INFO, SCHEMA, SORT_EXPRESSION,
    SORT_INFO, TABLE, TABLE_COLUMN_STATS, TAG, Table, VIEW,
};
use crate::format::{Record, record};
use crate::txn::VIEW_READS_TAG;
use crate::txn::draft::definition::{PartitionKey, SortKey, have_same_shape};
use crate::txn::intent::{NewObject, ObjectKind, TableRef};
use crate::types::{Column, quote_name};

impl Commit<'_, '_> {
    pub(super) async fn create_schema(&mut self, name: &str, uuid: &str) -> Result<()> {
        let schemas = self.draft.live(&SCHEMA, &[]).await?;
        if schemas.iter().any(|own| name_of(own).eq_ignore_ascii_case(name)) {
            return Err(conflict(format_args!("created the schema {name}")));
        }
        let id = self.new_id();
        self.begin(record!(SCHEMA, schema_id: id, schema_uuid: uuid, schema_name: name,
            path: directory(name, uuid), path_is_relative: true));
        self.list_definition("created_schema", quote_name(name));
        Ok(())
    }

    pub(super) async fn create(
        &mut self,
        schema: i64,
        name: &str,
        uuid: &str,
        object: &NewObject,
    ) -> Result<()> {
        let is_macro = matches!(object, NewObject::Macro { .. });
        let (full_name, id) = (self.claim_name(schema, name, is_macro, None).await?, self.new_id());
        match object {
            NewObject::Table(columns) => {
                self.begin(record!(TABLE, table_id: id, table_uuid: uuid, schema_id: schema, table_name: name,
                    path: directory(name, uuid), path_is_relative: true));
                column_rows(id, None, columns).into_values().for_each(|row| self.begin(row));
                self.versioned.insert(id, true);
                self.list_definition("created_table", full_name);
            }
            NewObject::View { sql, aliases, reads } => {
                self.begin(
                    record!(VIEW, view_id: id, view_uuid: uuid, schema_id: schema, view_name: name,
                    dialect: "duckdb", sql: sql.clone(), column_aliases: aliases.clone()),
                );
                if let Some(reads) = reads.clone() {
                    self.begin(record!(TAG, object_id: id, key: VIEW_READS_TAG, value: reads));
                }
                self.list_definition("created_view", full_name);
            }
            NewObject::Macro { is_table, forms } => {
                let kind = if *is_table { "table" } else { "scalar" };
                self.begin(record!(MACRO, schema_id: schema, macro_id: id, macro_name: name));
                for (form, number) in forms.iter().zip(0_i64..) {
                    self.draft.insert(
                        record!(MACRO_IMPL, macro_id: id, impl_id: number, dialect: "duckdb",
                        sql: form.sql.clone(), type: kind),
                    );
                    for ([name, type_name, default, default_type], at) in
                        form.parameters.iter().cloned().zip(0_i64..)
                    {
                        self.draft.insert(
                            record!(MACRO_PARAMETERS, macro_id: id, impl_id: number, column_id: at,
                            parameter_name: name, parameter_type: type_name, default_value: default,
                            default_value_type: default_type),
                        );
                    }
                }
                self.list_definition(&format!("created_{kind}_macro"), &full_name);
                // Or DuckDB could drop the schema in a race, and then no longer read the lake.
                self.list(&["created_view"], full_name);
            }
        }
        Ok(())
    }

    pub(super) async fn drop_object(
        &mut self,
        kind: ObjectKind,
        id: i64,
        name: &str,
    ) -> Result<()> {
        let (row, mut listed) =
            (self.object(kind, id, Some(name)).await?, format!("dropped_{}", kind.name()));
        let mut parts = vec![&TAG];
        match kind {
            ObjectKind::Table => {
                parts.extend([
                    &COLUMN,
                    &COLUMN_TAG,
                    &PARTITION_INFO,
                    &SORT_INFO,
                    &DATA_FILE,
                    &DELETE_FILE,
                ]);
            }
            ObjectKind::Schema => {
                for members in [&TABLE, &VIEW, &MACRO] {
                    if self
                        .draft
                        .live(members, &[])
                        .await?
                        .iter()
                        .any(|own| own.int("schema_id") == Some(id))
                    {
                        return Err(conflict(format_args!(
                            "created something in the schema {name}"
                        )));
                    }
                }
            }
            ObjectKind::Macro => {
                let form = self.draft.rows(&MACRO_IMPL, &[id]).await?.pop();
                listed = format!(
                    "dropped_{}_macro",
                    form.as_ref().and_then(|own| own.text("type")).unwrap_or("scalar")
                );
            }
            ObjectKind::View => {}
        }
        for table in parts {
            self.draft.live(table, &[id]).await?.iter().for_each(|own| self.end(own));
        }
        self.end(&row);
        self.list_definition(&listed, id);
        Ok(())
    }

    pub(super) async fn rename(
        &mut self,
        kind: ObjectKind,
        id: i64,
        from: &str,
        to: &str,
    ) -> Result<()> {
        let row = self.object(kind, id, Some(from)).await?;
        let full_name = self
            .claim_name(row.int("schema_id").unwrap_or_default(), to, false, Some(&row))
            .await?;
        self.retire(&row);
        self.begin(row.with(&format!("{}_name", kind.name()), to));
        if kind == ObjectKind::Table {
            self.versioned.insert(id, true);
        }
        self.list_definition(&format!("created_{}", kind.name()), full_name);
        Ok(())
    }

    pub(super) async fn set_columns(&mut self, table: &TableRef, columns: &[Column]) -> Result<()> {
        let (id, old) = self.table(table).await?;
        let (before, mut after) =
            (column_rows(id, None, &old.columns), column_rows(id, None, columns));
        for stored in self.draft.live(&COLUMN, &[id]).await? {
            let column_id = stored.int("column_id").unwrap_or_default();
            match after.remove(&column_id) {
                same if same.as_ref() == before.get(&column_id) => {}
                // Its row stays even if it is this commit's own, so that its id is never given again.
                None => self.end(&stored),
                Some(changed) => {
                    self.retire(&stored);
                    self.begin(changed.with("column_order", stored.int("column_order")));
                }
            }
        }
        after.into_values().for_each(|row| self.begin(row));
        // The bounds' texts are of the old type, and 0.1 as a float32 is not 0.1 as a float64.
        let leaves = columns.iter().flat_map(Column::leaves);
        let retyped = leaves.filter(|new| {
            let old = old.columns.iter().find_map(|own| own.with_id(new.id));
            old.is_some_and(|old| old.type_name != new.type_name && !new.data_type.is_integer())
        });
        for column in retyped.collect::<Vec<_>>() {
            self.draft.remove_all(&TABLE_COLUMN_STATS, [vec![id, column.id]]).await?;
            if column.data_type.is_floating() {
                for row in self.draft.rows(&FILE_COLUMN_STATS, &[id, column.id]).await? {
                    let unknown =
                        row.clone().with("min_value", Cell::Null).with("max_value", Cell::Null);
                    self.draft.replace(&row, unknown);
                }
            }
        }
        self.altered(id, Some(!have_same_shape(&old.columns, columns)));
        Ok(())
    }

    pub(super) async fn set_partitioning(
        &mut self,
        table: &TableRef,
        keys: &[PartitionKey],
    ) -> Result<()> {
        let (id, partition) = (self.table(table).await?.0, self.new_id());
        self.draft.live(&PARTITION_INFO, &[id]).await?.iter().for_each(|own| self.end(own));
        self.begin(record!(PARTITION_INFO, partition_id: partition, table_id: id));
        for (key, at) in keys.iter().zip(0_i64..) {
            self.draft.insert(record!(PARTITION_COLUMN, partition_id: partition, table_id: id,
                partition_key_index: at, column_id: key.column_id, transform: key.transform.clone()));
        }
        self.altered(id, Some(true));
        Ok(())
    }

    pub(super) async fn set_sort_order(
        &mut self,
        table: &TableRef,
        keys: &[SortKey],
    ) -> Result<()> {
        let (id, _) = self.table(table).await?;
        self.draft.live(&SORT_INFO, &[id]).await?.iter().for_each(|own| self.end(own));
        if !keys.is_empty() {
            let sort = self.new_id();
            self.begin(record!(SORT_INFO, sort_id: sort, table_id: id));
            for (key, at) in keys.iter().zip(0_i64..) {
                self.draft.insert(
                    record!(SORT_EXPRESSION, sort_id: sort, table_id: id, sort_key_index: at,
                    expression: key.expression.clone(), dialect: "duckdb",
                    sort_direction: if key.is_descending { "DESC" } else { "ASC" },
                    null_order: if key.has_nulls_first { "NULLS_FIRST" } else { "NULLS_LAST" }),
                );
            }
        }
        self.altered(id, None);
        Ok(())
    }

    pub(super) async fn comment(
        &mut self,
        kind: ObjectKind,
        id: i64,
        column: Option<i64>,
        text: &Option<String>,
    ) -> Result<()> {
        self.object(kind, id, None).await?;
        let (new, ids) = match column {
            Some(column) if self.draft.live(&COLUMN, &[id, column]).await?.is_empty() => {
                return Err(conflict("dropped the column"));
            }
            Some(column) => {
                (record!(COLUMN_TAG, table_id: id, column_id: column), vec![id, column])
            }
            None => (record!(TAG, object_id: id), vec![id]),
        };
        let tags = self.draft.live(new.table, &ids).await?;
        tags.iter()
            .filter(|own| own.text("key") == Some("comment"))
            .for_each(|own| self.retire(own));
        self.begin(new.with("key", "comment").with("value", text.clone()));
        self.list_definition(&format!("altered_{}", kind.name()), id);
        Ok(())
    }

    pub(super) async fn set_option(
        &mut self,
        scope: Option<(ObjectKind, i64)>,
        key: &str,
        value: &str,
    ) -> Result<()> {
        let (scope, scope_id) = scope.map(|(kind, id)| (kind.name(), self.id(id))).unzip();
        let is_it = |own: &&Record| {
            (own.text("key"), own.text("scope"), own.int("scope_id"))
                == (Some(key), scope, scope_id)
        };
        self.draft
            .rows(&METADATA, &[])
            .await?
            .iter()
            .filter(is_it)
            .for_each(|own| self.draft.remove(own));
        self.draft
            .insert(record!(METADATA, key: key, value: value, scope: scope, scope_id: scope_id));
        Ok(())
    }

    /// Inserts a version that begins with this commit.
    pub(super) fn begin(&mut self, row: Record) {
        self.draft.insert(row.with("begin_snapshot", self.new.id));
    }

    /// An attached DuckDB keeps its names and columns until the schema version changes.
    fn list_definition(&mut self, kind: &str, value: impl std::fmt::Display) {
        let is_preview = self.purpose == Purpose::Preview;
        self.new.schema_version =
            if is_preview { PROVISIONAL_IDS } else { self.head.schema_version + 1 };
        self.list(&[kind], value);
    }

    /// `needs_layout` is `None` for a change that gives the table no new version.
    fn altered(&mut self, table: i64, needs_layout: Option<bool>) {
        if let Some(needs_layout) = needs_layout {
            *self.versioned.entry(table).or_default() |= needs_layout;
        }
        self.list_definition("altered_table", table);
    }

    /// Its live row, if that still has the name.
    async fn object(&mut self, kind: ObjectKind, id: i64, name: Option<&str>) -> Result<Record> {
        let table: &'static Table = [&SCHEMA, &TABLE, &VIEW, &MACRO][kind as usize];
        let row = self.draft.live(table, &[id]).await?.pop();
        row.filter(|own| name.is_none_or(|name| name_of(own) == name)).ok_or_else(|| {
            conflict(format_args!(
                "dropped or renamed the {} {}",
                kind.name(),
                name.unwrap_or_default()
            ))
        })
    }

    /// The name as `changes_made` lists it, if nothing but `renamed` has it.
    async fn claim_name(
        &mut self,
        schema: i64,
        name: &str,
        is_macro: bool,
        renamed: Option<&Record>,
    ) -> Result<String> {
        let schema_row = self.object(ObjectKind::Schema, schema, None).await?;
        for table in if is_macro { vec![&MACRO] } else { vec![&TABLE, &VIEW] } {
            let has_it = |own: &Record| {
                own.int("schema_id") == Some(schema)
                    && name_of(own).eq_ignore_ascii_case(name)
                    && Some(own) != renamed
            };
            if self.draft.live(table, &[]).await?.iter().any(has_it) {
                return Err(conflict(format_args!("created {}.{name}", name_of(&schema_row))));
            }
        }
        Ok(format!("{}.{}", quote_name(name_of(&schema_row)), quote_name(name)))
    }
}

/// Of a schema, a table, a view or a macro.
fn name_of(row: &Record) -> &str {
    let column = row.table.columns.iter().find(|own| own.name.ends_with("_name"));
    column.and_then(|own| row.text(own.name)).unwrap_or_default()
}

/// A name is a directory only if it is safe as one.
fn directory(name: &str, uuid: &str) -> String {
    let is_safe = name.len() <= 200
        && name.bytes().all(|own| own.is_ascii_alphanumeric() || b"_-".contains(&own));
    format!("{}/", if is_safe { name } else { uuid })
}

/// A row for each field at every depth, by its id.
fn column_rows(table: i64, parent: Option<i64>, columns: &[Column]) -> BTreeMap<i64, Record> {
    let mut rows = BTreeMap::new();
    for column in columns {
        let default_type = match column.has_default_expression {
            true => "expression",
            false if column.children.is_empty() => "literal",
            false => "",
        };
        rows.insert(column.id, record!(COLUMN, column_id: column.id, table_id: table, column_order: column.id,
            column_name: column.name.clone(), column_type: column.type_name.clone(),
            initial_default: column.initial_default.clone(), default_value: column.default_value.as_deref().unwrap_or("NULL"),
            nulls_allowed: column.nullable, parent_column: parent, default_value_type: default_type,
            default_value_dialect: "duckdb"));
        rows.extend(column_rows(table, Some(column.id), &column.children));
    }
    rows
}
