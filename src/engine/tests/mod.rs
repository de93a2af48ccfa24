//! The engine, with no server around it.
mod catalog_scans;
