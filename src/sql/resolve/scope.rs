//! All that a name can refer to at one place in a query.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArguments, Query, TableFactor, With, visit_expressions,
};

use super::sources::{Meaning, OutputColumn, Source};
use super::syntax::{for_each_operand, ident, name_of};
use crate::error::{Error, Result, bail};
use crate::sql::parse::{MAX_DEPTH, MAX_EXPRESSIONS};
use crate::sql::session::Dialect;
use crate::types::value::Value;

/// What the resolver must be told about the world outside the query.
pub trait Environment {
    /// `reference` has no alias.
    fn table(&self, reference: &TableFactor) -> Result<TableColumns>;
    fn is_aggregate(&self, function: &str) -> bool;
    /// Whether two calls with the same arguments can differ.
    fn is_volatile(&self, function: &str) -> bool;
    /// Whether it is a view that calls such a function.
    fn is_volatile_table(&self, _reference: &TableFactor) -> bool {
        false
    }
    /// Fails if there is no function of that name.
    fn check_function(&self, name: &str) -> Result<()>;
    /// `qualifier` is a schema, the catalog, both, or nothing.
    fn find_macro(&self, qualifier: &[String], name: &str) -> Option<&Macro>;
    /// What the user is told of an error within a macro's body.
    fn macro_error(&self, _name: &str, error: Error) -> Error {
        error
    }
    /// Whether a subquery must write the outermost table's name before a column of it.
    fn qualifies_outer_names(&self) -> bool {
        false
    }
    fn dialect(&self) -> Dialect;
    /// The value of a resolved expression that reads no table, and its type.
    fn evaluate(&self, constant: Expr) -> Result<(Value, DataType)>;
    /// What DataFusion calls an expression over these columns, if it can plan it.
    fn name_of(&self, _expr: Expr, _columns: Vec<Field>) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct TableColumns {
    /// Catalog, schema and name; or the name alone of a table function.
    pub path: Vec<String>,
    pub columns: Arc<[OutputColumn]>,
    /// They follow `columns` in the plan. A name can mean one, but `*` does not give them.
    pub hidden: Vec<OutputColumn>,
}

/// One of the lake's macros.
#[derive(Debug)]
pub struct Macro {
    pub schema: String,
    pub name: String,
    pub forms: Vec<MacroForm>,
}

#[derive(Debug)]
pub struct MacroForm {
    pub is_table: bool,
    pub parameters: Vec<MacroParameter>,
    /// A scalar macro's selects its expression.
    pub body: Query,
}

#[derive(Debug)]
pub struct MacroParameter {
    pub name: String,
    pub data_type: Option<ast::DataType>,
    pub default: Option<Expr>,
}

/// A parameter of a lambda or a macro, and what it stands for.
#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub meaning: Meaning,
    /// In expressions, which each use copies.
    pub size: usize,
    /// Whether a macro's argument names a column of the caller's.
    pub has_column: bool,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub environment: &'a dyn Environment,
    /// How many expressions stars and aliases have added to the statement.
    copied: &'a Cell<usize>,
    with: Option<&'a WithClause<'a>>,
    level: Option<&'a Level<'a>>,
    /// The parameters of the macro and the lambdas around the place, the innermost last.
    pub variables: &'a [Variable],
    /// How many lambdas are around the place, and how many macros.
    pub lambda_depth: usize,
    pub macro_depth: usize,
}

/// One `SELECT`, as one of its clauses sees it.
pub struct Level<'a> {
    pub from: Option<&'a Source>,
    pub clause: Clause<'a>,
    /// The outputs that are resolved so far.
    pub outputs: &'a [Output],
    /// By name in lower case, the position of the last output with that alias.
    pub aliases: Option<&'a HashMap<String, usize>>,
    /// Whether a name has been found here.
    pub is_used: Cell<bool>,
    pub outer: Option<&'a Level<'a>>,
}

