//! Decides what each name in a query means, as DuckDB would.
//!
//! The binder has looked up every table by now, so no column is a guess. One pass walks the scopes
//! and rewrites the query, until DataFusion has nothing left to decide. With `t(id, n)` and
//! `u(id, "Name")`:
//!
//! ```sql
//! SELECT *, n + 1 AS n FROM t LEFT JOIN u USING (id) ORDER BY n
//! -- becomes
//! SELECT t.id, t.n, u.name, t.n + 1 AS "n:3" FROM t AS t LEFT JOIN u AS u ON t.id = u.id
//! ORDER BY "n:3"
//! ```
//!
//! A column has two names. Its *label* is what users write and see: `id`, `n`, `Name` and `n` above.
//! Its *planned* name is what DataFusion sees. Planned names keep these rules, under which
//! DataFusion's own order of lookup never matters:
//!
//! - Every column of `FROM` is written with its table's name.
//! - No table is named as another that is in scope, and no column as a table of an outer query.
//! - The outputs of a `SELECT` differ from each other, and a computed one from every column of `FROM`.
//!
//! Users' names are planned in lower case, so one with a capital, such as `Expr2`, is none of theirs.
//! `tests/golden/resolve.slt` has more examples.

mod cast_names;
mod columns_call;
mod expression;
mod from;
mod json;
mod lookup;
mod macros;
mod outputs;
mod pivot;
mod planner_names;
mod result_types;
mod scope;
mod select;
mod set_operation;
mod sources;
mod syntax;
mod unnest;
mod uuids;
mod variants;
mod wildcard;
mod with;

pub use cast_names::NAMED_CAST;
pub use from::AS_WRITTEN;
pub use scope::{Environment, Macro, MacroForm, MacroParameter, TableColumns};
pub use sources::{OutputColumn, number_repeats};
pub use uuids::CANONICAL_UUID;
pub use with::{STEP_OF, UNCORRELATED, depends_on_arrival};

use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{
    Expr, Query, SetExpr, SetOperator, SetQuantifier, Statement,
};

use super::parse::check_size;
use crate::error::{Result, bail};
use crate::types::LakeType;
use scope::{Scope, WithClause};
use set_operation::Body;
use syntax::for_each_expression;

/// Rewrites a query, or `EXPLAIN` of one, and returns the query's columns.
pub fn resolve(
    statement: &mut Statement,
    environment: &dyn Environment,
) -> Result<Vec<OutputColumn>> {
    let copied = Cell::new(0);
    let mut columns = match statement {
        Statement::Query(own) => query(Scope::new(environment, &copied), own)?,
        Statement::Explain { statement, .. } => return resolve(statement, environment),
        _ => bail!(Internal, "only a query has names to resolve"),
    };
    if copied.get() > 0 {
        check_size(statement)?;
    }
    for column in &mut columns {
        if let Some(path) = column.field_path.take() {
            column.label = path;
        }
    }
    Ok(columns)
}

fn query(scope: Scope, query: &mut Query) -> Result<Vec<OutputColumn>> {
    query_with_anchor(scope, query, &|_| ())
}

/// If the query is a set operation, `on_anchor` gets the columns of its left side before the right
/// side is resolved. That is when a recursive query comes into scope.
fn query_with_anchor(
    scope: Scope,
    query: &mut Query,
    on_anchor: &dyn Fn(&[OutputColumn]),
) -> Result<Vec<OutputColumn>> {
    let named = query.with.as_ref().map(|with| WithClause::new(scope, with));
    let scope = named.as_ref().map_or(scope, |named| scope.with(named));
    if let Some((named, with)) = named.as_ref().zip(query.with.as_mut()) {
        with::resolve(scope, named, with);
    }
    let columns = match query.body.as_mut() {
        SetExpr::Select(own) => select::resolve(scope, own, query.order_by.as_mut(), &[])?.0,
        other => {
            let keys = set_operation::sort_keys(query.order_by.as_ref());
            let body = body(scope, other, &keys, on_anchor)?;
            set_operation::resolve_order(scope, body, query.order_by.as_mut())?
        }
    };
    for_each_expression(&mut query.limit_clause, &mut |expr| {
        expression::resolve(scope, expr).map(drop)
    })?;
    if let Some(named) = &named {
        with::drop_unused(named, &mut query.with)?;
    }
    Ok(columns)
}

/// `keys` are those of an `ORDER BY` that follows a set operation, and can name any side's outputs.
fn body(
    scope: Scope,
    own: &mut SetExpr,
    keys: &[Expr],
    on_anchor: &dyn Fn(&[OutputColumn]),
) -> Result<Body> {
    Ok(match own {
        SetExpr::Select(select) => {
            let (columns, equal_outputs) = select::resolve(scope, select, None, keys)?;
            Body::new(columns, keys, equal_outputs)
        }
        SetExpr::Query(inner) => Body::new(query(scope, inner)?, keys, Vec::new()),
        SetExpr::Values(values) => Body::new(from::values(scope, values)?, keys, Vec::new()),
        SetExpr::SetOperation { left, op, set_quantifier, right } => {
            let counts_repeats = *op != SetOperator::Union && *set_quantifier == SetQuantifier::All;
            let first = body(scope, left, keys, &|_| ())?;
            on_anchor(&first.columns);
            let second = body(scope, right, keys, &|_| ())?;
            let sides = [first.columns.clone(), second.columns.clone()];
            let whole =
                set_operation::combine(scope, (first, left), set_quantifier, (second, right))?;
            if counts_repeats {
                set_operation::count_repeats(scope, own, &sides)?;
            }
            whole
        }
        other => bail!(Unsupported, "{other} is not supported; write SELECT * FROM and the table"),
    })
}

/// A macro's argument or body, which may call other macros.
fn within_macro(scope: Scope, place: lookup::Place, expr: &mut Expr) -> Result<LakeType> {
    expression::resolve_at(scope, place, expr)
}
