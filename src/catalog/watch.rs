//! Asks the store whether the reader keeps up. SlateDB's reader serves its last state, and tells
//! nobody, when its polls fail or when another catalog takes the place of its own.

use std::sync::Weak;
use std::time::{Duration, Instant};

use object_store::ObjectMeta;

use super::Catalog;
use crate::error::{ErrorKind, Result, bail, error};
use crate::store::{Location, manifest_id};

const WATCH_EVERY: Duration = Duration::from_secs(1);

pub(super) async fn watch_store(catalog: Weak<Catalog>, location: Location) {
    let (mut newest, mut was_down) = (None, false);
    while let Some(catalog) = catalog.upgrade() {
        match look(&catalog, &location, &mut newest).await {
            Ok(has_kept_up) => {
                if std::mem::take(&mut was_down) {
                    tracing::info!("following the catalog again");
                }
                if has_kept_up {
                    *catalog.reached_at.lock() = Instant::now();
                }
            }
            Err(error) if error.kind == ErrorKind::NotReady => {
                catalog.lost.send_replace(Some(error));
                return;
            }
            Err(error) if !std::mem::replace(&mut was_down, true) => {
                tracing::warn!(%error, "cannot follow the catalog; serving its last state");
            }
            Err(_) => {}
        }
        let pause = catalog.options.poll.max(WATCH_EVERY);
        drop(catalog);
        tokio::time::sleep(pause).await;
    }
}

/// Whether the reader has reached `newest`, the manifest that the last look found.
async fn look(
    catalog: &Catalog,
    location: &Location,
    newest: &mut Option<ObjectMeta>,
) -> Result<bool> {
    let reached = catalog.reader.manifest_id();
    let wanted = newest.as_ref().and_then(manifest_id).unwrap_or(reached);
    let found = location.manifests_from(wanted).await?;
    if found.is_empty() && !location.has_database().await? {
        bail!(NotFound, "{location} is gone");
    }
    // A manifest is written once, and is collected only when a newer one exists.
    let is_rewritten = |old: &ObjectMeta| {
        found.iter().any(|now| {
            now.location == old.location && (&now.e_tag, now.size) != (&old.e_tag, old.size)
        })
    };
    if found.is_empty() || newest.as_ref().is_some_and(is_rewritten) {
        return Err(error!(
            NotReady,
            "another catalog has replaced the one at {location}; start again to serve it"
        ));
    }
    *newest = found.into_iter().max_by_key(manifest_id);
    catalog.refresh().await?;
    Ok(reached >= wanted)
}
