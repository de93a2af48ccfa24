//! Puts the items of `FROM` in the forms that the resolver and the planner take.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, ExprWithAlias, Function, FunctionArg, FunctionArgExpr,
    FunctionArgOperator, FunctionArguments, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator,
    NullInclusion, PivotValueSource, Query, SelectItem, SetExpr, TableAlias, TableAliasColumnDef,
    TableFactor, TableFunctionArgs, TableSample, TableSampleKind, TableSampleUnit, TableWithJoins,
    UnaryOperator, Value,
};
use datafusion::sql::sqlparser::parser::Parser;

use super::dialect::PLAIN;
use super::nodes::{
    PIVOT, PIVOT_GROUPS, UNPIVOT, arguments, call, derived, select, table, table_alias, take, text,
};
use crate::error::{Result, bail, error};
use crate::sql::session::Dialect;

/// Before its parts are translated.
pub fn translate(factor: &mut TableFactor, dialect: Dialect) -> Result<()> {
    if let TableFactor::Function { name, args, with_ordinality, alias, .. } = factor {
        let args = Some(TableFunctionArgs { args: std::mem::take(args), settings: None });
        *factor = table(name.clone(), args, *with_ordinality, alias.take());
    }
    match factor {
        TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. }
            if sample.is_some() =>
        {
            if let Some(
                TableSampleKind::BeforeTableAlias(own) | TableSampleKind::AfterTableAlias(own),
            ) = sample.take()
            {
                *factor = sampled(factor.clone(), &own)?;
            }
        }
        TableFactor::Table { name, args: Some(given), alias, with_ordinality, .. } => {
            let name = name.to_string().to_ascii_lowercase().replace('"', "");
            let name = name.trim_start_matches("main.");
            let is_series =
                dialect == Dialect::DuckDb && matches!(name, "range" | "generate_series");
            if matches!(name, "json_each" | "json_tree") && !*with_ordinality {
                let function = if name == "json_each" { "JsonEach" } else { "JsonTree" };
                *factor =
                    rows_of(function, &mut given.args, alias.take().unwrap_or(table_alias(name)));
            } else if name == "unnest"
                || (is_series && (*with_ordinality || !given.args.iter().all(is_integer)))
            {
                let values = given.args.iter_mut().filter_map(|own| match own {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(take(value)),
                    _ => None,
                });
                let list = if is_series {
                    call(name, values.collect())
                } else {
                    call("coalesce", values.collect())
                };
                *factor = unnested(list, name, *with_ordinality, alias.take());
            }
        }
        TableFactor::UNNEST { array_exprs, with_ordinality, alias, with_offset: false, .. }
            if array_exprs.len() == 1 && (dialect == Dialect::DuckDb || *with_ordinality) =>
        {
            *factor = unnested(array_exprs.remove(0), "unnest", *with_ordinality, alias.take());
        }
        TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
            *factor = as_clause(factor.clone())?
        }
        _ => {}
    }
    Ok(())
}

fn is_integer(argument: &FunctionArg) -> bool {
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument else { return false };
    let value =
        if let Expr::UnaryOp { op: UnaryOperator::Minus, expr } = value { expr } else { value };
    matches!(value, Expr::Value(own) if matches!(own.value, Value::Number(..) | Value::Placeholder(_)))
}

/// `(SELECT unnest(list) AS name)`, which is lateral if the list names a table before it.
fn unnested(
    list: Expr,
    name: &str,
    with_ordinality: bool,
    alias: Option<TableAlias>,
) -> TableFactor {
    let positions = with_ordinality.then(|| {
        (
            "ordinality",
            call(
                "generate_subscripts",
                vec![list.clone(), Expr::value(Value::Number("1".into(), false))],
            ),
        )
    });
    let items = [(name, call("unnest", vec![list]))].into_iter().chain(positions);
    let items =
        items.map(|(label, expr)| SelectItem::ExprWithAlias { expr, alias: Ident::new(label) });
    derived(select(items.collect(), Vec::new()), alias.or_else(|| Some(table_alias(name))))
}

/// The rows of a function that gives a list of structs.
fn rows_of(function: &str, given: &mut Vec<FunctionArg>, alias: TableAlias) -> TableFactor {
    let mut rows = call(function, Vec::new());
    set_arguments(&mut rows, std::mem::take(given));
    unnested_with(
        rows,
        Ident::new("max_depth"),
        Expr::value(Value::Number("2".into(), false)),
        alias,
    )
}

