//! Gives each distinct key a number, from 0 in the order of their first rows.
//!
//! DataFusion's hash tables hold the keys, and decide which are equal. Before them lies a table of **slots**, in which two rows
//! meet only if their keys are surely equal: an integer's slot is its distance from the least. Only a slot's first row is hashed,
//! and not even that while every key so far has a slot.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, UInt32Array, UInt64Array};
use arrow::compute::{cast, concat, max, min, take};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema, UInt64Type};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupClustering;

use super::choice::Values;
use crate::types::kernels::extremes;

const MAX_SLOTS: usize = 1 << 20;
/// How many texts of one batch can have a slot at a time, as a power of two.
const TEXT_SLOT_BITS: u32 = 10;
/// For how many batches texts go without slots, after one in which few were repeated.
const REST_BATCHES: usize = 32;
/// A slot is 0 while it is empty, and then one more than its number. From this on, it counts the keys that wait for theirs.
const PENDING: u32 = 1 << 31;

/// Numbers the keys of one or more columns. Each column after the first is paired with the number of those before it.
pub struct Groups {
    columns: Vec<Numbering>,
    pairs: Vec<Numbering>,
}

struct Numbering {
    keys: Box<dyn GroupValues>,
    /// While every key has a slot: the keys, by number. `keys` is then empty.
    unhashed: Option<Vec<ArrayRef>>,
    count: usize,
    slots: Vec<u32>,
    /// The integers that have slots, after the one for NULL. For pairs, its end is how many share a first number.
    window: Range<i128>,
    resting_batches: usize,
    /// Of the last batch's rows.
    numbers: Vec<usize>,
}

/// Whether its values are integers underneath.
pub fn has_positions(key: &DataType) -> bool {
    use DataType::{Boolean, Date32, Int8, Int16, Int32, Int64, Timestamp};
    matches!(key, Boolean | Date32 | Int8 | Int16 | Int32 | Int64 | Timestamp(..))
}

impl Groups {
    pub fn new(keys: &[FieldRef]) -> Result<Self> {
        let columns = keys.iter().map(|own| Numbering::new(own.data_type()));
        let pairs = keys[1..].iter().map(|_| Numbering::new(&DataType::UInt64));
        Ok(Self { columns: columns.collect::<Result<_>>()?, pairs: pairs.collect::<Result<_>>()? })
    }

    /// Each row's number, and how many groups there are by now.
    pub fn number(&mut self, keys: Vec<Values>) -> Result<(&[usize], usize)> {
        for (column, values) in self.columns.iter_mut().zip(keys) {
            column.number(values)?;
        }
        let mut whole = &self.columns[0];
        for (pair, column) in self.pairs.iter_mut().zip(&self.columns[1..]) {
            pair.number_pairs(whole, column)?;
            whole = pair;
        }
        Ok((&whole.numbers, whole.count))
    }

    pub fn size(&self) -> usize {
        let size = |own: &Numbering| {
            let unhashed = own.unhashed.as_ref().map_or(0, |_| own.count * size_of::<u64>());
            own.keys.size() + unhashed + size_of_val(&own.slots[..])
        };
        self.columns.iter().chain(&self.pairs).map(size).sum()
    }

    /// The columns of the keys, by number.
    pub fn into_keys(mut self) -> Result<Vec<ArrayRef>> {
        let (mut columns, mut wanted) = (Vec::new(), None::<UInt32Array>);
        let wanted_of = |own: &mut Numbering, wanted: Option<&UInt32Array>| -> Result<ArrayRef> {
            let all = match &own.unhashed {
                Some(parts) => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
                None => own.keys.emit(EmitTo::All)?.remove(0),
            };
            Ok(wanted.map_or(Ok(all.clone()), |wanted| take(&all, wanted, None))?)
        };
        for (pair, column) in self.pairs.iter_mut().zip(&mut self.columns[1..]).rev() {
            let pairs = wanted_of(pair, wanted.as_ref())?;
            let pairs = pairs.as_primitive::<UInt64Type>();
            columns.push(wanted_of(column, Some(&pairs.unary(|own| own as u32)))?);
            wanted = Some(pairs.unary(|own| (own >> 32) as u32));
        }
        columns.push(wanted_of(&mut self.columns[0], wanted.as_ref())?);
        columns.reverse();
        Ok(columns)
    }
}

