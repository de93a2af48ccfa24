//! Evaluates a key or an argument. A `CASE` of constants only says which of them each row has.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt8Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CaseExpr, Literal};

use crate::sql::system::matching;
use crate::types::kernels::vectorized;

/// Past this, DataFusion is the quicker, as it tests each condition only on the rows that are left.
const MAX_BRANCHES: usize = 16;

pub struct Operand {
    expr: Arc<dyn PhysicalExpr>,
    choice: Option<Choice>,
    /// For a constant: the longest array of it so far.
    repeated: Option<ArrayRef>,
}

struct Choice {
    conditions: Vec<Arc<dyn PhysicalExpr>>,
    /// One for each condition, and the one for none.
    constants: ArrayRef,
}

/// A value for each row.
pub enum Values {
    Plain(ArrayRef),
    Chosen { constants: ArrayRef, positions: Vec<u8> },
}

impl Operand {
    pub fn new(expr: Arc<dyn PhysicalExpr>, input: &Schema) -> Self {
        Self { choice: Choice::of(expr.as_ref(), input), expr, repeated: None }
    }

    pub fn evaluate(&mut self, rows: &RecordBatch) -> Result<Values> {
        let count = rows.num_rows();
        if let Some(repeated) = self.repeated.as_ref().filter(|own| own.len() >= count) {
            return Ok(Values::Plain(repeated.slice(0, count)));
        }
        if let Some(choice) = &self.choice {
            match choice.positions(rows) {
                Ok(positions) => {
                    return Ok(Values::Chosen { constants: choice.constants.clone(), positions });
                }
                // A condition may have failed on a row that an earlier one keeps from it.
                Err(_) => self.choice = None,
            }
        }
        let array = self.expr.evaluate(rows)?.into_array_of_size(count)?;
        if self.expr.is::<Literal>() && array.data_type().is_primitive() {
            self.repeated = Some(array.clone());
        }
        Ok(Values::Plain(array))
    }
}

impl Choice {
    fn of(expr: &dyn PhysicalExpr, input: &Schema) -> Option<Self> {
        let case = expr.downcast_ref::<CaseExpr>().filter(|own| own.expr().is_none())?;
        let (conditions, results): (Vec<_>, Vec<_>) = case.when_then_expr().iter().cloned().unzip();
        if conditions.len() > MAX_BRANCHES || !conditions.iter().all(|own| is_cheap(own, input)) {
            return None;
        }
        let data_type = expr.data_type(input).ok()?;
        let constant = |own: Option<&Arc<dyn PhysicalExpr>>| match own {
            Some(own) => Some(own.downcast_ref::<Literal>()?.value().clone()),
            None => ScalarValue::try_new_null(&data_type).ok(),
        };
        let constants = results.iter().map(Some).chain([case.else_expr()]).map(constant);
        let constants = ScalarValue::iter_to_array(constants.collect::<Option<Vec<_>>>()?).ok()?;
        (*constants.data_type() == data_type).then_some(Self { conditions, constants })
    }

    /// Tests every condition on every row.
    fn positions(&self, rows: &RecordBatch) -> Result<Vec<u8>> {
        let mut positions = vec![self.conditions.len() as u8; rows.num_rows()];
        for (position, condition) in self.conditions.iter().enumerate().rev() {
            let holds = matching(condition.as_ref(), rows)?;
            let words = holds.values().bit_chunks();
            vectorized(
                #[inline(always)]
                || {
                    for (chunk, word) in positions.chunks_mut(64).zip(words.iter_padded()) {
                        for (bit, own) in chunk.iter_mut().enumerate() {
                            let mask = 0_u8.wrapping_sub((word >> bit) as u8 & 1);
                            *own = (position as u8 & mask) | (*own & !mask);
                        }
                    }
                },
            );
        }
        Ok(positions)
    }
}

impl Values {
    pub fn into_array(self) -> Result<ArrayRef> {
        match self {
            Self::Plain(array) => Ok(array),
            Self::Chosen { constants, positions } => {
                Ok(take(&constants, &UInt8Array::from(positions), None)?)
            }
        }
    }
}

/// Whether it may run on rows that it was not meant for: it has no effect, and builds no text or list.
fn is_cheap(condition: &Arc<dyn PhysicalExpr>, input: &Schema) -> bool {
    let is_costly = |part: &Arc<dyn PhysicalExpr>| {
        let data_type = part.data_type(input)?;
        let is_small = data_type.is_primitive() || data_type == DataType::Boolean;
        Ok(part.is_volatile_node() || !(is_small || part.children().is_empty()))
    };
    matches!(condition.exists(is_costly), Ok(false))
}
