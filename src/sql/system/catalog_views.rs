//! The `ducklake.*` views: what is visible at a snapshot, written as SQL over the stored tables.
//!
//! In that SQL a stored table has only its visible rows, and only those of tables, views and
//! schemas that exist then. That keeps orphans and RockLake's placeholders out.

use super::catalog_table::CatalogTable;
use crate::catalog::{Head, is_versioned};
use crate::error::{Result, error};
use crate::format::tables::{self, Table};
use crate::sql::context::SnapshotRef;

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

/// The provider for a table that the SQL names.
pub fn stored_table(name: &str, at: SnapshotRef) -> Result<CatalogTable> {
    let table = tables::specified().iter().find(|table| table.name == name);
    let table = table.ok_or_else(|| error!(Internal, "a view reads {name}"))?;
    Ok(CatalogTable {
        live_at: Some(at),
        ..CatalogTable::new(table, is_versioned(table).then_some(at))
    })
}

/// The SQL of any of them but `queries`.
pub fn text(name: &str, head: &Head) -> String {
    let columns = match head.capabilities().single_versions {
        true => "ducklake_column",
        false => {
            "(SELECT * FROM ducklake_column QUALIFY row_number()
              OVER (PARTITION BY table_id, column_id ORDER BY begin_snapshot DESC) = 1)"
        }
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
        "snapshots" => String::from(
            "SELECT r.*, changes_made, author, commit_message, commit_extra_info
             FROM ducklake_snapshot r LEFT JOIN ducklake_snapshot_changes c ON c.snapshot_id = r.snapshot_id
             WHERE r.snapshot_id BETWEEN oldest_snapshot() AND viewed_snapshot()",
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
