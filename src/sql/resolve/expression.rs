//! Resolves the names in an expression, and follows the lake's types through it.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Interval, LambdaFunction, OneOrManyWithParens, Spanned, Subscript,
    TypedString, Value, WindowFrameBound, WindowSpec, WindowType,
};

use super::lookup::{self, Place, field_of};
use super::result_types::{result_type, row_of};
use super::scope::{Scope, Variable};
use super::sources::Meaning;
use super::syntax::{
    arguments, at_place, call, column_position, for_each_expression, for_each_operand, ident,
    name_of, take, text, text_of, tuple_to_call,
};
use super::{json, macros, query, uuids, variants};
use crate::error::{Result, bail};
use crate::sql::parse::cast;
use crate::sql::session::Dialect;
use crate::types::{LakeType, Zone, value};

pub fn resolve(scope: Scope, expr: &mut Expr) -> Result<LakeType> {
    resolve_at(scope, Place::Plain, expr)
}

pub fn resolve_at(scope: Scope, place: Place, expr: &mut Expr) -> Result<LakeType> {
    if let Some(lake_type) = macros::scalar(scope, place, expr)? {
        return Ok(lake_type);
    }
    let is_of_macro = scope.macro_depth > 0
        && matches!(
            expr,
            Expr::Cast { .. }
                | Expr::BinaryOp { op: BinaryOperator::Minus, .. }
                | Expr::Function(_)
        );
    let lake_type = resolve_parts(scope, place, expr)?;
    if is_of_macro && scope.environment.dialect() == Dialect::DataFusion {
        macros::keep_duckdb_meaning(expr);
    }
    Ok(lake_type)
}

fn resolve_parts(scope: Scope, place: Place, expr: &mut Expr) -> Result<LakeType> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let any = |operand: &mut Expr| resolve_at(scope, place, operand);
    let inner = |operand: &mut Expr| variants::refuse(any(operand)?);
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
        Expr::Nested(operand) => any(operand),
        Expr::IsNull(operand) | Expr::IsNotNull(operand) => any(operand).map(|_| LakeType::Unknown),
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
        Expr::Cast { expr: operand, data_type, kind, .. } => {
            let (from, declared) = (any(operand)?, json::declared(data_type));
            if variants::is_variant(&from) {
                *expr = variants::cast_to(operand, data_type, kind);
            } else if scope.is_duckdb() {
                json::special_cast(operand, &from, data_type, kind)
                    .into_iter()
                    .for_each(|own| *expr = own);
            } else if *data_type == DataType::Uuid {
                uuids::make_canonical(operand);
            } else if *data_type != DataType::JSON {
                return Ok(LakeType::Unknown);
            }
            Ok(declared)
        }
        Expr::BinaryOp { left, op: BinaryOperator::Arrow, right } => {
            *expr = call("json_extract", vec![take(left), take(right)]);
            inner(expr)
        }
        Expr::Lambda(_) => bail!(
            Invalid,
            "a lambda stands only in list_transform, list_filter, list_reduce and COLUMNS"
        ),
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
            if !matches!(
                items.first(),
                None | Some(Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_))
            ) {
                tuple_to_call(expr);
            }
            Ok(row_of(types))
        }
        Expr::Value(literal) if literal.value == Value::Null => Ok(LakeType::Null),
        Expr::TypedString(TypedString {
            data_type: data_type @ (DataType::Uuid | DataType::JSON),
            value,
            ..
        }) => {
            *expr = cast(Expr::Value(value.clone()), data_type.clone());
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
            for column in query(scope, subquery)? {
                types.push(variants::refuse(column.lake_type)?);
            }
            uuids::compare(&mut [tested], &types);
            Ok(LakeType::Unknown)
        }
        Expr::Function(Function { args: FunctionArguments::Subquery(own), .. }) => {
            query(scope, own).map(|_| LakeType::Unknown)
        }
        Expr::Function(_) => match column_position(expr) {
            Some(at) => Ok(put(lookup::at_position(scope, at)?, expr)),
            None => function(scope, place, expr),
        },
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
    let name = name_of(call).to_owned();
    scope.environment.check_function(&name).map_err(|error| at_place(error, call.name.span()))?;
    let is_star = |own: &FunctionArg| matches!(own, FunctionArg::Unnamed(value) if !matches!(value, FunctionArgExpr::Expr(_)));
    if scope.is_duckdb()
        && name != "count"
        && matches!(&call.args, FunctionArguments::List(all) if all.args.iter().any(is_star))
    {
        bail!(Invalid, "{name} takes no star; write COLUMNS(*)");
    }
    if name == "unnest" && matches!(&call.args, FunctionArguments::List(all) if all.args.len() > 1)
    {
        bail!(Unsupported, "unnest takes one list here; with options, it must be a whole output");
    }
    let place = match call.over {
        Some(_) => Place::InWindow,
        // Its arguments are keys of the query, which may be aliases.
        None if name == "grouping" => place,
        None if scope.environment.is_aggregate(&name) => Place::InAggregate,
        None if call.filter.is_some() => {
            bail!(Invalid, "{name} is not an aggregate, and takes no FILTER")
        }
        None => place,
    };
    // The arguments come first, and then what `FILTER` and `OVER` hold.
    let mut types: Vec<LakeType> = Vec::new();
    for_each_operand(expr, &mut |operand| {
        let own = match (operand, types.first()) {
            (Expr::Lambda(own), Some(list)) => {
                lambda(scope, place, own, list.element(), name.ends_with("reduce"))?
            }
            (other, _) => resolve_at(scope, place, other)?,
        };
        types.push(own);
        Ok(())
    })?;
    variants::check_call(&name, &types)?;
    if place == Place::InAggregate
        && scope.names_only_outer_columns(expr)
        && scope.environment.is_aggregate(&name)
    {
        bail!(
            Unsupported,
            "{name} of an outer query's columns alone belongs to that query; select it there"
        );
    }
    if name == "hash" && types.iter().any(|own| own.is("uuid") || own.is("timetz")) {
        bail!(Unsupported, "hash takes no UUID or TIMETZ; cast it to text");
    }
    let Expr::Function(call) = expr else { return Ok(LakeType::Unknown) };
    if let Some(WindowType::WindowSpec(window)) = &mut call.over {
        write_out_frame(scope, window)?;
    }
    let mut given: Vec<_> = arguments(call).collect();
    if let ("to_json" | "json_quote" | "array_to_json" | "row_to_json", [only]) =
        (name.as_str(), given.as_mut_slice())
    {
        *expr = json::to_json(take(only), &types[0]);
        return Ok(json::json());
    }
    if let ("typeof", [own @ LakeType::Scalar(_)]) = (name.as_str(), types.as_slice())
        && ["json", "uuid", "variant"].iter().any(|name| own.is(name))
    {
        let declared = own.sql_name(&arrow::datatypes::DataType::Utf8);
        *expr = super::syntax::call("replace", vec![take(expr), text("VARCHAR"), text(&declared)]);
        return Ok(LakeType::Unknown);
    }
    if scope.is_duckdb() && name == "uuid" {
        return Ok(LakeType::Scalar("uuid".into()));
    }
    json::embed_arguments(&name, &mut given, &types);
    Ok(result_type(&name, given, types))
}

