//! Quantiles. A continuous one lies between two values; a discrete one is one of them.
//!
//! A negative fraction counts from the greatest value.

use arrow::datatypes::DataType;

use super::{Group, Library};
use crate::error::{Result, bail};
use crate::types::calendar::{DAY, Interval, is_infinite};
use crate::types::value::Value;

type Quantile = fn(&[&Value], f64, &DataType) -> Result<Value>;

pub fn add_to(library: &mut Library) {
    let between = [
        ("DOUBLE", "DOUBLE"),
        ("FLOAT", "FLOAT"),
        ("DECIMAL", "T"),
        ("MOMENT", "T"),
        ("TIME", "TIME"),
    ];
    for (given, result) in between {
        add_with_fractions(library, "quantile_cont", given, result, continuous);
        library.total(&format!("median({given}) {result}"), 1, |group| {
            continuous(&sorted(group.values()), 0.5, &group.types[0])
        });
    }
    library.total("median(INTEGRAL) DOUBLE", 1, |group| {
        let floats: Vec<Value> = group.values().map(|own| (own.int() as f64).into()).collect();
        continuous(&sorted(floats.iter()), 0.5, group.result)
    });
    library
        .total("median(ANY) ?", 1, |group| discrete(&sorted(group.values()), 0.5, group.result))
        .returning(|own| Ok(own.types[0].clone()));
    library.total("quantile quantile_disc(T) T", 1, |group| {
        discrete(&sorted(group.values()), 0.5, group.result)
    });
    add_with_fractions(
        library,
        "quantile quantile_disc approx_quantile reservoir_quantile",
        "T",
        "T",
        discrete,
    );
    for form in ["(DOUBLE) DOUBLE", "(FLOAT) FLOAT", "(DECIMAL) T"] {
        library.total(&format!("mad{form}"), 1, median_deviation);
    }
}

fn add_with_fractions(
    library: &mut Library,
    names: &str,
    given: &str,
    result: &str,
    quantile: Quantile,
) {
    let at = move |values: &[&Value], fraction: &Value, data_type: &DataType| match fraction
        .present()
        .map(Value::float)
    {
        Some(own @ 0.0..=1.0) => quantile(values, own, data_type),
        Some(own @ -1.0..0.0) => {
            quantile(&values.iter().rev().copied().collect::<Vec<_>>(), -own, data_type)
        }
        _ => bail!(Invalid, "a quantile's fraction must be from -1 to 1"),
    };
    library.total(&format!("{names}({given}, DOUBLE) {result}"), 1, move |group| {
        at(&sorted(group.values()), &group.constants[0], &group.types[0])
    });
    library.total(&format!("{names}({given}, DOUBLE[]) {result}[]"), 1, move |group| {
        let values = sorted(group.values());
        group.constants[0]
            .items()
            .iter()
            .map(|own| at(&values, own, &group.types[0]))
            .collect::<Result<Value>>()
    });
}

fn sorted<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut all: Vec<_> = values.collect();
    all.sort_unstable();
    all
}

/// The first value that has that share of them at or below it.
fn discrete(sorted: &[&Value], fraction: f64, _: &DataType) -> Result<Value> {
    const PARTS: u128 = 1_000_000_000_000_000;
    // In decimal, as 0.07 of 100 would be just over 7 in binary.
    let rank = (sorted.len() as u128 * (fraction * PARTS as f64).round() as u128).div_ceil(PARTS);
    Ok(sorted[rank.max(1) as usize - 1].clone())
}

fn continuous(sorted: &[&Value], fraction: f64, data_type: &DataType) -> Result<Value> {
    let place = (sorted.len() - 1) as f64 * fraction;
    let (low, high, share) =
        (sorted[place.floor() as usize], sorted[place.ceil() as usize], place.fract());
    let blend = |low: f64, high: f64| low * (1.0 - share) + high * share;
    Ok(match low {
        _ if share == 0.0 => low.clone(),
        Value::Float(own) if *data_type == DataType::Float32 => {
            f64::from((own + f64::from((high.float() - own) as f32) * share) as f32).into()
        }
        Value::Float(own) => blend(*own, high.float()).into(),
        Value::Interval(own) => {
            let length =
                blend(own.length() as f64, high.interval().length() as f64).round() as i128;
            let day = i128::from(DAY);
            Interval::new(length / (30 * day), length / day % 30, length % day)?.into()
        }
        _ if data_type.is_decimal() => {
            ((low.int() as f64 + (high.int() - low.int()) as f64 * share) as i128).into()
        }
        _ if is_infinite(low.long()) || is_infinite(high.long()) => {
            bail!(OutOfRange, "no time lies part of the way to infinity")
        }
        _ => (blend(low.int() as f64, high.int() as f64).round() as i128).into(),
    })
}

fn median_deviation(group: &Group) -> Result<Value> {
    let middle = continuous(&sorted(group.values()), 0.5, group.result)?;
    let distance = |own: &Value| match own {
        Value::Float(float) => Value::from((float - middle.float()).abs()),
        exact => exact.int().saturating_sub(middle.int()).saturating_abs().into(),
    };
    continuous(&sorted(group.values().map(distance).collect::<Vec<_>>().iter()), 0.5, group.result)
}
