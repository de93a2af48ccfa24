//! A table of the lake as a DataFusion scan: its Parquet files, deletes and inlined rows.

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
