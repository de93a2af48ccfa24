//! A scalar function from two closures.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::Result;

type ReturnType = dyn Fn(&[DataType]) -> Result<DataType> + Send + Sync;
type Body = dyn Fn(&[ColumnarValue]) -> Result<ColumnarValue> + Send + Sync;

/// Arguments are not coerced. The planner takes two functions of one name to be the same.
pub fn function(
    name: impl Into<String>,
    arity: usize,
    return_type: impl Fn(&[DataType]) -> Result<DataType> + Send + Sync + 'static,
    body: impl Fn(&[ColumnarValue]) -> Result<ColumnarValue> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let signature = match arity {
        0 => Signature::nullary(Volatility::Immutable),
        _ => Signature::any(arity, Volatility::Immutable),
    };
    let (return_type, body) = (Box::new(return_type), Box::new(body));
    Arc::new(ScalarUDF::new_from_impl(Function { name: name.into(), signature, return_type, body }))
}

struct Function {
    name: String,
    signature: Signature,
    return_type: Box<ReturnType>,
    body: Box<Body>,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok((self.return_type)(arguments)?)
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        Ok((self.body)(&call.args)?)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
