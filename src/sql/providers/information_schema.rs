//! `information_schema`, built from the listing when a query scans it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::{batch_of, can_run_in_scan, compile, in_memory, matching};
use crate::error::Result;
use crate::sql::binder::Binder;
use crate::sql::listing::{ListedColumn, ListedTable, Listing};
use crate::sql::wire::{precision_and_scale, type_name};

pub const SCHEMA: &str = "information_schema";
pub const NAMES: [&str; 7] = [
    "columns",
    "key_column_usage",
    "referential_constraints",
    "schemata",
    "table_constraints",
    "tables",
    "views",
];

pub struct InformationTable {
    binder: Binder,
    name: &'static str,
    snapshot: i64,
    schema: SchemaRef,
}

impl InformationTable {
    pub fn new(binder: &Binder, name: &'static str, snapshot: i64) -> Result<Self> {
        Ok(Self { binder: binder.clone(), name, snapshot, schema: schema(name)? })
    }

    async fn read(&self, session: &dyn Session, filters: &[Expr]) -> Result<RecordBatch> {
        let listing = Listing::read(&self.binder, self.snapshot).await?;
        let catalog = listing.catalog();
        let mut tables = listing.tables();
        // Only the tables that the filters leave have their columns read, or their views planned.
        for filter in filters {
            let names = batch_of(names(catalog, tables.iter()))?;
            if filter.column_refs().iter().all(|c| names.column_by_name(&c.name).is_some()) {
                let kept =
                    matching(compile(session, filter.clone(), &names.schema())?.as_ref(), &names)?;
                tables = kept.values().set_indices().map(|index| tables[index]).collect();
            }
        }
        let columns = match self.name {
            "columns" => listing.columns(&tables).await?,
            _ => Vec::new(),
        };
        rows(self.name, catalog, &listing.schemas(), &tables, &columns)
    }
}

pub fn schema(name: &str) -> Result<SchemaRef> {
    Ok(rows(name, "", &[], &[], &[])?.schema())
}

fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

fn names<'a>(
    catalog: &str,
    tables: impl Iterator<Item = &'a ListedTable<'a>> + Clone,
) -> Vec<(&'static str, ArrayRef)> {
    vec![
        ("table_catalog", texts(tables.clone().map(|_| Some(catalog)))),
        ("table_schema", texts(tables.clone().map(|table| Some(table.schema)))),
        ("table_name", texts(tables.map(|table| Some(table.name)))),
    ]
}

fn rows(
    name: &str,
    catalog: &str,
    schemas: &[&str],
    tables: &[ListedTable],
    columns: &[Vec<ListedColumn>],
) -> Result<RecordBatch> {
    let with = |names: Vec<_>, rest: Vec<_>| batch_of(names.into_iter().chain(rest));
    // DuckLake has no keys or other named constraints.
    let empty = |names: &'static str| {
        let column = |name: &'static str| match name.contains("position") {
            true => (name, Arc::new(Int64Array::new_null(0)) as ArrayRef),
            false => (name, Arc::new(StringArray::new_null(0)) as ArrayRef),
        };
        let constraint = "constraint_catalog constraint_schema constraint_name".split(' ');
        batch_of(constraint.chain(names.split_whitespace()).map(column))
    };
    match name {
        "schemata" => batch_of([
            ("catalog_name", texts(schemas.iter().map(|_| Some(catalog)))),
            ("schema_name", texts(schemas.iter().map(Some))),
            ("schema_owner", Arc::new(StringArray::new_null(schemas.len()))),
        ]),
        "tables" => {
            let kinds =
                tables.iter().map(|t| Some(if t.is_view() { "VIEW" } else { "BASE TABLE" }));
            with(names(catalog, tables.iter()), vec![("table_type", texts(kinds))])
        }
        "views" => {
            let views = tables.iter().filter(|table| table.is_view());
            let definitions = texts(views.clone().map(ListedTable::definition));
            with(names(catalog, views), vec![("view_definition", definitions)])
        }
        "columns" => {
            let all = tables.iter().zip(columns).flat_map(|(table, columns)| {
                columns.iter().zip(1..).map(move |(column, position)| (table, column, position))
            });
            let each = || all.clone().map(|(_, column, _)| column);
            let digits = |pick: fn((i32, Option<i32>)) -> Option<i32>| -> ArrayRef {
                let digits =
                    each().map(|c| precision_and_scale(&c.data_type).and_then(pick).map(i64::from));
                Arc::new(digits.collect::<Int64Array>())
            };
            with(
                names(catalog, all.clone().map(|(table, ..)| table)),
                vec![
                    ("column_name", texts(each().map(|column| Some(&column.name)))),
                    (
                        "ordinal_position",
                        Arc::new(all.clone().map(|(.., at)| Some(at)).collect::<Int64Array>()),
                    ),
                    ("column_default", texts(each().map(|column| column.default.as_ref()))),
                    ("is_nullable", texts(each().map(|column| Some(column.is_nullable())))),
                    ("data_type", texts(each().map(|column| Some(type_name(&column.data_type))))),
                    ("character_maximum_length", Arc::new(Int64Array::new_null(each().count()))),
                    ("numeric_precision", digits(|(precision, _)| Some(precision))),
                    ("numeric_scale", digits(|(_, scale)| scale)),
                    ("column_comment", texts(each().map(|column| column.comment.as_ref()))),
                ],
            )
        }
        "table_constraints" => empty("table_catalog table_schema table_name constraint_type"),
        "key_column_usage" => empty(
            "table_catalog table_schema table_name column_name ordinal_position
             position_in_unique_constraint",
        ),
        _ => empty(
            "unique_constraint_catalog unique_constraint_schema unique_constraint_name match_option
             update_rule delete_rule",
        ),
    }
}

impl fmt::Debug for InformationTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEMA}.{}", self.name)
    }
}

#[async_trait]
impl TableProvider for InformationTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match can_run_in_scan(filter) {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        in_memory(self.read(session, filters).await?)?.scan(session, projection, &[], None).await
    }
}
