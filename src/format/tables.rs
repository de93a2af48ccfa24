//! Every stored table, described once. Columns come from `proto/`; this file adds the keys.
//! Schemas, decoding, pushdown, import and verification are all driven from here.

use std::sync::OnceLock;

use super::fields::{self, Field, rocklake, rows};
use super::key::{self, KeyRange, Part};
use super::row::{self, Cell};
use super::{Fault, envelope};

#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub tag: u8,
    pub columns: &'static [Field],
    /// The columns that make the key, parent first.
    pub key: &'static [&'static str],
    pub old: Option<OldLayout>,
    key_positions: OnceLock<Vec<usize>>,
}

/// How RockLake stores the same rows.
#[derive(Debug)]
pub struct OldLayout {
    pub tag: &'static [u8],
    pub fields: &'static [Field],
    /// How many leading parts RockLake's key shares with ours.
    pub shared_parts: usize,
}

macro_rules! tables {
    ($($id:ident $name:literal $message:ident $tag:literal [$($part:ident)+]
       $(($old_tag:literal, $shared:literal))?;)+) => {
        $(pub static $id: Table = Table {
            name: concat!("ducklake_", $name),
            tag: $tag,
            columns: rows::$message,
            key: &[$(stringify!($part)),+],
            old: tables!(@old $message $($old_tag $shared)?),
            key_positions: OnceLock::new(),
        };)+
        /// Every stored table, in tag order.
        pub static ALL: &[&Table] = &[$(&$id),+];
    };
    (@old $message:ident) => { None };
    (@old $message:ident $tag:literal $shared:literal) => {
        Some(OldLayout { tag: $tag, fields: rocklake::$message, shared_parts: $shared })
    };
}

// Name, message, tag, key parts, and (RockLake's tag, shared key parts).
tables! {
    METADATA "metadata" Metadata 0x41 [scope_id] (b"\x01", 0);
    SNAPSHOT "snapshot" Snapshot 0x42 [snapshot_id] (b"\x02", 1);
    SNAPSHOT_CHANGES "snapshot_changes" SnapshotChanges 0x43 [snapshot_id] (b"\x03", 1);
    SCHEMA "schema" Schema 0x44 [schema_id begin_snapshot] (b"\x04", 1);
    TABLE "table" Table 0x45 [table_id begin_snapshot] (b"\x05", 0);
    COLUMN "column" Column 0x46 [table_id column_id begin_snapshot] (b"\x06", 3);
    VIEW "view" View 0x47 [view_id begin_snapshot] (b"\x07", 0);
    MACRO "macro" Macro 0x48 [macro_id begin_snapshot] (b"\x08", 0);
    MACRO_IMPL "macro_impl" MacroImpl 0x49 [macro_id impl_id] (b"\x09", 2);
    MACRO_PARAMETERS "macro_parameters" MacroParameters 0x4A [macro_id impl_id column_id]
        (b"\x0A", 3);
    DATA_FILE "data_file" DataFile 0x4B [table_id data_file_id] (b"\x0B", 2);
    DELETE_FILE "delete_file" DeleteFile 0x4C [table_id data_file_id delete_file_id] (b"\x0C", 0);
    SCHEDULED_FILE "files_scheduled_for_deletion" FilesScheduledForDeletion 0x4D [data_file_id]
        (b"\x0D", 0);
    INLINED_DATA_TABLES "inlined_data_tables" InlinedDataTables 0x4E [table_id schema_version]
        (b"\x0E", 2);
    COLUMN_MAPPING "column_mapping" ColumnMapping 0x4F [table_id mapping_id] (b"\x0F", 2);
    NAME_MAPPING "name_mapping" NameMapping 0x50 [mapping_id column_id] (b"\x10", 2);
    TABLE_STATS "table_stats" TableStats 0x51 [table_id] (b"\x11", 1);
    TABLE_COLUMN_STATS "table_column_stats" TableColumnStats 0x52 [table_id column_id]
        (b"\x12", 2);
    FILE_COLUMN_STATS "file_column_stats" FileColumnStats 0x53 [table_id column_id data_file_id]
        (b"\x13", 3);
    FILE_VARIANT_STATS "file_variant_stats" FileVariantStats 0x54
        [table_id column_id data_file_id] (b"\x14", 2);
    PARTITION_INFO "partition_info" PartitionInfo 0x55 [table_id partition_id begin_snapshot]
        (b"\x15", 3);
    PARTITION_COLUMN "partition_column" PartitionColumn 0x56
        [table_id partition_id partition_key_index] (b"\x16", 0);
    FILE_PARTITION_VALUE "file_partition_value" FilePartitionValue 0x57
        [table_id partition_key_index data_file_id] (b"\x17", 3);
    SORT_INFO "sort_info" SortInfo 0x58 [table_id sort_id begin_snapshot] (b"\x18", 3);
    SORT_EXPRESSION "sort_expression" SortExpression 0x59 [table_id sort_id sort_key_index]
        (b"\x19", 0);
    TAG "tag" Tag 0x5A [object_id begin_snapshot] (b"\x1A", 1);
    COLUMN_TAG "column_tag" ColumnTag 0x5B [table_id column_id begin_snapshot] (b"\x1B", 2);
    SCHEMA_VERSIONS "schema_versions" SchemaVersions 0x5C [table_id begin_snapshot] (b"\x1C", 2);
    INLINED_ROW "inlined_data" InlinedRow 0x5D [table_id schema_version row_id begin_snapshot]
        (b"\xFD\x01", 3);
    INLINED_DELETE "inlined_delete" InlinedDelete 0x5E [table_id data_file_id row_id]
        (b"\xFD\x02", 3);
    VIEW_COLUMN_TAG "view_column_tag" ViewColumnTag 0x5F [view_id begin_snapshot];
}

/// The 28 tables of the DuckLake 1.0 specification.
pub fn specified() -> &'static [&'static Table] {
    &ALL[..28]
}

pub fn by_tag(tag: u8) -> Option<&'static Table> {
    ALL.get(usize::from(tag.checked_sub(METADATA.tag)?)).copied()
}

impl Table {
    #[inline(always)]
    pub fn position(&self, column: &str) -> Option<usize> {
        fields::position(self.columns, column)
    }

    /// Where each key part is among the columns.
    pub fn key_positions(&self) -> &[usize] {
        self.key_positions
            .get_or_init(|| self.key.iter().filter_map(|part| self.position(part)).collect())
    }

    /// The keys whose leading parts are `ids`.
    pub fn range(&self, ids: &[i64]) -> KeyRange {
        KeyRange::prefix(key::prefix(self.tag, ids.iter().copied().map(Some)))
    }

    /// A row's key, less the ordinal.
    pub fn group_key(&self, cells: &[Cell]) -> Vec<u8> {
        key::prefix(self.tag, self.parts(cells))
    }

    /// Decodes a format 100 entry. Scans rely on a row being where its own ids put it.
    #[inline]
    pub fn decode<'a>(&self, key: &[u8], value: &'a [u8]) -> Result<Vec<Cell<'a>>, Fault> {
        let cells = row::decode(self.columns, value)?;
        if !key::has_parts(key, self.parts(&cells)) {
            return Err(MISPLACED);
        }
        Ok(cells)
    }

    #[inline]
    fn parts(&self, cells: &[Cell]) -> impl Iterator<Item = Part> {
        self.key_positions().iter().map(|&position| cells[position].int())
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.tag == other.tag
    }
}

pub(super) const MISPLACED: Fault = Fault::Malformed {
    offset: envelope::HEADER.len(),
    reason: "the row's ids are not those of its key",
};
