//! The list after `SELECT`: its stars expanded, and each output resolved and named.

use std::collections::{HashMap, HashSet};

use datafusion::sql::sqlparser::ast::{Expr, Ident, SelectItem};

use super::lookup::{self, Place};
use super::planner_names::planner_name;
use super::scope::{Level, Output, Scope};
use super::sources::{MAX_PLANNED_BYTES, Meaning, OutputColumn, Source, Table, free_name};
use super::syntax::ident;
use super::wildcard::{self, Expanded};
use super::{columns_call, expression, unnest};
use crate::error::{Result, bail};
use crate::sql::parse::BY_PLANNER;

pub struct Outputs {
    pub all: Vec<Output>,
    /// By name in lower case, the position of the last output with that alias.
    pub aliases: HashMap<String, usize>,
}

enum Item {
    /// From a star.
    Known {
        label: String,
        meaning: Meaning,
    },
    /// A name or a path, with no alias.
    Reference(Vec<Ident>),
    Aliased {
        alias: Ident,
        expr: Expr,
    },
}

/// Gives each output a planned name that keeps the [rules](super).
struct Namer<'a> {
    tables: Vec<&'a Table>,
    /// The planned names of outer tables, and of the columns of `FROM`.
    reserved: HashSet<&'a str>,
    taken: HashSet<String>,
}

/// `scope` is that around the `SELECT`.
pub fn resolve(
    scope: Scope,
    from: Option<&Source>,
    projection: Vec<SelectItem>,
) -> Result<Outputs> {
    let items = expand(scope, from, projection)?;
    let mut outputs = Outputs { all: Vec::with_capacity(items.len()), aliases: HashMap::new() };
    // Until it is resolved, the last output of an alias hides the earlier ones.
    let mut last_items = HashMap::new();
    for (position, item) in items.iter().enumerate() {
        if let Item::Aliased { alias, .. } = item {
            last_items.insert(alias.value.to_ascii_lowercase(), position);
            outputs.aliases.insert(alias.value.to_ascii_lowercase(), usize::MAX);
        }
    }
    let tables = from.map(Source::tables).unwrap_or_default();
    let mut reserved = scope.planned_tables();
    reserved.extend(
        tables
            .iter()
            .flat_map(|own| own.columns.iter().chain(&own.hidden))
            .map(|own| own.planned.as_str()),
    );
    let fields = fields_with_paths(&tables);
    let mut namer = Namer { tables, reserved, taken: HashSet::new() };
    for (position, item) in items.into_iter().enumerate() {
        let level = Level {
            outputs: &outputs.all,
            aliases: Some(&outputs.aliases),
            ..scope.level_of(from)
        };
        let inner = scope.inside(&level);
        let mut field_path = None;
        let (label, meaning, is_reference) = match item {
            Item::Known { label, meaning } => {
                let listed = fields.get(&meaning.expr).filter(|own| own.label == label);
                field_path = listed.and_then(|own| own.field_path.clone());
                (label, meaning, true)
            }
            Item::Reference(path) => {
                let meaning = lookup::path(inner, Place::Plain, &path)?;
                let is_reference = path.len() == 1 || meaning.label.is_some();
                let last = &path[path.len() - 1];
                field_path = match meaning.label {
                    Some(_) => fields
                        .get(&meaning.expr)
                        .and_then(|own| own.field_path.clone())
                        .filter(|own| own.eq_ignore_ascii_case(&last.value)),
                    None => left_to_planner(inner, last, &meaning.expr),
                };
                (meaning.label.clone().unwrap_or_else(|| last.value.clone()), meaning, is_reference)
            }
            Item::Aliased { alias, mut expr } => {
                if let Some(fields) = unnest::outputs(inner, &expr, &alias.value)? {
                    let fields = fields
                        .into_iter()
                        .map(|(label, own)| namer.output(inner, label, own, false));
                    let fields = fields.collect::<Result<Vec<_>>>()?;
                    outputs.all.extend(fields);
                    continue;
                }
                let lake_type = expression::resolve(inner, &mut expr)?;
                let label = left_to_planner(inner, &alias, &expr).unwrap_or(alias.value);
                (label, Meaning { expr, lake_type, label: None }, false)
            }
        };
        let mut output = namer.output(inner, label, meaning, is_reference)?;
        output.column.field_path = field_path;
        let name = output.column.label.to_ascii_lowercase();
        if last_items.get(&name) == Some(&position) {
            outputs.aliases.insert(name, outputs.all.len());
        }
        outputs.all.push(output);
    }
    Ok(outputs)
}

/// DataFusion's name for an output, if its own yields to that.
fn left_to_planner(scope: Scope, name: &Ident, expr: &Expr) -> Option<String> {
    (name.quote_style == Some(BY_PLANNER)).then(|| planner_name(scope, expr)).flatten()
}

