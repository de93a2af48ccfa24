//! The lake's views, planned with DuckDB's meaning or not at all.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;

use super::planner_context::Scope;
use super::{Binder, Bound};
use crate::catalog::namespace::{Namespace, Relation, ViewText};
use crate::engine::Settings;
use crate::error::{Error, ErrorKind, Result, bail};
use crate::sql::functions::view_functions;
use crate::sql::parse::{duckdb_view, parse_query};
use crate::sql::resolve::number_repeats;
use crate::types::quote_name;

const MAX_VIEW_DEPTH: usize = 32;
/// Views that each use the one before twice would double at every level.
const MAX_PLAN_NODES: usize = 5000;

impl Binder {
    pub async fn plan_view(
        &self,
        namespace: &Arc<Namespace>,
        relation: &Relation,
        text: &ViewText,
    ) -> Result<Bound> {
        let schema = Some(namespace.schema_of(relation).name.clone());
        let inner = Self {
            settings: Settings { schema, snapshot: Some(namespace.snapshot) },
            parameters: Some(Arc::new([])),
            view_depth: self.view_depth + 1,
            ..self.clone()
        };
        inner.plan_view_text(text).await.map_err(|error| {
            let kind = match error.kind {
                ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::ReadOnly => {
                    ErrorKind::Unsupported
                }
                kind => kind,
            };
            match self.view_depth {
                0 => Error { kind, ..error }
                    .context(format_args!("view {} cannot be read", namespace.full_name(relation))),
                _ => error,
            }
        })
    }

    async fn plan_view_text(&self, text: &ViewText) -> Result<Bound> {
        if self.view_depth > MAX_VIEW_DEPTH {
            bail!(Unsupported, "it refers to itself, or to views over {MAX_VIEW_DEPTH} deep");
        }
        if let Some(other) = text.dialect.as_deref().filter(|d| !d.eq_ignore_ascii_case("duckdb")) {
            bail!(Unsupported, "it is written in the dialect {other}");
        }
        let sql = text.sql.replace("{DUCKLAKE_CATALOG}", &quote_name(&self.engine.options.name));
        let statement = parse_query(&sql, duckdb_view::translate)?;
        let scope = Scope { functions: view_functions(), float_division: true };
        let mut bound = self.plan_statement(statement, scope).await?;
        let mut nodes = 0;
        bound.plan.apply_with_subqueries(|_| {
            nodes += 1;
            Ok(if nodes > MAX_PLAN_NODES {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        })?;
        if nodes > MAX_PLAN_NODES {
            bail!(Unsupported, "with the views that it uses, it has over {MAX_PLAN_NODES} steps");
        }

        let aliases =
            duckdb_view::column_aliases(text.column_aliases.as_deref().unwrap_or_default())?;
        let columns = Arc::make_mut(&mut bound.columns);
        columns.iter_mut().zip(aliases).for_each(|(column, alias)| column.label = alias);
        number_repeats(columns);
        Ok(bound)
    }
}
