//! Takes each table through a compaction, one unit and one commit at a time.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use super::Run;
use crate::engine::write::sink::Target;
use crate::engine::write::work::Work;
use crate::error::{Result, bail};
use crate::lake::LakeTable;
use crate::sql::parse::write::with_column_renamed;
use crate::txn::{Definition, SortKey};
use crate::types::Column;
use crate::types::value::Value;

/// How many files one commit replaces at most.
pub const UNIT_FILES: usize = 2000;
/// The steps in which one table's progress is told.
const PROGRESS_STEPS: usize = 1000;

/// The rows that a function gives.
pub type Report = Vec<Vec<Value>>;
/// What one unit did: the report's rows, less the table's name.
pub type Counts = Vec<Vec<i64>>;

/// With neither, every table.
pub struct Scope {
    pub schema: Option<String>,
    pub table: Option<String>,
}

/// The table that a unit works on.
pub struct Subject<'a> {
    /// As it is now.
    pub target: &'a Target,
    /// As it was when the units were planned. It had the same definition.
    pub table: &'a LakeTable,
    /// The last snapshot whose writes count, so that a call ends beside any number of writers.
    pub until: i64,
    /// How many rows the report has for it so far.
    pub reported: usize,
}

pub trait Compaction {
    type Unit;

    /// It is asked again once its units are done, until it finds none.
    async fn plan(&self, work: &Work<'_>, subject: &Subject<'_>) -> Result<Vec<Self::Unit>>;

    /// Its steps must conflict if what the unit was planned from has changed.
    async fn carry_out(
        &self,
        work: &mut Work<'_>,
        subject: &Subject<'_>,
        unit: Self::Unit,
    ) -> Result<Counts>;
}

/// Planning passes over the whole table, so one plan serves for as long as its units commit.
struct Plan<U> {
    table: LakeTable,
    definition: Arc<Definition>,
    units: VecDeque<U>,
}

pub async fn each_table(
    run: &Run<'_>,
    scope: &Scope,
    compaction: &impl Compaction,
) -> Result<Report> {
    let (until, tables) =
        run.unit(async |work| Ok((work.base, tables_in(work, scope).await?))).await?;
    let mut report = Vec::new();
    for (at, (id, schema, name)) in tables.iter().enumerate() {
        let (first_row, rest) = (report.len(), Cell::new(None));
        let progress =
            |steps| run.report_progress(at * PROGRESS_STEPS + steps, tables.len() * PROGRESS_STEPS);
        progress(0);
        for done in 1.. {
            let attempt = async |work: &mut Work| {
                let Some(target) = target_of(work, *id, scope).await? else { return Ok(None) };
                next_unit(compaction, work, &target, rest.take(), until, report.len() - first_row)
                    .await
            };
            let Some((counts, plan)) = run.next_unit(name, attempt).await? else { break };
            progress(PROGRESS_STEPS * done / (done + plan.units.len() + 1));
            rest.set(Some(plan));
            report.extend(counts.into_iter().map(|own| {
                let names = [schema, name].map(|own| Value::from(own.as_str()));
                names.into_iter().chain(own.into_iter().map(Value::from)).collect()
            }));
        }
    }
    Ok(report)
}

/// Gives what the unit did and the rest of its plan, or `None` when nothing is left to do.
async fn next_unit<C: Compaction>(
    compaction: &C,
    work: &mut Work<'_>,
    target: &Target,
    rest: Option<Plan<C::Unit>>,
    until: i64,
    reported: usize,
) -> Result<Option<(Counts, Plan<C::Unit>)>> {
    let definition = &target.table.definition;
    let mut plan = match rest
        .filter(|own| !own.units.is_empty() && own.definition.is_like(definition))
    {
        Some(rest) => rest,
        None => {
            let table = target.open(work).await?;
            let units =
                compaction.plan(work, &Subject { target, table: &table, until, reported }).await?;
            Plan { table, definition: definition.clone(), units: units.into() }
        }
    };
    let Some(unit) = plan.units.pop_front() else { return Ok(None) };
    let subject = Subject { target, table: &plan.table, until, reported };
    Ok(Some((compaction.carry_out(work, &subject, unit).await?, plan)))
}

/// `None` if the table is gone, or is to be left alone.
async fn target_of(work: &Work<'_>, id: i64, scope: &Scope) -> Result<Option<Target>> {
    let Some(relation) = work.binder.names().await?.with_id(id).cloned() else { return Ok(None) };
    let target = Target::of(work, relation).await?;
    let is_left_out =
        scope.table.is_none() && target.columns().iter().any(|own| own.unwritable().is_some());
    Ok((!is_left_out && target.destination.options.get("auto_compact")?).then_some(target))
}

/// The id, the schema and the name of each.
async fn tables_in(
    work: &Work<'_>,
    Scope { schema, table }: &Scope,
) -> Result<Vec<(i64, String, String)>> {
    let names = work.binder.names().await?;
    let schema = schema
        .as_deref()
        .or(table.as_ref().map(|_| work.run.request.session.settings.current_schema()));
    let is =
        |wanted: Option<&str>, name: &str| wanted.is_none_or(|own| own.eq_ignore_ascii_case(name));
    let tables =
        names.relations.iter().filter(|own| own.table_path().is_some() && !own.is_temporary());
    let all = tables.map(|own| (own.id, names.schema_of(own).name.clone(), own.name.clone()));
    let found: Vec<_> =
        all.filter(|(_, own, name)| is(schema, own) && is(table.as_deref(), name)).collect();
    match (schema, table) {
        (Some(schema), Some(table)) if found.is_empty() => {
            bail!(NotFound, "table {schema}.{table} does not exist")
        }
        (Some(schema), _) if names.find_schema(schema).is_none() => {
            bail!(NotFound, "schema {schema} does not exist")
        }
        _ => Ok(found),
    }
}

impl Subject<'_> {
    /// For rows that have the columns of `then`: the newest order, less its keys that name a column which has come or changed since.
    pub fn order_for(&self, then: &LakeTable) -> Vec<SortKey> {
        let changed: Vec<_> =
            self.target.columns().iter().filter(|own| !is_among(own, &then.columns)).collect();
        let is_usable = |key: &&SortKey| {
            changed
                .iter()
                .all(|own| matches!(with_column_renamed(&key.expression, &own.name, ""), Ok(None)))
        };
        self.target.sort_order.iter().filter(is_usable).cloned().collect()
    }
}

/// By its id and name, and with all of its fields.
fn is_among(column: &Column, others: &[Column]) -> bool {
    others.iter().any(|other| {
        (other.id, &other.name) == (column.id, &column.name)
            && column.children.iter().all(|own| is_among(own, &other.children))
    })
}

/// Cuts `items` into runs whose `weight` stays within `limit`, unless one item alone has more.
pub fn in_units<T>(items: Vec<T>, limit: u64, weight: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let (mut units, mut room) = (Vec::<Vec<T>>::new(), 0_u64);
    for item in items {
        let own = weight(&item);
        match units.last_mut() {
            Some(last) if own <= room => last.push(item),
            _ => {
                units.push(vec![item]);
                room = limit;
            }
        }
        room = room.saturating_sub(own);
    }
    units
}
