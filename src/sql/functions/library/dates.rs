//! Making dates, times and intervals, and moving between zones and buckets.

use arrow::datatypes::DataType;

use super::operators::shifted;
use super::time_formats::{MONTHS, WEEKDAYS};
use super::{Call, Library};
use crate::error::{Result, bail, error};
use crate::types::Zone;
use crate::types::calendar::{
    DAY, Date, HOUR, Interval, MINUTE, SECOND, finite_date, finite_timestamp, is_infinite,
    out_of_calendar, weekday,
};
use crate::types::value::{Value, interval_unit};

type OfDate = fn(i64) -> Value;

type OfMicros = fn(i128) -> i128;

/// Buckets of days start on Monday 2000-01-03, and those of months on the first of that month.
const BUCKET_ORIGIN: i64 = 10_959 * DAY;

pub fn add_to(library: &mut Library) {
    makers(library);
    epochs(library);
    let of_date: [(&str, OfDate); 4] = [
        ("dayname(MOMENT) VARCHAR", |days| WEEKDAYS[weekday(days) as usize].into()),
        ("monthname(MOMENT) VARCHAR", |days| MONTHS[Date::of_days(days).month as usize - 1].into()),
        ("days_in_month(MOMENT) BIGINT", |days| Date::of_days(days).days_in_month().into()),
        ("last_day(MOMENT) DATE", |days| {
            (days - Date::of_days(days).day + Date::of_days(days).days_in_month()).into()
        }),
    ];
    for (signature, value) in of_date {
        library.scalar(signature, move |call| {
            Ok(Some(call.local(0)?)
                .filter(|own| !is_infinite(*own))
                .map(|own| value(own.div_euclid(DAY))))
        });
    }
    library.scalar("isinf(MOMENT) BOOLEAN", |call| Ok(is_infinite(call[0].long())));
    library.scalar("isfinite(MOMENT) BOOLEAN", |call| Ok(!is_infinite(call[0].long())));
    library.scalar("age(MOMENT, MOMENT) INTERVAL", |call| {
        let (end, start) = (call.local(0)?, call.local(1)?);
        match is_infinite(end) || is_infinite(start) {
            true if call.zone_of(0).is_some() => bail!(OutOfRange, "age takes no infinite time"),
            true => Ok(None),
            false => age(start, end).map(Some),
        }
    });
    library.scalar("normalized_interval(INTERVAL) INTERVAL", |call| {
        let ([months, days, micros], day) =
            (call[0].interval().parts().map(i128::from), i128::from(DAY));
        let days = days + micros / day;
        Interval::new(months + days / 30, days % 30, micros % day)
    });
    library.scalar("timezone(VARCHAR, TIMESTAMP) TIMESTAMPTZ", |call| {
        named_zone(call, 0)?.instant(call[1].long())
    });
    library.scalar("timezone(VARCHAR, TIMESTAMPTZ) TIMESTAMP", |call| {
        named_zone(call, 0)?.local(call[1].long())
    });
    buckets(library);
}

fn named_zone(call: &Call, position: usize) -> Result<Zone> {
    call.prepare(call[position].text(), || call[position].text().parse::<Zone>()).map(|own| *own)
}

