//! Plans one reference to a table: of the lake, of ours, or a table function.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::TableFactor;

use super::information_schema::InformationTable;
use super::table_names::{BuiltIn, Target, find, find_stored};
use super::{Binder, Bound, Extras, table_functions, time_travel, views};
use crate::catalog::is_versioned;
use crate::catalog::namespace::{Namespace, Relation, RelationKind};
use crate::error::{Result, bail};
use crate::sql::context::SnapshotRef;
use crate::sql::parse::name_parts;
use crate::sql::session::Dialect;
use crate::sql::system::{CatalogTable, ComputedTable, LakeTableProvider, Rows, catalog_views};

pub async fn bind(binder: &Binder, factor: &TableFactor) -> Result<Bound> {
    let TableFactor::Table { name, args, version, .. } = factor else {
        bail!(Internal, "{factor} is not a table");
    };
    let name = name_parts(name)?;
    let at = match version {
        Some(version) => {
            time_travel::snapshot_of_clause(binder, version).await?.map(SnapshotRef::Fixed)
        }
        None => None,
    };
    if let Some(arguments) = args {
        return table_functions::bind(binder, &name.join("."), &arguments.args, at).await;
    }
    if let Some(table) = find_stored(binder, &name) {
        return built_in(binder, BuiltIn::Stored(table), at);
    }
    // The stored tables take no notice of the session's snapshot, even if it has expired.
    let (context, snapshot) = (&binder.context, at.unwrap_or(binder.snapshot));
    let namespace = context.catalog.namespace(context.snapshot_id(snapshot)).await?;
    let target = find(binder, &name, &namespace);
    if !matches!(target, Ok(Target::BuiltIn(BuiltIn::Stored(_)))) {
        context.checked_snapshot_id(snapshot).await?;
    }
    match target? {
        Target::BuiltIn(own) => built_in(binder, own, at),
        Target::Lake(own) => relation(binder, &namespace, own, snapshot).await,
    }
}

/// `at` is the snapshot that an `AT` clause gave.
pub fn built_in(binder: &Binder, built_in: BuiltIn, at: Option<SnapshotRef>) -> Result<Bound> {
    let path = path(binder, built_in.schema(&binder.context.server), built_in.name());
    let (name, snapshot) = (built_in.name(), at.unwrap_or(binder.snapshot));
    let bound = match built_in {
        BuiltIn::Stored(table) if at.is_none() => {
            Bound::scan(name.into(), Arc::new(CatalogTable::new(table, None)))?
        }
        BuiltIn::Stored(table) if !is_versioned(table) => bail!(
            Invalid,
            "AT cannot apply to {name}, whose rows have no versions; filter it, or join it to a \
             table that has them"
        ),
        BuiltIn::Stored(table) => {
            Bound::scan(format!("{name}@{snapshot}"), Arc::new(CatalogTable::new(table, at)))?
        }
        BuiltIn::CatalogView("queries") if at.is_some() => {
            bail!(Invalid, "AT cannot apply to {}", path.join("."))
        }
        BuiltIn::CatalogView("queries") => {
            Bound::scan("queries()".into(), Arc::new(ComputedTable::queries(&binder.context)?))?
        }
        BuiltIn::CatalogView(_) => {
            let text = catalog_views::text(name, binder.context.catalog.head());
            binder.plan_template(
                &text,
                Dialect::DataFusion,
                Extras::CatalogView(snapshot),
                |name| {
                    let provider = catalog_views::stored_table(name, snapshot)?;
                    Bound::scan(format!("{name}@{snapshot} live"), Arc::new(provider))
                },
            )?
        }
        BuiltIn::Information(name) => Bound::scan(
            format!("{}@{snapshot}", path.join(".")),
            Arc::new(InformationTable::new(name, snapshot)?),
        )?,
    };
    Ok(Bound { path, ..bound })
}

/// `namespace` is that of `at`.
pub async fn relation(
    binder: &Binder,
    namespace: &Namespace,
    relation: &Relation,
    at: SnapshotRef,
) -> Result<Bound> {
    let bound = match &relation.kind {
        RelationKind::Table(_) => {
            let table = LakeTableProvider::new(&binder.context, relation.id, Rows::At(at)).await?;
            Bound::lake_table(&namespace.full_name(relation), table)?
        }
        RelationKind::View(text) => views::plan(binder, namespace, relation, text, at).await?,
    };
    Ok(Bound { path: path(binder, &namespace.schema_of(relation).name, &relation.name), ..bound })
}

fn path(binder: &Binder, schema: &str, table: &str) -> Vec<String> {
    [&binder.context.server.catalog_name, schema, table].map(str::to_owned).into()
}
