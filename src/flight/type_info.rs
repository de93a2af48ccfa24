//! What GetXdbcTypeInfo answers: a row for each type name that a column's metadata can give.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use arrow_flight::sql::metadata::{XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{Nullable, Searchable, XdbcDataType, XdbcDatetimeSubcode};

use crate::catalog::UTC;
use crate::error::Result;
use crate::sql::wire::{precision_and_scale, type_name};

pub fn rows(only: Option<i32>) -> Result<RecordBatch> {
    use XdbcDataType::*;
    let micros = TimeUnit::Microsecond;
    let any = || Field::new("", DataType::Null, true).into();
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (data_type, code) in [
        (DataType::Boolean, XdbcBit),
        (DataType::Int8, XdbcTinyint),
        (DataType::Int16, XdbcSmallint),
        (DataType::Int32, XdbcInteger),
        (DataType::Int64, XdbcBigint),
        (DataType::Float32, XdbcReal),
        (DataType::Float64, XdbcDouble),
        (DataType::Decimal128(38, 0), XdbcDecimal),
        (DataType::Utf8, XdbcVarchar),
        (DataType::Binary, XdbcVarbinary),
        (DataType::Date32, XdbcDate),
        (DataType::Time64(micros), XdbcTime),
        (DataType::Timestamp(micros, None), XdbcTimestamp),
        (DataType::Timestamp(micros, Some(UTC.into())), XdbcTimestamp),
        (DataType::Interval(IntervalUnit::MonthDayNano), XdbcInterval),
        (DataType::List(any()), XdbcUnknownType),
        (DataType::Struct(Fields::empty()), XdbcUnknownType),
        (DataType::Map(any(), false), XdbcUnknownType),
    ] {
        types.append(describe(&data_type, code));
    }
    Ok(types.build()?.record_batch(only)?)
}

fn describe(data_type: &DataType, code: XdbcDataType) -> XdbcTypeInfo {
    let name = type_name(data_type).split('(').next().unwrap_or_default().to_owned();
    let digits = precision_and_scale(data_type).map(|(precision, _)| precision);
    let (size, datetime_subcode) = match data_type {
        DataType::Boolean => (Some(1), None),
        DataType::Utf8 | DataType::Binary => (Some(i32::MAX), None),
        // The subcodes for a date, a time and a timestamp are 1, 2 and 3.
        DataType::Date32 => (Some(10), XdbcDatetimeSubcode::try_from(1).ok()),
        DataType::Time64(_) => (Some(15), XdbcDatetimeSubcode::try_from(2).ok()),
        DataType::Timestamp(..) => (Some(26), XdbcDatetimeSubcode::try_from(3).ok()),
        _ => (digits, None),
    };
    let literal_prefix = match data_type {
        DataType::Utf8 => Some("'".to_owned()),
        DataType::Binary => Some("X'".to_owned()),
        _ => data_type.is_temporal().then(|| format!("{name} '")),
    };
    let is_decimal = data_type.is_decimal();
    XdbcTypeInfo {
        data_type: code,
        column_size: size,
        literal_suffix: literal_prefix.as_ref().map(|_| "'".to_owned()),
        literal_prefix,
        create_params: is_decimal.then(|| vec!["precision".to_owned(), "scale".to_owned()]),
        nullable: Nullable::NullabilityNullable,
        case_sensitive: data_type.is_string(),
        searchable: if data_type.is_string() { Searchable::Full } else { Searchable::Basic },
        unsigned_attribute: digits.map(|_| false),
        fixed_prec_scale: false,
        auto_increment: digits.map(|_| false),
        local_type_name: Some(name.clone()),
        minimum_scale: is_decimal.then_some(0),
        maximum_scale: is_decimal.then_some(38),
        sql_data_type: if datetime_subcode.is_some() { XdbcDataType::XdbcDatetime } else { code },
        datetime_subcode,
        num_prec_radix: digits.map(|_| 10),
        interval_precision: None,
        type_name: name,
    }
}
