//! A `lead` or `lag` with `IGNORE NULLS` that can be stopped.
//!
//! For each row, DataFusion adds up the gaps between all the values within the offset, and neither
//! yields nor allocates meanwhile. `lead(n, 1000000) IGNORE NULLS` over 200,000 rows takes minutes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{
    ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl};
use datafusion::physical_plan::PhysicalExpr;

use crate::metering;

pub fn interruptible(shift: Arc<WindowUDF>) -> Arc<WindowUDF> {
    Arc::new(Interruptible(shift).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Interruptible(Arc<WindowUDF>);

#[derive(Debug)]
struct Evaluator(Box<dyn PartitionEvaluator>);

impl WindowUDFImpl for Interruptible {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn expressions(&self, args: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.0.expressions(args)
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.0.field(args)
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Evaluator(self.0.partition_evaluator_factory(args)?)))
    }
}

impl PartitionEvaluator for Evaluator {
    fn get_range(&self, row: usize, rows: usize) -> Result<Range<usize>> {
        metering::checkpoint();
        self.0.get_range(row, rows)
    }

    fn is_causal(&self) -> bool {
        self.0.is_causal()
    }

    fn evaluate(&mut self, values: &[ArrayRef], range: &Range<usize>) -> Result<ScalarValue> {
        self.0.evaluate(values, range)
    }

    fn evaluate_all(&mut self, values: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        self.0.evaluate_all(values, rows)
    }

    fn supports_bounded_execution(&self) -> bool {
        self.0.supports_bounded_execution()
    }
}
