//! What one run of a query sees: a state of the catalog, and a session.
//!
//! A logical plan holds neither. It names a table by its id and columns, and says "the session's
//! snapshot" where the query gave none. So the plan of `SELECT current_user(), count(*) FROM t` can
//! be run again after a commit, or for another user, by giving it another context.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::Session as PlanningSession;
use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::execution::SessionState;
use parking_lot::Mutex;

use super::session::{Dialect, Session};
use crate::access::Principal;
use crate::catalog::CatalogState;
use crate::catalog::namespace::Namespace;
use crate::error::{Result, error};
use crate::lake::Storage;

pub struct QueryContext {
    pub catalog: CatalogState,
    pub session: Session,
    pub server: Arc<ServerContext>,
    /// By snapshot, for planning steps that cannot wait for a read.
    namespaces: Mutex<HashMap<i64, Arc<Namespace>>>,
}

/// What is the same for every query.
pub struct ServerContext {
    /// The catalog's name in SQL.
    pub catalog_name: String,
    pub metadata_schema: String,
    /// Of a session that has set none.
    pub dialect: Dialect,
    pub storage: Arc<Storage>,
    pub queries: Arc<dyn QueryHistory>,
}

pub trait QueryHistory: Send + Sync {
    /// The rows of `ducklake.queries` that this principal may see.
    fn visible_to(&self, principal: &Principal) -> Result<RecordBatch>;
}

/// A snapshot, as a plan names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SnapshotRef {
    /// The one that the session has set, or else the newest.
    Session,
    Fixed(i64),
}

/// Carries a context through DataFusion to the table providers.
#[derive(Clone)]
struct Carrier(Arc<QueryContext>);

impl QueryContext {
    pub fn new(catalog: CatalogState, session: Session, server: Arc<ServerContext>) -> Arc<Self> {
        Arc::new(Self { catalog, session, server, namespaces: Mutex::default() })
    }

    /// The context that was [attached](Self::attach) to the state that plans a scan.
    pub fn of(planning: &dyn PlanningSession) -> Result<Arc<Self>> {
        let options = planning.execution_props().config_options.as_ref();
        let carrier = options.and_then(|options| options.extensions.get::<Carrier>());
        Ok(carrier.ok_or_else(|| error!(Internal, "a scan is planned with no context"))?.0.clone())
    }

    /// The state's own configuration is left alone, since changing that copies every function.
    pub fn attach(self: &Arc<Self>, state: &mut SessionState) {
        let mut options = ConfigOptions::clone(state.config_options());
        options.extensions.insert(Carrier(self.clone()));
        state.execution_props_mut().mark_start_execution(options.into());
    }

    /// Whether that snapshot still exists is not checked.
    pub fn snapshot_id(&self, at: SnapshotRef) -> i64 {
        match at {
            SnapshotRef::Fixed(id) => id,
            SnapshotRef::Session => {
                self.session.settings.snapshot.unwrap_or(self.catalog.head().current_snapshot())
            }
        }
    }

    /// Fails if the snapshot has expired.
    pub async fn checked_snapshot_id(&self, at: SnapshotRef) -> Result<i64> {
        self.catalog.check_snapshot(self.snapshot_id(at)).await
    }

    /// Fails if the snapshot has expired.
    pub async fn namespace(&self, at: SnapshotRef) -> Result<Arc<Namespace>> {
        if let Some(known) = self.loaded_namespace(at) {
            return Ok(known);
        }
        let namespace = self.catalog.namespace(self.checked_snapshot_id(at).await?).await?;
        self.namespaces.lock().insert(namespace.snapshot, namespace.clone());
        Ok(namespace)
    }

    /// What [`Self::namespace`] has given before.
    pub fn loaded_namespace(&self, at: SnapshotRef) -> Option<Arc<Namespace>> {
        self.namespaces.lock().get(&self.snapshot_id(at)).cloned()
    }
}

impl fmt::Display for SnapshotRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session => f.write_str("current"),
            Self::Fixed(id) => id.fmt(f),
        }
    }
}

impl fmt::Debug for Carrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.catalog.fmt(f)
    }
}

impl ConfigExtension for Carrier {
    const PREFIX: &str = "lakeflight";
}

impl ExtensionOptions for Carrier {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, _: &str) -> datafusion::error::Result<()> {
        Err(error!(Invalid, "{key} is not a setting").into())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        Vec::new()
    }
}
