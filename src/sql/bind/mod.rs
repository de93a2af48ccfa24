//! Finds the tables that a statement names, each at its snapshot, and makes the logical plan.
//!
//! Reading the catalog is asynchronous and DataFusion's planner is not. So for
//! `SELECT * FROM orders AT (VERSION => 7) JOIN top_customers USING (id)` the binder first looks up
//! both names, planning the view `top_customers` in turn. With their columns known it has the query
//! [resolved](super::resolve), and only then calls the planner, which can see nothing else.

mod change_feed;
mod constants;
mod ducklake_functions;
mod information_schema;
mod lateral_unnest;
pub mod listing;
mod macros;
pub mod parameters;
mod pivots;
mod planner_context;
mod planner_hooks;
mod summaries;
mod table_functions;
mod table_names;
mod tables;
pub mod time_travel;
mod views;

use std::collections::hash_map::Entry;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, TableFactor, Visit, Visitor};
use futures::future::BoxFuture;

use super::coerce::coerce;
use super::context::{QueryContext, SnapshotRef};
use super::functions::Registry;
use super::parse::parse_query;
use super::resolve::{OutputColumn, resolve};
use super::session::Dialect;
use super::system::LakeTableProvider;
use super::thread_safe::ThreadSafe;
use crate::catalog::namespace::Namespace;
use crate::error::{Result, bail, error};
use crate::types::{LakeType, Zone};
use macros::Macros;
use planner_context::{Planning, Relations};
use table_names::{BuiltIn, Target};

/// Everything that one statement is planned against.
#[derive(Clone)]
pub struct Binder {
    pub context: Arc<QueryContext>,
    pub state: ThreadSafe<SessionState>,
    /// `None` while a statement is prepared and its values are not known yet.
    pub parameters: Option<Arc<[ScalarValue]>>,
    /// Until then, the types that some of them are taken to have.
    pub parameter_hints: Vec<Option<DataType>>,
    /// Whether the plan will be searched for overrides, and so must show where its views are.
    pub seeks_overrides: bool,
    /// Where a bare name is looked for, and when: as the session says, or as the view that is open.
    schema: Option<String>,
    snapshot: SnapshotRef,
    dialect: Dialect,
    /// How many views are being planned around this statement.
    view_depth: usize,
}

/// What one SQL text may use beyond the engine's own functions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Extras {
    #[default]
    None,
    /// A `ducklake.*` view: the lookups at its snapshot.
    CatalogView(SnapshotRef),
}

/// A table or a query, planned.
#[derive(Clone, Debug)]
pub struct Bound {
    pub plan: LogicalPlan,
    /// What qualifies its columns, unless the query gives an alias: catalog, schema and name.
    pub path: Vec<String>,
    pub columns: Arc<[OutputColumn]>,
}

impl Bound {
    /// For a plan whose columns have no other spellings or types than its own.
    fn of(plan: LogicalPlan) -> Self {
        let columns = plan.schema().fields().iter().map(|field| OutputColumn {
            label: field.name().clone(),
            planned: field.name().clone(),
            lake_type: LakeType::Unknown,
        });
        Self { columns: columns.collect(), path: Vec::new(), plan }
    }

    /// DataFusion takes two scans of one name to be the same, so `name` must tell sources apart.
    pub fn scan(name: String, provider: Arc<dyn TableProvider>) -> Result<Self> {
        let source = provider_as_source(provider);
        Ok(Self::of(LogicalPlanBuilder::scan(TableReference::bare(name), source, None)?.build()?))
    }

    fn lake_table(name: &str, table: LakeTableProvider) -> Result<Self> {
        let stored = table.columns().clone();
        let mut bound = Self::scan(format!("{name} {table}"), Arc::new(table))?;
        for (column, own) in Arc::make_mut(&mut bound.columns).iter_mut().zip(stored.iter()) {
            (column.label, column.lake_type) = (own.name.clone(), LakeType::of(own));
        }
        Ok(bound)
    }
}

impl Binder {
    /// `context` must be attached to `state`.
    pub fn new(context: Arc<QueryContext>, state: SessionState) -> Self {
        Self {
            schema: context.session.settings.schema.clone(),
            dialect: context.session.settings.dialect.unwrap_or(context.server.dialect),
            context,
            state: ThreadSafe::new(state),
            parameters: None,
            parameter_hints: Vec::new(),
            seeks_overrides: false,
            snapshot: SnapshotRef::Session,
            view_depth: 0,
        }
    }

