//! The parts of a date, a time or an interval: reading one, cutting to one, and counting in one.

use arrow::datatypes::DataType;

use super::overload::Arguments;
use super::{Call, Library};
use crate::error::{Error, Result, bail, error};
use crate::types::Zone;
use crate::types::calendar::{
    DAY, Date, HOUR, Interval, MINUTE, SECOND, is_infinite, iso_week, timestamp, weekday,
};
use crate::types::value::{Value, interval_unit, struct_of};

const DAYS_FROM_JULIAN_START: f64 = 2_440_588.0;
/// Each is a function of its own too.
const PART_FUNCTIONS: &str = "century day dayofmonth dayofweek dayofyear decade era hour isodow isoyear microsecond \
    millennium millisecond minute month quarter second timezone timezone_hour timezone_minute week weekday weekofyear \
    year yearweek epoch julian";

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// A year, a quarter or another unit of so many months.
    Months(i64),
    Week,
    Day,
    /// An hour, or a smaller unit of so many microseconds.
    Micros(i64),
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    YearWeek,
    Era,
    Epoch,
    Julian,
    /// The zone's offset in that unit: all its seconds, its hours, or the minutes beyond them.
    Offset(i64),
}

pub fn add_to(library: &mut Library) {
    for class in ["MOMENT", "INTERVAL", "TIME"] {
        for name in PART_FUNCTIONS.split(' ') {
            let part = Part::named(name);
            let result =
                if matches!(part, Ok(Part::Epoch | Part::Julian)) { "DOUBLE" } else { "BIGINT" };
            library.scalar(&format!("{name}({class}) {result}"), move |call| {
                part.clone()?.of(call, 0)
            });
        }
        let one = |call: &Call| match Part::prepared(call)?.of(call, 1)? {
            Value::Float(_) if *call.result != DataType::Float64 => {
                bail!(Unsupported, "the part epoch or julian must be a constant")
            }
            own => call.cast(
                &own,
                if matches!(own, Value::Int(_)) { &DataType::Int64 } else { call.result },
                call.result,
            ),
        };
        library.scalar(&format!("date_part datepart(VARCHAR, {class}) ?"), one).returning(
            |arguments| {
                let part = arguments.literal(0)?.filter(|name| !name.is_null());
                part.map_or(Ok(DataType::Int64), |name| part_type(&name))
            },
        );
        let several = |call: &Call| {
            call[0]
                .items()
                .iter()
                .map(|name| Part::named(name.text())?.of(call, 1))
                .collect::<Result<Value>>()
        };
        library
            .scalar(&format!("date_part datepart(VARCHAR[], {class}) ?"), several)
            .returning(struct_of_parts);
    }
    library.scalar("nanosecond(TIMESTAMP_NS) BIGINT", |call| {
        Ok((!is_infinite(call[0].long())).then(|| call[0].long().rem_euclid(1000 * MINUTE)))
    });
    library.scalar("date_trunc datetrunc(VARCHAR, MOMENT) T", |call| {
        Part::prepared(call)?.cut(call[1].long(), call.zone_of(1).unwrap_or_default())
    });
    library.scalar("date_trunc datetrunc(VARCHAR, INTERVAL) INTERVAL", |call| {
        Part::prepared(call)?.cut_interval(call[1].interval())
    });
    library.scalar("date_diff datediff(VARCHAR, MOMENT, MOMENT) BIGINT", |call| {
        counted(call, Part::boundaries)
    });
    library.scalar("date_sub datesub(VARCHAR, MOMENT, MOMENT) BIGINT", |call| {
        counted(call, Part::whole_units)
    });
    library.scalar("date_diff datediff(VARCHAR, TIME, TIME) BIGINT", |call| {
        Part::prepared(call)?.clock_unit().map(|unit| call[2].long() / unit - call[1].long() / unit)
    });
    library.scalar("date_sub datesub(VARCHAR, TIME, TIME) BIGINT", |call| {
        Part::prepared(call)?.clock_unit().map(|unit| (call[2].long() - call[1].long()) / unit)
    });
}

fn part_type(name: &Value) -> Result<DataType> {
    Ok(if matches!(Part::named(name.text())?, Part::Epoch | Part::Julian) {
        DataType::Float64
    } else {
        DataType::Int64
    })
}

fn struct_of_parts(arguments: &Arguments) -> Result<DataType> {
    let names = arguments.constant(0)?;
    let fields = names.items().iter().map(|name| Ok((name.text(), part_type(name)?)));
    Ok(struct_of(fields.collect::<Result<Vec<_>>>()?))
}

fn counted(
    call: &Call,
    count: fn(Part, [i64; 2], Option<Zone>) -> Result<i128>,
) -> Result<Option<i128>> {
    let (part, ends) = (Part::prepared(call)?, [call[1].long(), call[2].long()]);
    (!ends.into_iter().any(is_infinite)).then(|| count(part, ends, call.zone_of(1))).transpose()
}

