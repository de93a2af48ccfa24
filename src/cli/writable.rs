//! What `--writable` starts: the task that commits, for an owned catalog or for a copy that follows its source.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

use super::FILE_THREADS;
use crate::admin::check_writable_lake;
use crate::catalog::{Catalog, keep_segments};
use crate::engine::{start_runtime, start_thread};
use crate::error::{Error, Result, bail, error};
use crate::store::Location;
use crate::sync::Follower;
use crate::txn::{Committer, OwnedTarget, Queue};

/// The work beside the queries: following a source, committing, both or neither. With either goes building segments.
pub struct Background {
    pub committer: Option<Committer>,
    /// Ends when another writer has taken the catalog.
    pub failure: BoxFuture<'static, Error>,
}

pub async fn start(
    catalog: &Arc<Catalog>,
    location: &Location,
    follower: Option<Follower>,
    is_writable: bool,
    poll: Duration,
) -> Result<Background> {
    if is_writable {
        check_writable_lake(&catalog.state()).await.map_err(|error| error.context("--writable"))?;
    }
    let (committer, queue) = is_writable.then(Committer::with_queue).unzip();
    let task = match (follower, queue) {
        (None, None) => {
            return Ok(Background { committer, failure: Box::pin(std::future::pending()) });
        }
        (Some(follower), queue) => {
            catalog.set_follower(follower.on_demand());
            tokio::spawn(follower.run(poll, catalog.clone(), queue))
        }
        (None, Some(_)) if !catalog.state().head().hot.is_owned => bail!(
            NotReady,
            "--writable: {location} is a copy, and a write to it would never reach its lake; add --follow SOURCE to \
             write to the source, or run `lakeflight promote` to own it from now on"
        ),
        (None, Some(queue)) => commit_on_own_thread(location, catalog, queue).await?,
    };
    tokio::spawn(keep_segments(Arc::downgrade(catalog)));
    Ok(Background { committer, failure: Box::pin(async { task.await.unwrap_or_else(Into::into) }) })
}

/// Batches commit one after another, and each passes through several of SlateDB's tasks. On the threads that
/// serve calls, every one of those steps would queue behind the calls, and all writers would wait for it.
async fn commit_on_own_thread(
    location: &Location,
    catalog: &Arc<Catalog>,
    queue: Queue,
) -> Result<JoinHandle<Error>> {
    let (committing, upkeep) = (runtime_thread("commit")?, runtime_thread("compact")?);
    let (location, catalog) = (location.clone(), catalog.clone());
    let opening = async move { OwnedTarget::open(&location, catalog, upkeep).await };
    let target = committing.spawn(opening).await??;
    Ok(committing.spawn(async {
        target.run(queue).await.err().unwrap_or_else(|| error!(Cancelled, "the server has stopped"))
    }))
}

/// It runs until the process ends. SlateDB would take the end of one of its runtimes for a failure.
fn runtime_thread(name: &str) -> Result<Handle> {
    let runtime = start_runtime(Builder::new_current_thread().max_blocking_threads(FILE_THREADS))?;
    let handle = runtime.handle().clone();
    start_thread(name, move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
