//! Finds the tables that a statement names, each at its snapshot, and makes the logical plan.
//!
//! Reading the catalog is asynchronous and DataFusion's planner is not. So for
//! `SELECT * FROM orders AT (VERSION => 7) JOIN top_customers USING (id)` the binder first looks up
//! both names, planning the view `top_customers` in turn. With their columns known it has the query
//! [resolved](super::resolve), and only then calls the planner, which can see nothing else.

mod arguments;
mod change_feed;
mod constants;
mod duckdb_catalog;
mod ducklake_functions;
mod information_schema;
mod lateral_unnest;
pub mod listing;
mod macros;
mod named;
mod options;
pub mod parameters;
mod pivots;
mod planner_context;
mod planner_hooks;
mod relations;
mod restrictions;
mod summaries;
mod table_functions;
mod table_names;
mod tables;
pub mod time_travel;
mod uncorrelated;
mod views;
pub mod writing;

use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, TableFactor};
use futures::future::BoxFuture;

use super::coerce::{coerce, input_order};
use super::context::{QueryContext, SnapshotRef};
use super::functions::Registry;
use super::parse::parse_query;
use super::resolve::{OutputColumn, resolve};
use super::session::Dialect;
use super::system::{LakeTableProvider, catalog_views};
use super::thread_safe::ThreadSafe;
use super::trail::Trail;
use crate::access::Grants;
use crate::catalog::namespace::{Namespace, Relation};
use crate::error::{Result, bail, error};
use crate::lake::VirtualColumn;
use crate::types::{LakeType, Zone};
use macros::Macros;
use named::Named;
use planner_context::{Planning, Relations};
use table_names::{BuiltIn, Target};

/// Everything that one statement is planned against.
#[derive(Clone)]
pub struct Binder {
    pub context: Arc<QueryContext>,
    pub state: Arc<ThreadSafe<SessionState>>,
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
    zone: Zone,
    /// Whether the SQL is a view's or a row filter's, to which the user's grants do not apply.
    has_own_rights: bool,
    is_row_filter: bool,
    /// False in the lake's own SQL, which must mean the same in every session.
    sees_temporary: bool,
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
    /// A table's virtual columns, which follow the others in the plan.
    hidden: Vec<OutputColumn>,
}

impl Bound {
    /// Whether it calls a function such as `random()`.
    pub fn is_volatile(&self) -> bool {
        let ended = self.plan.apply_with_subqueries(|step| {
            step.apply_expressions(|own| {
                Ok(if own.is_volatile() {
                    TreeNodeRecursion::Stop
                } else {
                    TreeNodeRecursion::Continue
                })
            })
        });
        !matches!(ended, Ok(TreeNodeRecursion::Continue))
    }

    /// Whether a write to the table with that id could change its rows.
    pub fn may_read(&self, table: i64) -> bool {
        let is_other = |own: &LakeTableProvider| own.id() != table;
        let ended = self.plan.apply_with_subqueries(|step| match step {
            LogicalPlan::TableScan(scan)
                if !source_as_provider(&scan.source)?.downcast_ref().is_some_and(is_other) =>
            {
                Ok(TreeNodeRecursion::Stop)
            }
            _ => Ok(TreeNodeRecursion::Continue),
        });
        !matches!(ended, Ok(TreeNodeRecursion::Continue))
    }

    /// Whether its `FROM` has a `LIMIT` that takes whichever rows come first.
    pub fn has_unsorted_limit(&self) -> Result<bool> {
        let is_one = |step: &LogicalPlan| {
            Ok(matches!(step, LogicalPlan::Limit(_)) && !input_order::is_sorted(step)?)
        };
        Ok(self.plan.exists(is_one)?)
    }

    /// For a plan whose columns have no other spellings or types than its own.
    fn of(plan: LogicalPlan) -> Self {
        let names = plan.schema().fields().iter().map(|field| field.name());
        let columns =
            names.map(|own| OutputColumn::new(own.clone(), own.clone(), LakeType::Unknown));
        Self { columns: columns.collect(), path: Vec::new(), hidden: Vec::new(), plan }
    }

    /// DataFusion takes two scans of one name to be the same, so `name` must tell sources apart.
    pub fn scan(name: String, provider: Arc<dyn TableProvider>) -> Result<Self> {
        let source = provider_as_source(provider);
        Ok(Self::of(LogicalPlanBuilder::scan(TableReference::bare(name), source, None)?.build()?))
    }

    fn lake_table(name: &str, table: LakeTableProvider) -> Result<Self> {
        let stored = table.columns().clone();
        let mut bound = Self::scan(format!("{name} {table}"), Arc::new(table))?;
        let mut columns = bound.columns.to_vec();
        bound.hidden = columns.split_off(stored.len());
        for (column, own) in columns.iter_mut().zip(stored.iter()) {
            (column.label, column.lake_type) = (own.name.clone(), LakeType::of(own));
        }
        for (column, own) in bound.hidden.iter_mut().zip(VirtualColumn::ALL) {
            column.label = own.label().into();
        }
        bound.columns = columns.into();
        Ok(bound)
    }
}

