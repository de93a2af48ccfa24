//! Makes a UUID compare as one.
//!
//! A UUID is held as text in lower case with dashes, whose order is the UUIDs' own. So whatever is
//! compared with one, or cast to one, is first put in that form.

use datafusion::sql::sqlparser::ast::{DataType, Expr, Value};

use super::syntax::{ident, take};
use crate::sql::parse::{call, cast};
use crate::types::LakeType;

/// The function that does so. Its capital keeps it out of users' reach.
pub const CANONICAL_UUID: &str = "CanonicalUuid";

/// `types` are those of `operands`, which are compared with each other.
pub fn compare(operands: &mut [&mut Expr], types: &[LakeType]) {
    if !types.iter().any(|own| own.is("uuid")) {
        return;
    }
    for (operand, own) in operands.iter_mut().zip(types) {
        let is_null = matches!(operand, Expr::Value(literal) if literal.value == Value::Null);
        if !is_null && (*own == LakeType::Unknown || own.is("varchar")) {
            make_canonical(operand);
        }
    }
}

pub fn make_canonical(text: &mut Expr) {
    *text = call(CANONICAL_UUID, vec![cast(take(text), DataType::Text)]);
    if let Expr::Function(own) = text {
        own.name = vec![ident(CANONICAL_UUID)].into();
    }
}
