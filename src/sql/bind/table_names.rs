//! Which table a name of one, two or three parts means.

use super::Binder;
use crate::catalog::namespace::{Namespace, Relation};
use crate::error::{Result, bail};
use crate::format::tables::{self, Table};
use crate::sql::context::ServerContext;
use crate::sql::session::DEFAULT_SCHEMA;
use crate::sql::system::catalog_views;

pub const INFORMATION_SCHEMA: &str = "information_schema";
const INFORMATION_TABLES: [&str; 7] = [
    "columns",
    "key_column_usage",
    "referential_constraints",
    "schemata",
    "table_constraints",
    "tables",
    "views",
];

#[derive(Clone, Copy)]
pub enum Target<'a> {
    BuiltIn(BuiltIn),
    Lake(&'a Relation),
}

#[derive(Clone, Copy)]
pub enum BuiltIn {
    Stored(&'static Table),
    CatalogView(&'static str),
    Information(&'static str),
}

impl BuiltIn {
    pub fn all() -> impl Iterator<Item = Self> {
        let stored = tables::specified().iter().map(|table| Self::Stored(table));
        stored
            .chain(catalog_views::NAMES.map(Self::CatalogView))
            .chain(INFORMATION_TABLES.map(Self::Information))
    }

    pub fn schema(self, server: &ServerContext) -> &str {
        match self {
            Self::Stored(_) | Self::CatalogView(_) => &server.metadata_schema,
            Self::Information(_) => INFORMATION_SCHEMA,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Stored(table) => table.name,
            Self::CatalogView(name) | Self::Information(name) => name,
        }
    }
}

/// A stored table under its bare name, if no namespace is needed to tell.
pub fn find_stored(binder: &Binder, name: &[String]) -> Option<&'static Table> {
    match name {
        [bare] if binder.schema.is_none() => stored(bare),
        _ => None,
    }
}

pub fn find<'a>(binder: &Binder, name: &[String], namespace: &'a Namespace) -> Result<Target<'a>> {
    if let Some(table) = find_stored(binder, name) {
        return Ok(Target::BuiltIn(BuiltIn::Stored(table)));
    }
    let catalog = &binder.context.server.catalog_name;
    let current = binder.schema.as_deref().unwrap_or(DEFAULT_SCHEMA);
    let is_catalog = |part: &String| part.eq_ignore_ascii_case(catalog);
    // DuckDB attaches a lake's stored tables under this name.
    if let [first, table] | [first, _, table] = name
        && first
            .strip_prefix("__ducklake_metadata_")
            .is_some_and(|own| own.eq_ignore_ascii_case(catalog))
        && let Some(table) = stored(table)
    {
        return Ok(Target::BuiltIn(BuiltIn::Stored(table)));
    }
    let (schemas, table): (&[&str], _) = match name {
        [table] => (&[current, DEFAULT_SCHEMA], table),
        [first, table] if is_catalog(first) => (&[first, current, DEFAULT_SCHEMA], table),
        [schema, table] => (&[schema], table),
        [first, schema, table] if is_catalog(first) => (&[schema], table),
        [other, _, _] => {
            bail!(NotFound, "catalog {other} does not exist; this one is {catalog}")
        }
        _ => bail!(Invalid, "{} has too many parts for a table's name", name.join(".")),
    };
    for schema in schemas {
        let own = BuiltIn::all().find(|built_in| {
            built_in.name().eq_ignore_ascii_case(table)
                && built_in.schema(&binder.context.server).eq_ignore_ascii_case(schema)
        });
        match (own, namespace.find(schema, table)) {
            (Some(built_in), None) => return Ok(Target::BuiltIn(built_in)),
            (None, Some(relation)) => return Ok(Target::Lake(relation)),
            (None, None) => {}
            (Some(_), Some(_)) => bail!(
                NotReady,
                "both the lake and Lakeflight have a {schema}.{table}; start the server with \
                     another --metadata-schema"
            ),
        }
    }
    if let Some(table) = stored(table).filter(|_| name.len() == 1) {
        return Ok(Target::BuiltIn(BuiltIn::Stored(table)));
    }
    let elsewhere = namespace.relations.iter().find(|r| r.name.eq_ignore_ascii_case(table));
    let hint = elsewhere.map_or("SHOW TABLES lists those that do".to_owned(), |relation| {
        format!("there is a {}", namespace.full_name(relation))
    });
    bail!(
        NotFound,
        "table {} does not exist at snapshot {}; {hint}",
        name.join("."),
        namespace.snapshot
    )
}

fn stored(name: &str) -> Option<&'static Table> {
    tables::specified().iter().copied().find(|table| table.name.eq_ignore_ascii_case(name))
}
