//! The tables of a `FROM` clause as they are joined, and the columns that they offer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Expr, Ident};

use super::syntax::ident;
use crate::error::{Error, Result, bail, error};
use crate::types::LakeType;

/// A longer name is not planned as it is, since each bare column would repeat its table's.
pub const MAX_PLANNED_BYTES: usize = 128;

/// A column of a table or of a query's result.
#[derive(Clone, Debug)]
pub struct OutputColumn {
    /// As the lake or the query spells it.
    pub label: String,
    pub planned: String,
    pub lake_type: LakeType,
    /// Under `datafusion`, for a struct's field with no alias: its whole path, such as `t.s[a]`. That is a second name within the
    /// statement, and the label in its result.
    pub field_path: Option<String>,
}

/// What a name stands for.
#[derive(Clone)]
pub struct Meaning {
    pub expr: Expr,
    pub lake_type: LakeType,
    /// The stored spelling. Without one, an output is labelled as the name was typed.
    pub label: Option<String>,
}

pub enum Source {
    Table(Table),
    Join(Box<Join>),
}

pub struct Table {
    /// What may qualify its columns: catalog, schema and name, or else an alias, or nothing.
    pub path: Vec<String>,
    /// Empty for the result of a set operation, whose columns need no table's name.
    pub planned: String,
    pub columns: Arc<[OutputColumn]>,
    /// Such as `rowid`. Any other column of the name comes first.
    pub hidden: Vec<OutputColumn>,
}

pub struct Join {
    pub left: Source,
    pub right: Source,
    /// The columns that `USING` or `NATURAL` has merged, by name in lower case.
    pub keys: HashMap<String, Key>,
}

pub struct Key {
    pub meaning: Meaning,
    /// The planned names of the tables whose columns it stands in for: the left, then the right.
    pub tables: [String; 2],
}

/// A column as `*` gives it.
pub struct Listed<'a> {
    pub table: &'a Table,
    pub column: &'a OutputColumn,
    pub meaning: Meaning,
}

impl OutputColumn {
    pub fn new(label: String, planned: String, lake_type: LakeType) -> Self {
        Self { label, planned, lake_type, field_path: None }
    }

    pub fn is_named(&self, name: &str) -> bool {
        [&self.label].into_iter().chain(&self.field_path).any(|own| own.eq_ignore_ascii_case(name))
    }
}

impl Table {
    /// Whether `qualifier`, such as `sales.orders` or `lake.orders`, names it.
    pub fn is_named(&self, qualifier: &[Ident]) -> bool {
        let is = |(written, own): (&Ident, &String)| written.value.eq_ignore_ascii_case(own);
        match (qualifier, self.path.as_slice()) {
            ([catalog, name], [own_catalog, _, own]) if is((catalog, own_catalog)) => {
                is((name, own))
            }
            _ => {
                qualifier.len() <= self.path.len()
                    && qualifier.iter().rev().zip(self.path.iter().rev()).all(is)
            }
        }
    }

    pub fn column(&self, name: &str) -> Option<&OutputColumn> {
        self.columns.iter().find(|column| column.is_named(name))
    }

    fn hidden_column(&self, name: &str) -> Option<&OutputColumn> {
        let name = name.strip_prefix(crate::types::column::PRIVATE_PREFIX).unwrap_or(name);
        self.hidden.iter().find(|column| column.label.eq_ignore_ascii_case(name))
    }

    /// Fails if another of `all` has both its name and this column, as in `FROM t JOIN t USING (id)`.
    pub fn check_told_apart(&self, column: &str, all: &[&Self]) -> Result<()> {
        let is_twin = |other: &&&Self| {
            let mut parts = self.path.iter().rev().zip(other.path.iter().rev());
            (1..=other.path.len()).contains(&self.path.len())
                && parts.all(|(own, other)| own.eq_ignore_ascii_case(other))
                && other.planned != self.planned
                && other.column(column).is_some()
        };
        match all.iter().find(is_twin) {
            Some(twin) => bail!(
                Invalid,
                "{column} is ambiguous: two tables are named {}; give them aliases",
                twin.path.join(".")
            ),
            None => Ok(()),
        }
    }

    pub fn meaning(&self, column: &OutputColumn) -> Meaning {
        let expr = match self.planned.as_str() {
            "" => Expr::Identifier(ident(&column.planned)),
            table => Expr::CompoundIdentifier(vec![ident(table), ident(&column.planned)]),
        };
        Meaning { expr, lake_type: column.lake_type.clone(), label: Some(column.label.clone()) }
    }

    pub fn list(&self) -> impl Iterator<Item = Listed<'_>> {
        self.columns.iter().map(|column| Listed {
            table: self,
            column,
            meaning: self.meaning(column),
        })
    }
}

