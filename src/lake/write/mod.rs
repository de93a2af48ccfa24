//! Writes a table's rows and deletes. Nothing here commits: it gives what a [step](crate::txn::Step) needs.
//!
//! A [`DataWriter`] cuts rows into files by the table's [`Partitioning`] and [`Options`], and gathers
//! their exact [`Stats`]. A few rows can be [inlined](inline) instead. Every file is [staged](Staged),
//! so it is erased if its write is never committed.

mod data;
mod deletes;
mod file;
mod inline;
mod layout;
mod options;
mod partition;
mod stats;

pub use data::{DataWriter, Trailing};
pub use inline::inline;
pub use options::{AllOptions, DEFAULTS, Options};
pub use partition::{PartitionValues, Partitioning};
pub use stats::Stats;

use std::sync::Arc;

use super::scan::{ROW_ID_FIELD, SNAPSHOT_FIELD};
use super::storage::Staged;
use crate::catalog::CatalogState;
use crate::error::Result;
use crate::txn::new_uuid;
use crate::types::Column;
use file::{Encoder, FileWriter};
use layout::internal_column;

/// Where one table's new files go.
#[derive(Clone)]
pub struct Destination {
    pub state: CatalogState,
    pub directory: String,
    pub options: Options,
    pub staged: Arc<Staged>,
}

impl Destination {
    fn start_file(
        &self,
        encoder: &Encoder,
        subdirectory: &str,
        suffix: &str,
    ) -> Result<FileWriter> {
        let path = format!("{subdirectory}ducklake-{}{suffix}.parquet", new_uuid());
        let upload = self.staged.create(&self.state, format!("{}{path}", self.directory))?;
        encoder.start_file(path, upload)
    }
}

/// Its field id is Iceberg's, as is that of the snapshot.
fn row_id_column() -> Result<Column> {
    internal_column(ROW_ID_FIELD, i32::MAX - 107, "int64")
}

fn snapshot_column() -> Result<Column> {
    internal_column(SNAPSHOT_FIELD, i32::MAX - 108, "int64")
}
