//! Tells from the file system alone whether a database file may have changed.

use std::path::{Path, PathBuf};

use crate::error::{Result, error};

/// A database's side file, which is beside what a symbolic link leads to.
pub(super) fn beside(path: &Path, suffix: &str) -> Result<PathBuf> {
    let mut name = path.canonicalize().map_err(|e| error!(Unavailable, "{e}"))?.into_os_string();
    name.push(suffix);
    Ok(name.into())
}

/// Changes when a database file is written or replaced.
pub(super) fn file_stamp(path: &Path, log_suffix: &str) -> Result<String> {
    let log = beside(path, log_suffix)?;
    let stamp = |file: std::fs::Metadata| (file.len(), file.modified().ok(), file.created().ok());
    let main = path.metadata().map_err(|e| error!(Unavailable, "{e}"))?;
    Ok(format!("{:?} {:?}", stamp(main), log.metadata().ok().map(stamp).filter(|log| log.0 > 0)))
}