fn no_such_part() -> Error {
    error!(Invalid, "that part of a date does not apply here")
}

impl Part {
    fn named(name: &str) -> Result<Self> {
        Ok(match (interval_unit(name), name.to_ascii_lowercase().as_str()) {
            (Some(Interval { months: months @ 1.., .. }), _) => Self::Months(months.into()),
            (Some(Interval { days: 7, .. }), _) => Self::Week,
            (Some(Interval { days: 1, .. }), _) => Self::Day,
            (Some(Interval { micros, .. }), _) => Self::Micros(micros),
            (_, "dow" | "dayofweek" | "weekday") => Self::Weekday,
            (_, "isodow") => Self::IsoWeekday,
            (_, "doy" | "dayofyear") => Self::DayOfYear,
            (_, "isoyear") => Self::IsoYear,
            (_, "yearweek") => Self::YearWeek,
            (_, "era") => Self::Era,
            (_, "epoch") => Self::Epoch,
            (_, "julian" | "jd") => Self::Julian,
            (_, "timezone") => Self::Offset(SECOND),
            (_, "timezone_hour") => Self::Offset(HOUR),
            (_, "timezone_minute") => Self::Offset(MINUTE),
            _ => {
                bail!(Invalid, "'{name}' is not a part of a date, such as 'year', 'week' or 'hour'")
            }
        })
    }

    /// The one that the first argument names.
    fn prepared(call: &Call) -> Result<Self> {
        call.prepare(call[0].text(), || Self::named(call[0].text())).map(|own| *own)
    }

    fn of(self, call: &Call, position: usize) -> Result<Value> {
        let (given, zone) = (&call[position], call.zone_of(position));
        match (&call.types[position], self) {
            (DataType::Interval(_), _) => self.of_interval(given.interval()),
            (DataType::Time64(_), Self::Micros(unit)) => Ok(clock_part(given.long(), unit).into()),
            (DataType::Time64(_), Self::Epoch | Self::Offset(_)) => {
                self.of_timestamp(given.long(), None)
            }
            (DataType::Time64(_), _) => Err(no_such_part()),
            _ if is_infinite(given.long()) => Ok(Value::Null),
            _ => self.of_timestamp(given.long(), zone),
        }
    }

    fn of_timestamp(self, instant: i64, zone: Option<Zone>) -> Result<Value> {
        let local = zone.unwrap_or_default().local(instant)?;
        let (days, clock) = (local.div_euclid(DAY), local.rem_euclid(DAY));
        let date = Date::of_days(days);
        if zone.is_some() && date.year < 1 {
            bail!(Unsupported, "the parts of a TIMESTAMPTZ before the year 1 are not supported");
        }
        Ok(Value::from(match self {
            Self::Months(1) => date.month,
            Self::Months(3) => (date.month + 2) / 3,
            Self::Months(months @ (12 | 120)) => date.year / (months / 12),
            Self::Months(months) if date.year > 0 => (date.year - 1) / (months / 12) + 1,
            Self::Months(months) => date.year / (months / 12) - 1,
            Self::Week => iso_week(days).1,
            Self::Day => date.day,
            Self::Micros(unit) => clock_part(clock, unit),
            Self::Weekday => weekday(days),
            Self::IsoWeekday => weekday(days - 1) + 1,
            Self::DayOfYear => {
                days - Date { month: 1, day: 1, ..date }.days().unwrap_or_default() + 1
            }
            Self::IsoYear => iso_week(days).0,
            Self::YearWeek => match iso_week(days) {
                (year @ 1.., week) => year * 100 + week,
                (year, week) => year * 100 - week,
            },
            Self::Era => (date.year > 0).into(),
            Self::Epoch => return Ok((instant as f64 / SECOND as f64).into()),
            Self::Julian => {
                return Ok(
                    (clock as f64 / DAY as f64 + (days as f64 + DAYS_FROM_JULIAN_START)).into()
                );
            }
            Self::Offset(MINUTE) => (local - instant) % HOUR / MINUTE,
            Self::Offset(unit) => (local - instant) / unit,
        }))
    }

    fn of_interval(self, Interval { months, days, micros }: Interval) -> Result<Value> {
        let (months, days) = (i64::from(months), i64::from(days));
        Ok(Value::from(match self {
            Self::Months(1) => months % 12,
            Self::Months(3) => months % 12 / 3 + 1,
            Self::Months(unit) => months / unit,
            Self::Day => days,
            Self::Micros(unit) => clock_part(micros, unit),
            Self::Epoch => {
                let days = (months / 12) as f64 * 365.25 + (months % 12 * 30 + days) as f64;
                return Ok((days * 86_400.0 + micros as f64 / SECOND as f64).into());
            }
            _ => return Err(no_such_part()),
        }))
    }

