//! A session's time zone, which says what a `TIMESTAMPTZ` reads on the wall clock.

use std::str::FromStr;

use chrono::{DateTime, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::calendar::{DAY, SECOND, finite_timestamp, is_infinite};
use crate::error::{Error, Result, error};

/// The time zone in the Arrow type of every `timestamptz`, whatever the session's [`Zone`].
pub const UTC: &str = "UTC";

/// The start of 2100. The zones' tables end there, so later summers would go unseen.
const END_OF_RULES: i64 = 4_102_444_800 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Zone(Tz);

impl Zone {
    pub const UTC: Self = Self(Tz::UTC);

    pub fn name(self) -> &'static str {
        self.0.name()
    }

    /// How many microseconds its clocks are ahead of UTC at that instant.
    pub fn offset(self, instant: i64) -> Result<i64> {
        if self == Self::UTC || is_infinite(instant) {
            return Ok(0);
        }
        let offset = self.0.offset_from_utc_datetime(&self.within_rules(instant)?);
        Ok(i64::from(offset.fix().local_minus_utc()) * SECOND)
    }

    /// What its clocks show at that instant.
    pub fn local(self, instant: i64) -> Result<i64> {
        Ok(instant + self.offset(instant)?)
    }

    /// A time that the clocks show twice is the later instant. One that they skip is read by the
    /// offset from before.
    pub fn instant(self, local: i64) -> Result<i64> {
        if self == Self::UTC || is_infinite(local) {
            return Ok(local);
        }
        let offset = match self.0.offset_from_local_datetime(&self.within_rules(local)?).latest() {
            Some(offset) => i64::from(offset.fix().local_minus_utc()) * SECOND,
            None => self.offset(local - DAY)?,
        };
        finite_timestamp(i128::from(local) - i128::from(offset))
    }

    fn within_rules(self, micros: i64) -> Result<NaiveDateTime> {
        let time = DateTime::from_timestamp_micros(micros).filter(|_| micros < END_OF_RULES);
        time.map(|time| time.naive_utc()).ok_or_else(|| {
            error!(OutOfRange, "the rules of the time zone {} are known up to 2099", self.name())
        })
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let in_any_case =
            || TZ_VARIANTS.into_iter().find(|own| own.name().eq_ignore_ascii_case(name));
        name.parse().ok().or_else(in_any_case).map(Self).ok_or_else(|| {
            error!(Invalid, "{name} is not a time zone such as 'UTC' or 'Europe/Paris'")
        })
    }
}