impl Numbering {
    fn new(data_type: &DataType) -> Result<Self> {
        let schema = Schema::new(vec![Field::new("", data_type.clone(), true)]);
        let keys = new_group_values(schema.into(), &GroupClustering::None)?;
        Ok(Self {
            keys,
            unhashed: Some(Vec::new()),
            count: 0,
            slots: Vec::new(),
            window: 0..0,
            resting_batches: 0,
            numbers: Vec::new(),
        })
    }

    fn number(&mut self, values: Values) -> Result<()> {
        match values {
            Values::Chosen { constants, positions } => {
                self.empty_slots(constants.len())?;
                self.through_slots(positions.iter().map(|&own| own.into()), |rows| {
                    let chosen = rows.unary::<_, UInt64Type>(|row| positions[row as usize].into());
                    Ok(take(&constants, &chosen, None)?)
                })
            }
            Values::Plain(array) => match array.data_type() {
                own if has_positions(own) => self.number_integers(array),
                DataType::Utf8View => self.number_texts(array),
                DataType::Utf8 if is_constant(array.as_string()) => {
                    self.empty_slots(1)?;
                    self.through_slots(repeat_n(0, array.len()), |_| Ok(array.slice(0, 1)))
                }
                _ => self.hash_all(array),
            },
        }
    }

    fn number_integers(&mut self, array: ArrayRef) -> Result<()> {
        let integers = cast(&array, &DataType::Int64)?;
        let integers = integers.as_primitive::<Int64Type>();
        let ends = match integers.null_count() {
            0 => extremes(integers.values()),
            _ => min(integers).zip(max(integers)),
        };
        let Some((least, greatest)) = ends else {
            return self.hash_all(array);
        };
        if !self.make_room(least.into()..i128::from(greatest) + 1, array.len())? {
            return self.hash_all(array);
        }
        let start = self.window.start as i64;
        let slot = |value: i64| value.wrapping_sub(start) as usize + 1;
        let keys_at = |rows: &UInt32Array| Ok(take(&array, rows, None)?);
        match integers.null_count() {
            0 => self.through_slots(integers.values().iter().map(|&own| slot(own)), keys_at),
            _ => self.through_slots(integers.iter().map(|own| own.map_or(0, slot)), keys_at),
        }
    }

    /// False if the values lie too far apart for slots.
    fn make_room(&mut self, values: Range<i128>, rows: usize) -> Result<bool> {
        let (old, width) = (self.window.clone(), |own: &Range<i128>| own.end - own.start);
        if old.start <= values.start && values.end <= old.end {
            return Ok(true);
        }
        let both = match old.is_empty() {
            true => values.clone(),
            false => old.start.min(values.start)..old.end.max(values.end),
        };
        // Each window is twice as wide as the last. Past the widest, it follows values that come in order.
        let (wanted, margin) = match width(&both) * 2 < MAX_SLOTS as i128 {
            true => (both.clone(), width(&both) / 2),
            false if width(&values) < 4 * rows as i128 => (values, 0),
            false => return Ok(false),
        };
        self.window = (wanted.start - margin).max(i64::MIN.into())..wanted.end + margin;
        let kept = std::mem::replace(&mut self.slots, vec![0; width(&self.window) as usize + 1]);
        if !old.is_empty() && self.window.start <= old.start && old.end <= self.window.end {
            let first = (old.start - self.window.start) as usize + 1;
            self.slots[first..][..kept.len() - 1].copy_from_slice(&kept[1..]);
            self.slots[0] = kept[0];
        } else if !old.is_empty() {
            self.start_hashing()?;
        }
        Ok(true)
    }

