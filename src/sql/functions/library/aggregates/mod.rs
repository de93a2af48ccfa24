//! Aggregates, each written as a function of all of a group's rows.
//!
//! That one body serves `GROUP BY`, `DISTINCT`, `ORDER BY` within the call, windows, and lists, as in
//! `list_median(l)`. It holds the rows until the end, so the common aggregates name a
//! [native](super::Overload::like) one that does not, and one that only [picks](Summary::Pick) a row holds just that.

mod collections;
mod collector;
mod of_lists;
mod quantiles;
mod statistics;
mod totals;

pub use collector::Aggregate;

use arrow::datatypes::DataType;

use super::Library;
use super::overload::Overload;
use crate::error::Result;
use crate::types::value::Value;

type GroupBody = Box<dyn Fn(&Group) -> Result<Value> + Send + Sync>;

pub enum Summary {
    /// From all rows. Arguments after the first `inputs` are the same in each, such as a separator.
    OfAll { inputs: usize, body: GroupBody },
    /// The first argument in the row that this picks.
    Pick(for<'a> fn(&[&'a [Value]]) -> Option<&'a [Value]>),
}

pub struct Group<'a> {
    /// In the call's order, if it has one. Unless the aggregate takes NULLs, none has one.
    pub rows: &'a [&'a [Value]],
    pub constants: &'a [Value],
    pub types: &'a [DataType],
    pub result: &'a DataType,
}

pub fn add_to(library: &mut Library) {
    collections::add_to(library);
    of_lists::add_to(library);
    quantiles::add_to(library);
    statistics::add_to(library);
    totals::add_to(library);
}

impl Library {
    fn aggregate<R: Into<Value>>(
        &mut self,
        signature: &str,
        inputs: usize,
        body: impl Fn(&Group) -> Result<R> + Send + Sync + 'static,
    ) -> &mut Overload<Summary> {
        self.aggregates.add(
            signature,
            Summary::OfAll { inputs, body: Box::new(move |group| body(group).map(Into::into)) },
        )
    }

    /// One that is NULL for no rows, and whose body is not called for them.
    fn total<R: Into<Value>>(
        &mut self,
        signature: &str,
        inputs: usize,
        body: impl Fn(&Group) -> Result<R> + Send + Sync + 'static,
    ) -> &mut Overload<Summary> {
        self.aggregate(signature, inputs, move |group| {
            (!group.rows.is_empty()).then(|| body(group)).transpose()
        })
    }
}

impl Summary {
    fn of(&self, group: &Group) -> Result<Value> {
        match self {
            Self::OfAll { body, .. } => body(group),
            Self::Pick(pick) => Ok(pick(group.rows).map(|row| &row[0]).into()),
        }
    }
}

impl Group<'_> {
    /// The first argument in each row.
    fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.rows.iter().map(|row| &row[0])
    }

    fn count(&self) -> f64 {
        self.rows.len() as f64
    }
}