/// The columns that have a [path](OutputColumn::field_path), by what they resolve to.
fn fields_with_paths<'a>(tables: &[&'a Table]) -> HashMap<Expr, &'a OutputColumn> {
    let columns =
        tables.iter().flat_map(|&table| table.columns.iter().map(move |own| (table, own)));
    let fields = columns.filter(|(_, own)| own.field_path.is_some());
    fields.map(|(table, own)| (table.meaning(own).expr, own)).collect()
}

impl Outputs {
    /// The list for DataFusion, and the columns that it gives.
    pub fn finish(self) -> (Vec<SelectItem>, Vec<OutputColumn>) {
        let finished =
            self.all.into_iter().map(|Output { column, expr, is_plain, .. }| match is_plain {
                true => (SelectItem::UnnamedExpr(expr), column),
                false => {
                    (SelectItem::ExprWithAlias { expr, alias: ident(&column.planned) }, column)
                }
            });
        finished.unzip()
    }
}

fn expand(scope: Scope, from: Option<&Source>, projection: Vec<SelectItem>) -> Result<Vec<Item>> {
    let (level, mut items) = (scope.level_of(from), Vec::new());
    for written in projection {
        let (qualifier, options) = match written {
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(qualifier, options) => (Some(qualifier), options),
            SelectItem::ExprWithAlias { expr, alias } => {
                items.extend(written_out(scope.inside(&level), from, expr, Some(alias))?);
                continue;
            }
            SelectItem::UnnamedExpr(expr) => {
                items.extend(written_out(scope.inside(&level), from, expr, None)?);
                continue;
            }
            other => bail!(Unsupported, "{other} is not supported"),
        };
        let columns = wildcard::expand(scope.inside(&level), from, qualifier, options)?;
        items.extend(columns.into_iter().map(|own| match own {
            Expanded::Column { label, meaning } => Item::Known { label, meaning },
            Expanded::Replaced { alias, expr } => Item::Aliased { alias, expr },
        }));
    }
    if items.is_empty() {
        bail!(Invalid, "the query selects no column");
    }
    Ok(items)
}

/// The one output of an expression, or one for each column of a `COLUMNS(...)` in it.
fn written_out(
    scope: Scope,
    from: Option<&Source>,
    mut expr: Expr,
    alias: Option<Ident>,
) -> Result<Vec<Item>> {
    Ok(match (columns_call::expand(scope, from, &mut expr)?, alias) {
        (Some(copies), alias) => copies
            .into_iter()
            .map(|own| Item::Aliased {
                alias: Ident::new(own.label(alias.as_ref())),
                expr: own.expr,
            })
            .collect(),
        (None, Some(alias)) => vec![Item::Aliased { alias, expr }],
        (None, None) => vec![unnamed(expr)],
    })
}

fn unnamed(expr: Expr) -> Item {
    match expr {
        Expr::Identifier(name) => Item::Reference(vec![name]),
        Expr::CompoundIdentifier(path) if !path.is_empty() => Item::Reference(path),
        Expr::Nested(inner) => unnamed(*inner),
        expr => Item::Aliased { alias: Ident::new(expr.to_string()), expr },
    }
}

impl Namer<'_> {
    fn output(
        &mut self,
        scope: Scope,
        label: String,
        meaning: Meaning,
        is_reference: bool,
    ) -> Result<Output> {
        let Meaning { mut expr, lake_type, .. } = meaning;
        let own_name = match &expr {
            Expr::CompoundIdentifier(path)
                if self.tables.iter().any(|own| own.planned == path[0].value) =>
            {
                path.last().map(|column| column.value.clone())
            }
            _ => None,
        };
        let own_name = own_name.filter(|name| !self.taken.contains(name));
        let is_plain = own_name.is_some();
        let planned = own_name.unwrap_or_else(|| self.new_name(&label));
        self.taken.insert(planned.clone());
        let traits = scope.traits_of(&mut expr)?;
        Ok(Output {
            column: OutputColumn::new(label, planned, lake_type),
            expr,
            is_plain,
            is_reference,
            traits,
        })
    }

    /// A label such as `sum(t.a)` is not used, as DataFusion may call another value just that.
    fn new_name(&self, label: &str) -> String {
        let position = self.taken.len();
        let is_word = label.len() <= MAX_PLANNED_BYTES
            && label.starts_with(char::is_alphabetic)
            && label.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        let wanted = if is_word { label.to_ascii_lowercase() } else { format!("Expr{position}") };
        free_name(&wanted, position, |name| {
            self.taken.contains(name) || self.reserved.contains(name)
        })
    }
}
