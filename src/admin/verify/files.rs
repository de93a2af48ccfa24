//! Checks that each file that a retained snapshot needs is there, at its recorded size.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::Finding;
use crate::catalog::paths::{self, TablePath};
use crate::catalog::{Catalog, CatalogState, retry_if_changed};
use crate::error::{ErrorKind, Result};
use crate::format::tables::{DATA_FILE, DELETE_FILE, SCHEMA, TABLE};
use crate::lake::Storage;

const CONCURRENT_REQUESTS: usize = 32;

pub async fn check_files(catalog: &Arc<Catalog>) -> Result<Vec<Finding>> {
    let (data_path, tables) =
        retry_if_changed(async || table_paths(&catalog.state()).await).await?;
    let (storage, mut findings, mut unplaced) = (Storage::default(), Vec::new(), 0);
    for (table_id, directory) in tables {
        // Each table is read at the newest state, so that a live writer cannot starve the check.
        let files =
            retry_if_changed(async || files_of(&catalog.state(), table_id, &directory).await)
                .await?;
        let (placed, relative): (Vec<_>, Vec<_>) = files.into_iter().partition(|(path, _)| {
            data_path.is_some() || path.starts_with('/') || path.contains("://")
        });
        unplaced += relative.len();
        let (state, storage) = (&catalog.state(), &storage);
        let checks = stream::iter(placed).map(async |(path, size)| {
            match storage.file(state, &path, size)?.check().await {
                Ok(()) => Ok(None),
                Err(error) => {
                    let kind = match error.kind {
                        ErrorKind::MissingFile => "missing_file",
                        ErrorKind::Corrupt => "wrong_file_size",
                        _ => return Err(error.context(path)),
                    };
                    Ok(Some(Finding::error(kind, format!("{path}: {error}"))))
                }
            }
        });
        findings.extend(
            checks
                .buffered(CONCURRENT_REQUESTS)
                .try_collect::<Vec<_>>()
                .await?
                .into_iter()
                .flatten(),
        );
    }
    if unplaced > 0 {
        let message = format!(
            "{unplaced} files were not checked, as the catalog does not say where they are; give --data-path"
        );
        findings.push(Finding::warning("files_not_checked", message));
    }
    Ok(findings)
}

/// The data path, and the directory of every table, dropped ones too.
async fn table_paths(state: &CatalogState) -> Result<(Option<String>, Vec<(i64, TablePath)>)> {
    let data_path = state.namespace(state.head().current_snapshot()).await?.data_path.clone();
    let (schemas, tables) = futures::try_join!(state.read(&SCHEMA, &[]), state.read(&TABLE, &[]))?;
    let root = data_path.as_deref().unwrap_or_default();
    let schemas: HashMap<_, _> = schemas
        .iter()
        .map(|row| {
            (
                row.int("schema_id"),
                paths::join(root, row.text("path"), row.flag("path_is_relative")),
            )
        })
        .collect();
    let mut found = std::collections::BTreeMap::new();
    for row in tables.iter() {
        let schema = schemas.get(&row.int("schema_id")).map_or(root, String::as_str);
        found.insert(row.id("table_id")?, TablePath::new(schema, row, state.head().capabilities()));
    }
    Ok((data_path, found.into_iter().collect()))
}

async fn files_of(
    state: &CatalogState,
    table_id: i64,
    directory: &TablePath,
) -> Result<Vec<(String, u64)>> {
    let mut files = Vec::new();
    for table in [&DATA_FILE, &DELETE_FILE] {
        for row in state.read(table, &[table_id]).await?.iter() {
            let is_retained =
                row.int("end_snapshot").is_none_or(|end| end > state.head().retention_floor());
            if let Some(path) = row.text("path").filter(|path| is_retained && !path.is_empty()) {
                let size =
                    row.int("file_size_bytes").and_then(|size| size.try_into().ok()).unwrap_or(0);
                files.push((directory.file(path, row.flag("path_is_relative")), size));
            }
        }
    }
    Ok(files)
}
