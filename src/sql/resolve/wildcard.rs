//! Expands `*`, `t.*` and `some_struct.*`, with `EXCLUDE`, `REPLACE` and `RENAME`.

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, RenameSelectItem,
    SelectItemQualifiedWildcardKind as Qualifier, WildcardAdditionalOptions as Options,
};

use super::expression;
use super::lookup::field_of;
use super::scope::Scope;
use super::sources::{Listed, Meaning, Source};
use crate::error::{Result, bail};
use crate::types::LakeType;

/// One output that a star stands for.
pub enum Expanded {
    Column {
        label: String,
        meaning: Meaning,
    },
    /// Not resolved yet.
    Replaced {
        alias: Ident,
        expr: Expr,
    },
}

/// `scope` has `from` as its innermost level.
pub fn expand(
    scope: Scope,
    from: Option<&Source>,
    qualifier: Option<Qualifier>,
    options: Options,
) -> Result<Vec<Expanded>> {
    let excluded = excluded_names(&options);
    let is_named = |path: &[Ident], listed: &Listed| {
        let (name, table) = (&path[path.len() - 1].value, &path[..path.len() - 1]);
        listed.column.is_named(name) && listed.table.is_named(table)
    };
    let is_wanted = |listed: &Listed| !excluded.iter().any(|path| is_named(path, listed));
    let labelled =
        |own: Listed| (own.meaning.label.clone().unwrap_or(own.column.label.clone()), own.meaning);
    let mut tables = from.map(Source::tables).unwrap_or_default();
    let mut columns: Vec<(String, Meaning)> = match (qualifier, from) {
        (None, None) => bail!(Invalid, "SELECT * needs a FROM"),
        (None, Some(from)) => {
            let all = from.list(&is_wanted);
            all.iter()
                .try_for_each(|own| own.table.check_told_apart(&own.column.label, &tables))?;
            all.into_iter().map(labelled).collect()
        }
        (Some(Qualifier::Expr(parent)), _) => fields(scope, parent, &excluded)?,
        (Some(Qualifier::ObjectName(name)), _) => {
            let path = idents(&name);
            tables.retain(|table| table.is_named(&path));
            match tables.as_slice() {
                [] => fields(scope, Expr::CompoundIdentifier(path), &excluded)?,
                [table] => table.list().filter(is_wanted).map(labelled).collect(),
                _ => bail!(
                    Invalid,
                    "{name}.* is ambiguous: several tables have that name; give them aliases"
                ),
            }
        }
    };
    for path in excluded.iter().filter(|_| !tables.is_empty()) {
        let (name, table) = (&path[path.len() - 1].value, &path[..path.len() - 1]);
        if !tables.iter().any(|own| own.is_named(table) && own.column(name).is_some()) {
            bail!(
                Invalid,
                "EXCLUDE names {}, which * does not have",
                ObjectName::from(path.clone())
            );
        }
    }
    scope.count_copies(columns.len())?;
    let renamed = match options.opt_rename {
        Some(RenameSelectItem::Single(own)) => vec![own],
        Some(RenameSelectItem::Multiple(all)) => all,
        None => Vec::new(),
    };
    // A struct's field goes by its path too.
    let label_of = |name: &str| {
        let column = tables.iter().find_map(|own| own.column(name));
        column.map_or(name, |own| &own.label).to_owned()
    };
    let renamed: Vec<_> = renamed.iter().map(|own| (label_of(&own.ident.value), own)).collect();
    for (label, _) in &mut columns {
        if let Some((_, own)) = renamed.iter().find(|(old, _)| old.eq_ignore_ascii_case(label)) {
            label.clone_from(&own.alias.value);
        }
    }
    let replacements = options.opt_replace.map(|replace| replace.items).unwrap_or_default();
    let mut expanded: Vec<_> =
        columns.drain(..).map(|(label, meaning)| Expanded::Column { label, meaning }).collect();
    for replacement in replacements {
        let name = &label_of(&replacement.column_name.value);
        let is_target = |own: &&mut Expanded| matches!(own, Expanded::Column { label, .. } if label.eq_ignore_ascii_case(name));
        let targets: Vec<_> = expanded.iter_mut().filter(is_target).collect();
        if targets.is_empty() {
            bail!(Invalid, "REPLACE names {name}, which * does not have");
        }
        let size = scope.traits_of(&mut replacement.expr.clone())?.size;
        scope.count_copies(size * targets.len())?;
        for target in targets {
            *target = Expanded::Replaced {
                alias: replacement.column_name.clone(),
                expr: replacement.expr.clone(),
            };
        }
    }
    Ok(expanded)
}

fn fields(
    scope: Scope,
    mut parent: Expr,
    excluded: &[Vec<Ident>],
) -> Result<Vec<(String, Meaning)>> {
    let written = parent.to_string();
    let lake_type = expression::resolve(scope, &mut parent)?;
    let LakeType::Struct(fields) = &lake_type else {
        bail!(Invalid, "{written}.* needs a table, or a struct whose fields are known");
    };
    let mut names: Vec<_> = fields.iter().map(|(name, _)| name).collect();
    for path in excluded {
        let is_it = |name: &&String| matches!(path.as_slice(), [only] if only.value.eq_ignore_ascii_case(name));
        let Some(position) = names.iter().position(is_it) else {
            bail!(
                Invalid,
                "EXCLUDE names {}, which {written} does not have",
                ObjectName::from(path.clone())
            );
        };
        names.remove(position);
    }
    scope.count_copies(scope.traits_of(&mut parent)?.size * names.len())?;
    let parent = Meaning { expr: parent, lake_type: lake_type.clone(), label: None };
    names.into_iter().map(|name| Ok((name.clone(), field_of(parent.clone(), name)?))).collect()
}

/// Each has at least one part.
fn excluded_names(options: &Options) -> Vec<Vec<Ident>> {
    let mut names = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![idents(name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(idents).collect(),
        None => Vec::new(),
    };
    if let Some(except) = &options.opt_except {
        let all = std::iter::once(&except.first_element).chain(&except.additional_elements);
        names.extend(all.map(|name| vec![name.clone()]));
    }
    names.retain(|path| !path.is_empty());
    names
}

fn idents(name: &ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(|part| part.as_ident().cloned()).collect()
}
