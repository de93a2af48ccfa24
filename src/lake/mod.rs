//! A table of the lake as a DataFusion scan: its Parquet files, deletes and inlined rows.

mod bucket;
mod conform;
mod deletes;
mod file_reader;
pub mod files;
mod hive;
mod inlined;
pub mod losses;
mod mapping;
mod parquet_file;
mod parquet_schema;
mod prune;
pub mod puffin;
mod scan;
pub mod stats;
mod storage;
mod table;
mod web;
mod wide_deltas;

pub use files::Selection;
pub use storage::{Storage, missing_file};
pub use table::LakeTable;
