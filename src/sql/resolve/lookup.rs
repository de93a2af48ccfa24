//! What one name, or a path of names, means in a scope.
//!
//! From the innermost query outwards, a bare name is a column and then an output's alias. `HAVING`
//! differs: there an alias comes before a column that the query does not group by. `a.b` is a column
//! of the table `a`, and then a field of the column `a`. A hidden column such as `rowid` counts as a
//! column under `duckdb`; under `datafusion` it comes after all else.

use datafusion::sql::sqlparser::ast::{AccessExpr, DictionaryField, Expr, Ident, Subscript, Value};

use super::scope::{Clause, Level, Output, Scope};
use super::sources::{Meaning, Source};
use super::syntax::{at_place, call, text};
use super::variants::{self, is_variant};
use crate::error::{Error, Result, bail, error};
use crate::types::LakeType;

/// How many columns an error lists.
const HINTED_COLUMNS: usize = 20;

/// Where within its clause a name stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Plain,
    InAggregate,
    InWindow,
    /// In a subquery of the clause.
    InSubquery,
}

pub fn path(scope: Scope, place: Place, parts: &[Ident]) -> Result<Meaning> {
    let fields_of = |root: Meaning, fields: &[Ident]| {
        fields.iter().try_fold(root, |parent, field| named_field(scope, parent, field))
    };
    let with_fields = |level: &Level, root: Meaning, fields: &[Ident]| {
        level.is_used.set(true);
        fields_of(root, fields)
    };
    if let Some(variable) = scope.use_variable(&parts[0].value)? {
        return fields_of(variable, &parts[1..]);
    }
    // A column that may or may not be a struct yields to an outer table of its name.
    let mut possible_struct: Option<(&Level, Meaning)> = None;
    for (depth, level) in scope.levels().enumerate() {
        for length in (1..parts.len().min(4)).rev() {
            let found = level.from.map(|from| from.find_in(&parts[..length], &parts[length].value));
            if let Some(column) = found.transpose()?.flatten() {
                return with_fields(level, column, &parts[length + 1..]);
            }
        }
        if possible_struct.is_some() {
            continue;
        }
        let place = if depth == 0 { place } else { Place::InSubquery };
        let Some(root) = bare(scope, level, place, &parts[0].value)? else { continue };
        if depth > 0 && level.outer.is_none() && scope.environment.qualifies_outer_names() {
            let name = &parts[0].value;
            bail!(
                Invalid,
                "the subquery has no column {name}; for the filtered table's, write the table's name before it"
            );
        }
        match root.lake_type {
            _ if parts.len() == 1 => return with_fields(level, root, &[]),
            LakeType::Struct(_) | LakeType::Map(_) => return with_fields(level, root, &parts[1..]),
            ref own if own.is("json") || is_variant(own) => {
                return with_fields(level, root, &parts[1..]);
            }
            LakeType::Unknown => possible_struct = Some((level, root)),
            LakeType::Null | LakeType::Scalar(_) | LakeType::List(_) => {}
        }
    }
    if let Some((level, root)) = possible_struct {
        return with_fields(level, root, &parts[1..]);
    }
    if let Some(row) = whole_row(scope, parts)? {
        return Ok(row);
    }
    for level in scope.levels().filter(|_| parts.len() == 1) {
        if let Some(column) = hidden_column(level, &parts[0].value)? {
            return with_fields(level, column, &[]);
        }
    }
    Err(at_place(unknown(scope, parts), parts[0].span))
}

/// `#1`, for a position of zero.
pub fn at_position(scope: Scope, position: usize) -> Result<Meaning> {
    let tables =
        scope.levels().next().and_then(|own| own.from).map(Source::tables).unwrap_or_default();
    let found = tables.iter().flat_map(|own| own.list()).nth(position);
    found
        .map(|own| own.meaning)
        .ok_or_else(|| error!(Invalid, "there is no column #{}", position + 1))
}

fn hidden_column(level: &Level, name: &str) -> Result<Option<Meaning>> {
    Ok(level.from.map(|from| from.find_hidden(name)).transpose()?.flatten().map(|(own, _)| own))
}

/// `parent.name`. Under `datafusion` the name is folded, but for a key of JSON or of a variant.
pub fn named_field(scope: Scope, parent: Meaning, name: &Ident) -> Result<Meaning> {
    match scope.is_duckdb() || parent.lake_type.is("json") || is_variant(&parent.lake_type) {
        true => field_of(parent, &name.value),
        false => field_of(parent, &name.value.to_ascii_lowercase()),
    }
}

/// A struct's field, a map's value, or a member of JSON or of a variant.
pub fn field_of(parent: Meaning, name: &str) -> Result<Meaning> {
    if is_variant(&parent.lake_type) {
        return Ok(variants::part(parent, text(name)));
    }
    if parent.lake_type.is("json") {
        return Ok(Meaning {
            expr: call("json_extract", vec![parent.expr, text(&format!("$.\"{name}\""))]),
            label: None,
            ..parent
        });
    }
    let (name, lake_type) = match (&parent.lake_type, parent.lake_type.field(name)) {
        (_, Some(field)) => field.clone(),
        (LakeType::Struct(fields), None) => {
            let names: Vec<_> = fields.iter().map(|(own, _)| own.as_str()).collect();
            bail!(Invalid, "the struct has no field {name}; it has {}", names.join(", "))
        }
        (other, None) => (name.to_owned(), other.element()),
    };
    let index = Expr::value(Value::SingleQuotedString(name));
    Ok(step_into(parent.expr, AccessExpr::Subscript(Subscript::Index { index }), lake_type))
}

