//! Files that a write has made and no commit names yet. They are erased unless they are kept.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};
use parking_lot::Mutex;

use super::last_request::send_or_undo;
use super::{Storage, store_error};
use crate::catalog::{CatalogState, TEMPORARY_PATH};
use crate::error::Result;
use crate::metering::{uninterrupted, unmetered_now};

/// A larger file is sent in parts of this size, as it is written.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;
const ERASURES_IN_FLIGHT: usize = 16;

pub struct Staged {
    storage: Arc<Storage>,
    /// Those that it keeps from being taken for orphans.
    names: Mutex<Vec<String>>,
    stored: Mutex<Vec<(Arc<dyn ObjectStore>, Path)>>,
    /// Those of temporary tables, by path.
    in_memory: Mutex<HashMap<String, Bytes>>,
}

/// A file that is being written. Dropping it leaves nothing.
pub struct Upload {
    staged: Arc<Staged>,
    path: String,
    /// `None` for a temporary table's.
    place: Option<(Arc<dyn ObjectStore>, Path)>,
    written_bytes: usize,
    held: Vec<u8>,
    parts: Option<WriteMultipart>,
}

impl Staged {
    pub fn new(storage: &Arc<Storage>) -> Arc<Self> {
        Arc::new(Self {
            storage: storage.clone(),
            names: Mutex::default(),
            stored: Mutex::default(),
            in_memory: Mutex::default(),
        })
    }

    /// No other file may have the name that `path` ends in.
    pub fn create(self: &Arc<Self>, state: &CatalogState, path: String) -> Result<Upload> {
        let place = (!path.starts_with(TEMPORARY_PATH))
            .then(|| self.storage.object(state, &path))
            .transpose()?;
        if let Some((store, key)) = &place {
            key.filename().into_iter().for_each(|name| self.protect(name));
            unmetered_now(|| self.stored.lock().push((store.clone(), key.clone())));
        }
        let staged = self.clone();
        Ok(Upload { staged, path, place, written_bytes: 0, held: Vec::new(), parts: None })
    }

    /// Until the write ends, no file of that name is an orphan. That alone does not make it ours to erase.
    pub fn protect(&self, name: &str) {
        unmetered_now(|| {
            *self.storage.staged_names.lock().entry(name.to_owned()).or_default() += 1;
            self.names.lock().push(name.to_owned());
        });
    }

    pub fn take_temporary(&self) -> HashMap<String, Bytes> {
        std::mem::take(&mut self.in_memory.lock())
    }

    pub fn is_empty(&self) -> bool {
        self.names.lock().is_empty()
    }

    /// Call it once the catalog that this process reads names them, or may come to.
    pub fn keep(&self) {
        drop(self.release());
    }

    /// Goes on if nobody waits for it.
    pub fn erase(&self) -> impl Future<Output = ()> + use<> {
        let erasing = unmetered_now(|| {
            let files = futures::stream::iter(self.release());
            tokio::spawn(files.for_each_concurrent(ERASURES_IN_FLIGHT, erase))
        });
        erasing.map(drop)
    }

    fn release(&self) -> Vec<(Arc<dyn ObjectStore>, Path)> {
        let (own, mut all) =
            (std::mem::take(&mut *self.names.lock()), self.storage.staged_names.lock());
        for name in own {
            if let Entry::Occupied(mut holders) = all.entry(name) {
                *holders.get_mut() -= 1;
                if *holders.get() == 0 {
                    holders.remove();
                }
            }
        }
        std::mem::take(&mut self.stored.lock())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_empty() && tokio::runtime::Handle::try_current().is_ok() {
            drop(self.erase());
        }
    }
}

/// What cannot be erased is left as an orphan.
async fn erase((store, key): (Arc<dyn ObjectStore>, Path)) {
    match store.delete(&key).await {
        Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
        Err(error) => {
            tracing::warn!(error = %store_error(error), file = %key, "cannot erase an uncommitted file")
        }
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.written_bytes += bytes.len();
        if self.held.is_empty() {
            self.held = bytes
        } else {
            self.held.extend(bytes)
        }
        let Some((store, key)) = self.place.as_ref().filter(|_| self.held.len() >= PART_BYTES)
        else {
            return Ok(());
        };
        let sending = async {
            if self.parts.is_none() {
                self.parts = Some(WriteMultipart::new_with_chunk_size(
                    store.put_multipart(key).await?,
                    PART_BYTES,
                ));
            }
            if let Some(parts) = &mut self.parts {
                parts.wait_for_capacity(PARTS_IN_FLIGHT).await?;
                parts.put(std::mem::take(&mut self.held).into());
            }
            Ok(())
        };
        uninterrupted(sending)
            .await
            .map_err(|error| store_error(error).context(format_args!("cannot write {}", self.path)))
    }

    /// `Ok` means durable.
    pub async fn finish(mut self) -> Result<()> {
        let (rest, parts) = (Bytes::from(std::mem::take(&mut self.held)), self.parts.take());
        let Some((store, key)) = self.place.take() else {
            self.staged.in_memory.lock().insert(self.path.clone(), rest);
            return Ok(());
        };
        let erasing = erase((store.clone(), key.clone()));
        let sending = async move {
            let Some(mut parts) = parts else { return store.put(&key, rest.into()).await };
            parts.put(rest);
            parts.finish().await
        };
        send_or_undo(sending, self.written_bytes, erasing)
            .await?
            .map(drop)
            .map_err(|error| store_error(error).context(format_args!("cannot write {}", self.path)))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(parts), Ok(runtime)) =
            (self.parts.take(), tokio::runtime::Handle::try_current())
        {
            unmetered_now(|| drop(runtime.spawn(parts.abort())));
        }
    }
}
