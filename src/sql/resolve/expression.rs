//! Resolves the names in an expression, and follows the lake's types through it.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Subscript,
};

use super::lookup::{self, Place, field_of};
use super::scope::Scope;
use super::sources::Meaning;
use super::syntax::{for_each_expression, for_each_operand, take, text_of};
use super::{query, uuids};
use crate::error::Result;
use crate::types::LakeType;

/// Functions whose result is one of the values of their first argument.
const PICKING_FUNCTIONS: [&str; 8] =
    ["any_value", "first_value", "lag", "last_value", "lead", "max", "min", "nth_value"];

pub fn resolve(scope: Scope, expr: &mut Expr) -> Result<LakeType> {
    resolve_at(scope, Place::Plain, expr)
}

/// The arguments that are plain expressions.
pub fn arguments(call: &mut Function) -> impl Iterator<Item = &mut Expr> {
    let all = match &mut call.args {
        FunctionArguments::List(list) => list.args.as_mut_slice(),
        _ => &mut [],
    };
    all.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    })
}

fn resolve_at(scope: Scope, place: Place, expr: &mut Expr) -> Result<LakeType> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let inner = |operand: &mut Expr| resolve_at(scope, place, operand);
    let compare = |mut operands: Vec<&mut Expr>| {
        let types =
            operands.iter_mut().map(|operand| inner(operand)).collect::<Result<Vec<_>>>()?;
        uuids::compare(&mut operands, &types);
        Ok(LakeType::Unknown)
    };
    match expr {
        Expr::Identifier(name) => {
            Ok(put(lookup::path(scope, place, std::slice::from_ref(name))?, expr))
        }
        Expr::CompoundIdentifier(parts) => Ok(put(lookup::path(scope, place, parts)?, expr)),
        Expr::CompoundFieldAccess { root, access_chain } => {
            Ok(put(access(scope, place, take(root), std::mem::take(access_chain))?, expr))
        }
        Expr::Nested(operand) => inner(operand),
        Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => compare(vec![left, right]),
        Expr::Between { expr, low, high, .. } => compare(vec![expr, low, high]),
        Expr::InList { expr, list, .. } => {
            compare(std::iter::once(&mut **expr).chain(list).collect())
        }
        Expr::Case { operand, conditions, else_result, .. } => {
            let (mut tests, mut results): (Vec<_>, Vec<_>) =
                conditions.iter_mut().map(|when| (&mut when.condition, &mut when.result)).unzip();
            tests.splice(0..0, operand.as_deref_mut());
            results.extend(else_result.as_deref_mut());
            compare(tests)?;
            Ok(common_type(results.into_iter().map(inner).collect::<Result<Vec<_>>>()?))
        }
        Expr::Cast { expr: operand, data_type: DataType::Uuid, .. } => {
            inner(operand)?;
            uuids::make_canonical(operand);
            Ok(LakeType::Scalar("uuid".into()))
        }
        Expr::Cast { expr: operand, data_type: DataType::JSON, .. } => {
            inner(operand).map(|_| LakeType::Scalar("json".into()))
        }
        Expr::Dictionary(fields) => {
            let fields =
                fields.iter_mut().map(|own| Ok((own.key.value.clone(), inner(&mut own.value)?)));
            Ok(LakeType::Struct(fields.collect::<Result<_>>()?))
        }
        Expr::Array(items) => {
            let types = items.elem.iter_mut().map(inner).collect::<Result<Vec<_>>>()?;
            Ok(LakeType::List(common_type(types).into()))
        }
        Expr::Subquery(own) => {
            Ok(query(scope, own)?.into_iter().next().map(|only| only.lake_type).unwrap_or_default())
        }
        Expr::Exists { subquery, .. } => query(scope, subquery).map(|_| LakeType::Unknown),
        Expr::InSubquery { expr: tested, subquery, .. } => {
            let mut types = vec![inner(tested)?];
            types.extend(query(scope, subquery)?.into_iter().map(|column| column.lake_type));
            uuids::compare(&mut [tested], &types);
            Ok(LakeType::Unknown)
        }
        Expr::Function(Function { args: FunctionArguments::Subquery(own), .. }) => {
            query(scope, own).map(|_| LakeType::Unknown)
        }
        Expr::Function(_) => function(scope, place, expr),
        other => for_each_operand(other, &mut |operand| inner(operand).map(drop))
            .map(|()| LakeType::Unknown),
    }
}