    /// Within one array, two texts with the same view are equal. Short ones always have that, and long ones do if
    /// they come from one dictionary or one row of a join.
    fn number_texts(&mut self, array: ArrayRef) -> Result<()> {
        if self.resting_batches > 0 {
            self.resting_batches -= 1;
            return self.hash_all(array);
        }
        let (texts, mut count) = (array.as_string_view(), 1);
        let mut recent = vec![(0_u128, 0_usize); 1 << TEXT_SLOT_BITS];
        let mut slot = |view: u128| {
            let mixed = (view as u64 ^ ((view >> 64) as u64).rotate_left(29))
                .wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let entry = &mut recent[(mixed >> (64 - TEXT_SLOT_BITS)) as usize];
            if entry.0 != view || entry.1 == 0 {
                (*entry, count) = ((view, count), count + 1);
            }
            entry.1
        };
        self.empty_slots(array.len() + 1)?;
        let views = texts.views().iter();
        let keys_at = |rows: &UInt32Array| Ok(take(&array, rows, None)?);
        match texts.nulls().filter(|own| own.null_count() > 0) {
            None => self.through_slots(views.map(|&view| slot(view)), keys_at)?,
            Some(nulls) => {
                let slots = views.zip(nulls).map(|(&view, is_valid)| is_valid.then(|| slot(view)));
                self.through_slots(slots.map(Option::unwrap_or_default), keys_at)?;
            }
        }
        if count > array.len() / 2 {
            self.resting_batches = REST_BATCHES;
        }
        Ok(())
    }

    fn number_pairs(&mut self, first: &Self, second: &Self) -> Result<()> {
        let [height, width] = [first, second].map(|own| own.count.next_power_of_two());
        let pair = |row: usize| ((first.numbers[row] as u64) << 32) | second.numbers[row] as u64;
        if height * width > MAX_SLOTS {
            self.slots = Vec::new();
            let pairs = UInt64Array::from_iter_values((0..first.numbers.len()).map(pair));
            return self.hash_all(Arc::new(pairs));
        }
        if self.window.end != width as i128 {
            let old_width = std::mem::replace(&mut self.window.end, width as i128).max(1) as usize;
            let kept = std::mem::replace(&mut self.slots, vec![0; height * width]);
            for (row, old) in self.slots.chunks_mut(width).zip(kept.chunks(old_width)) {
                row[..old_width].copy_from_slice(old);
            }
        }
        self.slots.resize(height * width, 0);
        let slots = first.numbers.iter().zip(&second.numbers).map(|(a, b)| a * width + b);
        self.through_slots(slots, |rows| {
            Ok(Arc::new(rows.unary::<_, UInt64Type>(|row| pair(row as usize))))
        })
    }

    fn empty_slots(&mut self, count: usize) -> Result<()> {
        self.window = 0..0;
        self.slots.clear();
        self.slots.resize(count, 0);
        self.start_hashing()
    }

    /// For when a key is about to have no slot.
    fn start_hashing(&mut self) -> Result<()> {
        let mut parts = self.unhashed.take().into_iter().flatten();
        parts.try_for_each(|own| self.keys.intern(&[own], &mut Vec::new()))
    }

    fn hash_all(&mut self, keys: ArrayRef) -> Result<()> {
        self.start_hashing()?;
        self.keys.intern(&[keys], &mut self.numbers)?;
        self.count = self.keys.len();
        Ok(())
    }

    /// `slots` has each row's, and `keys_at` gives the keys of some rows.
    fn through_slots(
        &mut self,
        slots: impl Iterator<Item = usize>,
        keys_at: impl FnOnce(&UInt32Array) -> Result<ArrayRef>,
    ) -> Result<()> {
        let (table, mut new_rows, mut new_slots) = (&mut self.slots[..], Vec::new(), Vec::new());
        let first = if self.unhashed.is_some() { self.count as u32 } else { PENDING };
        self.numbers.clear();
        self.numbers.extend(slots.enumerate().map(|(row, slot)| {
            if table[slot] == 0 {
                table[slot] = first + new_rows.len() as u32 + 1;
                new_rows.push(row as u32);
                new_slots.push(slot);
            }
            table[slot] as usize - 1
        }));
        if new_rows.is_empty() {
            return Ok(());
        }
        let (new_keys, mut new_numbers) = (keys_at(&new_rows.into())?, Vec::new());
        if let Some(parts) = &mut self.unhashed {
            self.count += new_keys.len();
            parts.push(new_keys);
            return Ok(());
        }
        self.keys.intern(&[new_keys], &mut new_numbers)?;
        self.count = self.keys.len();
        for (slot, number) in new_slots.into_iter().zip(&new_numbers) {
            table[slot] = *number as u32 + 1;
        }
        for number in &mut self.numbers {
            let found = new_numbers[number.saturating_sub(PENDING as usize)];
            *number = if *number >= PENDING as usize { found } else { *number };
        }
        Ok(())
    }
}

