//! Keeps what a result's columns will be called, before the query is rewritten.
//!
//! An output with no alias gets its own text as one. That, and every name that can become a label,
//! is marked so that it keeps its case when other names are folded. Under `datafusion`, only the result's first
//! outputs keep their text; the others are [left to the planner](BY_PLANNER).

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, ArrayElemTypeDef, DataType, Expr, FunctionArg, FunctionArguments, Ident,
    ObjectNamePart, PivotValueSource, Query, RenameSelectItem, Select, SelectItem, SetExpr,
    SetQuantifier, TableAlias, TableFactor, VisitMut, VisitorMut, visit_expressions,
};

use super::nodes::take;
use crate::sql::session::Dialect;

/// The quote of a name that is not folded. An alias that users write as a string has it already.
pub const KEEPS_CASE: char = '\'';

/// The quote of an alias, or of a path's last name, that is the label only if DataFusion has no name for the output. Users cannot write it.
pub const BY_PLANNER: char = '[';

pub fn keep_labels(query: &mut Query, dialect: Dialect) {
    if dialect == Dialect::DataFusion {
        let items = first_select(&mut query.body).into_iter().flat_map(|own| &mut own.projection);
        for item in items.take_while(|own| is_one_column(own)) {
            name_by_text(item, |expr| Ident::with_quote(KEEPS_CASE, expr.to_string()));
        }
    }
    let _ = query.visit(&mut Labeller(dialect));
}

/// The one that names the result's columns.
fn first_select(body: &mut SetExpr) -> Option<&mut Select> {
    use SetQuantifier::{AllByName, ByName, DistinctByName};
    match body {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(query) => first_select(&mut query.body),
        // Its sides must label their outputs alike.
        SetExpr::SetOperation { set_quantifier: ByName | AllByName | DistinctByName, .. } => None,
        SetExpr::SetOperation { left, .. } => first_select(left),
        _ => None,
    }
}

fn is_one_column(item: &SelectItem) -> bool {
    match item {
        SelectItem::ExprWithAlias { .. } => true,
        SelectItem::UnnamedExpr(expr) => {
            !expr.to_string().to_ascii_lowercase().starts_with("unnest(")
        }
        _ => false,
    }
}

/// Gives an alias to an output that has no name.
fn name_by_text(item: &mut SelectItem, alias_for: impl Fn(&Expr) -> Ident) {
    // Each column that `COLUMNS` stands for keeps its own label.
    if let SelectItem::UnnamedExpr(expr) = item
        && !has_columns_call(expr)
    {
        match last_name(expr) {
            Some(name) => keep_case(name),
            None => *item = SelectItem::ExprWithAlias { alias: alias_for(expr), expr: take(expr) },
        }
    }
}

struct Labeller(Dialect);

impl Labeller {
    fn alias_for(&self, expr: &Expr) -> Ident {
        let text = expr.to_string();
        match self.0 {
            Dialect::DuckDb if text.eq_ignore_ascii_case("count(*)") => {
                Ident::with_quote(KEEPS_CASE, "count_star()")
            }
            Dialect::DuckDb => Ident::with_quote(KEEPS_CASE, text),
            // The planner names a cast after its operand, and every subquery alike.
            Dialect::DataFusion if matches!(expr, Expr::Cast { .. }) || has_subquery(expr) => {
                Ident::with_quote(KEEPS_CASE, text.to_ascii_lowercase())
            }
            Dialect::DataFusion => Ident::with_quote(BY_PLANNER, text),
        }
    }
}

