//! Files that a write has made and no commit names yet. They are erased unless they are kept.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};
use parking_lot::Mutex;
use tokio::sync::oneshot;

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
    sent: Mutex<Vec<SentFile>>,
    /// Those of temporary tables, by path.
    in_memory: Mutex<HashMap<String, Bytes>>,
}

/// A file that is in the store, or on its way there.
struct SentFile {
    store: Arc<dyn ObjectStore>,
    key: Path,
    /// Closes when the store has answered.
    answered: oneshot::Receiver<()>,
}

/// A file that is being written. Dropping it leaves nothing.
pub struct Upload {
    staged: Arc<Staged>,
    path: String,
    /// `None` for a temporary table's.
    place: Option<(Arc<dyn ObjectStore>, Path)>,
    held: Vec<u8>,
    parts: Option<WriteMultipart>,
}

impl Staged {
    pub fn new(storage: &Arc<Storage>) -> Arc<Self> {
        Arc::new(Self {
            storage: storage.clone(),
            names: Mutex::default(),
            sent: Mutex::default(),
            in_memory: Mutex::default(),
        })
    }

    /// No other file may have the name that `path` ends in.
    pub fn create(self: &Arc<Self>, state: &CatalogState, path: String) -> Result<Upload> {
        let place = (!path.starts_with(TEMPORARY_PATH))
            .then(|| self.storage.object(state, &path))
            .transpose()?;
        if let Some(name) = place.as_ref().and_then(|(_, key)| key.filename()) {
            self.protect(name);
        }
        Ok(Upload { staged: self.clone(), path, place, held: Vec::new(), parts: None })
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

    /// Goes on if nobody waits for it. What cannot be erased is left as an orphan.
    pub fn erase(&self) -> impl Future<Output = ()> + use<> {
        let erasing = unmetered_now(|| {
            let files = futures::stream::iter(self.release());
            tokio::spawn(files.for_each_concurrent(ERASURES_IN_FLIGHT, SentFile::erase))
        });
        erasing.map(drop)
    }

    fn release(&self) -> Vec<SentFile> {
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
        std::mem::take(&mut self.sent.lock())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_empty() && tokio::runtime::Handle::try_current().is_ok() {
            drop(self.erase());
        }
    }
}

impl SentFile {
    async fn erase(self) {
        let Self { store, key, answered } = self;
        // A put that is still under way would bring the file back.
        let _ = answered.await;
        match store.delete(&key).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => {
                tracing::warn!(error = %store_error(error), file = %key, "cannot erase an uncommitted file")
            }
        }
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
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

    /// `Ok` means durable. A store cannot take a request back, so this one is seen to its end even if the write is stopped.
    pub async fn finish(mut self) -> Result<()> {
        let rest = Bytes::from(std::mem::take(&mut self.held));
        let Some((store, key)) = self.place.take() else {
            self.staged.in_memory.lock().insert(self.path.clone(), rest);
            return Ok(());
        };
        let sending = unmetered_now(|| {
            let (parts, (under_way, answered)) = (self.parts.take(), oneshot::channel());
            let file = SentFile { store: store.clone(), key: key.clone(), answered };
            self.staged.sent.lock().push(file);
            tokio::spawn(async move {
                let _under_way = under_way;
                let Some(mut parts) = parts else { return store.put(&key, rest.into()).await };
                parts.put(rest);
                parts.finish().await
            })
        });
        sending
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