impl Source {
    /// From left to right.
    pub fn tables(&self) -> Vec<&Table> {
        let (mut tables, mut rest) = (Vec::new(), vec![self]);
        while let Some(source) = rest.pop() {
            match source {
                Self::Table(table) => tables.push(table),
                Self::Join(join) => rest.extend([&join.right, &join.left]),
            }
        }
        tables
    }

    /// What a bare name means, and the planned name of the table at whose place `*` lists it. A
    /// merged key hides every plain column of its name.
    pub fn find(&self, name: &str) -> Result<Option<(Meaning, &str)>> {
        let lower = name.to_ascii_lowercase();
        let (mut keys, mut columns, mut rest) = (Vec::new(), Vec::new(), vec![self]);
        while let Some(source) = rest.pop() {
            match source {
                Self::Table(table) => columns.extend(table.column(name).map(|own| (table, own))),
                Self::Join(join) => match join.keys.get(&lower) {
                    Some(key) => keys.push(key),
                    None => rest.extend([&join.right, &join.left]),
                },
            }
        }
        Ok(match (keys.as_slice(), columns.as_slice()) {
            ([], []) => None,
            ([key], _) => Some((key.meaning.clone(), &key.tables[0])),
            ([], [(table, column)]) => Some((table.meaning(column), &table.planned)),
            _ => return Err(ambiguous(name)),
        })
    }

    /// As [`Self::find`], among the hidden columns.
    pub fn find_hidden(&self, name: &str) -> Result<Option<(Meaning, &str)>> {
        let tables = self.tables().into_iter();
        let mut found =
            tables.filter_map(|own| Some((own.meaning(own.hidden_column(name)?), &*own.planned)));
        match (found.next(), found.next()) {
            (only, None) => Ok(only),
            _ => Err(ambiguous(name)),
        }
    }

    /// What `table.name` means.
    pub fn find_in(&self, qualifier: &[Ident], name: &str) -> Result<Option<Meaning>> {
        let tables = self.tables().into_iter().filter(|table| table.is_named(qualifier));
        let mut found = tables.filter_map(|table| {
            Some(table.meaning(table.column(name).or(table.hidden_column(name))?))
        });
        match (found.next(), found.next()) {
            (only, None) => Ok(only),
            _ => bail!(
                Invalid,
                "{name} is ambiguous: it is in several tables of one name; give them aliases"
            ),
        }
    }

    /// The columns of `*` that `is_wanted`. A merged key stands once, in its first place.
    pub fn list(&self, is_wanted: &dyn Fn(&Listed) -> bool) -> Vec<Listed<'_>> {
        let join = match self {
            Self::Table(table) => return table.list().filter(is_wanted).collect(),
            Self::Join(join) => join,
        };
        let mut all = join.left.list(is_wanted);
        all.extend(join.right.list(is_wanted));
        if join.keys.is_empty() {
            return all;
        }
        let mut seen = HashSet::new();
        all.retain_mut(|listed| {
            let name = listed.column.label.to_ascii_lowercase();
            let key = join.keys.get(&name).filter(|key| key.tables.contains(&listed.table.planned));
            key.is_none_or(|key| {
                listed.meaning = key.meaning.clone();
                seen.insert(name)
            })
        });
        all
    }
}

fn ambiguous(name: &str) -> Error {
    error!(
        Invalid,
        "{name} is ambiguous: it is in several tables; write its table's name before it"
    )
}

/// Makes labels differ as DuckDB does in a subquery or a view: `a, a, A` become `a, a_1, A_2`.
pub fn number_repeats(columns: &mut [OutputColumn]) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    for column in columns {
        let (spelled, lower) = (column.label.clone(), column.label.to_ascii_lowercase());
        while uses.contains_key(&column.label.to_ascii_lowercase()) {
            let count = uses.entry(lower.clone()).or_default();
            *count += 1;
            (column.label, column.field_path) = (format!("{spelled}_{count}"), None);
        }
        uses.insert(column.label.to_ascii_lowercase(), 0);
    }
}

/// Gives the first columns the labels of a list such as that of `AS t(a, b)`.
pub fn relabel<'a>(columns: &mut [OutputColumn], labels: impl Iterator<Item = &'a Ident>) {
    for (column, label) in columns.iter_mut().zip(labels) {
        (column.label, column.field_path) = (label.value.clone(), None);
    }
    number_repeats(columns);
}

/// `wanted`, or if that is taken, `wanted:N` with the first free number from `first_number` on.
pub fn free_name(wanted: &str, first_number: usize, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (first_number..).map(|number| format!("{wanted}:{number}"));
    std::iter::once(wanted.to_owned())
        .chain(numbered)
        .find(|name| !is_taken(name))
        .unwrap_or_default()
}