    /// Plans a query, or `EXPLAIN` of one.
    pub fn plan_statement(
        &self,
        mut statement: ast::Statement,
        extras: Extras,
    ) -> BoxFuture<'_, Result<Bound>> {
        Box::pin(async move {
            if self.dialect == Dialect::DataFusion && self.zone() != Zone::UTC {
                bail!(
                    NotReady,
                    "the dialect datafusion has only the time zone UTC; SET dialect = 'duckdb', or RESET TimeZone"
                );
            }
            pivots::list_values(self, &mut statement).await?;
            self.plan_listed(statement, extras).await
        })
    }

    /// For a statement in which every pivot lists its values.
    fn plan_listed(
        &self,
        statement: ast::Statement,
        extras: Extras,
    ) -> BoxFuture<'_, Result<Bound>> {
        Box::pin(async move {
            let mut relations = Relations::default();
            let macros = Macros::called_by(self, &statement).await?;
            let factors: Vec<_> = table_references(&statement)
                .into_iter()
                .chain(macros.bodies().flat_map(table_references))
                .collect();
            for factor in factors {
                if let Entry::Vacant(slot) = relations.0.entry(factor) {
                    let bound = tables::bind(self, slot.key()).await;
                    slot.insert(bound);
                }
            }
            self.plan_bound(statement, extras, relations, macros)
        })
    }

    /// Plans SQL of our own, in which each table is whatever `relation` gives for its name.
    fn plan_template(
        &self,
        sql: &str,
        dialect: Dialect,
        extras: Extras,
        relation: impl Fn(&str) -> Result<Bound>,
    ) -> Result<Bound> {
        let statement = parse_query(sql, dialect)?;
        let bind = |factor: TableFactor| {
            let name = factor.to_string();
            (factor, relation(&name).map(|bound| Bound { path: vec![name], ..bound }))
        };
        let relations = Relations(table_references(&statement).into_iter().map(bind).collect());
        let in_dialect = (dialect != self.dialect).then(|| Self { dialect, ..self.clone() });
        in_dialect.as_ref().unwrap_or(self).plan_bound(
            statement,
            extras,
            relations,
            Macros::default(),
        )
    }

    /// Plans a table or view that a listing has found in `namespace`, which is that of `at`.
    async fn plan_target(
        &self,
        target: Target<'_>,
        namespace: &Namespace,
        at: SnapshotRef,
    ) -> Result<Bound> {
        match target {
            Target::BuiltIn(own) => tables::built_in(self, own, None),
            Target::Lake(own) => tables::relation(self, namespace, own, at).await,
        }
    }

    /// One of the `ducklake.*` views, for SQL of our own.
    fn catalog_view(&self, name: &str, at: Option<SnapshotRef>) -> Result<Bound> {
        let view =
            BuiltIn::all().find(|own| matches!(own, BuiltIn::CatalogView(view) if *view == name));
        tables::built_in(self, view.ok_or_else(|| error!(Internal, "there is no view {name}"))?, at)
    }

    /// The plan with its types settled.
    pub fn analyzed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?)
    }

    /// With DuckDB's types and casts, if that is the dialect. A statement's plan has them already,
    /// unless it waits for parameters.
    pub fn coerced(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(if self.dialect == Dialect::DuckDb {
            coerce(plan, &self.state, self.zone())?
        } else {
            plan
        })
    }

    fn zone(&self) -> Zone {
        self.context.session.settings.zone.unwrap_or_default()
    }

    fn registry(&self) -> Registry<'_> {
        Registry { state: &self.state, dialect: self.dialect, zone: self.zone() }
    }

    fn planner_context(&self) -> PlannerContext {
        let types = match &self.parameters {
            Some(values) => values.iter().map(|value| Some(value.data_type())).collect(),
            None => self.parameter_hints.clone(),
        };
        let fields = types.into_iter().map(|known| Some(Field::new("", known?, true).into()));
        PlannerContext::new().with_prepare_param_data_types(fields.collect())
    }

    fn plan_bound(
        &self,
        mut statement: ast::Statement,
        extras: Extras,
        relations: Relations,
        macros: Macros,
    ) -> Result<Bound> {
        let mut context = Planning::new(self, extras, relations);
        context.macros = macros;
        let columns = resolve(&mut statement, &context)?;
        let explains = matches!(statement, ast::Statement::Explain { .. });
        let plan = SqlToRel::new(&context)
            .sql_statement_to_plan_with_context(statement, &mut self.planner_context())?;
        let is_lateral = |step: &LogicalPlan| Ok(matches!(step, LogicalPlan::Subquery(_)));
        let plan = if context.has_unnest() || plan.exists(is_lateral)? {
            lateral_unnest::unnest_in_place(plan)?
        } else {
            plan
        };
        let plan = match self.parameters.as_deref() {
            None => plan,
            Some([]) => self.coerced(plan)?,
            // The values go in last, so that an integer keeps its type, which a literal would not.
            Some(values) => self.coerced(plan)?.with_param_values(values.to_vec())?,
        };
        if explains {
            return Ok(Bound::of(plan));
        }
        // Only DataFusion knows the fields that `unnest` makes of a struct whose type we lost.
        if columns.len() != plan.schema().fields().len() {
            let mut bound = Bound::of(plan);
            for column in Arc::make_mut(&mut bound.columns) {
                if let Some(known) = columns.iter().find(|known| known.planned == column.planned) {
                    *column = known.clone();
                }
            }
            return Ok(bound);
        }
        Ok(Bound { plan, path: Vec::new(), columns: columns.into() })
    }
}

/// Each without its alias.
fn table_references(statement: &impl Visit) -> Vec<TableFactor> {
    struct Collector(Vec<TableFactor>);
    impl Visitor for Collector {
        type Break = ();

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
            if matches!(factor, TableFactor::Table { .. }) {
                self.0.push(factor.clone());
                if let Some(TableFactor::Table { alias, .. }) = self.0.last_mut() {
                    *alias = None;
                }
            }
            ControlFlow::Continue(())
        }
    }
    let mut collector = Collector(Vec::new());
    let _ = statement.visit(&mut collector);
    collector.0
}
