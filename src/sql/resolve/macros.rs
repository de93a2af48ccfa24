//! Writes a macro's body in the place of its call.
//!
//! The arguments are resolved first, where they were written. So in `f(id)`, `id` stays the caller's
//! column even if the body has a subquery with a column of that name.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    Query, SelectItem, SetExpr, TableFactor,
};

use super::lookup::Place;
use super::scope::{Macro, MacroForm, Scope, Traits, Variable};
use super::sources::{Meaning, OutputColumn};
use super::syntax::{call, function_name, name_of, null, take};
use super::{query, within_macro};
use crate::error::{Result, bail, error};
use crate::sql::parse::nodes::IN_DUCKDB;
use crate::sql::parse::{cast, name_parts};
use crate::types::LakeType;

const MAX_DEPTH: usize = 32;

/// Resolves the call if it is a macro's. The parser has made the `s` of `s.f(x)` its first argument.
pub fn scalar(scope: Scope, place: Place, expr: &mut Expr) -> Result<Option<LakeType>> {
    let Expr::Function(Function {
        name,
        args: FunctionArguments::List(given),
        over: None,
        filter: None,
        ..
    }) = &*expr
    else {
        return Ok(None);
    };
    let name = name.to_string();
    let qualified = match given.args.first() {
        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::CompoundIdentifier(path)))) => scope
            .environment
            .find_macro(&path.iter().map(|own| own.value.clone()).collect::<Vec<_>>(), &name),
        _ => None,
    };
    let Some(found) = qualified
        .or_else(|| scope.environment.find_macro(&[], &name).filter(|_| takes_macro(scope, &name)))
    else {
        return Ok(None);
    };
    if found.forms.iter().all(|own| own.is_table) {
        return Ok(None);
    }
    let (form, variables) =
        choose(scope, place, found, &given.args[usize::from(qualified.is_some())..], false)?;
    let SetExpr::Select(body) = &*form.body.body else {
        bail!(Invalid, "macro {name} is no expression")
    };
    let [SelectItem::UnnamedExpr(body) | SelectItem::ExprWithAlias { expr: body, .. }] =
        body.projection.as_slice()
    else {
        bail!(Invalid, "macro {name} is no expression");
    };
    *expr = Expr::Nested(body.clone().into());
    scope.count_copies(scope.traits_of(expr)?.size)?;
    let resolved = within_macro(scope.in_macro(&variables), place, expr);
    resolved.map(Some).map_err(|error| scope.environment.macro_error(&name, error))
}

/// As [`scalar`], for an item of `FROM`, which becomes a subquery.
pub fn table(scope: Scope, factor: &TableFactor) -> Result<Option<(Box<Query>, Vec<Variable>)>> {
    let TableFactor::Table { name, args: Some(given), .. } = factor else { return Ok(None) };
    let mut path = name_parts(name)?;
    let name = path.pop().unwrap_or_default();
    let is_built_in = !scope.is_duckdb() && scope.environment.table(factor).is_ok();
    let Some(found) = scope
        .environment
        .find_macro(&path, &name)
        .filter(|own| !is_built_in && own.forms.iter().any(|own| own.is_table))
    else {
        return Ok(None);
    };
    let (form, variables) = choose(scope, Place::Plain, found, &given.args, true)?;
    scope.count_copies(scope.traits_of(&mut Expr::Subquery(form.body.clone().into()))?.size)?;
    Ok(Some((form.body.clone().into(), variables)))
}

pub fn resolve_body(
    scope: Scope,
    body: &mut Query,
    variables: &[Variable],
) -> Result<Vec<OutputColumn>> {
    query(scope.in_macro(variables), body)
}

/// Under `datafusion`, a function of the same name comes first.
fn takes_macro(scope: Scope, name: &str) -> bool {
    scope.is_duckdb() || scope.environment.check_function(name).is_err()
}

/// The one form that takes the arguments, and what its parameters stand for.
fn choose<'a>(
    scope: Scope,
    place: Place,
    found: &'a Macro,
    given: &[FunctionArg],
    is_table: bool,
) -> Result<(&'a MacroForm, Vec<Variable>)> {
    let name = &found.name;
    if scope.macro_depth == MAX_DEPTH {
        bail!(Invalid, "macro {name} calls itself, or macros over {MAX_DEPTH} deep");
    }
    let mut fitting = found
        .forms
        .iter()
        .filter(|own| own.is_table == is_table)
        .filter_map(|own| Some((own, values(own, given)?)));
    let (form, values) = fitting
        .next()
        .ok_or_else(|| error!(Invalid, "macro {name} does not take those arguments"))?;
    if fitting.next().is_some() {
        bail!(Unsupported, "macro {name} has forms that differ only in their types");
    }
    let variables = form.parameters.iter().zip(values).map(|(parameter, value)| {
        let mut expr = parameter.data_type.iter().cloned().fold(Expr::Nested(value.into()), cast);
        let lake_type = within_macro(scope, place, &mut expr)?;
        let Traits { size, has_column, .. } = scope.traits_of(&mut expr)?;
        Ok(Variable {
            name: parameter.name.clone(),
            meaning: Meaning { expr, lake_type, label: None },
            size,
            has_column,
        })
    });
    Ok((form, variables.collect::<Result<_>>()?))
}

/// A value for each parameter, by position, by name, or by default.
fn values(form: &MacroForm, given: &[FunctionArg]) -> Option<Vec<Expr>> {
    let mut all: Vec<_> = form.parameters.iter().map(|own| own.default.clone()).collect();
    for (position, argument) in given.iter().enumerate() {
        let (at, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (position, value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (
                form.parameters
                    .iter()
                    .position(|own| own.name.eq_ignore_ascii_case(&name.value))?,
                value,
            ),
            _ => return None,
        };
        *all.get_mut(at)? = Some(value.clone());
    }
    all.into_iter().collect()
}

/// For a resolved part of a macro's body in a statement of the dialect `datafusion`: asks for DuckDB's
/// function, cast or subtraction.
pub fn keep_duckdb_meaning(expr: &mut Expr) {
    match expr {
        Expr::Cast { expr: operand, data_type, kind, .. } => {
            *expr = call(
                if *kind == CastKind::TryCast { "TryCast" } else { "Cast" },
                vec![take(operand), cast(null(), data_type.clone())],
            );
        }
        Expr::BinaryOp { left, op: BinaryOperator::Minus, right } => {
            *expr = call("-", vec![take(left), take(right)])
        }
        Expr::Function(own) if own.name.to_string() != "unnest" => {
            own.name = function_name(&format!("{IN_DUCKDB}{}", name_of(own)))
        }
        _ => {}
    }
}
