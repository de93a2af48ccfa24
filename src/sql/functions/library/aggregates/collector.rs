//! An aggregate of the library, as DataFusion calls it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};

use super::{Group, Summary};
use crate::sql::functions::library::lists::in_order;
use crate::sql::functions::library::overload::{Choice, Function, Overload};
use crate::sql::functions::library::scalar::open_signature;
use crate::types::Zone;
use crate::types::value::{Conversion, Value, canonical, list_of, read, write};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    function: Function<Summary>,
    zone: Zone,
    signature: Signature,
}

/// One group's rows: the inputs of each, and then the keys of the call's `ORDER BY`.
struct Collector {
    overload: &'static Overload<Summary>,
    /// Of the arguments, and then of the keys.
    types: Vec<DataType>,
    inputs: usize,
    order: Vec<SortOptions>,
    result: DataType,
    zone: Zone,
    is_distinct: bool,
    /// Whether rows will leave again, as from a moving window.
    slides: bool,
    constants: Vec<Value>,
    /// Row after row.
    cells: Vec<Value>,
    /// How many of the first cells have left the window.
    left: usize,
}

impl Aggregate {
    pub fn new(function: Function<Summary>, zone: Zone) -> Self {
        Self { function, zone, signature: open_signature() }
    }

    pub fn choose(&self, given: &[DataType]) -> crate::error::Result<Choice<Summary>> {
        self.function.choose(given)
    }

    fn collector(&self, call: AccumulatorArgs, slides: bool) -> Result<Box<dyn Accumulator>> {
        let Choice { overload, mut types, .. } =
            self.function.choose(call.expr_fields.iter().map(|own| own.data_type()))?;
        let inputs =
            if let Summary::OfAll { inputs, .. } = overload.body { inputs } else { types.len() };
        for key in call.order_bys {
            types.push(canonical(&key.expr.data_type(call.schema)?));
        }
        Ok(Box::new(Collector {
            overload,
            types,
            inputs,
            order: call.order_bys.iter().map(|key| key.options).collect(),
            result: call.return_type().clone(),
            zone: self.zone,
            is_distinct: call.is_distinct,
            slides,
            constants: Vec::new(),
            cells: Vec::new(),
            left: 0,
        }))
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(self.choose(given)?.result_type(&[])?)
    }

    /// A list for each argument and each key.
    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let arguments =
            self.function.choose(call.input_fields.iter().map(|own| own.data_type()))?.types;
        let types = arguments
            .into_iter()
            .chain(call.ordering_fields.iter().map(|own| canonical(own.data_type())));
        Ok(types
            .enumerate()
            .map(|(at, own)| {
                Field::new(format_state_name(call.name, &at.to_string()), list_of(own), true).into()
            })
            .collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.collector(call, false)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.collector(call, true)
    }

    /// It sorts its own rows.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn default_value(&self, result: &DataType) -> Result<ScalarValue> {
        match self.name() {
            "count_star" | "regr_count" | "approx_count_distinct" | "entropy" => {
                ScalarValue::new_zero(result)
            }
            _ => ScalarValue::try_from(result),
        }
    }
}

impl Collector {
    fn constant_positions(&self) -> std::ops::Range<usize> {
        self.inputs..self.types.len() - self.order.len()
    }

    fn width(&self) -> usize {
        self.inputs + self.order.len()
    }

    fn add(&mut self, mut columns: Vec<Vec<Value>>) {
        let constants = columns.drain(self.constant_positions()).map(|own| own.into_iter().next());
        if let Some(constants) = constants.collect() {
            self.constants = constants;
        }
        let (rows, mut columns): (_, Vec<_>) =
            (columns[0].len(), columns.into_iter().map(Vec::into_iter).collect());
        for _ in 0..rows {
            self.cells.extend(columns.iter_mut().flat_map(Iterator::next));
        }
        if let (Summary::Pick(pick), false) = (&self.overload.body, self.slides) {
            self.cells = pick(&self.rows()).map(<[Value]>::to_vec).unwrap_or_default();
        }
    }

    /// Those that the aggregate takes, in its order.
    fn rows(&self) -> Vec<&[Value]> {
        let is_taken = |row: &&[Value]| {
            self.overload.takes_nulls || !row[..self.inputs].iter().any(Value::is_null)
        };
        let mut rows: Vec<_> =
            self.cells[self.left..].chunks(self.width()).filter(is_taken).collect();
        if !self.order.is_empty() {
            rows.sort_by(|a, b| {
                let keys = a[self.inputs..].iter().zip(&b[self.inputs..]).zip(&self.order);
                let mut orders =
                    keys.map(|((a, b), how)| in_order(a, b, how.descending, how.nulls_first));
                orders.find(|own| own.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
            });
        }
        if self.is_distinct {
            let mut seen = HashSet::new();
            rows.retain(|row| seen.insert(&row[..self.inputs]));
        }
        rows
    }
}

fn scalar(value: Value, data_type: &DataType) -> Result<ScalarValue> {
    ScalarValue::try_from_array(&write(vec![value], data_type)?, 0)
}

impl Accumulator for Collector {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let columns = arrays.iter().zip(&self.types).enumerate().map(|(at, (array, wanted))| {
            let rows = if self.constant_positions().contains(&at) {
                array.len().min(1)
            } else {
                array.len()
            };
            Conversion::strict(self.zone).values(&array.slice(0, rows), wanted)
        });
        self.add(columns.collect::<crate::error::Result<_>>()?);
        Ok(())
    }

    fn retract_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        self.left += arrays[0].len() * self.width();
        if self.left > self.cells.len() / 2 {
            self.cells.drain(..std::mem::take(&mut self.left));
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.slides
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let cells = |at: usize| self.cells.iter().skip(at).step_by(self.width()).collect::<Value>();
        let constants = self
            .constant_positions()
            .map(|at| self.constants.get(at - self.inputs).into_iter().collect());
        let lists = (0..self.inputs)
            .map(cells)
            .chain(constants)
            .chain((self.inputs..self.width()).map(cells));
        lists.zip(&self.types).map(|(list, own)| scalar(list, &list_of(own.clone()))).collect()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let joined =
            |state: &ArrayRef| Ok(read(state)?.iter().flat_map(Value::items).cloned().collect());
        self.add(states.iter().map(joined).collect::<Result<_>>()?);
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Self { constants, types, result, .. } = &*self;
        scalar(
            self.overload.body.of(&Group { rows: &self.rows(), constants, types, result })?,
            result,
        )
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.cells.capacity() * size_of::<Value>()
    }
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} collected values", self.cells.len())
    }
}
