//! One of DataFusion's aggregate functions, with one part of it replaced.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};

use super::moving_frames::MovingFrame;
use super::quantile::Quantile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Patch {
    Quantile,
    MovingFrame,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Patched {
    inner: Arc<AggregateUDF>,
    patch: Option<Patch>,
}

/// The replacements for those of `functions` that need one.
pub fn patched_aggregates(
    functions: &HashMap<String, Arc<AggregateUDF>>,
) -> Vec<Arc<AggregateUDF>> {
    let patched = functions.iter().filter(|(name, inner)| *name == inner.name()).filter_map(
        |(name, inner)| {
            let patch = match name.as_str() {
                "median" | "percentile_cont" => Patch::Quantile,
                _ if ["corr", "covar", "regr_", "stddev", "var"]
                    .iter()
                    .any(|stem| name.starts_with(stem)) =>
                {
                    Patch::MovingFrame
                }
                _ => return None,
            };
            Some(Arc::new(Patched { inner: inner.clone(), patch: Some(patch) }.into()))
        },
    );
    patched.collect()
}

/// For a window. Over input that is sorted the other way, DataFusion would run the window backwards,
/// and `array_agg(n) OVER (ORDER BY n DESC) FROM range(3)` would give its lists reversed.
pub fn irreversible(inner: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(Patched { inner, patch: None }.into())
}

impl AggregateUDFImpl for Patched {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field(&self, fields: &[FieldRef]) -> Result<FieldRef> {
        self.inner.return_field(fields)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.inner.default_value(data_type)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.inner.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let own = self.inner.accumulator(args.clone())?;
        Ok(match self.patch {
            Some(Patch::Quantile) if !args.return_type().is_null() => {
                Box::new(Quantile::new(own, &args))
            }
            _ => own,
        })
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match self.patch {
            Some(Patch::Quantile) => self.accumulator(args),
            Some(Patch::MovingFrame) if !args.is_distinct => {
                Ok(Box::new(MovingFrame::new(self.inner.clone(), &args)?))
            }
            _ => self.inner.create_sliding_accumulator(args),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.inner.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let own = self.inner.create_groups_accumulator(args.clone())?;
        Ok(match self.patch {
            Some(Patch::Quantile) => Box::new(Quantile::new(own, &args)),
            _ => own,
        })
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.inner.order_sensitivity()
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::NotSupported
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.inner.supports_null_handling_clause()
    }

    fn supports_within_group_clause(&self) -> bool {
        self.inner.supports_within_group_clause()
    }
}
