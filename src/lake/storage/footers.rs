//! Keeps the Parquet footers that were read last, decoded, for all queries.

use std::sync::Arc;

use datafusion::parquet::file::metadata::ParquetMetaData;
use moka::future::Cache;

use crate::lake::files::FileRef;
use crate::metering::unmetered;

const CACHE_BYTES: u64 = 64 << 20;

/// A lake's files never change. One that is registered again under an old path has a later snapshot.
type Key = (String, u64, i64);

#[derive(Debug)]
pub struct FooterCache(Cache<Key, Arc<ParquetMetaData>>);

impl FooterCache {
    pub async fn get(&self, file: &FileRef) -> Option<Arc<ParquetMetaData>> {
        unmetered(async { self.0.get(&key(file)).await }).await
    }

    pub async fn insert(&self, file: &FileRef, footer: Arc<ParquetMetaData>) {
        unmetered(async { self.0.insert(key(file), footer).await }).await;
    }
}

impl Default for FooterCache {
    fn default() -> Self {
        let weight = |(path, ..): &Key, footer: &Arc<ParquetMetaData>| {
            u32::try_from(path.len() + footer.memory_size()).unwrap_or(u32::MAX)
        };
        Self(Cache::builder().max_capacity(CACHE_BYTES).weigher(weight).build())
    }
}

fn key(file: &FileRef) -> Key {
    (file.path.clone(), file.size, file.begin_snapshot)
}
