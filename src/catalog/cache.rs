//! Decoded rows by key range, in key order, within a memory budget.
//!
//! A segment holds every row of its range, so an empty one proves that there are none. Segments
//! never overlap. A range is answered by binary search within them, and the gaps between them
//! are what is left to load.

use std::collections::BTreeMap;
use std::ops::Bound;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;

use super::batch::{BATCH_ROWS, compact, footprint};
use crate::format::key::{self, KeyRange};
use crate::format::tables::Table;

/// Charged for each segment besides its rows, which also bounds their number.
const SEGMENT_OVERHEAD: usize = 4096;
/// Neighbours are joined up to this size, or many lookups would leave reports many tiny batches.
const JOIN_ROWS: usize = BATCH_ROWS / 2;
const JOIN_BYTES: usize = 4 << 20;

/// Part of a range, in key order.
#[derive(Clone, Debug)]
pub enum Piece {
    Rows(RecordBatch),
    Unread(KeyRange),
}

/// What a new segment may push out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Part of a table larger than the whole cache: nothing.
    Oversized,
    /// Part of a large scan: what large scans of other tables left.
    Bulk,
    /// A lookup or a small table: anything.
    Hot,
}

pub struct Cache {
    capacity: usize,
    used: usize,
    clock: u64,
    /// By the start of their range.
    segments: BTreeMap<Vec<u8>, Segment>,
}

struct Segment {
    table: &'static Table,
    end: Vec<u8>,
    rows: RecordBatch,
    bytes: usize,
    priority: Priority,
    last_used: u64,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, used: 0, clock: 0, segments: BTreeMap::new() }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Appends pieces that together cover `range`.
    pub fn find(&mut self, range: &KeyRange, pieces: &mut Vec<Piece>) {
        self.clock += 1;
        let first = self.first_start(range);
        let mut covered = range.start.clone();
        for (start, segment) in self.segments.range_mut(first..range.end.clone()) {
            if covered < *start {
                pieces.push(Piece::Unread(KeyRange { start: covered, end: start.clone() }));
            }
            let rows = segment.slice(start, range);
            if rows.num_rows() > 0 {
                pieces.push(Piece::Rows(rows));
            }
            segment.last_used = self.clock;
            covered = segment.end.clone();
        }
        if covered < range.end {
            pieces.push(Piece::Unread(KeyRange { start: covered, end: range.end.clone() }));
        }
    }

    /// Keeps `rows` as the whole content of `range`, if there is or can be room.
    pub fn insert(
        &mut self,
        table: &'static Table,
        range: KeyRange,
        rows: RecordBatch,
        priority: Priority,
    ) -> bool {
        self.clock += 1;
        let mut new = Segment::new(table, range.end.clone(), rows, priority, self.clock);
        if !self.make_room(&new) {
            return false;
        }
        self.forget(&range);
        let mut start = range.start;
        let before = self.segments.range(..start.clone()).next_back();
        if let Some((earlier, left)) = before.filter(|(_, left)| left.end == start)
            && let Some(joined) = left.join(&new)
        {
            (start, new) = (earlier.clone(), joined);
            self.remove(&start);
        }
        if let Some(joined) = self.segments.get(&new.end).and_then(|right| new.join(right)) {
            self.remove(&new.end);
            new = joined;
        }
        self.put(start, new);
        true
    }

    /// Drops the rows of `range`, and keeps those of its neighbours.
    pub fn forget(&mut self, range: &KeyRange) {
        let overlapping = self.segments.range(self.first_start(range)..range.end.clone());
        let starts: Vec<Vec<u8>> = overlapping.map(|(start, _)| start.clone()).collect();
        for start in starts {
            let Some(old) = self.remove(&start) else { continue };
            let before = KeyRange { start: start.clone(), end: range.start.clone() };
            let after = KeyRange { start: range.end.clone(), end: old.end.clone() };
            for rest in [before, after].into_iter().filter(|rest| !rest.is_empty()) {
                if let Ok(rows) = compact(&[old.slice(&start, &rest)]) {
                    let kept = Segment::new(old.table, rest.end, rows, old.priority, old.last_used);
                    self.put(rest.start, kept);
                }
            }
        }
    }

    /// Where a walk over the segments that overlap `range` begins.
    fn first_start(&self, range: &KeyRange) -> Vec<u8> {
        let up_to = (Bound::Unbounded, Bound::Included(range.start.as_slice()));
        match self.segments.range::<[u8], _>(up_to).next_back() {
            Some((start, segment)) if segment.end > range.start => start.clone(),
            _ => range.start.clone(),
        }
    }

    fn make_room(&mut self, new: &Segment) -> bool {
        let mut excess = (self.used + new.bytes).saturating_sub(self.capacity);
        if excess == 0 {
            return true;
        }
        let may_evict = |old: &Segment| match new.priority {
            Priority::Oversized => false,
            Priority::Bulk => old.priority != Priority::Hot && old.table != new.table,
            Priority::Hot => true,
        };
        let mut candidates: Vec<_> = self.segments.iter().filter(|(_, s)| may_evict(s)).collect();
        candidates.sort_by_key(|(_, segment)| (segment.priority, segment.last_used));
        let mut victims = Vec::new();
        for (start, segment) in candidates {
            if excess == 0 {
                break;
            }
            excess = excess.saturating_sub(segment.bytes);
            victims.push(start.clone());
        }
        if excess == 0 {
            for start in victims {
                self.remove(&start);
            }
        }
        excess == 0
    }

    fn put(&mut self, start: Vec<u8>, segment: Segment) {
        self.used += segment.bytes;
        self.segments.insert(start, segment);
    }

    fn remove(&mut self, start: &[u8]) -> Option<Segment> {
        self.segments.remove(start).inspect(|segment| self.used -= segment.bytes)
    }
}