impl Binder {
    /// `context` must be attached to `state`.
    pub fn new(context: Arc<QueryContext>, state: SessionState) -> Self {
        Self {
            schema: context.session.settings.schema.clone(),
            dialect: context.session.settings.dialect.unwrap_or(context.server.dialect),
            zone: context.session.settings.zone.unwrap_or_default(),
            has_own_rights: false,
            is_row_filter: false,
            sees_temporary: true,
            context,
            state: ThreadSafe::new(state).into(),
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
            if self.dialect == Dialect::DataFusion && self.zone != Zone::UTC {
                bail!(
                    NotReady,
                    "the dialect datafusion has only the time zone UTC; SET dialect = 'duckdb', or RESET TimeZone"
                );
            }
            if pivots::has_unlisted(&statement) {
                Box::pin(pivots::list_values(self, &mut statement)).await?;
            }
            self.plan_listed(statement, extras, Relations::default()).await
        })
    }

    /// For a statement in which every pivot lists its values. `relations` are bound already.
    fn plan_listed(
        &self,
        statement: ast::Statement,
        extras: Extras,
        mut relations: Relations,
    ) -> BoxFuture<'_, Result<Bound>> {
        Box::pin(async move {
            let macros = Macros::called_by(self, &statement).await?;
            let mut named = Named::by(&statement);
            macros.bodies().for_each(|body| named.add(body));
            for factor in named.tables {
                if let Entry::Vacant(slot) = relations.0.entry(factor) {
                    let bound = tables::bind(self, slot.key(), named.has_virtual_column);
                    let with_trail = self.context.apart(bound).await;
                    slot.insert(with_trail);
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
            (
                factor,
                (
                    relation(&name).map(|bound| Bound { path: vec![name], ..bound }),
                    Trail::default(),
                ),
            )
        };
        let relations = Relations(Named::by(&statement).tables.into_iter().map(bind).collect());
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
            Target::Lake(own) => tables::relation(self, namespace, own, at, false).await,
        }
    }

    /// One of the `ducklake.*` views, for SQL of our own.
    fn catalog_view(&self, name: &str, at: Option<SnapshotRef>) -> Result<Bound> {
        let view =
            BuiltIn::all().find(|own| matches!(own, BuiltIn::CatalogView(view) if *view == name));
        tables::built_in(self, view.ok_or_else(|| error!(Internal, "there is no view {name}"))?, at)
    }

    /// Plans DuckDB SQL of our own over the catalog views, and over what those may read.
    fn plan_over_catalog(&self, sql: &str, at: Option<SnapshotRef>) -> Result<Bound> {
        self.plan_template(sql, Dialect::DuckDb, Extras::None, |name| {
            match catalog_views::NAMES.contains(&name) {
                true => self.catalog_view(name, at),
                false => tables::catalog_source(self, name, at.unwrap_or(self.snapshot)),
            }
        })
    }

    /// The plan with its types settled.
    pub fn analyzed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?)
    }

    /// With DuckDB's types and casts, if that is the dialect. A statement's plan has them already,
    /// unless it waits for parameters.
    pub fn coerced(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(if self.dialect == Dialect::DuckDb {
            coerce(plan, &self.state, self.zone)?
        } else {
            plan
        })
    }

    /// For the SQL of a view, or of a table's row filter.
    fn for_stored_sql(&self, namespace: &Namespace, relation: &Relation, at: SnapshotRef) -> Self {
        let (own, is_temporary) =
            (namespace.schema_of(relation).name.clone(), relation.is_temporary());
        Self {
            schema: if is_temporary { self.schema.clone() } else { Some(own) },
            sees_temporary: is_temporary,
            snapshot: at,
            dialect: Dialect::DuckDb,
            parameters: Some(Arc::new([])),
            has_own_rights: !is_temporary,
            is_row_filter: false,
            view_depth: self.view_depth + 1,
            ..self.clone()
        }
    }

    /// Those that bound what this SQL can name.
    fn grants(&self) -> Option<&Arc<Grants>> {
        self.context.rights.grants.as_ref().filter(|_| !self.has_own_rights)
    }

    /// What this SQL can name. Every table and view is found through here.
    async fn namespace(&self, at: SnapshotRef) -> Result<Arc<Namespace>> {
        Ok(self.visible(self.context.whole_namespace(at).await?))
    }

    fn visible(&self, whole: Arc<Namespace>) -> Arc<Namespace> {
        self.grants().map_or(whole.clone(), |own| own.visible(&whole).namespace)
    }

    fn registry(&self) -> Registry<'_> {
        Registry { state: &self.state, dialect: self.dialect, zone: self.zone }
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
        if explains && self.grants().is_some() && self.context.trail.lock().has_catalog_view {
            self.context.trail.lock().denied.insert("EXPLAIN".into());
            bail!(Forbidden, "EXPLAIN of a catalog view is for admins");
        }
        let plan = SqlToRel::new(&context)
            .sql_statement_to_plan_with_context(statement, &mut self.planner_context())?;
        let plan = uncorrelated::restore(plan)?;
        let is_lateral = |step: &LogicalPlan| Ok(matches!(step, LogicalPlan::Subquery(_)));
        let plan = if context.has_unnest() || plan.exists(is_lateral)? {
            lateral_unnest::unnest_in_place(plan)?
        } else {
            plan
        };
        let has_uncoerced_macros =
            self.dialect == Dialect::DataFusion && context.macros.bodies().next().is_some();
        let plan = if has_uncoerced_macros { input_order::keep_throughout(plan)? } else { plan };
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
        Ok(Bound { plan, path: Vec::new(), columns: columns.into(), hidden: Vec::new() })
    }
}
