//! What a transaction wants committed, with all that it relies on.
//!
//! An id here is either a stored one, or the provisional one that a [preview](super::preview) gave to
//! something that an earlier step made.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::draft::definition::{Definition, PartitionKey, SortKey};
use crate::format::tables::Table;
use crate::types::Column;
use crate::types::value::Value;

#[derive(Clone, Default)]
pub struct Intent {
    pub steps: Vec<Arc<Step>>,
    pub authorship: Authorship,
}

#[derive(Clone, Default)]
pub struct Authorship {
    pub author: Option<String>,
    pub message: Option<String>,
    pub extra_info: Option<String>,
}

pub enum Step {
    CreateSchema {
        name: String,
        uuid: String,
    },
    Create {
        schema: i64,
        name: String,
        uuid: String,
        object: NewObject,
    },
    /// A schema must be empty by then.
    Drop {
        kind: ObjectKind,
        id: i64,
        name: String,
    },
    Rename {
        kind: ObjectKind,
        id: i64,
        from: String,
        to: String,
    },
    /// All of its columns from now on. Those that stay keep their ids.
    SetColumns {
        table: TableRef,
        columns: Vec<Column>,
    },
    SetPartitioning {
        table: TableRef,
        keys: Vec<PartitionKey>,
    },
    SetSortOrder {
        table: TableRef,
        keys: Vec<SortKey>,
    },
    Comment {
        kind: ObjectKind,
        id: i64,
        column: Option<i64>,
        text: Option<String>,
    },
    /// For the lake, or for one schema or table. It makes no snapshot.
    SetOption {
        scope: Option<(ObjectKind, i64)>,
        key: String,
        value: String,
    },
    /// Fails if another commit has added rows after that snapshot. `excludes_inserts` also fails any
    /// insert of DuckDB's that races with this commit.
    ExpectNoNewRows {
        table: TableRef,
        since: i64,
        excludes_inserts: bool,
    },
    InsertRows {
        table: TableRef,
        rows: Vec<InlinedRow>,
        stats: Vec<ColumnStats>,
    },
    InsertFiles {
        table: TableRef,
        files: Vec<NewDataFile>,
        mapping: Option<Vec<MappedName>>,
    },
    Delete {
        table: TableRef,
        inlined: Vec<InlinedVersion>,
        files: Vec<FileDelete>,
    },
    /// The new files take the place of the sources at every snapshot.
    Merge {
        table: i64,
        partition: Option<i64>,
        sources: Vec<i64>,
        files: Vec<NewDataFile>,
    },
    /// The new files take their place from now on.
    Rewrite {
        table: TableRef,
        sources: Vec<SeenFile>,
        files: Vec<NewDataFile>,
    },
    FlushRows {
        table: i64,
        partition: Option<i64>,
        rows: Vec<InlinedVersion>,
        files: Vec<NewDataFile>,
    },
    FlushDeletes {
        table: i64,
        files: Vec<FlushedDeletes>,
    },
    /// This and the steps below make no snapshot. The head is never expired.
    Expire {
        snapshots: Vec<i64>,
    },
    /// Schedules files that no snapshot sees. A delete file comes with its data file's id.
    Forget {
        table: i64,
        data_files: Vec<i64>,
        delete_files: Vec<[i64; 2]>,
    },
    /// Rows that no snapshot sees, by their leading key parts. With `only_ended`, live rows among them stay.
    Remove {
        table: &'static Table,
        prefixes: Vec<Vec<i64>>,
        only_ended: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Schema,
    Table,
    View,
    Macro,
}

pub enum NewObject {
    Table(Vec<Column>),
    /// `reads` is the value of its [tag](super::VIEW_READS_TAG).
    View {
        sql: String,
        aliases: String,
        reads: Option<String>,
    },
    Macro {
        is_table: bool,
        forms: Vec<MacroForm>,
    },
}

pub struct MacroForm {
    pub sql: String,
    /// Each one's name, type, default and the default's type, as `ducklake_macro_parameters` has them.
    pub parameters: Vec<[String; 4]>,
}

/// A table, with the columns and the partitioning that a step was planned for.
#[derive(Clone)]
pub struct TableRef {
    pub id: i64,
    /// For messages.
    pub name: String,
    pub definition: Arc<Definition>,
}

pub struct InlinedRow {
    /// Set for the new version of an updated row.
    pub row_id: Option<i64>,
    /// An encoded `InlinedValues`.
    pub content: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct InlinedVersion {
    pub schema_version: i64,
    pub row_id: i64,
    /// `None` if the same transaction wrote it.
    pub begin: Option<i64>,
    pub end: Option<i64>,
}

#[derive(Clone)]
pub struct NewFile {
    pub path: String,
    /// To the table's directory.
    pub is_relative: bool,
    pub size: i64,
    pub footer_size: Option<i64>,
    pub rows: i64,
}

#[derive(Clone)]
pub struct NewDataFile {
    pub file: NewFile,
    /// Whether it has a column of row ids.
    pub has_row_ids: bool,
    /// The lowest and the highest in its column of snapshots, if it has one.
    pub snapshots: Option<(i64, i64)>,
    pub partition_values: Vec<Option<String>>,
    pub stats: Vec<ColumnStats>,
    /// For flushed rows of which some have ended.
    pub deletes: Option<NewDeleteFile>,
}

#[derive(Clone)]
pub struct NewDeleteFile {
    pub file: NewFile,
    pub snapshots: Option<(i64, i64)>,
}

/// Of one leaf.
#[derive(Clone)]
pub struct ColumnStats {
    pub column_id: i64,
    /// Of the bounds.
    pub data_type: DataType,
    pub bytes: i64,
    pub values: i64,
    pub nulls: i64,
    /// Exact, and without NaN. `None` if there is no such value, or the type has no bounds.
    pub bounds: Option<(Value, Value)>,
    pub has_nan: bool,
}

/// One field of a file that has no field ids.
#[derive(Clone, PartialEq)]
pub struct MappedName {
    pub name: String,
    pub column_id: i64,
    /// A position in the same list.
    pub parent: Option<i64>,
    pub is_partition: bool,
}

/// A data file with the deletes that it had when it was read.
#[derive(Clone)]
pub struct SeenFile {
    pub id: i64,
    pub delete_path: Option<String>,
    pub inlined_deletes: usize,
}

pub struct FileDelete {
    pub seen: SeenFile,
    pub form: DeleteForm,
}

pub enum DeleteForm {
    /// These positions, which the catalog itself lists.
    Inlined(Vec<i64>),
    /// Those of its last delete file too.
    File(NewFile),
    /// All that is left of it.
    Whole,
}

/// One file of all the deletes that a data file has ever had.
pub struct FlushedDeletes {
    pub data_file: i64,
    /// How many delete files and inlined deletes it stands for, with the whole path of the newest file.
    pub seen: (usize, usize, Option<String>),
    pub file: NewDeleteFile,
}

impl Step {
    /// Whether it leaves every name and column as it is.
    pub fn is_about_rows(&self) -> bool {
        matches!(
            self,
            Self::ExpectNoNewRows { .. }
                | Self::InsertRows { .. }
                | Self::InsertFiles { .. }
                | Self::Delete { .. }
                | Self::FlushDeletes { .. }
        )
    }

    /// The memory that it holds, roughly.
    pub fn size(&self) -> usize {
        let of_stats = |stats: &[ColumnStats]| {
            let bounds = stats.iter().flat_map(|own| &own.bounds);
            size_of_val(stats)
                + bounds.map(|(min, max)| min.bytes().len() + max.bytes().len()).sum::<usize>()
        };
        1024 + match self {
            Self::InsertRows { rows, stats, .. } => {
                of_stats(stats) + rows.iter().map(|own| own.content.len()).sum::<usize>()
            }
            Self::InsertFiles { files, .. } => {
                files.iter().map(|own| 512 + of_stats(&own.stats)).sum()
            }
            Self::Delete { inlined, files, .. } => size_of_val(&**inlined) + 512 * files.len(),
            Self::Create { object: NewObject::View { sql, .. }, .. } => sql.len(),
            _ => 0,
        }
    }
}

impl ObjectKind {
    pub fn name(self) -> &'static str {
        ["schema", "table", "view", "macro"][self as usize]
    }
}