#[derive(Clone, Copy)]
pub enum Clause<'a> {
    /// Also `WHERE` and `WINDOW`, where DataFusion knows no output by its name.
    Select,
    GroupBy,
    /// With the keys that the query groups by.
    Having(&'a HashSet<Expr>),
    Qualify,
    OrderBy,
    /// Also the `ORDER BY` that goes with it.
    DistinctOn,
}

pub struct Output {
    pub column: OutputColumn,
    pub expr: Expr,
    /// Whether it is a column of `FROM` under that column's own planned name.
    pub is_plain: bool,
    /// Whether it is written as a column's name, or comes from a star.
    pub is_reference: bool,
    pub traits: Traits,
}

/// What an expression holds, outside its subqueries.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub size: usize,
    pub depth: usize,
    pub has_aggregate: bool,
    pub has_window: bool,
    pub is_volatile: bool,
    /// It names a column of its own query or an outer one.
    pub has_column: bool,
}

pub struct WithClause<'a> {
    pub queries: Vec<WithQuery>,
    /// How many clauses are around it.
    pub depth: usize,
    /// The position of the query being resolved; past the last, that is the main one.
    pub current: Cell<usize>,
    /// In the order in which they were met.
    pub uses: RefCell<Vec<Use>>,
    /// Whether the current query has named a volatile view.
    has_volatile_table: Cell<bool>,
    /// Whether the current query has reached an outer query's column through another `WITH` query or a macro's parameter.
    pub reaches_outwards: Cell<bool>,
    /// How many macros are around it.
    macro_depth: usize,
    pub outer: Option<&'a WithClause<'a>>,
}

/// That one of a clause's queries, or its main one, names a query of that clause or an outer one.
pub struct Use {
    pub user: usize,
    pub depth: usize,
    pub position: usize,
    /// More than one where it is named within an inner query that is itself used several times.
    pub times: usize,
}

pub struct WithQuery {
    pub name: String,
    pub planned: String,
    /// `None` until it is in scope. As in DuckDB, an error counts only if the query is used.
    pub columns: RefCell<Option<Result<Arc<[OutputColumn]>>>>,
    /// Whether it names a column of an outer query. It then runs for each use.
    pub is_correlated: Cell<bool>,
    pub is_volatile: Cell<bool>,
}

impl<'a> Scope<'a> {
    pub fn new(environment: &'a dyn Environment, copied: &'a Cell<usize>) -> Self {
        Self {
            environment,
            copied,
            with: None,
            level: None,
            variables: &[],
            lambda_depth: 0,
            macro_depth: 0,
        }
    }

    pub fn with(self, clause: &'a WithClause<'a>) -> Self {
        Self { with: Some(clause), ..self }
    }

    /// A level inside this scope that has columns only.
    pub fn level_of(self, from: Option<&'a Source>) -> Level<'a> {
        let (clause, is_used) = (Clause::Select, Cell::new(false));
        Level { from, clause, outputs: &[], aliases: None, is_used, outer: self.level }
    }

    pub fn inside(self, level: &'a Level<'a>) -> Self {
        Self { level: Some(level), ..self }
    }

    pub fn in_lambda(self, variables: &'a [Variable]) -> Self {
        Self { variables, lambda_depth: self.lambda_depth + 1, ..self }
    }

    pub fn in_macro(self, variables: &'a [Variable]) -> Self {
        Self { variables, macro_depth: self.macro_depth + 1, ..self }
    }

    /// Whether the text at this place has DuckDB's meaning.
    pub fn is_duckdb(self) -> bool {
        self.macro_depth > 0 || self.environment.dialect() == Dialect::DuckDb
    }

    /// From the innermost outwards.
    pub fn levels(self) -> impl Iterator<Item = &'a Level<'a>> {
        std::iter::successors(self.level, |level| level.outer)
    }

    /// The planned names of all tables in scope.
    pub fn planned_tables(self) -> HashSet<&'a str> {
        let tables = self.levels().filter_map(|level| level.from).flat_map(Source::tables);
        tables.map(|table| table.planned.as_str()).collect()
    }