/// `(SELECT unnest(list, name := value))`.
fn unnested_with(list: Expr, name: Ident, value: Expr, alias: TableAlias) -> TableFactor {
    let (arg, operator) = (FunctionArgExpr::Expr(value), FunctionArgOperator::Assignment);
    let mut expr = call("unnest", Vec::new());
    set_arguments(
        &mut expr,
        vec![
            FunctionArg::Unnamed(FunctionArgExpr::Expr(list)),
            FunctionArg::Named { name, arg, operator },
        ],
    );
    let item = SelectItem::ExprWithAlias { expr, alias: Ident::new("unnest") };
    derived(select(vec![item], Vec::new()), Some(alias))
}

fn set_arguments(call: &mut Expr, given: Vec<FunctionArg>) {
    if let Expr::Function(Function { args: FunctionArguments::List(all), .. }) = call {
        all.args = given;
    }
}

fn select_all(relation: TableFactor) -> SetExpr {
    select(
        vec![SelectItem::Wildcard(Default::default())],
        vec![TableWithJoins { relation, joins: Vec::new() }],
    )
}

/// With a seed, each row's draw is a hash of the row.
fn sampled(mut factor: TableFactor, sample: &TableSample) -> Result<TableFactor> {
    let alias = match &mut factor {
        TableFactor::Table { alias, name, .. } => {
            let own =
                name.0.last().and_then(|part| part.as_ident()).map(|own| table_alias(&own.value));
            alias.replace(table_alias("sampled rows")).or(own)
        }
        TableFactor::Derived { alias, .. } => alias.replace(table_alias("sampled rows")),
        _ => None,
    };
    let size = sample
        .quantity
        .as_ref()
        .and_then(|own| Some((own.value.to_string().parse::<f64>().ok()?, own.unit)));
    let draw = match sample.seed.as_ref().and_then(|own| own.value.to_string().parse::<i64>().ok())
    {
        Some(seed) => format!(
            r#"CAST(md5_number_lower(concat({seed}, to_json("sampled rows"))) AS DOUBLE) / 1.8446744073709552e19"#
        ),
        None => "random()".to_owned(),
    };
    let clause = match size {
        Some((share @ 0.0..=100.0, Some(TableSampleUnit::Percent))) => {
            format!("WHERE {draw} < {:e}", share / 100.0)
        }
        Some((rows @ 0.0.., None | Some(TableSampleUnit::Rows))) => {
            format!("ORDER BY {draw} LIMIT {}", rows as i64)
        }
        _ => bail!(Invalid, "a sample's size is a number of rows, or a percentage up to 100"),
    };
    let mut subquery: Box<Query> =
        Parser::new(&PLAIN).try_with_sql(&format!("SELECT * FROM t {clause}"))?.parse_query()?;
    if let SetExpr::Select(own) = subquery.body.as_mut() {
        own.from[0].relation = factor;
    }
    Ok(TableFactor::Derived { lateral: false, subquery, alias, sample: None })
}

/// The standard's `t PIVOT (...)`, as a query with the clause that DuckDB's own form has.
fn as_clause(factor: TableFactor) -> Result<TableFactor> {
    let named = |own: ExprWithAlias| match own.alias {
        Some(name) => Expr::Named { expr: own.expr.into(), name },
        None => own.expr,
    };
    let (table, clause, groups, alias) = match factor {
        TableFactor::Pivot {
            table,
            mut aggregate_functions,
            mut value_column,
            value_source: PivotValueSource::List(values),
            default_on_null: None,
            alias,
        } if value_column.len() == 1 => {
            let groups = match aggregate_functions.first_mut().map(|first| &mut first.expr) {
                Some(Expr::Function(keys)) if keys.name.to_string().contains(PIVOT_GROUPS) => {
                    arguments(keys).map(take).collect()
                }
                _ => Vec::new(),
            };
            let totals =
                aggregate_functions.into_iter().skip(groups.len().min(1)).map(named).collect();
            let column = Expr::InList {
                expr: value_column.remove(0).into(),
                list: values.into_iter().map(named).collect(),
                negated: false,
            };
            (
                table,
                call(PIVOT, vec![Expr::Tuple(vec![column]), Expr::Tuple(totals)]),
                groups,
                alias,
            )
        }
        TableFactor::Unpivot {
            table,
            value: Expr::Identifier(value),
            name,
            columns,
            null_inclusion,
            alias,
        } => {
            let keeps_nulls =
                Expr::value(Value::Boolean(null_inclusion == Some(NullInclusion::IncludeNulls)));
            let columns = Expr::Tuple(columns.into_iter().map(named).collect());
            (
                table,
                call(UNPIVOT, vec![columns, text(&name.value), text(&value.value), keeps_nulls]),
                Vec::new(),
                alias,
            )
        }
        _ => {
            bail!(Unsupported, "PIVOT and UNPIVOT in brackets take one column and a list of values")
        }
    };
    let mut body = select_all(*table);
    if let SetExpr::Select(own) = &mut body {
        (own.prewhere, own.group_by) = (Some(clause), GroupByExpr::Expressions(groups, Vec::new()));
    }
    Ok(derived(body, alias))
}

