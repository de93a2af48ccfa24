//! All that DataFusion's SQL planner can see: functions, and the relations bound beforehand.
//!
//! It has no catalog, file formats or settings, so no SQL can reach a file or change the engine.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DFSchema, Result, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannedRelation, RelationPlanner, RelationPlannerContext,
    RelationPlanning, TypePlanner,
};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, Projection, ScalarUDF, SubqueryAlias,
    TableSource, Volatility, WindowUDF, cast,
};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::{self, TableFactor};

use super::constants::evaluate;
use super::macros::Macros;
use super::planner_hooks::{Expressions, Types};
use super::{Binder, Bound, Extras, uncorrelated};
use crate::error::error;
use crate::sql::coerce::{SETTLED, coerce_constant};
use crate::sql::context::Reuse;
use crate::sql::functions::{ContextCall, Registry};
use crate::sql::resolve::{Environment, Macro, STEP_OF, TableColumns, UNCORRELATED};
use crate::sql::session::Dialect;
use crate::sql::trail::Trail;
use crate::sql::upstream::mend_relation;
use crate::types::value::{Value, canonical, read};

/// By table reference less its alias. An error or a trail counts only if no `WITH` query has the name.
#[derive(Debug, Default)]
pub struct Relations(pub HashMap<TableFactor, (crate::error::Result<Bound>, Trail)>);

pub struct Planning<'a> {
    binder: &'a Binder,
    extras: Extras,
    relations: Arc<Relations>,
    expression_planners: Vec<Arc<dyn ExprPlanner>>,
    relation_planners: [Arc<dyn RelationPlanner>; 1],
    pub macros: Macros,
    has_unnest: Cell<bool>,
}

impl<'a> Planning<'a> {
    pub fn new(binder: &'a Binder, extras: Extras, mut relations: Relations) -> Self {
        for bound in relations
            .0
            .values_mut()
            .flat_map(|(bound, _)| bound)
            .filter(|_| binder.dialect == Dialect::DuckDb || binder.seeks_overrides)
        {
            if !matches!(bound.plan, LogicalPlan::TableScan(_))
                && let Ok(marked) =
                    SubqueryAlias::try_new(bound.plan.clone().into(), TableReference::bare(SETTLED))
            {
                bound.plan = LogicalPlan::SubqueryAlias(marked);
            }
        }
        let own: Arc<dyn ExprPlanner> =
            Arc::new(Expressions { dialect: binder.dialect, zone: binder.zone });
        let expression_planners = [&[own], binder.state.expr_planners()].concat();
        let relations = Arc::new(relations);
        Self {
            binder,
            extras,
            expression_planners,
            relation_planners: [relations.clone()],
            relations,
            macros: Macros::default(),
            has_unnest: Cell::new(false),
        }
    }

    /// Whether the statement that has been resolved calls `unnest`.
    pub fn has_unnest(&self) -> bool {
        self.has_unnest.get()
    }
}

impl Relations {
    fn get(
        &self,
        reference: &TableFactor,
    ) -> crate::error::Result<&(crate::error::Result<Bound>, Trail)> {
        self.0.get(reference).ok_or_else(|| error!(Internal, "{reference} is unbound"))
    }
}

