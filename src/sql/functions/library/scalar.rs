//! A scalar function of the library, as DataFusion calls it.
//!
//! It chooses its overload anew whenever it is asked, as the planner may yet change its arguments' types.

use std::cell::RefCell;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};

use super::call::Call;
use super::overload::{Choice, Function};
use crate::error::Result;
use crate::metering::checkpoint;
use crate::types::Zone;
use crate::types::value::{Conversion, Value, write};

pub type Body = Box<dyn Fn(&Call) -> Result<Value> + Send + Sync>;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    function: Function<Body>,
    zone: Zone,
    signature: Signature,
}

/// Takes any arguments as they are.
pub(super) fn open_signature() -> Signature {
    Signature::one_of(
        vec![TypeSignature::Nullary, TypeSignature::VariadicAny],
        Volatility::Immutable,
    )
}

impl Scalar {
    pub(super) fn new(function: Function<Body>, zone: Zone) -> Self {
        Self { function, zone, signature: open_signature() }
    }

    pub fn choose(&self, given: &[DataType]) -> Result<Choice<Body>> {
        self.function.choose(given)
    }

    fn run(
        &self,
        arguments: &[ColumnarValue],
        rows: usize,
        result: &DataType,
    ) -> Result<ColumnarValue> {
        let given: Vec<_> = arguments.iter().map(ColumnarValue::data_type).collect();
        let Choice { overload, types, .. } = self.choose(&given)?;
        let is_constant =
            arguments.iter().all(|own| matches!(own, ColumnarValue::Scalar(_))) && rows > 0;
        let columns = arguments.iter().zip(&types).map(|(own, wanted)| {
            let array = match own {
                ColumnarValue::Array(array) => array.clone(),
                ColumnarValue::Scalar(value) => value.to_array_of_size(rows.min(1))?,
            };
            Conversion::strict(self.zone).values(&array, wanted)
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let prepared = RefCell::default();
        let mut call =
            Call { columns: &columns, row: 0, types: &types, result, zone: self.zone, prepared };
        let values = (0..if is_constant { 1 } else { rows }).map(|row| {
            call.row = row;
            checkpoint();
            match !overload.takes_nulls && call.arguments().any(Value::is_null) {
                true => Ok(Value::Null),
                false => (overload.body)(&call),
            }
        });
        let array = write(values.collect::<Result<_>>()?, result)?;
        Ok(match is_constant {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?),
            false => ColumnarValue::Array(array),
        })
    }
}

impl ScalarUDFImpl for Scalar {
    fn name(&self) -> &str {
        self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.choose(given)?.result_type(&[])?)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> datafusion::error::Result<FieldRef> {
        let choice = self.function.choose(call.arg_fields.iter().map(|own| own.data_type()))?;
        Ok(Field::new(self.name(), choice.result_type(call.scalar_arguments)?, true).into())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        Ok(self.run(&call.args, call.number_rows, call.return_type())?)
    }
}