/// Writes DuckDB's `ASOF`, `SEMI` and `ANTI` joins as DataFusion's. `has_asof` says whether
/// `GLOBAL` stands for `ASOF`.
pub fn translate_joins(item: &mut TableWithJoins, has_asof: bool) -> Result<()> {
    use JoinOperator::*;
    for mut step in std::mem::take(&mut item.joins) {
        let is_asof = has_asof && std::mem::take(&mut step.global);
        let mut filter = None;
        step.join_operator = match step.join_operator {
            Semi(how) => LeftSemi(how),
            Anti(how) => LeftAnti(how),
            Left(how) | LeftOuter(how) if is_asof => as_of(how, &step.relation)?.0,
            Join(how) | Inner(how) if is_asof => {
                let (join, has_match) = as_of(how, &step.relation)?;
                filter = Some(has_match);
                join
            }
            other => other,
        };
        item.joins.push(step);
        // DataFusion's keeps a row that has no match. Only then is its condition not true.
        item.joins.extend(filter.map(|has_match| self::Join {
            relation: derived(
                select(vec![SelectItem::UnnamedExpr(text(""))], Vec::new()),
                Some(TableAlias {
                    columns: vec![TableAliasColumnDef::from_name("asof match")],
                    ..table_alias("asof match")
                }),
            ),
            global: false,
            join_operator: LeftSemi(JoinConstraint::On(has_match)),
        }));
    }
    Ok(())
}

/// The join, and a test of whether a row has a match. The resolver writes the inequality of `USING`.
fn as_of(how: JoinConstraint, right: &TableFactor) -> Result<(JoinOperator, Expr)> {
    fn split(condition: Expr, all: &mut Vec<Expr>) {
        match condition {
            Expr::Nested(inner) => split(*inner, all),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                [*left, *right].into_iter().for_each(|own| split(own, all))
            }
            other => all.push(other),
        }
    }
    let condition = match (how, name_of_table(right)) {
        (JoinConstraint::On(condition), _) => condition,
        (JoinConstraint::Using(keys), Some(table))
            if let Some(last) = keys.last().and_then(|own| own.0[0].as_ident().cloned()) =>
        {
            let has_match = Expr::IsNotNull(Expr::CompoundIdentifier(vec![table, last]).into());
            let constraint = JoinConstraint::Using(keys);
            return Ok((JoinOperator::AsOf { match_condition: text(""), constraint }, has_match));
        }
        _ => bail!(Unsupported, "an ASOF JOIN takes ON, or USING with a table that has a name"),
    };
    let mut equalities = Vec::new();
    split(condition, &mut equalities);
    let at = equalities
        .iter()
        .position(|own| !matches!(own, Expr::BinaryOp { op: BinaryOperator::Eq, .. }));
    let inequality = equalities.remove(at.ok_or_else(|| {
        error!(Invalid, "an ASOF JOIN needs one inequality, such as a.at >= b.at")
    })?);
    let all = equalities.into_iter().reduce(|a, b| Expr::BinaryOp {
        left: a.into(),
        op: BinaryOperator::And,
        right: b.into(),
    });
    Ok((
        JoinOperator::AsOf {
            match_condition: inequality.clone(),
            constraint: all.map_or(JoinConstraint::None, JoinConstraint::On),
        },
        inequality,
    ))
}

fn name_of_table(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } => Some(alias.name.clone()),
        TableFactor::Table { name, .. } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}
