//! Resolves the names in an expression, and follows the lake's types through it.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, DataType, Expr, Function, FunctionArguments, Subscript,
    TypedString, Value,
};

use super::lookup::{self, Place, field_of};
use super::result_types::{result_type, row_of};
use super::scope::Scope;
use super::sources::Meaning;
use super::syntax::{
    arguments, for_each_expression, for_each_operand, take, text_of, tuple_to_call,
};
use super::{query, uuids};
use crate::error::Result;
use crate::sql::parse::cast;
use crate::types::LakeType;

pub fn resolve(scope: Scope, expr: &mut Expr) -> Result<LakeType> {
    resolve_at(scope, Place::Plain, expr)
}

fn resolve_at(scope: Scope, place: Place, expr: &mut Expr) -> Result<LakeType> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let inner = |operand: &mut Expr| resolve_at(scope, place, operand);
    let all = |operands: &mut [&mut Expr]| -> Result<Vec<LakeType>> {
        operands.iter_mut().map(|operand| inner(operand)).collect()
    };
    let compare = |mut operands: Vec<&mut Expr>| {
        let types = all(&mut operands)?;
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
            let types = all(&mut results)?;
            Ok(uuids::choose(results, types))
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
            let mut items: Vec<_> = items.elem.iter_mut().collect();
            let types = all(&mut items)?;
            Ok(LakeType::List(uuids::choose(items, types).into()))
        }
        Expr::Tuple(items) => {
            let types = items.iter_mut().map(inner).collect::<Result<_>>()?;
            if matches!(
                items.first(),
                Some(Expr::CompoundFieldAccess { .. } | Expr::Nested(_) | Expr::Function(_))
            ) {
                tuple_to_call(expr);
            }
            Ok(row_of(types))
        }
        Expr::Value(literal) if literal.value == Value::Null => Ok(LakeType::Null),
        Expr::TypedString(TypedString { data_type: DataType::Uuid, value, .. }) => {
            *expr = cast(Expr::Value(value.clone()), DataType::Uuid);
            inner(expr)
        }
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
            let joined = LakeType::common([inner(left)?, inner(right)?]);
            Ok(if matches!(joined, LakeType::List(_)) { joined } else { LakeType::Unknown })
        }
        Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. } => {
            let (own, others) = (inner(left)?, inner(right)?);
            let is_list = !matches!(**right, Expr::Subquery(_));
            uuids::meet(left, &own, &if is_list { others.element() } else { others.clone() });
            if is_list {
                uuids::meet(right, &others, &LakeType::List(own.into()));
            }
            Ok(LakeType::Unknown)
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
        // Its arguments are keys of the query, which may be aliases.
        None if name == "grouping" => place,
        None if scope.environment.is_aggregate(&name) => Place::InAggregate,
        None => place,
    };
    // The arguments come first, and then what `FILTER` and `OVER` hold.
    let mut types = Vec::new();
    for_each_operand(expr, &mut |operand| {
        resolve_at(scope, place, operand).map(|own| types.push(own))
    })?;
    let Expr::Function(call) = expr else { return Ok(LakeType::Unknown) };
    Ok(result_type(&name, arguments(call).collect(), types))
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
