//! `INSERT`: matches values to columns, casts them, and fills in defaults.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::concat;
use datafusion::common::ScalarValue;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::sink::{Target, in_schema, schema_of};
use super::work::{Rows, Work};
use crate::error::{Result, bail, error};
use crate::lake::write::Trailing;
use crate::sql::bind::{Bound, Extras};
use crate::sql::parse::parse_query;
use crate::sql::parse::write::{Columns, Fragment, Given, Insert, NewRows};
use crate::sql::session::Dialect;
use crate::types::value::canonical;
use crate::types::{Column, assign};

/// How many of the expressions in `VALUES` one query computes.
const EXPRESSIONS_PER_QUERY: usize = 256;

/// Gives columns their defaults. One such as `now()` is the same for the whole statement.
pub struct Defaults<'a, 'w> {
    work: &'a Work<'w>,
    constants: RefCell<HashMap<i64, ScalarValue>>,
}

/// `None` unless the rows are plain `VALUES`. Those of all the parameters go in together, unless a subquery must see the earlier ones.
pub async fn values(
    work: &mut Work<'_>,
    insert: &Insert,
    parameters: &[Arc<[ScalarValue]>],
) -> Result<Option<i64>> {
    let NewRows::Values(rows) = &insert.rows else { return Ok(None) };
    let expressions = expressions(rows);
    let reads_target = async |work: &mut Work| {
        let target = Target::named(work, &insert.table).await?;
        work.binder.parameters = parameters.first().cloned();
        for some in expressions.chunks(EXPRESSIONS_PER_QUERY) {
            if plan_outputs(work, some).await?.may_read(target.table.id) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    if parameters.len() < 2 || expressions.is_empty() || !work.on_newest(reads_target).await? {
        return values_together(work, insert, rows, parameters).await.map(Some);
    }
    let mut count = 0;
    for one in parameters.chunks(1) {
        count += values_together(work, insert, rows, one).await?;
    }
    Ok(Some(count))
}

async fn values_together(
    work: &mut Work<'_>,
    insert: &Insert,
    rows: &[Vec<Given>],
    parameters: &[Arc<[ScalarValue]>],
) -> Result<i64> {
    let inserting = async |work: &mut Work| {
        let target = Target::named(work, &insert.table).await?;
        let width = rows[0].len();
        if rows.iter().any(|row| row.len() != width) {
            bail!(Invalid, "the rows of VALUES must all have the same number of values");
        }
        let sources = sources(&target, &insert.columns, &vec![String::new(); width])?;
        if work.run.has_input() {
            return from_stream(work, &target, &sources, &rows[0]).await;
        }
        let mut cells = vec![Vec::new(); width];
        for values in parameters {
            work.binder.parameters = Some(values.clone());
            let (mut computed, defaults) =
                (compute(work, rows).await?.into_iter(), Defaults::new(work));
            let mut columns = vec![None; width];
            sources
                .iter()
                .zip(target.columns().iter())
                .for_each(|(at, own)| at.iter().for_each(|&at| columns[at] = Some(own)));
            for row in rows {
                for ((given, column), cells) in
                    row.iter().zip(columns.iter().flatten()).zip(&mut cells)
                {
                    let array = match given {
                        Given::Parameter(at) => Some(values[*at].to_array()?),
                        Given::Default => Some(defaults.of(column, 1).await?),
                        Given::Expression(_) => computed.next(),
                        Given::Literal(..) => given.literal()?,
                    };
                    cells.push(assign(
                        &array.ok_or_else(|| error!(Internal, "a value is missing"))?,
                        column,
                        work.zone(),
                    )?);
                }
            }
        }
        let arrays =
            cells.iter().map(|own| concat(&own.iter().map(AsRef::as_ref).collect::<Vec<_>>()));
        let batch = unnamed(arrays.collect::<Result<_, _>>()?, rows.len() * parameters.len());
        store(work, &target, &sources, stream::iter([batch]).boxed_local()).await
    };
    work.on_newest(inserting).await
}

pub async fn query(work: &mut Work<'_>, insert: &Insert) -> Result<i64> {
    let NewRows::Query(query) = &insert.rows else {
        bail!(Internal, "VALUES have a path of their own")
    };
    let (target, bound) = (Target::named(work, &insert.table).await?, work.plan(query).await?);
    let sources = sources(&target, &insert.columns, &labels(&bound))?;
    let (_, rows) = work.rows(&bound).await?;
    store(work, &target, &sources, rows).await
}

/// `sources` says where among the rows' columns each of the table's is.
pub async fn store(
    work: &mut Work<'_>,
    target: &Target,
    sources: &[Option<usize>],
    rows: Rows<'_>,
) -> Result<i64> {
    let (count, step) = {
        let defaults = Defaults::new(work);
        let whole = rows.and_then(async |batch| defaults.complete(target, sources, &batch).await);
        target.store(work, whole.boxed_local(), Trailing::Nothing).await?
    };
    if let Some(step) = step {
        work.add(target.relation.is_temporary(), step).await?;
    }
    Ok(count)
}

pub fn labels(bound: &Bound) -> Vec<String> {
    bound.columns.iter().map(|own| own.label.clone()).collect()
}

/// For each of the table's columns: which of the values, that have those labels, it takes.
pub fn sources(
    target: &Target,
    columns: &Columns,
    labels: &[String],
) -> Result<Vec<Option<usize>>> {
    let (all, table) = (target.columns(), &target.table.name);
    let names = match columns {
        Columns::ByPosition => &all.iter().map(|own| own.name.clone()).collect::<Vec<_>>(),
        Columns::ByName => labels,
        Columns::Listed(names) => names,
    };
    if names.len() != labels.len() {
        bail!(
            Invalid,
            "{} columns of {table} are to be written, and there are {} values",
            names.len(),
            labels.len()
        );
    }
    let mut sources = vec![None; all.len()];
    for (at, name) in names.iter().enumerate() {
        match all.iter().position(|own| own.name.eq_ignore_ascii_case(name)) {
            Some(column) if sources[column].replace(at).is_none() => {}
            Some(_) => bail!(Invalid, "column {name} is given two values"),
            None => bail!(NotFound, "{table} has no column {name}"),
        }
    }
    Ok(sources)
}

impl<'a, 'w> Defaults<'a, 'w> {
    pub fn new(work: &'a Work<'w>) -> Self {
        Self { work, constants: RefCell::default() }
    }

    /// The table's columns, from `rows` where `sources` has a position.
    pub async fn complete(
        &self,
        target: &Target,
        sources: &[Option<usize>],
        rows: &RecordBatch,
    ) -> Result<RecordBatch> {
        let mut arrays = Vec::new();
        for (column, source) in target.columns().iter().zip(sources) {
            arrays.push(match source {
                Some(at) => assign(rows.column(*at), column, self.work.zone())?,
                None => self.of(column, rows.num_rows()).await?,
            });
        }
        in_schema(&schema_of(target.columns(), Trailing::Nothing), &arrays)
    }

    pub async fn of(&self, column: &Column, rows: usize) -> Result<ArrayRef> {
        let Some(default) = column.default_value.as_deref().filter(|_| rows > 0) else {
            return Ok(new_null_array(&canonical(&column.data_type), rows));
        };
        if let Some(known) = self.constants.borrow().get(&column.id) {
            return Ok(known.to_array_of_size(rows)?);
        }
        let (mut array, mut varies) =
            (Arc::new(StringArray::from(vec![default])) as ArrayRef, false);
        if column.has_default_expression {
            let binder = self.work.binder.for_new_sql("main", Dialect::DuckDb, false);
            let sql = default.replace(
                "{DUCKLAKE_CATALOG}",
                &crate::types::quote_name(&self.work.run.engine.options.name),
            );
            let bound = binder
                .plan_statement(
                    parse_query(&format!("SELECT ({sql}\n) FROM range({rows})"), Dialect::DuckDb)?,
                    Extras::None,
                )
                .await;
            let bound = bound.map_err(|error| {
                error.context(format_args!("the default of column {}", column.name))
            })?;
            varies = bound.is_volatile();
            let batches: Vec<_> = self.work.rows(&bound).await?.1.try_collect().await?;
            array = concat(&batches.iter().map(|own| own.column(0).as_ref()).collect::<Vec<_>>())?;
        }
        let array = assign(&array, column, self.work.zone())?;
        if varies {
            return Ok(array);
        }
        let value = ScalarValue::try_from_array(&array, 0)?;
        Ok(self.constants.borrow_mut().entry(column.id).or_insert(value).to_array_of_size(rows)?)
    }
}

/// One row of `VALUES`, for each row of the parameters that the client streams.
async fn from_stream(
    work: &mut Work<'_>,
    target: &Target,
    sources: &[Option<usize>],
    row: &[Given],
) -> Result<i64> {
    let sources: Vec<_> =
        sources.iter().map(|own| own.filter(|&at| !matches!(row[at], Given::Default))).collect();
    let zone = work.zone();
    let spread = |batch: Result<RecordBatch>| {
        let batch = batch?;
        let array = |(at, given): (usize, &Given)| match (given, given.literal()?) {
            (_, Some(one)) => {
                Ok(ScalarValue::try_from_array(&one, 0)?.to_array_of_size(batch.num_rows())?)
            }
            (Given::Parameter(own), _) if let Some(union) = batch.column(*own).as_union_opt() => {
                let column = sources
                    .iter()
                    .position(|own| *own == Some(at))
                    .map(|own| &target.columns()[own]);
                let each = column.iter().flat_map(|column| {
                    (0..union.len()).map(|row| assign(&union.value(row), column, zone))
                });
                Ok(concat(
                    &each
                        .collect::<Result<Vec<_>>>()?
                        .iter()
                        .map(AsRef::as_ref)
                        .collect::<Vec<_>>(),
                )?)
            }
            (Given::Parameter(own), _) => Ok(batch.column(*own).clone()),
            _ => Ok(new_null_array(&arrow::datatypes::DataType::Null, batch.num_rows())),
        };
        unnamed(row.iter().enumerate().map(array).collect::<Result<_>>()?, batch.num_rows())
    };
    let (_, parameters) = work.input()?;
    store(work, target, &sources, parameters.map(spread).boxed_local()).await
}

fn expressions(rows: &[Vec<Given>]) -> Vec<&Fragment> {
    let all = rows.iter().flatten();
    all.filter_map(|own| if let Given::Expression(own) = own { Some(own) } else { None }).collect()
}

async fn plan_outputs(work: &Work<'_>, expressions: &[&Fragment]) -> Result<Bound> {
    let outputs = Fragment::outputs(expressions.iter().copied())?;
    work.plan(&Fragment::compose("SELECT {}", &[&outputs])?).await
}

/// The value of each expression among the rows, in order.
async fn compute(work: &Work<'_>, rows: &[Vec<Given>]) -> Result<Vec<ArrayRef>> {
    let mut arrays = Vec::new();
    for some in expressions(rows).chunks(EXPRESSIONS_PER_QUERY) {
        arrays.extend(evaluate(work, some).await?);
    }
    Ok(arrays)
}

/// An array of one value for each.
pub async fn evaluate(work: &Work<'_>, expressions: &[&Fragment]) -> Result<Vec<ArrayRef>> {
    let bound = plan_outputs(work, expressions).await?;
    let mut batches: Vec<_> = work.rows(&bound).await?.1.try_collect().await?;
    batches.retain(|own| own.num_rows() > 0);
    match batches.as_slice() {
        [only] if only.num_rows() == 1 && only.num_columns() == expressions.len() => {
            Ok(only.columns().to_vec())
        }
        _ => bail!(Invalid, "an expression that stands for one value gives several, or none"),
    }
}

fn unnamed(arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields =
        arrays.iter().map(|own| arrow::datatypes::Field::new("", own.data_type().clone(), true));
    let (schema, options) = (
        arrow::datatypes::Schema::new(fields.collect::<Vec<_>>()),
        arrow::array::RecordBatchOptions::new(),
    );
    Ok(RecordBatch::try_new_with_options(
        schema.into(),
        arrays,
        &options.with_row_count(Some(rows)),
    )?)
}