impl VisitorMut for Labeller {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let named = query.with.iter_mut().flat_map(|with| &mut with.cte_tables);
        named.for_each(|named| keep_column_list(&mut named.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => keep_case(alias),
                SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path))
                    if self.0 == Dialect::DataFusion =>
                {
                    let last = path.last_mut().filter(|own| own.quote_style != Some(KEEPS_CASE));
                    last.into_iter().for_each(|own| own.quote_style = Some(BY_PLANNER));
                }
                SelectItem::UnnamedExpr(_) => name_by_text(item, |expr| self.alias_for(expr)),
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    let replaced = options.opt_replace.iter_mut().flat_map(|all| &mut all.items);
                    replaced.for_each(|own| keep_case(&mut own.column_name));
                    match &mut options.opt_rename {
                        Some(RenameSelectItem::Single(own)) => keep_case(&mut own.alias),
                        Some(RenameSelectItem::Multiple(all)) => {
                            all.iter_mut().for_each(|own| keep_case(&mut own.alias))
                        }
                        None => {}
                    }
                }
                SelectItem::ExprWithAliases { .. } => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        use TableFactor::{Derived, NestedJoin, Table, UNNEST};
        if let Table { alias, .. }
        | Derived { alias, .. }
        | NestedJoin { alias, .. }
        | UNNEST { alias, .. } = factor
        {
            alias.iter_mut().for_each(keep_column_list);
        }
        if let TableFactor::Pivot {
            aggregate_functions,
            value_source: PivotValueSource::List(values),
            ..
        } = factor
        {
            aggregate_functions
                .iter_mut()
                .chain(values)
                .flat_map(|own| &mut own.alias)
                .for_each(keep_case);
        }
        ControlFlow::Continue(())
    }

    /// The keys of JSON, and the names of a struct's fields and of a pivot's columns.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::CompoundIdentifier(path) => path.iter_mut().skip(1).for_each(keep_capitals),
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for step in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = step {
                        keep_capitals(name);
                    }
                }
            }
            Expr::Function(call) if call.name.0.len() > 2 => {
                for part in &mut call.name.0 {
                    if let ObjectNamePart::Identifier(name) = part {
                        keep_capitals(name);
                    }
                }
            }
            Expr::Dictionary(fields) if self.0 == Dialect::DuckDb => {
                fields.iter_mut().for_each(|own| keep_case(&mut own.key))
            }
            Expr::Cast { data_type, .. } if self.0 == Dialect::DuckDb => {
                keep_field_names(data_type)
            }
            Expr::Named { name, .. } if self.0 == Dialect::DuckDb => keep_case(name),
            Expr::Function(call)
                if call.name.to_string().to_ascii_lowercase().contains("struct_") =>
            {
                if let FunctionArguments::List(all) = &mut call.args {
                    for argument in &mut all.args {
                        if let FunctionArg::Named { name, .. } = argument {
                            keep_case(name);
                        }
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn keep_capitals(name: &mut Ident) {
    if name.value.contains(|letter: char| letter.is_ascii_uppercase()) {
        keep_case(name);
    }
}

fn keep_field_names(data_type: &mut DataType) {
    match data_type {
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => keep_field_names(element),
        DataType::Struct(fields, _) => {
            for field in fields {
                field.field_name.iter_mut().for_each(keep_case);
                keep_field_names(&mut field.field_type);
            }
        }
        _ => {}
    }
}

fn has_columns_call(expr: &Expr) -> bool {
    let is_it = |part: &Expr| matches!(part, Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("columns"));
    !matches!(expr, Expr::Subquery(_))
        && visit_expressions(expr, |part| {
            if is_it(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
        .is_break()
}

fn has_subquery(expr: &Expr) -> bool {
    visit_expressions(expr, |part| match part {
        Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    })
    .is_break()
}

fn last_name(expr: &mut Expr) -> Option<&mut Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last_mut(),
        Expr::Nested(inner) => last_name(inner),
        _ => None,
    }
}

fn keep_column_list(alias: &mut TableAlias) {
    alias.columns.iter_mut().for_each(|column| keep_case(&mut column.name));
}

fn keep_case(name: &mut Ident) {
    if name.quote_style != Some(BY_PLANNER) {
        name.quote_style = Some(KEEPS_CASE);
    }
}
