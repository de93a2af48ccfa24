//! Binds the tables that a statement names, each at its snapshot, and makes the logical plan.
//!
//! Reading the catalog is asynchronous and DataFusion's planner is not, so binding comes first.

mod information_schema;
pub mod listing;
pub mod parameters;
pub mod planner_context;
mod planner_hooks;
pub mod table_functions;
pub mod table_names;
pub mod time_travel;
mod views;

use std::collections::hash_map::Entry;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, TableFactor, Visit, Visitor};
use futures::future::BoxFuture;

use super::parse::{name_parts, parse_query};
use super::resolve::{OutputColumn, resolve};
use super::system::{CatalogTable, catalog_views, in_memory};
use super::thread_safe::ThreadSafe;
use crate::catalog::namespace::{Namespace, Relation, RelationKind};
use crate::catalog::{CatalogState, is_versioned};
use crate::engine::{Engine, Settings};
use crate::error::{Result, bail};
use crate::lake::{LakeTable, Selection};
use crate::types::LakeType;
use information_schema::InformationTable;
use planner_context::{Context, Relations, Scope};
use table_names::{BuiltIn, Target};

/// Everything that one statement is planned against.
#[derive(Clone)]
pub struct Binder {
    pub engine: Arc<Engine>,
    pub catalog: CatalogState,
    pub state: ThreadSafe<SessionState>,
    pub user: Arc<str>,
    pub settings: Settings,
    /// `None` while a statement is prepared and its values are not known yet.
    pub parameters: Option<Arc<[ScalarValue]>>,
    /// Until then, the types that some of them are taken to have.
    pub parameter_hints: Vec<Option<DataType>>,
    /// How many views are being planned around this statement.
    pub view_depth: usize,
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
    pub fn of(plan: LogicalPlan) -> Self {
        let columns = plan.schema().fields().iter().map(|field| OutputColumn {
            label: field.name().clone(),
            planned: field.name().clone(),
            lake_type: LakeType::Unknown,
        });
        Self { columns: columns.collect(), path: Vec::new(), plan }
    }
}

/// DataFusion takes two scans of one name to be the same, so `name` must tell sources apart.
pub fn scan(name: String, provider: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    let source = provider_as_source(provider);
    Ok(LogicalPlanBuilder::scan(TableReference::bare(name), source, None)?.build()?)
}

impl Binder {
    /// The session's snapshot.
    pub async fn snapshot(&self) -> Result<i64> {
        match self.settings.snapshot {
            Some(snapshot) => self.catalog.check_snapshot(snapshot).await,
            None => Ok(self.catalog.head().current_snapshot()),
        }
    }

