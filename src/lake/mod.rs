//! The lake's own tables: their Parquet files, deletes and inlined rows.
//!
//! A [`LakeTable`] says what the catalog knows of one, and [`scan`] reads it through [`parquet`] from
//! [`storage`]. [`losses`] finds what RockLake failed to record.

pub mod files;
pub mod losses;
mod parquet;
pub mod scan;
pub mod stats;
mod storage;
mod table;

pub use files::Selection;
pub use storage::Storage;
pub use table::LakeTable;
