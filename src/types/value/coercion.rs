//! DuckDB's types as Arrow's, and the type in which two values meet.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};

use crate::metering::Lazy;
use crate::types::{LakeType, UTC, wire};

pub const HUGEINT: DataType = DataType::Decimal256(39, 0);
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub static TIMESTAMPTZ: Lazy<DataType> =
    Lazy::new(|| DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())));

pub fn list_of(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

pub fn struct_of(fields: impl IntoIterator<Item = (impl Into<String>, DataType)>) -> DataType {
    DataType::Struct(fields.into_iter().map(|(name, own)| Field::new(name, own, true)).collect())
}

pub fn map_of(key: DataType, value: DataType) -> DataType {
    // Arrow has no map whose keys are of the type NULL.
    let key = if key.is_null() { DataType::Int32 } else { key };
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

/// A list's element or a map's entry. Of any other type, NULL's.
pub fn element_type(list: &DataType) -> &DataType {
    match list {
        DataType::List(element) | DataType::Map(element, _) => element.data_type(),
        _ => &DataType::Null,
    }
}

/// The types of a map's keys and values.
pub fn map_types(map: &DataType) -> [&DataType; 2] {
    match element_type(map) {
        DataType::Struct(pair) if pair.len() == 2 => [pair[0].data_type(), pair[1].data_type()],
        _ => [&DataType::Null; 2],
    }
}

/// The one Arrow type, of those that hold the same values, in which functions take and give them.
pub fn canonical(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8View | LargeUtf8 => Utf8,
        BinaryView | LargeBinary | FixedSizeBinary(_) => Binary,
        Float16 => Float32,
        // Only DataFusion's counters are unsigned, such as `row_number()`.
        UInt64 => Int64,
        &Decimal32(precision, scale) | &Decimal64(precision, scale) => Decimal128(precision, scale),
        Date64 => Timestamp(TimeUnit::Millisecond, None),
        Time32(_) => TIME,
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some(UTC.into())),
        Interval(_) | Duration(_) => INTERVAL,
        Dictionary(_, values) => canonical(values),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => list_of(canonical(item.data_type())),
        Struct(fields) => {
            struct_of(fields.iter().map(|own| (own.name(), canonical(own.data_type()))))
        }
        Map(..) => {
            let [key, value] = map_types(data_type).map(canonical);
            map_of(key, value)
        }
        other => other.clone(),
    }
}

/// As DuckDB writes it, such as `INTEGER[]`.
pub fn sql_name(data_type: &DataType) -> String {
    match (data_type, wire::plain_type(data_type)) {
        (DataType::Null, _) => "\"NULL\"".to_owned(),
        (DataType::Decimal256(_, 0), _) => "HUGEINT".to_owned(),
        (_, Ok(plain)) => LakeType::Unknown.sql_name(&plain),
        (other, Err(_)) => other.to_string(),
    }
}

/// Whether it is an integer of any width.
pub fn is_whole(data_type: &DataType) -> bool {
    data_type.is_integer() || matches!(data_type, DataType::Decimal256(_, 0))
}

/// The digits, in all and after the point, of the decimal that holds every value of a number type.
pub fn as_decimal(data_type: &DataType) -> Option<(u8, i8)> {
    use DataType::*;
    Some(match *data_type {
        Decimal128(precision, scale) | Decimal256(precision, scale) => (precision.min(38), scale),
        Boolean => (1, 0),
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 | UInt64 => (19, 0),
        _ => return None,
    })
}

pub fn scale_of(data_type: &DataType) -> i8 {
    as_decimal(data_type).map_or(0, |(_, scale)| scale)
}

/// The type in which values of two [`canonical`] types are compared, or chosen between. Text is read
/// as the other type.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8, other) | (other, Utf8) => other.clone(),
        (Boolean, other) | (other, Boolean) if other.is_numeric() => other.clone(),
        (Float64, other) | (other, Float64) if other.is_numeric() => Float64,
        (Float32, other) | (other, Float32) if other.is_numeric() => Float32,
        _ if is_whole(a) && is_whole(b) => common_integer(a, b),
        _ if let (Some(a), Some(b)) = (as_decimal(a), as_decimal(b)) => {
            let whole_digits = |(precision, scale): (u8, i8)| precision.cast_signed() - scale;
            let (whole, scale) = (whole_digits(a).max(whole_digits(b)), a.1.max(b.1));
            Decimal128((whole + scale).min(38).cast_unsigned(), scale)
        }
        (Date32, Timestamp(..)) => common_type(b, a)?,
        (Timestamp(..), Date32) => a.clone(),
        (Timestamp(a, None), Timestamp(b, None)) => Timestamp(*a.max(b), None),
        (Timestamp(..), Timestamp(..)) => TIMESTAMPTZ.clone(),
        (Time64(a), Time64(b)) => Time64(*a.max(b)),
        (List(a), List(b)) => list_of(common_type(a.data_type(), b.data_type())?),
        (Map(..), Map(..)) => {
            let (a, b) = (map_types(a), map_types(b));
            map_of(common_type(a[0], b[0])?, common_type(a[1], b[1])?)
        }
        (Struct(_), Struct(_)) => common_struct(a, b)?,
        _ => return None,
    })
}

fn common_integer(a: &DataType, b: &DataType) -> DataType {
    use DataType::*;
    let width = |own: &DataType| own.primitive_width().unwrap_or_default();
    if a.is_unsigned_integer() && b.is_unsigned_integer() {
        return if width(a) > width(b) { a } else { b }.clone();
    }
    let signed_width = |own: &DataType| width(own) << usize::from(own.is_unsigned_integer());
    match signed_width(a).max(signed_width(b)) {
        1 => Int8,
        2 => Int16,
        4 => Int32,
        8 => Int64,
        _ => HUGEINT,
    }
}

/// Whether it is the type of a `row(...)`, whose fields DataFusion numbers.
pub fn is_unnamed(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(fields)
        if fields.iter().enumerate().all(|(at, own)| *own.name() == format!("c{at}")))
}

/// Fields meet by name, or by position if one side has no names.
fn common_struct(a: &DataType, b: &DataType) -> Option<DataType> {
    let (DataType::Struct(left), DataType::Struct(right)) = (a, b) else { return None };
    if is_unnamed(a) || is_unnamed(b) {
        let names = if is_unnamed(a) { right } else { left }.iter().map(|own| own.name());
        let types = left.iter().zip(right).map(|(a, b)| common_type(a.data_type(), b.data_type()));
        let types = types.collect::<Option<Vec<_>>>().filter(|_| left.len() == right.len())?;
        return Some(struct_of(names.zip(types)));
    }
    let mut fields: Vec<_> = left.iter().map(|own| (own.name(), own.data_type().clone())).collect();
    for field in right {
        match fields.iter_mut().find(|(name, _)| name.eq_ignore_ascii_case(field.name())) {
            Some((_, known)) => *known = common_type(known, field.data_type())?,
            None => fields.push((field.name(), field.data_type().clone())),
        }
    }
    Some(struct_of(fields))
}
