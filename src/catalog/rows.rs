//! MVCC visibility, and row-at-a-time access for code that builds descriptions from the catalog.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};

use super::batch::batch_of_records;
use crate::error::{Result, error};
use crate::format::Record;
use crate::format::fields::Kind;
use crate::format::tables::Table;
use crate::types::kernels::within;

pub fn is_versioned(table: &Table) -> bool {
    table.position("end_snapshot").is_some()
}

/// Marks the rows of a versioned table with `begin_snapshot <= snapshot < end_snapshot`.
pub fn visibility(table: &Table, rows: &RecordBatch, snapshot: i64) -> BooleanArray {
    let at_or_before = |name| {
        let bounds = column(table, rows, name).as_primitive::<Int64Type>();
        let reached = within(bounds.values(), i64::MIN..=snapshot);
        bounds.nulls().map_or(reached.clone(), |valid| &reached & valid.inner())
    };
    BooleanArray::from(&at_or_before("begin_snapshot") & &!&at_or_before("end_snapshot"))
}

/// In key order.
pub struct Rows {
    table: &'static Table,
    batches: Vec<RecordBatch>,
}

/// Accessors take a column name of the row's table, and give `None` for NULL. They are inlined, so
/// that the name is a constant to compare with.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'static Table,
    batch: &'a RecordBatch,
    index: usize,
}

impl Rows {
    pub(super) fn new(table: &'static Table, mut batches: Vec<RecordBatch>) -> Self {
        batches.retain(|batch| batch.num_rows() > 0);
        Self { table, batches }
    }

    pub fn of_records(table: &'static Table, records: &[Record]) -> Result<Self> {
        Ok(Self::new(table, vec![batch_of_records(table, records)?]))
    }

    /// Every row version, in key order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Row<'_>> {
        self.batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).map(|index| Row { table: self.table, batch, index })
        })
    }

    /// The rows whose first key part is `id`.
    pub fn owned_by(&self, id: i64) -> Self {
        let owner = self.table.key_positions()[0];
        // Keys put NULL first.
        let bounds = |batch: &RecordBatch| {
            let ids = batch.column(owner).as_primitive::<Int64Type>();
            let (nulls, ids) = (ids.null_count(), &ids.values()[ids.null_count()..]);
            (
                nulls + ids.partition_point(|&own| own < id),
                nulls + ids.partition_point(|&own| own <= id),
            )
        };
        let is_before = |batch: &RecordBatch| {
            batch.column(owner).as_primitive::<Int64Type>().iter().next_back().flatten() < Some(id)
        };
        let first = self.batches.partition_point(is_before);
        let own = self.batches[first..].iter().map_while(|batch| {
            let (start, end) = bounds(batch);
            (start < end).then(|| batch.slice(start, end - start))
        });
        Self { table: self.table, batches: own.collect() }
    }

    pub fn visible_at(&self, snapshot: i64) -> impl Iterator<Item = Row<'_>> {
        self.batches.iter().flat_map(move |batch| {
            let visible = visibility(self.table, batch, snapshot);
            let indices = (0..batch.num_rows()).filter(move |&index| visible.value(index));
            indices.map(|index| Row { table: self.table, batch, index })
        })
    }
}

impl<'a> Row<'a> {
    pub fn to_record(self) -> Record {
        let cells = self.table.columns.iter().map(|column| match column.kind {
            Kind::Int | Kind::Unsigned => self.int(column.name).into(),
            Kind::Time => self.micros(column.name).into(),
            Kind::Bool => self.flag(column.name).into(),
            Kind::Text => self.text(column.name).into(),
            Kind::Bytes => self.bytes(column.name).map(<[u8]>::to_vec).into(),
        });
        Record { table: self.table, cells: cells.collect() }
    }

    #[inline(always)]
    pub fn int(&self, name: &str) -> Option<i64> {
        self.present(name).map(|array| array.as_primitive::<Int64Type>().value(self.index))
    }

    /// An integer without which the row means nothing.
    #[inline(always)]
    pub fn id(&self, name: &str) -> Result<i64> {
        self.int(name).ok_or_else(|| error!(Corrupt, "a row of {} has no {name}", self.table.name))
    }

    pub fn micros(&self, name: &str) -> Option<i64> {
        let array = self.present(name)?;
        Some(array.as_primitive::<TimestampMicrosecondType>().value(self.index))
    }

    #[inline(always)]
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.present(name).map(|array| array.as_boolean().value(self.index))
    }

    #[inline(always)]
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.present(name).map(|array| array.as_string::<i32>().value(self.index))
    }

    #[inline(always)]
    pub fn string(&self, name: &str) -> Option<String> {
        self.text(name).map(str::to_owned)
    }

    pub fn bytes(&self, name: &str) -> Option<&'a [u8]> {
        self.present(name).map(|array| array.as_binary::<i32>().value(self.index))
    }

    #[inline(always)]
    fn present(&self, name: &str) -> Option<&'a ArrayRef> {
        Some(column(self.table, self.batch, name)).filter(|array| array.is_valid(self.index))
    }
}

#[inline(always)]
fn column<'a>(table: &Table, rows: &'a RecordBatch, name: &str) -> &'a ArrayRef {
    match table.position(name) {
        Some(position) => rows.column(position),
        None => unreachable!("{} has no column {name}", table.name),
    }
}