fn makers(library: &mut Library) {
    let date = |parts: [&Value; 3]| {
        let [year, month, day] = parts.map(Value::long);
        let days = Date { year, month, day }
            .days()
            .ok_or_else(|| error!(OutOfRange, "{year}-{month}-{day} is not a date"));
        finite_date(days?.into())
    };
    let clock = |call: &Call, first: usize| {
        let (hour, minute, second) =
            (call[first].long(), call[first + 1].long(), call[first + 2].float());
        let is_usual =
            (0..24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
        if !is_usual && (hour, minute, second) != (24, 0, 0.0) {
            bail!(OutOfRange, "{hour}:{minute}:{second} is not a time of day");
        }
        Ok(hour * HOUR + minute * MINUTE + (second * SECOND as f64).round() as i64)
    };
    let moment = move |call: &Call| {
        crate::types::calendar::timestamp(date([&call[0], &call[1], &call[2]])?, clock(call, 3)?)
    };
    library.scalar("make_date(BIGINT, BIGINT, BIGINT) DATE", move |call| {
        date([&call[0], &call[1], &call[2]])
    });
    library.scalar("make_date(INTEGER) DATE", |call| Ok(call[0].clone()));
    library.scalar("make_date(STRUCT) DATE", move |call| {
        let wanted = crate::types::value::struct_of(
            ["year", "month", "day"].map(|name| (name, DataType::Int64)),
        );
        match call.cast(&call[0], &call.types[0], &wanted)?.items() {
            [year, month, day] if ![year, month, day].iter().any(|own| own.is_null()) => {
                date([year, month, day]).map(Some)
            }
            _ => Ok(None),
        }
    });
    library.scalar("make_time(BIGINT, BIGINT, DOUBLE) TIME", move |call| clock(call, 0));
    library
        .scalar("make_timestamp(BIGINT, BIGINT, BIGINT, BIGINT, BIGINT, DOUBLE) TIMESTAMP", moment);
    library.scalar(
        "make_timestamptz(BIGINT, BIGINT, BIGINT, BIGINT, BIGINT, DOUBLE, VARCHAR?) TIMESTAMPTZ",
        move |call| {
            call.get(6).map_or(Ok(call.zone), |_| named_zone(call, 6))?.instant(moment(call)?)
        },
    );
    let units =
        "centuries days decades hours microseconds millennia minutes months quarters weeks years";
    for (name, unit) in units.split(' ').filter_map(|name| Some((name, interval_unit(name)?))) {
        library
            .scalar(&format!("to_{name}(BIGINT) INTERVAL"), move |call| unit.times(call[0].long()));
    }
    for (name, unit) in [("seconds", 1e6), ("milliseconds", 1e3)] {
        library.scalar(&format!("to_{name}(DOUBLE) INTERVAL"), move |call| {
            Interval::new(0, 0, whole(call[0].float() * unit)?)
        });
    }
}

fn whole(micros: f64) -> Result<i128> {
    micros.is_finite().then(|| micros.round_ties_even() as i128).ok_or_else(out_of_calendar)
}

fn epochs(library: &mut Library) {
    let counted = |call: &Call| finite_timestamp(call[0].int());
    library.scalar("make_timestamp(BIGINT) TIMESTAMP", counted);
    library.scalar("make_timestamptz(BIGINT) TIMESTAMPTZ", counted);
    library.scalar("make_timestamp_ns(BIGINT) TIMESTAMP_NS", counted);
    library.scalar("to_timestamp(DOUBLE) TIMESTAMPTZ", |call| {
        finite_timestamp(whole(call[0].float() * 1e6)?)
    });
    let units: [(&str, OfMicros); 3] =
        [("ms", |own| own / 1000), ("us", |own| own), ("ns", |own| own * 1000)];
    for (unit, count) in units {
        library.scalar(&format!("epoch_{unit}(MOMENT) BIGINT"), move |call| {
            Ok((!is_infinite(call[0].long())).then(|| count(call[0].int())))
        });
        library.scalar(&format!("epoch_{unit}(TIME) BIGINT"), move |call| Ok(count(call[0].int())));
        library.scalar(&format!("epoch_{unit}(INTERVAL) BIGINT"), move |call| {
            let micros = i128::from(call[0].interval().micros);
            Ok(count(call[0].interval().length() - micros) + count(micros))
        });
    }
    library.scalar("epoch_ns(TIMESTAMP_NS) BIGINT", |call| {
        Ok(call[0].present().filter(|own| !is_infinite(own.long())).cloned())
    });
    library.scalar("make_timestamp_ms epoch_ms(BIGINT) TIMESTAMP", |call| {
        finite_timestamp(call[0].int() * 1000)
    });
}

/// Months, days and time, as an age is told. A month that is broken into has the days of the start's.
fn age(start: i64, end: i64) -> Result<Interval> {
    if start > end {
        return age(end, start)?.times(-1);
    }
    let (from, to) = (Date::of_timestamp(start), Date::of_timestamp(end));
    let micros = end.rem_euclid(DAY) - start.rem_euclid(DAY);
    let days = to.day - from.day - i64::from(micros < 0);
    let months = to.months() - from.months() - i64::from(days < 0);
    let days = if days < 0 { days + from.days_in_month() } else { days };
    Interval::new(months.into(), days.into(), micros.rem_euclid(DAY).into())
}

fn buckets(library: &mut Library) {
    let of_call = |call: &Call| {
        let as_timestamp = |at: usize| match call.types[at] {
            DataType::Date32 => call
                .cast(&call[at], &DataType::Date32, &crate::types::TIMESTAMP)
                .map(|own| own.long()),
            _ => Ok(call[at].long()),
        };
        let (width, time, zone) =
            (call[0].interval(), as_timestamp(1)?, call.zone_of(1).map(|_| Zone::UTC));
        let start = match &call[2] {
            _ if is_infinite(time) => time,
            Value::Null => bucket(width, time, BUCKET_ORIGIN)?,
            Value::Interval(offset) => shifted(
                bucket(width, shifted(time, offset.times(-1)?, zone)?, BUCKET_ORIGIN)?,
                *offset,
                zone,
            )?,
            Value::Text(_) => {
                let zone = named_zone(call, 2)?;
                match width.micros {
                    0 => zone.instant(bucket(width, zone.local(time)?, BUCKET_ORIGIN)?)?,
                    _ => bucket(width, time, zone.instant(BUCKET_ORIGIN)?)?,
                }
            }
            _ if is_infinite(as_timestamp(2)?) => return Ok(Value::Null),
            _ => bucket(width, time, as_timestamp(2)?)?,
        };
        let own_type =
            if *call.result == DataType::Date32 { &crate::types::TIMESTAMP } else { call.result };
        call.cast(&start.into(), own_type, call.result)
    };
    for form in [
        "DATE, DATE?) DATE",
        "DATE, INTERVAL) DATE",
        "MOMENT, MOMENT?) T",
        "MOMENT, INTERVAL) T",
        "TIMESTAMPTZ, VARCHAR) TIMESTAMPTZ",
    ] {
        library.scalar(&format!("time_bucket(INTERVAL, {form}"), of_call);
    }
}

fn bucket(width: Interval, time: i64, origin: i64) -> Result<i64> {
    match width {
        Interval { months: 0, .. } if width.length() > 0 => finite_timestamp(
            i128::from(time) - (i128::from(time) - i128::from(origin)).rem_euclid(width.length()),
        ),
        Interval { months: months @ 1.., days: 0, micros: 0 } => {
            let [own, first] = [time, origin].map(|own| Date::of_timestamp(own).months());
            Date::of_months(own - (own - first).rem_euclid(months.into())).at(0)
        }
        _ => bail!(Invalid, "a bucket's width must be positive, and either all months or none"),
    }
}