    /// Whether a resolved expression names columns, but none of the innermost query.
    pub fn names_only_outer_columns(self, expr: &Expr) -> bool {
        let Some(level) = self.level.filter(|own| own.outer.is_some()) else { return false };
        let (own, mut names_one) = (level.from.map(Source::tables).unwrap_or_default(), false);
        let outer = Self { level: level.outer, ..self }.planned_tables();
        let found_own = visit_expressions(expr, |part| match part {
            Expr::CompoundIdentifier(path)
                if outer.contains(path[0].value.as_str())
                    && own.iter().all(|own| own.planned != path[0].value) =>
            {
                names_one = true;
                ControlFlow::Continue(())
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        names_one && found_own.is_continue()
    }

    /// The planned name and the columns of the `WITH` query of that name, which now counts as used.
    pub fn use_with_query(self, name: &str) -> Option<(&'a str, Result<Arc<[OutputColumn]>>)> {
        self.with_clauses().find_map(|clause| {
            let position =
                clause.queries.iter().position(|own| own.name.eq_ignore_ascii_case(name))?;
            let found = &clause.queries[position];
            let columns = found.columns.borrow().clone()?;
            self.with?.note_use(clause.depth, position, 1);
            if found.is_correlated.get() {
                self.reach_outwards(|own| own.depth >= clause.depth);
            }
            Some((found.planned.as_str(), columns))
        })
    }

    /// What the innermost parameter of that name stands for. It now counts as used.
    pub fn use_variable(self, name: &str) -> Result<Option<Meaning>> {
        let Some(variable) = self.variables.iter().rfind(|own| own.name.eq_ignore_ascii_case(name))
        else {
            return Ok(None);
        };
        if variable.has_column {
            self.reach_outwards(|own| own.macro_depth == self.macro_depth);
        }
        self.count_copies(variable.size).map(|()| Some(variable.meaning.clone()))
    }

    fn reach_outwards(self, is_passed: impl Fn(&&WithClause) -> bool) {
        self.with_clauses().take_while(is_passed).for_each(|own| own.reaches_outwards.set(true));
    }

    /// Accounts for expressions that we, or DataFusion after us, write into the statement.
    /// `SELECT a + a AS b, b + b AS c, ...` doubles at each step, and so does `SELECT *, * FROM (...)`.
    pub fn count_copies(self, expressions: usize) -> Result<()> {
        self.copied.set(self.copied.get() + expressions);
        if self.copied.get() > MAX_EXPRESSIONS {
            bail!(
                Invalid,
                "the SQL is too large: with its stars and aliases written out, it has over {MAX_EXPRESSIONS} expressions"
            );
        }
        Ok(())
    }

    /// Of a resolved expression. Fails if aliases have made it too deep.
    pub fn traits_of(self, expr: &mut Expr) -> Result<Traits> {
        let mut own = Traits { size: 1, ..Traits::default() };
        match &*expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
                return Ok(Traits { has_column: true, ..own });
            }
            Expr::Subquery(_) | Expr::Exists { .. } => return Ok(self.traits_of_subquery(expr)),
            Expr::Function(call) if matches!(call.args, FunctionArguments::Subquery(_)) => {
                return Ok(self.traits_of_subquery(expr));
            }
            Expr::Function(call) => {
                let name = name_of(call).to_owned();
                own.has_window = call.over.is_some();
                own.has_aggregate = !own.has_window && self.environment.is_aggregate(&name);
                own.is_volatile = self.environment.is_volatile(&name);
            }
            Expr::InSubquery { .. } => own = self.traits_of_subquery(expr),
            _ => {}
        }
        let mut add = |operand: &mut Expr| self.traits_of(operand).map(|inner| own.add(inner));
        match expr {
            Expr::InSubquery { expr: tested, .. } => add(tested)?,
            other => for_each_operand(other, &mut add)?,
        }
        if own.depth > MAX_DEPTH {
            bail!(
                Invalid,
                "the SQL is nested too deeply: with its aliases written out, an expression has over {MAX_DEPTH} levels"
            );
        }
        Ok(own)
    }

    fn traits_of_subquery(self, expr: &Expr) -> Traits {
        let (mut own, tables) = (Traits::default(), self.planned_tables());
        let _ = visit_expressions(expr, |part| {
            own.size += 1;
            own.has_column |= matches!(part, Expr::CompoundIdentifier(path) if tables.contains(path[0].value.as_str()));
            own.is_volatile |=
                matches!(part, Expr::Function(call) if self.environment.is_volatile(name_of(call)));
            ControlFlow::<()>::Continue(())
        });
        // Its depth is not measured, so each copy within another counts as a deep one.
        Traits { depth: own.size.min(MAX_DEPTH / 2), ..own }
    }

    /// Tells the `WITH` queries around it if a table is a volatile view.
    pub fn note_table(self, reference: &TableFactor) {
        if self.with.is_some() && self.environment.is_volatile_table(reference) {
            self.with_clauses().for_each(|own| own.has_volatile_table.set(true));
        }
    }

    /// Gives what `resolve` does, and the levels around it in which that found a name.
    pub fn with_used_levels<T>(self, resolve: impl FnOnce() -> T) -> (T, Vec<&'a Level<'a>>) {
        let before: Vec<_> = self.levels().map(|own| (own, own.is_used.replace(false))).collect();
        let resolved = resolve();
        let used =
            before.into_iter().filter(|(own, was)| own.is_used.replace(own.is_used.get() || *was));
        (resolved, used.map(|own| own.0).collect())
    }

    /// Whether the `WITH` query that has just been resolved calls the likes of `random()`, itself or in a view.
    pub fn is_volatile(self, query: &Query) -> bool {
        let visit = |part: &Expr| match part {
            Expr::Function(call) if self.environment.is_volatile(name_of(call)) => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        };
        self.with.is_some_and(|own| own.has_volatile_table.take())
            || visit_expressions(query, visit).is_break()
    }

    fn with_clauses(self) -> impl Iterator<Item = &'a WithClause<'a>> {
        std::iter::successors(self.with, |clause| clause.outer)
    }
}

impl Traits {
    fn add(&mut self, operand: Self) {
        self.size += operand.size;
        self.depth = self.depth.max(operand.depth + 1);
        self.has_aggregate |= operand.has_aggregate;
        self.has_window |= operand.has_window;
        self.is_volatile |= operand.is_volatile;
        self.has_column |= operand.has_column;
    }
}

impl Output {
    /// How a later clause of its `SELECT` refers to it.
    pub fn reference(&self) -> Expr {
        if self.is_plain {
            self.expr.clone()
        } else {
            Expr::Identifier(ident(&self.column.planned))
        }
    }
}

impl<'a> WithClause<'a> {
    pub fn new(scope: Scope<'a>, with: &With) -> Self {
        let outer = scope.with_clauses().flat_map(|clause| &clause.queries);
        let outer: HashSet<_> = outer.map(|query| query.name.as_str()).collect();
        let depth = scope.with_clauses().count();
        let queries = with.cte_tables.iter().map(|named| {
            let name = named.alias.name.value.to_ascii_lowercase();
            // DataFusion does not let one hide another.
            let planned = if outer.contains(name.as_str()) {
                format!("With{depth}:{name}")
            } else {
                name.clone()
            };
            WithQuery {
                name,
                planned,
                columns: RefCell::default(),
                is_correlated: Cell::new(false),
                is_volatile: Cell::new(false),
            }
        });
        Self {
            queries: queries.collect(),
            depth,
            current: Cell::new(0),
            uses: RefCell::default(),
            has_volatile_table: Cell::new(false),
            reaches_outwards: Cell::new(false),
            macro_depth: scope.macro_depth,
            outer: scope.with,
        }
    }

    /// Records that the current query uses the one at that depth and position.
    pub fn note_use(&self, depth: usize, position: usize, times: usize) {
        self.uses.borrow_mut().push(Use { user: self.current.get(), depth, position, times });
    }
}