    /// The unit of time that cutting or counting by this part means.
    fn unit(self) -> Result<Self> {
        Ok(match self {
            Self::Weekday | Self::IsoWeekday | Self::DayOfYear | Self::Julian => Self::Day,
            Self::YearWeek => Self::Week,
            Self::Epoch => Self::Micros(SECOND),
            Self::Era | Self::Offset(_) => return Err(no_such_part()),
            unit => unit,
        })
    }

    fn clock_unit(self) -> Result<i64> {
        if let Self::Micros(unit) = self.unit()? { Ok(unit) } else { Err(no_such_part()) }
    }

    fn cut(self, instant: i64, zone: Zone) -> Result<i64> {
        if is_infinite(instant) {
            return Ok(instant);
        }
        let local = zone.local(instant)?;
        let (days, date) = (local.div_euclid(DAY), Date::of_timestamp(local));
        zone.instant(match self.unit()? {
            Self::Micros(unit) => {
                return timestamp(0, instant.saturating_sub(local.rem_euclid(unit)));
            }
            Self::Months(unit @ ..=12) => {
                Date::of_months(date.months() - date.months().rem_euclid(unit)).at(0)?
            }
            Self::Months(unit) => Date::of_months(date.year * 12 / unit * unit).at(0)?,
            Self::Week => timestamp(days - weekday(days - 1), 0)?,
            Self::IsoYear => timestamp(days - weekday(days - 1) - 7 * (iso_week(days).1 - 1), 0)?,
            _ => timestamp(days, 0)?,
        })
    }

    fn cut_interval(self, interval: Interval) -> Result<Interval> {
        let [months, days, micros] = interval.parts();
        let multiple = |count: i128, unit: i64| count - count % i128::from(unit);
        match self.unit()? {
            Self::Months(unit) => Interval::new(multiple(months, unit), 0, 0),
            Self::IsoYear => Interval::new(multiple(months, 12), 0, 0),
            Self::Week => Interval::new(months, multiple(days, 7), 0),
            Self::Micros(unit) => Interval::new(months, days, multiple(micros, unit)),
            _ => Interval::new(months, days, 0),
        }
    }

    /// How many starts of the unit lie after the first time, up to the second.
    fn boundaries(self, ends: [i64; 2], zone: Option<Zone>) -> Result<i128> {
        let unit = self.unit()?;
        if let Some(own) = zone.filter(|_| unit != Self::IsoYear) {
            let step = if unit == Self::Week { Self::Day } else { unit };
            return unit.whole_units([step.cut(ends[0], own)?, step.cut(ends[1], own)?], zone);
        }
        let number = |instant: i64| -> Result<i128> {
            let time = zone.unwrap_or_default().local(instant)?;
            Ok(i128::from(match unit {
                Self::Months(months @ ..12) => Date::of_timestamp(time).months() / months,
                Self::Months(months) => Date::of_timestamp(time).year / (months / 12),
                Self::IsoYear => iso_week(time.div_euclid(DAY)).0,
                Self::Micros(micros) => time.div_euclid(micros),
                _ => time.div_euclid(DAY),
            }))
        };
        Ok((number(ends[1])? - number(ends[0])?) / if unit == Self::Week { 7 } else { 1 })
    }

    /// How many of the unit pass in full.
    fn whole_units(self, [start, end]: [i64; 2], zone: Option<Zone>) -> Result<i128> {
        if start > end {
            return Ok(-self.whole_units([end, start], zone)?);
        }
        let (from, to) =
            (zone.unwrap_or_default().local(start)?, zone.unwrap_or_default().local(end)?);
        let on_the_clock = i128::from(to) - i128::from(from);
        let months = || {
            let (first, last) = (Date::of_timestamp(from), Date::of_timestamp(to));
            let due = (first.day.min(last.days_in_month()), from.rem_euclid(DAY));
            i128::from(
                last.months() - first.months() - i64::from((last.day, to.rem_euclid(DAY)) < due),
            )
        };
        Ok(match self.unit()? {
            Self::Micros(unit) => (i128::from(end) - i128::from(start)) / i128::from(unit),
            Self::Months(unit) => months() / i128::from(unit),
            Self::IsoYear => months() / 12,
            Self::Week => on_the_clock / i128::from(7 * DAY),
            _ => on_the_clock / i128::from(DAY),
        })
    }
}

/// A unit under a second counts the seconds of the minute too.
fn clock_part(micros: i64, unit: i64) -> i64 {
    match unit {
        HOUR => micros / HOUR,
        MINUTE => micros % HOUR / MINUTE,
        _ => micros % MINUTE / unit,
    }
}