impl Segment {
    fn new(
        table: &'static Table,
        end: Vec<u8>,
        rows: RecordBatch,
        priority: Priority,
        last_used: u64,
    ) -> Self {
        let bytes = footprint(&rows) + SEGMENT_OVERHEAD;
        Self { table, end, rows, bytes, priority, last_used }
    }

    /// The rows within `range`, given where this segment starts.
    fn slice(&self, start: &[u8], range: &KeyRange) -> RecordBatch {
        let count = self.rows.num_rows();
        let from = if range.start.as_slice() <= start { 0 } else { self.rows_below(&range.start) };
        let to = if range.end >= self.end { count } else { self.rows_below(&range.end) };
        if to - from == count { self.rows.clone() } else { self.rows.slice(from, to - from) }
    }

    fn rows_below(&self, bound: &[u8]) -> usize {
        let positions = self.table.key_positions().iter();
        let parts: Vec<_> =
            positions.map(|&i| self.rows.column(i).as_primitive::<Int64Type>()).collect();
        let (mut low, mut high) = (0, self.rows.num_rows());
        while low < high {
            let row = low.midpoint(high);
            let ids = parts.iter().map(|part| part.is_valid(row).then(|| part.value(row)));
            if key::prefix(self.table.tag, ids).as_slice() < bound {
                low = row + 1;
            } else {
                high = row;
            }
        }
        low
    }

    fn join(&self, right: &Self) -> Option<Self> {
        if self.table != right.table
            || self.rows.num_rows() + right.rows.num_rows() > JOIN_ROWS
            || self.bytes + right.bytes > JOIN_BYTES
        {
            return None;
        }
        let rows = compact(&[self.rows.clone(), right.rows.clone()]).ok()?;
        let (priority, last_used) =
            (self.priority.max(right.priority), self.last_used.max(right.last_used));
        Some(Self::new(self.table, right.end.clone(), rows, priority, last_used))
    }
}