/// Whether all rows have one text, as those of one partition or one format do.
fn is_constant(texts: &StringArray) -> bool {
    let (ends, Some(Some(first))) = (texts.value_offsets(), texts.iter().next()) else {
        return false;
    };
    let bytes = &texts.value_data()[ends[0] as usize..ends[texts.len()] as usize];
    texts.null_count() == 0
        && bytes[first.len()..] == bytes[..bytes.len() - first.len()]
        && ends.array_windows().fold(true, |same, [a, b]| same & (b - a == first.len() as i32))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow::array::{Int64Array, StringViewArray};
    use datafusion::common::ScalarValue;
    use proptest::prelude::*;

    use super::*;

    type Row = (Option<i64>, Option<String>, Option<i64>);

    /// Its integers lie around one place, so that windows grow, move and are given up.
    fn batch() -> impl Strategy<Value = Vec<Row>> {
        let places = vec![0, -40, 900, 300_000, 5_000_000, i64::MIN + 3, i64::MAX - 3];
        let spreads = vec![1, 7, 4000, i64::MAX];
        let (places, spreads) = (prop::sample::select(places), prop::sample::select(spreads));
        (places, spreads).prop_flat_map(|(place, spread)| {
            let integer = (-spread..=spread).prop_map(move |own| own.saturating_add(place));
            let text = prop::option::of("(a text that is not inlined)?[ab]{0,2}");
            let row = (prop::option::of(integer), text, prop::option::of(0..3_i64));
            prop::collection::vec(row, 1..200)
        })
    }

    #[test]
    fn texts_are_constant_only_if_their_ends_agree_too() {
        let cases: [(&[Option<&str>], bool); 6] = [
            (&[Some("ab"), Some("ab"), Some("ab")], true),
            (&[Some(""), Some("")], true),
            (&[Some("ab"), Some("a"), Some("bab")], false),
            (&[Some("ab"), Some("ab"), Some("ba")], false),
            (&[Some(""), Some("a")], false),
            (&[Some(""), None], false),
        ];
        for (texts, expected) in cases {
            let with_another: StringArray = [Some("x")].iter().chain(texts).copied().collect();
            assert_eq!(is_constant(&with_another.slice(1, texts.len())), expected, "{texts:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::format::tests::seeded(64))]

        #[test]
        fn keys_are_numbered_by_their_first_rows(
            batches in prop::collection::vec(batch(), 1..8),
            width in 1..=3_usize,
        ) {
            let types = [DataType::Int64, DataType::Utf8View, DataType::Int64];
            let fields = types.map(|own| Arc::new(Field::new("", own, true)));
            let (mut groups, mut known) = (Groups::new(&fields[..width])?, HashMap::new());
            let key_at = |columns: &[ArrayRef], row| {
                let key = columns.iter().map(|own| ScalarValue::try_from_array(own, row));
                key.collect::<Result<Vec<_>>>().unwrap()
            };
            for rows in batches {
                let columns: [ArrayRef; 3] = [
                    Arc::new(rows.iter().map(|own| own.0).collect::<Int64Array>()),
                    Arc::new(rows.iter().map(|own| own.1.as_deref()).collect::<StringViewArray>()),
                    Arc::new(rows.iter().map(|own| own.2).collect::<Int64Array>()),
                ];
                let expected: Vec<_> = (0..rows.len()).map(|row| {
                    let next = known.len();
                    *known.entry(key_at(&columns[..width], row)).or_insert(next)
                }).collect();
                let keys = columns[..width].iter().cloned().map(Values::Plain).collect();
                prop_assert_eq!(groups.number(keys)?, (&expected[..], known.len()));
            }
            let keys = groups.into_keys()?;
            let found = (0..keys[0].len()).map(|number| (key_at(&keys, number), number));
            prop_assert_eq!(found.collect::<HashMap<_, _>>(), known);
        }
    }
}
