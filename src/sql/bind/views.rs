//! The lake's views, which have DuckDB's meaning whatever the session's dialect.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;

use super::{Binder, Bound, Extras};
use crate::catalog::namespace::{Namespace, Relation, ViewText};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::sql::context::SnapshotRef;
use crate::sql::parse::{parse_names, parse_query};
use crate::sql::resolve::number_repeats;
use crate::sql::session::Dialect;
use crate::types::quote_name;

const MAX_VIEW_DEPTH: usize = 32;
/// Views that each use the one before twice would double at every level.
const MAX_PLAN_NODES: usize = 5000;

pub async fn plan(
    binder: &Binder,
    namespace: &Namespace,
    relation: &Relation,
    text: &ViewText,
    at: SnapshotRef,
) -> Result<Bound> {
    let schema = Some(namespace.schema_of(relation).name.clone());
    let inner = Binder {
        schema,
        snapshot: at,
        dialect: Dialect::DuckDb,
        parameters: Some(Arc::new([])),
        view_depth: binder.view_depth + 1,
        ..binder.clone()
    };
    plan_text(&inner, text).await.map_err(|error| {
        let kind = match error.kind {
            ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::ReadOnly => {
                ErrorKind::Unsupported
            }
            kind => kind,
        };
        match binder.view_depth {
            0 => Error { kind, ..error }
                .context(format_args!("view {} cannot be read", namespace.full_name(relation))),
            _ => error,
        }
    })
}

async fn plan_text(binder: &Binder, text: &ViewText) -> Result<Bound> {
    if binder.view_depth > MAX_VIEW_DEPTH {
        bail!(Unsupported, "it refers to itself, or to views over {MAX_VIEW_DEPTH} deep");
    }
    if let Some(other) = text.dialect.as_deref().filter(|d| !d.eq_ignore_ascii_case("duckdb")) {
        bail!(Unsupported, "it is written in the dialect {other}");
    }
    let sql =
        text.sql.replace("{DUCKLAKE_CATALOG}", &quote_name(&binder.context.server.catalog_name));
    let statement = parse_query(&sql, Dialect::DuckDb)?;
    let mut bound = binder.plan_statement(statement, Extras::None).await?;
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

    let aliases = parse_names(text.column_aliases.as_deref().unwrap_or_default())?;
    let columns = Arc::make_mut(&mut bound.columns);
    columns.iter_mut().zip(aliases).for_each(|(column, alias)| column.label = alias);
    number_repeats(columns);
    Ok(bound)
}