impl Environment for Planning<'_> {
    fn table(&self, reference: &TableFactor) -> crate::error::Result<TableColumns> {
        let (bound, trail) = self.relations.get(reference)?;
        self.binder.context.trail.lock().add(trail);
        let Bound { path, columns, hidden, .. } = bound.as_ref().map_err(Clone::clone)?;
        Ok(TableColumns { path: path.clone(), columns: columns.clone(), hidden: hidden.clone() })
    }

    fn is_aggregate(&self, function: &str) -> bool {
        self.binder.registry().aggregate(function).is_some()
    }

    fn is_volatile(&self, function: &str) -> bool {
        let found = self.binder.registry().scalar(function);
        found.is_some_and(|own| own.signature().volatility == Volatility::Volatile)
    }

    fn is_volatile_table(&self, reference: &TableFactor) -> bool {
        matches!(self.relations.get(reference), Ok((Ok(bound), _)) if bound.is_volatile())
    }

    fn check_function(&self, name: &str) -> crate::error::Result<()> {
        self.has_unnest.set(self.has_unnest.get() || name == "unnest");
        let registry = self.binder.registry();
        if registry.has(name) || self.get_function_meta(name).is_some() {
            return Ok(());
        }
        Err(match (Registry { dialect: Dialect::DataFusion, ..registry }).has(name) {
            true => error!(
                Invalid,
                "the function {name} is DataFusion's, and does not exist in the dialect duckdb"
            ),
            false => error!(
                Invalid,
                "there is no function {name}; SHOW FUNCTIONS lists those that there are"
            ),
        })
    }

    fn find_macro(&self, qualifier: &[String], name: &str) -> Option<&Macro> {
        self.macros.find(self.binder, qualifier, name)
    }

    fn macro_error(&self, name: &str, error: crate::error::Error) -> crate::error::Error {
        Macros::error(self.binder, name, error)
    }

    /// Otherwise `a IN (SELECT a FROM allowed)` would hold for every row once `allowed.a` is renamed.
    fn qualifies_outer_names(&self) -> bool {
        self.binder.is_row_filter
    }

    fn dialect(&self) -> Dialect {
        self.binder.dialect
    }

    fn evaluate(&self, constant: ast::Expr) -> crate::error::Result<(Value, DataType)> {
        let (written, state) = (constant.to_string(), &self.binder.state);
        let planned = SqlToRel::new(self).sql_to_expr(
            constant,
            &DFSchema::empty(),
            &mut self.binder.planner_context(),
        );
        let planned = planned.map_err(|_| error!(Invalid, "{written} is not a constant"))?;
        self.binder.context.limit_reuse(Reuse::Never);
        let value = evaluate(coerce_constant(planned, state, self.binder.zone)?, state)?;
        Ok((read(&value)?.remove(0), canonical(value.data_type())))
    }

    fn name_of(&self, expr: ast::Expr, columns: Vec<Field>) -> Option<String> {
        let schema = DFSchema::try_from(Schema::new(columns)).ok()?;
        let planned =
            SqlToRel::new(self).sql_to_expr(expr, &schema, &mut self.binder.planner_context());
        Some(planned.ok()?.schema_name().to_string())
    }
}

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut factor: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        // The resolver names every subquery. One with no name has come back from the call below.
        if let TableFactor::Derived { alias, .. } = &mut factor
            && let alias @ Some(_) = alias.take()
        {
            let mut plan = mend_relation(context.plan(factor)?)?;
            if let Some(name) = alias.as_ref().and_then(|own| own.name.value.strip_prefix(STEP_OF))
                && let Some(earlier) = context.get_cte(&TableReference::bare(name))
            {
                plan = with_types_of(plan, earlier.schema())?;
            }
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation { plan, alias })));
        }
        let TableFactor::Table { name, alias, args, .. } = &mut factor else {
            return Ok(RelationPlanning::Original(Box::new(factor)));
        };
        let alias = alias.take();
        let with_query = match name.0.as_slice() {
            [only] if args.is_none() => only
                .as_ident()
                .and_then(|own| context.get_cte(&TableReference::bare(own.value.as_str()))),
            _ => None,
        };
        let plan = mend_relation(match with_query {
            Some(plan) if alias.as_ref().is_some_and(|own| own.name.value == UNCORRELATED) => {
                uncorrelated::hide(plan.clone())?
            }
            Some(plan) => plan.clone(),
            None => self.get(&factor)?.0.as_ref().map_err(Clone::clone)?.plan.clone(),
        })?;
        // A step that renames nothing would only slow the planning of a lookup.
        let own_name = match &plan {
            LogicalPlan::TableScan(scan) => Some(scan.table_name.table()),
            LogicalPlan::SubqueryAlias(named) if with_query.is_some() => Some(named.alias.table()),
            _ => None,
        };
        let alias =
            alias.filter(|alias| !alias.columns.is_empty() || own_name != Some(&alias.name.value));
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation { plan, alias })))
    }
}

fn with_types_of(plan: LogicalPlan, wanted: &DFSchema) -> Result<LogicalPlan> {
    let outputs =
        plan.schema().columns().into_iter().zip(wanted.fields()).map(|(column, field)| {
            let name = column.name.clone();
            match field.data_type() {
                DataType::Null => Expr::Column(column),
                own => cast(Expr::Column(column), own.clone()).alias(name),
            }
        });
    Projection::try_new(outputs.collect(), plan.into()).map(LogicalPlan::Projection)
}

impl ContextProvider for Planning<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        Err(error!(Unsupported, "write SELECT * FROM {name}").into())
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expression_planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Types(self.binder.dialect)))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let extra = match self.extras {
            Extras::None => None,
            Extras::CatalogView(at) => ContextCall::of_catalog_view(name, at),
        };
        extra.or_else(|| self.binder.registry().scalar(name))
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.binder.registry().higher_order(name)
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.binder.registry().aggregate(name)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.binder.registry().window(name)
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.binder.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.binder.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.binder.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.binder.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.binder.state.window_functions().keys().cloned().collect()
    }
}
