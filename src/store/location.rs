//! Where a catalog lives: a directory, or a prefix in a bucket.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, RetryConfig};

use super::one_line;
use crate::error::{Result, bail, error};

#[derive(Clone)]
pub struct Location {
    name: String,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Directory(PathBuf),
    Store(Arc<dyn ObjectStore>),
}

impl Location {
    /// Touches nothing: a location need not exist.
    pub fn parse(text: &str) -> Result<Self> {
        let place = if let Some(path) = text.strip_prefix("file://") {
            Place::Directory(path.into())
        } else if let Some((bucket, prefix)) = split_bucket_url(text) {
            let root = Path::parse(prefix).map_err(|e| error!(Invalid, "{text}: {e}"))?;
            // Given the prefix as its root, SlateDB would escape it again in some of its keys.
            Place::Store(Arc::new(PrefixStore::new(bucket_store(bucket)?, root)))
        } else if text.is_empty() {
            bail!(Invalid, "the catalog's location is empty; give a directory or a bucket URL");
        } else {
            Place::Directory(text.into())
        };
        Ok(Self { name: text.to_owned(), place })
    }

    pub fn in_store(name: &str, store: Arc<dyn ObjectStore>) -> Self {
        Self { name: name.to_owned(), place: Place::Store(store) }
    }

    /// Whether SlateDB has been created here.
    pub async fn has_database(&self) -> Result<bool> {
        self.has_objects(Some("manifest")).await
    }

    /// SlateDB's manifests with this id or a higher one.
    pub async fn manifests_from(&self, id: u64) -> Result<Vec<ObjectMeta>> {
        let (prefix, before) = (Path::from("manifest"), Path::from(format!("manifest/{id:020}")));
        let listed = self.open()?.list_with_offset(Some(&prefix), &before);
        let manifests =
            listed.try_filter(|object| std::future::ready(manifest_id(object).is_some()));
        manifests
            .try_collect()
            .await
            .map_err(|e| error!(Unavailable, "cannot list {self}: {}", one_line(&e)))
    }

    pub async fn is_empty(&self) -> Result<bool> {
        Ok(!self.has_objects(None).await?)
    }

    pub(super) fn is_directory(&self) -> bool {
        matches!(self.place, Place::Directory(_))
    }

    pub(super) fn create(&self) -> Result<()> {
        match &self.place {
            Place::Directory(path) => std::fs::create_dir_all(path)
                .map_err(|e| error!(Invalid, "cannot create {self}: {e}")),
            Place::Store(_) => Ok(()),
        }
    }

    pub(super) fn open(&self) -> Result<Arc<dyn ObjectStore>> {
        match &self.place {
            Place::Store(store) => Ok(store.clone()),
            Place::Directory(path) if path.is_dir() => {
                let store = LocalFileSystem::new_with_prefix(path)
                    .map_err(|e| error!(Invalid, "cannot open {self}: {e}"))?;
                // Without fsync, a commit reported durable can be lost with the power.
                Ok(Arc::new(store.with_fsync(true)))
            }
            Place::Directory(path) if path.exists() => bail!(
                Invalid,
                "{self} is a file, and a catalog is a directory; to copy a DuckLake into one, run \
                 `lakeflight import SOURCE CATALOG`"
            ),
            Place::Directory(_) => bail!(NotFound, "{self} does not exist"),
        }
    }

    async fn has_objects(&self, under: Option<&str>) -> Result<bool> {
        if matches!(&self.place, Place::Directory(path) if !path.exists()) {
            return Ok(false);
        }
        match self.open()?.list(under.map(Path::from).as_ref()).try_next().await {
            Ok(first) => Ok(first.is_some()),
            Err(e) => bail!(Unavailable, "cannot list {self}: {}", one_line(&e)),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub fn manifest_id(manifest: &ObjectMeta) -> Option<u64> {
    manifest.location.filename()?.strip_suffix(".manifest")?.parse().ok()
}

/// Splits `s3://bucket/a/b` into `s3://bucket` and `a/b`. The key is taken as it stands: percent
/// signs in it are literal.
pub fn split_bucket_url(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    if scheme.is_empty() || !scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return None;
    }
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    Some((&url[..scheme.len() + 3 + bucket.len()], key))
}

/// A client for a URL such as `s3://bucket`, configured by `object_store`'s usual variables.
pub fn bucket_store(bucket: &str) -> Result<Arc<dyn ObjectStore>> {
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(15),
        ..RetryConfig::default()
    };
    macro_rules! build {
        ($builder:ident, $url:expr) => {
            match $builder::from_env().with_url($url).with_retry(retry).build() {
                Ok(store) => Ok(Arc::new(store)),
                Err(e) => Err(error!(Invalid, "cannot use {bucket}: {}", one_line(&e))),
            }
        };
    }
    let (scheme, name) = bucket.split_once("://").unwrap_or_default();
    match scheme.to_ascii_lowercase().as_str() {
        "s3" | "s3a" => build!(AmazonS3Builder, bucket),
        "gs" | "gcs" => build!(GoogleCloudStorageBuilder, format!("gs://{name}")),
        "az" | "azure" | "abfs" | "abfss" => build!(MicrosoftAzureBuilder, bucket),
        _ => bail!(Invalid, "{scheme}:// is not supported; use a directory, s3://, gs:// or az://"),
    }
}

/// The path, with a leading `~` as the home directory.
pub fn in_home(path: &str) -> PathBuf {
    let rest = path.strip_prefix("~/").or((path == "~").then_some(""));
    rest.zip(std::env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}
