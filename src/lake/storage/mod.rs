//! The lake's files, on local disk, in a bucket or on the web. This reads their bytes, [`staged`] makes
//! new ones, and [`upkeep`] lists and erases them.

mod counts;
mod footers;
mod last_request;
mod staged;
mod upkeep;
mod web;

pub use counts::ReadCounts;
pub use staged::{Staged, Upload};
pub use upkeep::ListedFile;

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, coalesce_ranges};
use parking_lot::Mutex;

use crate::catalog::CatalogState;
use crate::error::{Error, Result, bail, error};
use crate::metering::{inherit_blocking, uninterrupted};
use crate::store::{Purpose, bucket_store, in_home, one_line, split_bucket_url};
use footers::FooterCache;
use web::{WebClient, WebFile};

/// Bucket reads that lie this close together become one request.
const COALESCE_BYTES: u64 = 1 << 20;

/// Keeps one client per bucket.
#[derive(Debug, Default)]
pub struct Storage {
    buckets: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
    web: WebClient,
    pub footers: FooterCache,
    /// The names of uncommitted files, and how many writes hold each.
    staged_names: Mutex<HashMap<String, usize>>,
}

/// A file whose size the catalog knows. Errors do not name it: callers add that.
#[derive(Clone, Debug)]
pub struct StoredFile {
    pub size: u64,
    place: Place,
    pub counts: Option<Arc<ReadCounts>>,
}

#[derive(Clone, Debug)]
enum Place {
    Disk(PathBuf),
    Bucket(Arc<dyn ObjectStore>, Path),
    Web(WebFile),
    Memory(Bytes),
}

impl Storage {
    /// Makes no request.
    pub fn file(&self, state: &CatalogState, path: &str, size: u64) -> Result<StoredFile> {
        let place = match split_bucket_url(path) {
            _ if let Some(bytes) = state.temporary_file(path) => Place::Memory(bytes),
            _ if WebFile::is_url(path) => Place::Web(self.web.file(path)?),
            Some((bucket, key)) if !bucket.starts_with("file:") => {
                let mut buckets = self.buckets.lock();
                if !buckets.contains_key(bucket) {
                    buckets.insert(bucket.to_owned(), bucket_store(bucket, Purpose::Data)?);
                }
                let key = Path::parse(key).map_err(|e| error!(Unsupported, "{e}"))?;
                Place::Bucket(buckets[bucket].clone(), key)
            }
            _ => {
                let recorded = state.head().hot.base_directory.as_ref().map(PathBuf::from);
                let base = recorded.filter(|base| !state.has_own_data_path() && base.is_dir());
                Place::Disk(
                    base.unwrap_or_default()
                        .join(in_home(path.strip_prefix("file://").unwrap_or(path))),
                )
            }
        };
        Ok(StoredFile { size, place, counts: None })
    }

    /// The store and the key through which a file or a directory can be changed.
    fn object(&self, state: &CatalogState, path: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        let file = match self.file(state, path, 0)?.place {
            Place::Bucket(store, key) => return Ok((store, key)),
            Place::Disk(file) => {
                std::path::absolute(file).map_err(|e| error!(Unavailable, "{e}"))?
            }
            Place::Web(_) | Place::Memory(_) => {
                bail!(Unsupported, "files on the web cannot be changed")
            }
        };
        // A key has no `..`, and only a directory that exists can say where one leads.
        let resolved = file.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.join(file.strip_prefix(above).ok()?))
        });
        let key = Path::from_absolute_path(resolved.unwrap_or(file))
            .map_err(|e| error!(Unsupported, "{e}"))?;
        Ok((Arc::new(LocalFileSystem::new().with_fsync(true)), key))
    }
}

impl StoredFile {
    /// Fails unless the file has its recorded size.
    pub async fn read(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let size = self.size;
        if ranges.iter().any(|range| range.start > range.end || range.end > size) {
            bail!(Corrupt, "its footer points past its end");
        }
        if let Some(counts) = &self.counts {
            counts.bytes.fetch_add(ranges.iter().map(|own| own.end - own.start).sum(), Relaxed);
        }
        match &self.place {
            Place::Disk(path) => {
                let path = path.clone();
                let reading = inherit_blocking(move || read_disk(&path, size, ranges));
                uninterrupted(async { tokio::task::spawn_blocking(reading).await }).await?
            }
            Place::Bucket(store, key) => {
                let fetch = async |range: Range<u64>| {
                    let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
                    let reply = store.get_opts(key, options).await.map_err(store_error)?;
                    check_size(reply.meta.size, size)?;
                    reply.bytes().await.map_err(store_error)
                };
                uninterrupted(coalesce_ranges(&ranges, fetch, COALESCE_BYTES)).await
            }
            Place::Memory(bytes) => Ok(ranges
                .iter()
                .map(|own| bytes.slice(own.start as usize..own.end as usize))
                .collect()),
            Place::Web(file) => {
                let fetch = |range| file.read(range, size);
                uninterrupted(coalesce_ranges(&ranges, fetch, COALESCE_BYTES)).await
            }
        }
    }

    pub async fn read_one(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read(vec![range]).await?.pop().unwrap_or_default())
    }

    /// Asks the store whether the file is there, at its recorded size.
    pub async fn check(&self) -> Result<()> {
        match &self.place {
            Place::Disk(_) | Place::Memory(_) => self.read(Vec::new()).await.map(drop),
            Place::Web(file) => file.read(0..1, self.size).await.map(drop),
            Place::Bucket(store, key) => {
                check_size(store.head(key).await.map_err(store_error)?.size, self.size)
            }
        }
    }
}

fn read_disk(path: &std::path::Path, size: u64, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
    let failed = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => missing_file(),
        _ => error!(Unavailable, "{error}"),
    };
    let mut file = File::open(path).map_err(failed)?;
    check_size(file.metadata().map_err(failed)?.len(), size)?;
    let mut read = |range: Range<u64>| {
        let length = range.end - range.start;
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(range.start)).map_err(failed)?;
        (&file).take(length).read_to_end(&mut bytes).map_err(failed)?;
        check_size(size - (length - bytes.len() as u64), size)?;
        Ok(Bytes::from(bytes))
    };
    ranges.into_iter().map(&mut read).collect()
}

fn check_size(actual: u64, recorded: u64) -> Result<()> {
    if actual != recorded {
        bail!(Corrupt, "it has {actual} bytes, but the catalog records {recorded}");
    }
    Ok(())
}

fn store_error(error: object_store::Error) -> Error {
    match error {
        object_store::Error::NotFound { .. } => missing_file(),
        other => error!(Unavailable, "{}", one_line(&other)),
    }
}

fn missing_file() -> Error {
    error!(MissingFile, "the file is missing; if the lake's files are elsewhere, set --data-path")
}
