//! Makes a UUID compare as one.
//!
//! A UUID is held as text in lower case with dashes, whose order is the UUIDs' own. So whatever is
//! compared with one, or cast to one, is first put in that form.

use datafusion::sql::sqlparser::ast::{DataType, Expr, SelectItem, SetExpr, Value};

use super::syntax::{arguments, take, text_of, tuple_to_call};
use crate::sql::parse::{call, cast};
use crate::types::LakeType;

/// The function that does so. Its capital keeps it out of users' reach.
pub const CANONICAL_UUID: &str = "CanonicalUuid";

/// `types` are those of `operands`, which are compared with each other.
pub fn compare(operands: &mut [&mut Expr], types: &[LakeType]) {
    if let Some(wanted) = types.iter().find(|own| holds_uuid(own)) {
        operands.iter_mut().zip(types).for_each(|(operand, own)| meet(operand, own, wanted));
    }
}

/// The type of a choice among `values`, such as `coalesce` makes. A literal beside a UUID is one.
pub fn choose(values: Vec<&mut Expr>, mut types: Vec<LakeType>) -> LakeType {
    if let Some(uuid) = types.iter().find(|own| own.is("uuid")).cloned() {
        for (value, own) in
            values.into_iter().zip(&mut types).filter(|(value, _)| text_of(value).is_some())
        {
            make_canonical(value);
            *own = uuid.clone();
        }
    }
    LakeType::common(types)
}

/// Readies a value of the type `own` to be compared with one of the type `other`.
pub fn meet(value: &mut Expr, own: &LakeType, other: &LakeType) {
    match (value, own, other) {
        (_, _, other) if !holds_uuid(other) => {}
        (Expr::Nested(inner), ..) => meet(inner, own, other),
        (Expr::Array(items), _, LakeType::List(element)) => {
            items.elem.iter_mut().for_each(|item| meet(item, &own.element(), element));
        }
        (Expr::Function(list), _, LakeType::List(element))
            if list.name.to_string() == "list_value" =>
        {
            arguments(list).for_each(|item| meet(item, &own.element(), element));
        }
        (row @ Expr::Tuple(_), ..) => {
            tuple_to_call(row);
            meet(row, own, other);
        }
        (Expr::Function(row), LakeType::Struct(own), LakeType::Struct(other))
            if row.name.to_string() == "struct" =>
        {
            for (item, (own, other)) in arguments(row).zip(own.iter().zip(other.iter())) {
                meet(item, &own.1, &other.1);
            }
        }
        (Expr::Value(literal), ..) if matches!(literal.value, Value::Number(..)) => {}
        (text, own, other)
            if other.is("uuid") && (*own == LakeType::Unknown || own.is("varchar")) =>
        {
            make_canonical(text)
        }
        _ => {}
    }
}

/// Where one side of a set operation has a UUID and this side a literal, makes that one too.
/// Returns the type that this side then has.
pub fn meet_in_side(
    side: &mut SetExpr,
    position: usize,
    own: &LakeType,
    other: &LakeType,
) -> LakeType {
    match side {
        SetExpr::Query(inner) => meet_in_side(&mut inner.body, position, own, other),
        SetExpr::Select(select) if other.is("uuid") => match select.projection.get_mut(position) {
            Some(SelectItem::ExprWithAlias { expr, .. }) if text_of(expr).is_some() => {
                make_canonical(expr);
                other.clone()
            }
            _ => own.clone(),
        },
        _ => own.clone(),
    }
}

pub fn make_canonical(text: &mut Expr) {
    *text = call(CANONICAL_UUID, vec![cast(take(text), DataType::Text)]);
}

fn holds_uuid(lake_type: &LakeType) -> bool {
    match lake_type {
        LakeType::List(element) => holds_uuid(element),
        LakeType::Struct(fields) => fields.iter().any(|(_, own)| holds_uuid(own)),
        other => other.is("uuid"),
    }
}
