//! What only Rust can set up: damaged entries, and an object store that fails.

mod collection;
mod damage;
mod failing_store;
mod faults;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::catalog::Head;
use crate::catalog::entries::Entries;
use crate::error::Result;
use crate::format::tables;
use crate::source::Source;
use crate::store::{Location, Reader};

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn source(path: &Path) -> Source {
    Source::parse(path.to_str().unwrap(), &Default::default()).unwrap()
}

fn at(store: &Arc<InMemory>) -> Location {
    Location::in_store("the test catalog", store.clone())
}

/// A copy of the catalog that RockLake wrote.
async fn rocklake_basic() -> Arc<InMemory> {
    let (store, root) =
        (InMemory::new(), in_checkout("conformance/fixtures/rocklake/basic/catalog"));
    for directory in root.read_dir().unwrap() {
        for file in directory.unwrap().path().read_dir().unwrap() {
            let file = file.unwrap().path();
            let key = file.strip_prefix(&root).unwrap().to_str().unwrap().into();
            store.put(&key, std::fs::read(&file).unwrap().into()).await.unwrap();
        }
    }
    Arc::new(store)
}

/// Every row that a server would serve.
async fn served(store: &Arc<InMemory>) -> Result<Vec<(Bytes, Bytes)>> {
    let copy: Arc<dyn ObjectStore> = Arc::new(store.fork());
    Reader::at_one_state(&Location::in_store("the copy", copy), async |reader| {
        let (has_old_rows, mut rows) =
            (Head::read(reader).await?.hot.has_rocklake_rows, Vec::new());
        for table in tables::ALL {
            let fail = |key: &[u8], fault: crate::format::Fault| Err(fault.at(table.name, key));
            let mut entries =
                Entries::open(reader, table, &table.range(&[]), has_old_rows, fail).await?;
            while let Some(entry) = entries.next().await? {
                rows.push(entry);
            }
        }
        Ok(rows)
    })
    .await
}
