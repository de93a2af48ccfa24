//! The `ducklake.*` views: what is visible at a snapshot, written as SQL over the stored tables.
//!
//! In that SQL a stored table has only its visible rows, and only those of tables, views and
//! schemas that exist then. That keeps orphans and RockLake's placeholders out.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::Int64Array;

use super::catalog_table::CatalogTable;
use super::lookups::lookups;
use crate::catalog::is_versioned;
use crate::catalog::namespace::Namespace;
use crate::error::{Result, error};
use crate::format::tables::{self, Table};
use crate::sql::bind::Bound;
use crate::sql::bind::planner_context::Scope;
use crate::sql::bind::{Binder, scan};

pub const NAMES: [&str; 9] = [
    "columns",
    "delete_files",
    "files",
    "partitions",
    "queries",
    "schemas",
    "snapshots",
    "tables",
    "views",
];

const OWNER: &str = "schema_name_of(r.table_id) AS schema_name, name_of(r.table_id) AS table_name";
const COMMENTS: &str =
    "(SELECT object_id, max(value) AS comment FROM ducklake_tag WHERE key = 'comment' GROUP BY 1)";

pub async fn plan(binder: &Binder, name: &str, snapshot: i64) -> Result<Bound> {
    let namespace = binder.catalog.namespace(snapshot).await?;
    let warnings = match name {
        "tables" => crate::lake::losses::find_losses(&binder.catalog, snapshot).await?,
        _ => BTreeMap::new(),
    };
    let scope = Scope { functions: lookups(&namespace, warnings), ..Scope::default() };
    binder.plan_template(&text(binder, name, snapshot), scope, |name| {
        let table = tables::specified().iter().find(|table| table.name == name);
        let table = table.ok_or_else(|| error!(Internal, "a view reads {name}"))?;
        let provider = CatalogTable {
            owners: owners(table, &namespace),
            ..CatalogTable::new(&binder.catalog, table, is_versioned(table).then_some(snapshot))
        };
        scan(format!("{name}@{snapshot} live"), Arc::new(provider)).map(Bound::of)
    })
}

fn owners(table: &Table, namespace: &Namespace) -> Option<Int64Array> {
    let with_kind = |is_table| {
        let relations = namespace.relations.iter();
        relations.filter(move |r| r.table_path().is_some() == is_table).map(|r| r.id).collect()
    };
    match table.key[0] {
        "table_id" => Some(with_kind(true)),
        "view_id" => Some(with_kind(false)),
        "schema_id" => Some(namespace.schemas.iter().map(|schema| schema.id).collect()),
        _ => None,
    }
}

fn text(binder: &Binder, name: &str, snapshot: i64) -> String {
    let head = binder.catalog.head();
    let columns = match !head.capabilities().single_versions {
        true => {
            "(SELECT * FROM ducklake_column QUALIFY row_number()
              OVER (PARTITION BY table_id, column_id ORDER BY begin_snapshot DESC) = 1)"
        }
        false => "ducklake_column",
    };
    let files = |table: &Table| {
        let columns = table.columns.iter().filter_map(|column| match column.name {
            "path" => Some("file_path(table_id, path, path_is_relative) AS path"),
            "path_is_relative" => None,
            name => Some(name),
        });
        format!("SELECT {OWNER}, {} FROM {} r", columns.collect::<Vec<_>>().join(", "), table.name)
    };
    match name {
        "snapshots" => format!(
            "SELECT r.*, changes_made, author, commit_message, commit_extra_info
             FROM ducklake_snapshot r LEFT JOIN ducklake_snapshot_changes c ON c.snapshot_id = r.snapshot_id
             WHERE r.snapshot_id BETWEEN {} AND {snapshot}",
            head.retention_floor()
        ),
        "schemas" => format!(
            "SELECT schema_id, schema_uuid, begin_snapshot, end_snapshot, schema_name,
                    path_of(schema_id) AS path, comment
             FROM ducklake_schema LEFT JOIN {COMMENTS} c ON object_id = schema_id"
        ),
        "views" => format!(
            "SELECT schema_name_of(view_id) AS schema_name, view_name, r.* EXCLUDE (view_name), comment
             FROM ducklake_view r LEFT JOIN {COMMENTS} c ON object_id = view_id
             WHERE begin_snapshot = begin_of(view_id)"
        ),
        "tables" => format!(
            "SELECT {OWNER}, r.table_id, table_uuid, begin_snapshot, end_snapshot, schema_id,
                    path_of(r.table_id) AS path, comment,
                    coalesce(f.files, 0) AS file_count, coalesce(f.bytes, 0) AS file_size_bytes,
                    coalesce(f.records, 0) AS file_record_count,
                    coalesce(d.files, 0) AS delete_file_count,
                    coalesce(d.bytes, 0) AS delete_file_size_bytes, warning_of(r.table_id) AS warning
             FROM ducklake_table r LEFT JOIN {COMMENTS} c ON object_id = r.table_id
             LEFT JOIN (SELECT table_id, count(*) AS files, sum(file_size_bytes) AS bytes,
                               sum(record_count) AS records
                        FROM ducklake_data_file GROUP BY 1) f ON f.table_id = r.table_id
             LEFT JOIN (SELECT table_id, count(*) AS files, sum(file_size_bytes) AS bytes
                        FROM ducklake_delete_file GROUP BY 1) d ON d.table_id = r.table_id
             WHERE begin_snapshot = begin_of(r.table_id)"
        ),
        "columns" => format!(
            "SELECT {OWNER}, r.*, comment FROM {columns} r
             LEFT JOIN (SELECT table_id, column_id, max(value) AS comment FROM ducklake_column_tag
                        WHERE key = 'comment' GROUP BY 1, 2) c
               ON c.table_id = r.table_id AND c.column_id = r.column_id"
        ),
        "files" => files(&tables::DATA_FILE),
        "delete_files" => files(&tables::DELETE_FILE),
        _ => format!(
            "SELECT {OWNER}, table_id, partition_id, partition_value, count(*) AS file_count,
                    sum(file_size_bytes) AS file_size_bytes, sum(record_count) AS file_record_count
             FROM (SELECT f.table_id, f.partition_id, f.file_size_bytes, f.record_count,
                          string_agg(label || '=' || coalesce(partition_value, '__HIVE_DEFAULT_PARTITION__'),
                                     '/' ORDER BY k.partition_key_index) AS partition_value
                   FROM ducklake_data_file f
                   JOIN (SELECT k.*, CASE transform WHEN 'identity' THEN name
                                     ELSE transform || '(' || name || ')' END AS label
                         FROM (SELECT k.*, coalesce(column_name, 'column ' || k.column_id) AS name
                               FROM ducklake_partition_column k LEFT JOIN {columns} c
                                 ON c.table_id = k.table_id AND c.column_id = k.column_id) k) k
                     ON k.table_id = f.table_id AND k.partition_id = f.partition_id
                   LEFT JOIN ducklake_file_partition_value v
                     ON v.table_id = f.table_id AND v.data_file_id = f.data_file_id
                    AND v.partition_key_index = k.partition_key_index
                   GROUP BY f.table_id, f.data_file_id, f.partition_id, f.file_size_bytes, f.record_count) r
             GROUP BY table_id, partition_id, partition_value"
        ),
    }
}