    /// Plans a query, or `EXPLAIN` of one.
    pub fn plan_statement(
        &self,
        statement: ast::Statement,
        scope: Scope,
    ) -> BoxFuture<'_, Result<Bound>> {
        Box::pin(async move {
            let mut relations = Relations::default();
            for factor in table_references(&statement) {
                if let Entry::Vacant(slot) = relations.0.entry(factor) {
                    let bound = self.bind(slot.key()).await;
                    slot.insert(bound);
                }
            }
            self.plan_bound(statement, scope, relations)
        })
    }

    /// Plans SQL of our own, in which each table is whatever `relation` gives for its name.
    pub fn plan_template(
        &self,
        sql: &str,
        scope: Scope,
        relation: impl Fn(&str) -> Result<Bound>,
    ) -> Result<Bound> {
        let statement = parse_query(sql, |_| Ok(()))?;
        let bind = |factor: TableFactor| {
            let name = factor.to_string();
            (factor, relation(&name).map(|bound| Bound { path: vec![name], ..bound }))
        };
        let relations = Relations(table_references(&statement).into_iter().map(bind).collect());
        self.plan_bound(statement, scope, relations)
    }

    /// The plan with its types settled.
    pub fn analyzed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?)
    }

    pub fn planner_context(&self) -> PlannerContext {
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
        scope: Scope,
        relations: Relations,
    ) -> Result<Bound> {
        let context = Context::new(self, scope, relations);
        let columns = resolve(&mut statement, &context)?;
        let explains = matches!(statement, ast::Statement::Explain { .. });
        let plan = SqlToRel::new(&context)
            .sql_statement_to_plan_with_context(statement, &mut self.planner_context())?;
        let plan = match self.parameters.as_deref() {
            Some(values @ [_, ..]) => plan.with_param_values(values.to_vec())?,
            _ => plan,
        };
        // Only DataFusion knows how many columns `unnest` makes of a computed struct.
        if explains || columns.len() != plan.schema().fields().len() {
            return Ok(Bound::of(plan));
        }
        Ok(Bound { plan, path: Vec::new(), columns: columns.into() })
    }

    async fn bind(&self, factor: &TableFactor) -> Result<Bound> {
        let TableFactor::Table { name, args, version, .. } = factor else {
            bail!(Internal, "{factor} is not a table");
        };
        let name = name_parts(name)?;
        let at = match version {
            Some(version) => self.snapshot_of_clause(version).await?,
            None => None,
        };
        if let Some(arguments) = args {
            return self.table_function(&name.join("."), &arguments.args, at).await;
        }
        if let Some(table) = self.find_stored(&name) {
            return self.built_in(BuiltIn::Stored(table), at).await;
        }
        // The stored tables take no notice of the session's snapshot, even if it has expired.
        let snapshot =
            at.or(self.settings.snapshot).unwrap_or(self.catalog.head().current_snapshot());
        let namespace = self.catalog.namespace(snapshot).await?;
        let target = self.find(&name, &namespace);
        if !matches!(target, Ok(Target::BuiltIn(BuiltIn::Stored(_)))) {
            self.catalog.check_snapshot(snapshot).await?;
        }
        match target? {
            Target::BuiltIn(built_in) => self.built_in(built_in, at).await,
            Target::Lake(relation) => self.relation(&namespace, relation).await,
        }
    }

    /// `at` is the snapshot that an `AT` clause gave.
    pub async fn built_in(&self, built_in: BuiltIn, at: Option<i64>) -> Result<Bound> {
        let path = self.qualified(built_in.schema(&self.engine.options), built_in.name());
        let name = path.join(".");
        let snapshot = async || if let Some(at) = at { Ok(at) } else { self.snapshot().await };
        let bound = match built_in {
            BuiltIn::Stored(table) if at.is_none() => Bound::of(scan(
                table.name.into(),
                Arc::new(CatalogTable::new(&self.catalog, table, None)),
            )?),
            BuiltIn::Stored(table) if !is_versioned(table) => bail!(
                Invalid,
                "AT cannot apply to {}, whose rows have no versions; filter it, or join it to a \
                 table that has them",
                table.name
            ),
            BuiltIn::Stored(table) => {
                let provider = Arc::new(CatalogTable::new(&self.catalog, table, at));
                Bound::of(scan(format!("{}@{}", table.name, snapshot().await?), provider)?)
            }
            BuiltIn::CatalogView("queries") if at.is_some() => {
                bail!(Invalid, "AT cannot apply to {name}")
            }
            BuiltIn::CatalogView("queries") => Bound::of(scan(
                "queries()".into(),
                in_memory(self.engine.queries.of_user(&self.user)?)?,
            )?),
            BuiltIn::CatalogView(view) => {
                catalog_views::plan(self, view, snapshot().await?).await?
            }
            BuiltIn::Information(table) => {
                let snapshot = snapshot().await?;
                Bound::of(scan(
                    format!("{name}@{snapshot}"),
                    Arc::new(InformationTable::new(self, table, snapshot)?),
                )?)
            }
        };
        Ok(Bound { path, ..bound })
    }

    pub async fn relation(&self, namespace: &Arc<Namespace>, relation: &Relation) -> Result<Bound> {
        let bound = match &relation.kind {
            RelationKind::Table(_) => {
                let selection = Selection::At(namespace.snapshot);
                self.scan_lake(self.lake_table(namespace, relation, selection).await?)?
            }
            RelationKind::View(text) => self.plan_view(namespace, relation, text).await?,
        };
        Ok(Bound {
            path: self.qualified(&namespace.schema_of(relation).name, &relation.name),
            ..bound
        })
    }

    pub async fn lake_table(
        &self,
        namespace: &Arc<Namespace>,
        relation: &Relation,
        selection: Selection,
    ) -> Result<LakeTable> {
        self.engine.log_losses(&self.catalog).await;
        LakeTable::open(&self.catalog, &self.engine.storage, namespace, relation, selection).await
    }

    pub fn scan_lake(&self, table: LakeTable) -> Result<Bound> {
        let own = table.columns.clone();
        let mut bound = Bound::of(scan(format!("{table:?} #{}", table.id), Arc::new(table))?);
        for (column, own) in Arc::make_mut(&mut bound.columns).iter_mut().zip(own.iter()) {
            (column.label, column.lake_type) = (own.name.clone(), LakeType::of(own));
        }
        Ok(bound)
    }

    fn qualified(&self, schema: &str, table: &str) -> Vec<String> {
        [&self.engine.options.name, schema, table].map(str::to_owned).into()
    }
}

/// Each without its alias.
fn table_references(statement: &ast::Statement) -> Vec<TableFactor> {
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