/// Returns the type of its body. A reduction's first two parameters are of the element's type.
fn lambda(
    scope: Scope,
    place: Place,
    own: &mut LambdaFunction,
    element: LakeType,
    is_reduction: bool,
) -> Result<LakeType> {
    let OneOrManyWithParens::Many(parameters) = &mut own.params else {
        bail!(Internal, "a lambda has no list of parameters")
    };
    let mut variables = scope.variables.to_vec();
    for (at, parameter) in parameters.iter_mut().enumerate() {
        let planned = format!("Variable{}:{at}", scope.lambda_depth);
        let lake_type =
            if at <= usize::from(is_reduction) { element.clone() } else { LakeType::Unknown };
        let name = std::mem::replace(&mut parameter.name, ident(&planned)).value;
        let meaning = Meaning { expr: Expr::Identifier(ident(&planned)), lake_type, label: None };
        variables.push(Variable { name, meaning, size: 0, has_column: false });
    }
    resolve_at(scope.in_lambda(&variables), place, &mut own.body)
}

/// DataFusion takes only a number or an interval's text as the offset of a frame.
pub fn write_out_frame(scope: Scope, window: &mut WindowSpec) -> Result<()> {
    use WindowFrameBound::{Following, Preceding};
    for bound in window
        .window_frame
        .iter_mut()
        .flat_map(|own| std::iter::once(&mut own.start_bound).chain(&mut own.end_bound))
    {
        let (Preceding(Some(offset)) | Following(Some(offset))) = bound else { continue };
        if matches!(**offset, Expr::Value(_) | Expr::Interval(_)) {
            continue;
        }
        **offset = match scope.environment.evaluate(take(offset))? {
            (value::Value::Interval(own), _) => Expr::Interval(Interval {
                value: text(&format!(
                    "{} months {} days {} microseconds",
                    own.months, own.days, own.micros
                ))
                .into(),
                leading_field: None,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            }),
            (own, data_type) => {
                Expr::value(Value::Number(value::print(&own, &data_type, Zone::UTC)?, false))
            }
        };
    }
    Ok(())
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
            AccessExpr::Dot(Expr::Identifier(name)) => lookup::named_field(scope, meaning, name)?,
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
                if let (Subscript::Index { index }, true) =
                    (&mut *subscript, meaning.lake_type.is("json"))
                {
                    meaning.expr = call("json_extract", vec![meaning.expr, take(index)]);
                    continue;
                }
                if let (Subscript::Index { index }, true) =
                    (&mut *subscript, variants::is_variant(&meaning.lake_type))
                {
                    meaning = variants::part(meaning, take(index));
                    continue;
                }
                variants::refuse(meaning.lake_type.clone())?;
                let is_slice = matches!(subscript, Subscript::Slice { .. });
                let lake_type =
                    if is_slice { meaning.lake_type } else { meaning.lake_type.element() };
                lookup::step_into(meaning.expr, step, lake_type)
            }
        };
    }
    Ok(meaning)
}
