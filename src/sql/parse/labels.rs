//! The names that result columns get back after being planned in lower case.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, SetExpr, SetQuantifier, TableFactor, Visit, Visitor,
};

use super::expressions::{column_name, has_subquery};

/// Follows a name that a `SELECT` gives twice, as the planner wants each name once.
const REPEAT_MARK: char = '\u{1}';

#[derive(Clone, Debug, Default)]
pub struct Labels {
    /// For the outermost items before any `*`: the alias, or the text of an expression.
    leading: Vec<Option<String>>,
    /// Those items' last names, where they have several, by position.
    last_names: HashMap<usize, String>,
    /// Spellings by their lower case. The first one found stays.
    spellings: HashMap<String, String>,
}

impl Labels {
    pub fn of(query: &Query) -> Self {
        let items = first_select(&query.body).map_or(&[][..], |select| &select.projection);
        let leading = items.iter().map_while(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(Some(alias.value.clone())),
            SelectItem::UnnamedExpr(expr) if column_name(expr).is_some() => Some(None),
            // A struct unnests to several columns.
            SelectItem::UnnamedExpr(expr) => Some(expr.to_string())
                .filter(|text| !text.to_ascii_lowercase().starts_with("unnest("))
                .map(Some),
            _ => None,
        });
        let mut labels = Self { leading: leading.collect(), ..Self::default() };
        for (position, item) in items.iter().take(labels.leading.len()).enumerate() {
            if let SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) = item {
                labels.last_names.extend(parts.last().map(|last| (position, last.value.clone())));
            }
        }
        let _ = query.visit(&mut labels);
        labels
    }

    pub fn learn(&mut self, spelling: &str) {
        self.spellings.entry(spelling.to_ascii_lowercase()).or_insert_with(|| spelling.to_owned());
    }

    pub fn label(&self, position: usize, planned: &str) -> String {
        let name = planned.split(REPEAT_MARK).next().unwrap_or(planned);
        // The planner names a struct's field by its whole path, as `customers.address[city]`.
        let field = self.last_names.get(&position).filter(|_| name.ends_with(']'));
        let leading = field.or(self.leading.get(position).and_then(Option::as_ref));
        leading.or_else(|| self.spellings.get(name)).map_or(name, String::as_str).to_owned()
    }
}

impl Visitor for Labels {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        for column in named.flat_map(|named| &named.alias.columns) {
            self.learn(&column.name.value);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.learn(&alias.value);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } = factor {
            for column in alias.iter().flat_map(|alias| &alias.columns) {
                self.learn(&column.name.value);
            }
        }
        ControlFlow::Continue(())
    }
}

/// Lets `SELECT a, a` and `SELECT 1 AS x, 2 AS x` be planned.
pub fn rename_repeats(items: &mut [SelectItem]) {
    let mut seen = HashSet::new();
    for (position, item) in items.iter_mut().enumerate() {
        let (expr, name) = match &*item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.to_ascii_lowercase()),
            SelectItem::UnnamedExpr(expr) => {
                (expr, column_name(expr).map_or_else(|| expr.to_string(), str::to_ascii_lowercase))
            }
            _ => continue,
        };
        let may_collide = matches!(item, SelectItem::UnnamedExpr(_)) && has_vague_name(expr);
        if !seen.insert(name.clone()) || may_collide {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: apart(&name, position) };
        }
    }
}

/// A name for the output at `position` that no other has, and that is labelled as `name`.
pub fn apart(name: &str, position: usize) -> Ident {
    Ident::with_quote('"', format!("{name}{REPEAT_MARK}{position}"))
}

/// The planner names a cast after its operand, and every subquery alike. Two escapes can mean the same.
fn has_vague_name(expr: &Expr) -> bool {
    matches!(expr, Expr::Cast { .. })
        || matches!(expr, Expr::Function(call) if call.uses_odbc_syntax)
        || has_subquery(expr)
}

fn first_select(mut body: &SetExpr) -> Option<&Select> {
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { set_quantifier: SetQuantifier::ByName, .. } => return None,
            SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    }
}
