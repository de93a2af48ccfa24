//! Lists and erases the lake's files, for maintenance.

use std::collections::HashSet;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;

use super::{Storage, store_error};
use crate::catalog::CatalogState;
use crate::error::Result;
use crate::metering::uninterrupted;
use crate::store::split_bucket_url;

pub struct ListedFile {
    /// From the directory that was listed.
    pub path: String,
    pub size: u64,
    /// Microseconds since 1970.
    pub modified: i64,
}

impl Storage {
    /// Every file at any depth.
    pub fn list(
        &self,
        state: &CatalogState,
        directory: &str,
    ) -> Result<BoxStream<'static, Result<ListedFile>>> {
        let (store, root) = self.object(state, directory)?;
        let listed = store.list(Some(&root)).map_err(store_error).map_ok(move |file| ListedFile {
            path: file.location.as_ref()[root.as_ref().len()..].trim_start_matches('/').to_owned(),
            size: file.size,
            modified: file.last_modified.timestamp_micros(),
        });
        Ok(listed.boxed())
    }

    /// `None` if there is no such file.
    pub async fn size(&self, state: &CatalogState, path: &str) -> Result<Option<u64>> {
        let (store, key) = self.object(state, path)?;
        match uninterrupted(store.head(&key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(|own| Some(own.size)).map_err(store_error),
        }
    }

    /// A file that is gone already is no error.
    pub async fn erase(&self, state: &CatalogState, path: &str) -> Result<()> {
        let (store, key) = self.object(state, path)?;
        match uninterrupted(store.delete(&key)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            erased => erased
                .map_err(|error| store_error(error).context(format_args!("cannot erase {path}"))),
        }
    }

    /// The rest of `path`, if that lies under `directory`, wherever links and `..` lead.
    pub fn path_within(
        &self,
        state: &CatalogState,
        directory: &str,
        path: &str,
    ) -> Result<Option<String>> {
        // No client is made for a bucket that is not the lake's.
        let [ours, theirs] = [directory, path].map(|own| {
            split_bucket_url(own).map(|(bucket, _)| bucket).filter(|own| !own.starts_with("file:"))
        });
        if ours != theirs {
            return Ok(None);
        }
        let (root, key) = (self.object(state, directory)?.1, self.object(state, path)?.1);
        Ok(key
            .prefix_match(&root)
            .map(|parts| parts.map(|own| own.as_ref().to_owned()).collect::<Vec<_>>().join("/")))
    }

    /// Of the files that this process's writes have made, and not yet committed or erased.
    pub fn staged_names(&self) -> HashSet<String> {
        self.staged_names.lock().keys().cloned().collect()
    }
}
