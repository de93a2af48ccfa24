//! Sums, averages and their like, and the aggregates that pick one row.

use std::cmp::Reverse;

use arrow::datatypes::DataType;

use super::{Group, Library, Summary};
use crate::error::Result;
use crate::sql::functions::library::operators::overflow;
use crate::types::calendar::{DAY, Interval};
use crate::types::value::{Value, divide_rounding, power_of_ten, scale_of};

type Bitwise = fn(i128, i128) -> i128;

pub fn add_to(library: &mut Library) {
    sums(library);
    picks(library);
    library
        .total("bool_and(BOOLEAN) BOOLEAN", 1, |group| Ok(group.values().all(Value::is_true)))
        .like("bool_and");
    library
        .total("bool_or(BOOLEAN) BOOLEAN", 1, |group| Ok(group.values().any(Value::is_true)))
        .like("bool_or");
    let bits: [(&str, Bitwise); 3] =
        [("and", |a, b| a & b), ("or", |a, b| a | b), ("xor", |a, b| a ^ b)];
    for (name, combine) in bits {
        library.total(&format!("bit_{name}(INTEGRAL) T"), 1, move |group| {
            Ok(group.values().map(Value::int).reduce(combine))
        });
    }
    library.total("product(DOUBLE) DOUBLE", 1, |group| {
        Ok(group.values().map(Value::float).product::<f64>())
    });
    library.total("geomean geometric_mean(DOUBLE) DOUBLE", 1, |group| {
        if group.values().any(|own| own.float() <= 0.0) {
            crate::error::bail!(OutOfRange, "a geometric mean takes only positive numbers");
        }
        Ok((group.values().map(|own| own.float().ln()).sum::<f64>() / group.count()).exp())
    });
    library.total("wavg weighted_avg(DOUBLE, DOUBLE) DOUBLE", 2, |group| {
        let sum = |term: fn(&[Value]) -> f64| group.rows.iter().map(|row| term(row)).sum::<f64>();
        Ok(sum(|row| row[0].float() * row[1].float()) / sum(|row| row[1].float()))
    });
}

fn exact_sum(group: &Group) -> Result<i128> {
    group.values().map(Value::int).try_fold(0, i128::checked_add).ok_or_else(overflow)
}

fn float_sum(group: &Group) -> f64 {
    group.values().fold(0.0, |sum, own| sum + own.float())
}

/// Kahan's, which carries the error of each step into the next.
fn careful_sum(group: &Group) -> (f64, f64) {
    group.values().fold((0.0, 0.0), |(sum, error), own| {
        let term = own.float() - error;
        (sum + term, (sum + term - sum) - term)
    })
}

fn interval_sum(group: &Group) -> Result<Interval> {
    group.values().map(Value::interval).try_fold(Interval::default(), Interval::plus)
}

fn sums(library: &mut Library) {
    library.aggregate("Count(ANY) BIGINT", 1, |group| Ok(group.rows.len()));
    library.total("sum(BIGINT) BIGINT", 1, exact_sum).like("sum");
    library.total("sum(HUGEINT) HUGEINT", 1, exact_sum);
    library
        .total("sum(DECIMAL) ?", 1, exact_sum)
        .like("sum")
        .returning(|own| Ok(DataType::Decimal128(38, scale_of(&own.types[0]))));
    library.total("sum(DOUBLE) DOUBLE", 1, |group| Ok(float_sum(group))).like("sum");
    library
        .total("sum count_if countif(BOOLEAN) BIGINT", 1, |group| {
            Ok(group.values().filter(|own| own.is_true()).count())
        })
        .like("sum");
    library.total("sum(INTERVAL) INTERVAL", 1, interval_sum);
    library.total("fsum kahan_sum sumkahan(DOUBLE) DOUBLE", 1, |group| Ok(careful_sum(group).0));
    library.total("favg(DOUBLE) DOUBLE", 1, |group| {
        Ok(careful_sum(group).0 / group.count() + careful_sum(group).1 / group.count())
    });

    let exact_mean = |group: &Group| {
        let unit = power_of_ten(scale_of(&group.types[0]).into()).unwrap_or(1) as f64;
        Ok(exact_sum(group)? as f64 / (group.count() * unit))
    };
    library.total("avg mean(INTEGRAL) DOUBLE", 1, exact_mean).like("avg");
    library.total("avg mean(DECIMAL) DOUBLE", 1, exact_mean).like("avg");
    library
        .total("avg mean(DOUBLE) DOUBLE", 1, |group| Ok(float_sum(group) / group.count()))
        .like("avg");
    for form in ["(MOMENT) T", "(TIME) TIME"] {
        library.total(&format!("avg mean{form}"), 1, |group| {
            let (sum, count) = (exact_sum(group)?, group.rows.len() as i128);
            Ok(if sum < 0 { sum / count } else { divide_rounding(2 * sum - 1, 2 * count).max(0) })
        });
    }
    library.total("avg mean(INTERVAL) INTERVAL", 1, |group| {
        let ([months, days, micros], count) =
            (interval_sum(group)?.parts(), group.rows.len() as i128);
        let (spilled_days, day) = (months % count * 30, i128::from(DAY));
        let spilled_micros = days % count * day / count + spilled_days % count * day / count;
        Interval::new(
            months / count,
            days / count + spilled_days / count,
            micros / count + micros % count + spilled_micros,
        )
    });
}

fn picks(library: &mut Library) {
    fn least<'a>(rows: &[&'a [Value]], key: usize) -> Option<&'a [Value]> {
        rows.iter().copied().filter(|row| !row[key].is_null()).min_by_key(|row| &row[key])
    }
    fn greatest<'a>(rows: &[&'a [Value]], key: usize) -> Option<&'a [Value]> {
        rows.iter().copied().filter(|row| !row[key].is_null()).min_by_key(|row| Reverse(&row[key]))
    }
    let all = &mut library.aggregates;
    all.add("min(T) T", Summary::Pick(|rows| least(rows, 0))).like("min");
    all.add("max(T) T", Summary::Pick(|rows| greatest(rows, 0))).like("max");
    all.add("first arbitrary(T) T", Summary::Pick(|rows| rows.first().copied())).on_null();
    all.add("last(T) T", Summary::Pick(|rows| rows.last().copied())).on_null();
    all.add("any_value(T) T", Summary::Pick(|rows| rows.first().copied()));
    all.add("arg_min argmin min_by(T, ANY) T", Summary::Pick(|rows| least(rows, 1)));
    all.add("arg_max argmax max_by(T, ANY) T", Summary::Pick(|rows| greatest(rows, 1)));
    all.add("arg_min_null(T, ANY) T", Summary::Pick(|rows| least(rows, 1))).on_null();
    all.add("arg_max_null(T, ANY) T", Summary::Pick(|rows| greatest(rows, 1))).on_null();
    all.add(
        "arg_min_nulls_last(T, ANY) T",
        Summary::Pick(|rows| least(rows, 1).or(rows.first().copied())),
    )
    .on_null();
    all.add(
        "arg_max_nulls_last(T, ANY) T",
        Summary::Pick(|rows| greatest(rows, 1).or(rows.first().copied())),
    )
    .on_null();
}