fn put(meaning: Meaning, place: &mut Expr) -> LakeType {
    *place = meaning.expr;
    meaning.lake_type
}

fn function(scope: Scope, place: Place, expr: &mut Expr) -> Result<LakeType> {
    let Expr::Function(call) = &*expr else { return Ok(LakeType::Unknown) };
    let name = call.name.to_string();
    let place = match call.over {
        Some(_) => Place::InWindow,
        None if scope.environment.is_aggregate(&name) => Place::InAggregate,
        None => place,
    };
    // The arguments come first, and then what `FILTER` and `OVER` hold.
    let mut types = Vec::new();
    for_each_operand(expr, &mut |operand| {
        resolve_at(scope, place, operand).map(|own| types.push(own))
    })?;
    let Expr::Function(call) = expr else { return Ok(LakeType::Unknown) };
    let mut arguments: Vec<_> = arguments(call).collect();
    types.truncate(arguments.len());
    Ok(match (name.as_str(), types.as_slice()) {
        ("nullif", _) => {
            uuids::compare(&mut arguments, &types);
            types.into_iter().next().unwrap_or_default()
        }
        (name, [first] | [first, _]) if PICKING_FUNCTIONS.contains(&name) => first.clone(),
        ("coalesce" | "ifnull" | "greatest" | "least", _) => common_type(types),
        ("array_agg", [first]) => LakeType::List(first.clone().into()),
        ("unnest", [list]) => list.element(),
        ("named_struct", _) => {
            let keys = arguments.iter().step_by(2).map(|key| text_of(key).map(str::to_owned));
            let fields =
                keys.zip(types.into_iter().skip(1).step_by(2)).map(|(key, own)| Some((key?, own)));
            fields.collect::<Option<_>>().map_or(LakeType::Unknown, LakeType::Struct)
        }
        _ => LakeType::Unknown,
    })
}

/// A chain such as `t.items[1].price`, whose leading names are a path to a column.
fn access(scope: Scope, place: Place, mut root: Expr, chain: Vec<AccessExpr>) -> Result<Meaning> {
    let mut chain = chain.into_iter().peekable();
    if let Expr::Identifier(first) = root {
        let mut parts = vec![first];
        while let Some(AccessExpr::Dot(Expr::Identifier(part))) =
            chain.next_if(|step| matches!(step, AccessExpr::Dot(Expr::Identifier(_))))
        {
            parts.push(part);
        }
        root = Expr::CompoundIdentifier(parts);
    }
    let lake_type = resolve_at(scope, place, &mut root)?;
    let mut meaning = Meaning { expr: root, lake_type, label: None };
    for mut step in chain {
        meaning = match &mut step {
            AccessExpr::Dot(Expr::Identifier(name)) => field_of(meaning, &name.value)?,
            AccessExpr::Dot(key) | AccessExpr::Subscript(Subscript::Index { index: key })
                if let Some(name) = text_of(key) =>
            {
                field_of(meaning, name)?
            }
            AccessExpr::Dot(_) => lookup::step_into(meaning.expr, step, LakeType::Unknown),
            AccessExpr::Subscript(subscript) => {
                for_each_expression(subscript, &mut |bound| {
                    resolve_at(scope, place, bound).map(drop)
                })?;
                let is_slice = matches!(subscript, Subscript::Slice { .. });
                let lake_type =
                    if is_slice { meaning.lake_type } else { meaning.lake_type.element() };
                lookup::step_into(meaning.expr, step, lake_type)
            }
        };
    }
    Ok(meaning)
}

/// The type of a choice among values, if they all have the same.
fn common_type(mut types: Vec<LakeType>) -> LakeType {
    types.dedup();
    types.pop().filter(|_| types.is_empty()).unwrap_or_default()
}
