//! The rows that a range of snapshots inserted into a table, or deleted from it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::common::ScalarValue;

use super::table_names::{Target, find};
use super::time_travel::{first_snapshot_of, snapshot_of};
use super::{Binder, Bound, Extras};
use crate::error::{Result, bail};
use crate::lake::Selection;
use crate::sql::resolve::number_repeats;
use crate::sql::session::Dialect;
use crate::sql::system::{LakeTableProvider, Rows};

/// A row that one snapshot both deletes and inserts was updated.
const CHANGES: &str = "
    SELECT * FROM (
        SELECT a._snapshot_id AS snapshot_id, a._row_id AS rowid,
               CASE WHEN b._row_id IS NULL THEN 'insert' ELSE 'update_postimage' END AS change_type,
               a.* EXCLUDE (_snapshot_id, _row_id)
        FROM inserted a LEFT JOIN (SELECT DISTINCT _snapshot_id, _row_id FROM deleted) b
          ON a._snapshot_id = b._snapshot_id AND a._row_id = b._row_id
        UNION ALL
        SELECT a._snapshot_id, a._row_id,
               CASE WHEN b._row_id IS NULL THEN 'delete' ELSE 'update_preimage' END,
               a.* EXCLUDE (_snapshot_id, _row_id)
        FROM deleted a LEFT JOIN (SELECT DISTINCT _snapshot_id, _row_id FROM inserted) b
          ON a._snapshot_id = b._snapshot_id AND a._row_id = b._row_id)";

/// [`Selection::Inserted`] or [`Selection::Deleted`].
pub type Side = fn(RangeInclusive<i64>) -> Selection;

pub async fn changes(
    binder: &Binder,
    table: &[String],
    first: &ScalarValue,
    last: &ScalarValue,
) -> Result<Bound> {
    let inserted = with_addresses(binder, table, Selection::Inserted, first, last).await?;
    let deleted = with_addresses(binder, table, Selection::Deleted, first, last).await?;
    let feed = |name: &str| Ok(if name == "inserted" { &inserted } else { &deleted }.clone());
    let mut changes = binder.plan_template(CHANGES, Dialect::DataFusion, Extras::None, feed)?;
    number_repeats(Arc::make_mut(&mut changes.columns));
    Ok(changes)
}

/// With the table's own columns alone.
pub async fn one_side(
    binder: &Binder,
    table: &[String],
    side: Side,
    first: &ScalarValue,
    last: &ScalarValue,
) -> Result<Bound> {
    let rows = with_addresses(binder, table, side, first, last).await?;
    let sql = "SELECT * EXCLUDE (_snapshot_id, _row_id) FROM changed";
    binder.plan_template(sql, Dialect::DataFusion, Extras::None, |_| Ok(rows.clone()))
}

async fn with_addresses(
    binder: &Binder,
    table: &[String],
    side: Side,
    first: &ScalarValue,
    last: &ScalarValue,
) -> Result<Bound> {
    if !binder.context.catalog.head().capabilities().row_ids {
        bail!(
            Unsupported,
            "RockLake keeps neither true row ids nor all deletes, so its lakes have no change feed"
        );
    }
    let first = first_snapshot_of(&binder.context.catalog, first.clone()).await?;
    let last = snapshot_of(&binder.context.catalog, None, last.clone()).await?;
    let rows = named_table(binder, table, Rows::Changed(side(first..=last))).await?;
    Bound::lake_table(&table.join("."), rows)
}

pub async fn named_table(
    binder: &Binder,
    name: &[String],
    rows: Rows,
) -> Result<LakeTableProvider> {
    let namespace = binder.context.namespace(rows.snapshot()).await?;
    match find(binder, name, &namespace)? {
        Target::Lake(relation) => LakeTableProvider::new(&binder.context, relation.id, rows).await,
        Target::BuiltIn(_) => bail!(Invalid, "{} is not one of the lake's tables", name.join(".")),
    }
}
