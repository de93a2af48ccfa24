//! What GetXdbcTypeInfo answers: a row for each type name that a column's metadata can give.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Fields, Int32Type, IntervalUnit, TimeUnit};
use arrow_flight::sql::metadata::{XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{Nullable, Searchable, XdbcDataType, XdbcDatetimeSubcode};

use crate::error::Result;
use crate::types::UTC;
use crate::types::wire::{precision_and_scale, type_name};

/// JDBC's codes. arrow-flight has none for these types but 0, which to ODBC means all types.
const NESTED_CODES: [(&str, i32); 3] = [("MAP", 2000), ("STRUCT", 2002), ("LIST", 2003)];

/// In order of their codes.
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
        // ODBC's FLOAT has double precision.
        (DataType::Float64, XdbcFloat),
        (DataType::Float64, XdbcDouble),
        (DataType::Decimal128(38, 0), XdbcDecimal),
        (DataType::Utf8, XdbcVarchar),
        (DataType::Binary, XdbcBinary),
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
    let types = with_nested_codes(&types.build()?.record_batch(None)?)?;
    let codes = types["data_type"].as_primitive::<Int32Type>().values().iter().zip(0..);
    let mut kept: Vec<_> =
        codes.filter(|(code, _)| only.is_none_or(|only| only == **code)).collect();
    kept.sort_unstable();
    Ok(take_record_batch(
        &types,
        &kept.into_iter().map(|(_, row): (_, u32)| row).collect::<UInt32Array>(),
    )?)
}

fn with_nested_codes(types: &RecordBatch) -> Result<RecordBatch> {
    let names = types["type_name"].as_string::<i32>();
    let recoded = |codes: &ArrayRef| {
        let codes = codes.as_primitive::<Int32Type>().iter().zip(names).map(|(code, name)| {
            NESTED_CODES.iter().find(|nested| Some(nested.0) == name).map(|own| own.1).or(code)
        });
        Arc::new(codes.collect::<Int32Array>()) as ArrayRef
    };
    let columns = types.schema_ref().fields().iter().zip(types.columns()).map(|(field, column)| {
        if field.name().ends_with("data_type") { recoded(column) } else { column.clone() }
    });
    Ok(RecordBatch::try_new(types.schema(), columns.collect())?)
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