pub fn step_into(parent: Expr, step: AccessExpr, lake_type: LakeType) -> Meaning {
    let (root, mut access_chain) = match parent {
        Expr::CompoundFieldAccess { root, access_chain } => (root, access_chain),
        other => (Box::new(other), Vec::new()),
    };
    access_chain.push(step);
    Meaning { expr: Expr::CompoundFieldAccess { root, access_chain }, lake_type, label: None }
}

/// The output that has this alias, if it comes before the place that asks.
pub fn aliased<'a>(level: &Level<'a>, name: &str) -> Option<&'a Output> {
    level.outputs.get(*level.aliases?.get(&name.to_ascii_lowercase())?)
}

fn bare(scope: Scope, level: &Level, place: Place, name: &str) -> Result<Option<Meaning>> {
    let column = match level.from.map(|from| from.find(name)).transpose() {
        Ok(Some(None)) if scope.is_duckdb() => hidden_column(level, name)?,
        Ok(found) => found.flatten().map(|(own, _)| own),
        Err(ambiguous) => Some(selected_column(level, place, name).ok_or(ambiguous)?),
    };
    let yields_to_alias = |column: &Meaning| matches!((level.clause, place), (Clause::Having(keys), Place::Plain) if !keys.contains(&column.expr));
    if column.as_ref().is_some_and(|column| !yields_to_alias(column)) {
        return Ok(column);
    }
    let Some(output) = aliased(level, name) else { return Ok(column) };
    let is_written_out = match (level.clause, place) {
        (Clause::GroupBy | Clause::Having(_), Place::InSubquery)
        | (Clause::Select, Place::InAggregate) => {
            return Ok(None);
        }
        (Clause::Select | Clause::DistinctOn, _) | (_, Place::InSubquery) => true,
        (Clause::OrderBy, place) => place != Place::Plain,
        _ => false,
    };
    let traits = output.traits;
    if is_written_out && traits.is_volatile {
        bail!(
            Invalid,
            "{name} differs at each use, so it cannot be used here; select it in a subquery"
        );
    }
    if place == Place::InSubquery && (traits.has_aggregate || traits.has_window) {
        bail!(
            Unsupported,
            "a subquery cannot use {name}, an outer total or window; select it in a subquery of FROM"
        );
    }
    scope.count_copies(traits.size)?;
    let expr = match &output.expr {
        _ if !is_written_out => output.reference(),
        simple @ (Expr::CompoundIdentifier(_) | Expr::Function(_)) => simple.clone(),
        other => Expr::Nested(other.clone().into()),
    };
    Ok(Some(Meaning { expr, lake_type: output.column.lake_type.clone(), label: None }))
}

/// In `SELECT a.n FROM a, b GROUP BY n`, the clauses after `WHERE` take `n` for the one that is selected.
fn selected_column(level: &Level, place: Place, name: &str) -> Option<Meaning> {
    let mut all = level
        .outputs
        .iter()
        .filter(|own| own.is_reference && own.column.label.eq_ignore_ascii_case(name));
    let first = all
        .next()
        .filter(|_| !matches!(level.clause, Clause::Select) && place != Place::InSubquery)?;
    let (expr, lake_type) = (first.expr.clone(), first.column.lake_type.clone());
    all.all(|other| other.expr == expr).then_some(Meaning { expr, lake_type, label: None })
}

/// A table's name alone is its row, as a struct.
fn whole_row(scope: Scope, name: &[Ident]) -> Result<Option<Meaning>> {
    for level in scope.levels().filter(|_| name.len() == 1) {
        let mut tables = level.from.map(Source::tables).unwrap_or_default();
        tables.retain(|table| table.is_named(name));
        let [table] = tables.as_slice() else { continue };
        level.is_used.set(true);
        scope.count_copies(table.columns.len())?;
        let fields = table.list().map(|own| DictionaryField {
            key: Ident::with_quote('\'', &own.column.label),
            value: own.meaning.expr.into(),
        });
        let types = table.columns.iter().map(|own| (own.label.clone(), own.lake_type.clone()));
        let (expr, lake_type) =
            (Expr::Dictionary(fields.collect()), LakeType::Struct(types.collect()));
        return Ok(Some(Meaning { expr, lake_type, label: None }));
    }
    Ok(None)
}

fn unknown(scope: Scope, parts: &[Ident]) -> Error {
    let name = parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
    let aliases = scope.levels().next().and_then(|level| level.aliases);
    if aliases.is_some_and(|aliases| aliases.contains_key(&name.to_ascii_lowercase())) {
        return error!(
            Invalid,
            "the alias {name} cannot be used before it is given, or in an aggregate"
        );
    }
    let tables = scope.levels().filter_map(|level| level.from).flat_map(Source::tables);
    let mut known = tables.flat_map(|table| {
        table.columns.iter().map(|column| match table.path.last() {
            Some(table) => format!("{table}.{}", column.label),
            None => column.label.clone(),
        })
    });
    let listed = known.by_ref().take(HINTED_COLUMNS).collect::<Vec<_>>().join(", ");
    match known.count() {
        _ if listed.is_empty() => {
            error!(Invalid, "column {name} does not exist; write a text in single quotes")
        }
        0 => error!(Invalid, "column {name} does not exist; there are {listed}"),
        more => error!(Invalid, "column {name} does not exist; there are {listed} and {more} more"),
    }
}
