//! A point in time, and how it is shown.

use std::fmt::{self, Display};
use std::ops::{Add, Sub};

use chrono::{DateTime, NaiveDateTime, NaiveTime, SecondsFormat, SubsecRound, TimeZone, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Date, Span, Zone};

/// A point in time, in no zone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(DateTime<Utc>);

impl Instant {
    /// The last instant that RFC 3339 can represent.
    pub const MAX: Self =
        Self(DateTime::from_timestamp(253_402_300_799, 0).expect("year 9999 is in range"));

    /// The instant `seconds` after the Unix epoch, clamped to the years 1970 to 9999.
    pub fn from_unix(seconds: i64) -> Self {
        DateTime::from_timestamp(seconds.clamp(0, Self::MAX.unix()), 0).map_or(Self::MAX, Self)
    }

    /// The instant of a wall-clock time in `zone`. As in cron, a repeated time means its first occurrence, and a
    /// skipped time means the end of the gap.
    pub fn from_local(local: NaiveDateTime, zone: Zone) -> Self {
        let first = zone.from_local_datetime(&local).earliest();
        let after_gap = || zone.end_of_gap(local).map(Self::from_unix);
        first
            .map(Self::from)
            .or_else(after_gap)
            .unwrap_or(Self(local.and_utc()))
    }

    /// The midnight that begins `date`.
    pub fn start_of(date: Date, zone: Zone) -> Self {
        Self::from_local(date.and_time(NaiveTime::MIN), zone)
    }

    /// The midnight that ends `date`.
    pub fn end_of(date: Date, zone: Zone) -> Self {
        date.succ_opt()
            .map_or(Self::MAX, |next| Self::start_of(next, zone))
    }

    /// Whole seconds since 1970.
    pub fn unix(self) -> i64 {
        self.0.timestamp()
    }

    /// Whole milliseconds since 1970.
    pub fn unix_millis(self) -> u64 {
        self.0.timestamp_millis().try_into().unwrap_or(0)
    }

    /// The instant truncated to the millisecond, which is the journal's precision.
    pub fn to_millis(self) -> Self {
        Self(self.0.trunc_subsecs(3))
    }

    /// The same instant on a zone's wall clock.
    pub fn in_zone(self, zone: Zone) -> Zoned {
        Zoned(self.0.with_timezone(&zone))
    }
}

impl<Z: TimeZone> From<DateTime<Z>> for Instant {
    fn from(time: DateTime<Z>) -> Self {
        Self(time.to_utc())
    }
}

impl Add<Span> for Instant {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        self.0
            .checked_add_signed(span.0)
            .map_or(Self::MAX, Self)
            .min(Self::MAX)
    }
}

impl Sub<Span> for Instant {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        self.0
            .checked_sub_signed(span.0)
            .map(Self)
            .unwrap_or_default()
    }
}

impl Sub for Instant {
    type Output = Span;

    /// The time from `earlier` to `self`; zero if `self` is not later.
    fn sub(self, earlier: Self) -> Span {
        Span(self.0 - earlier.0).max(Span::ZERO)
    }
}

/// Formats the instant as the journal does: in UTC, with three fractional digits.
impl Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl Serialize for Instant {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Instant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&str>::deserialize(deserializer)?;
        super::parse(text, super::UTC)
            .map(|written| written.instant)
            .map_err(de::Error::custom)
    }
}

/// An instant on one zone's wall clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Zoned(pub(super) DateTime<Zone>);

impl Zoned {
    /// The day on this wall clock.
    pub fn date(self) -> Date {
        self.0.date_naive()
    }

    /// Formats the time with a `strftime` pattern.
    pub fn format(self, pattern: &str) -> String {
        self.0.format(pattern).to_string()
    }

    /// The time in RFC 3339 format with its offset, for programs.
    pub fn rfc3339(self) -> String {
        self.0.to_rfc3339_opts(SecondsFormat::AutoSi, true)
    }

    /// The time without its zone, for the cells of a table that states the zone once.
    pub fn brief(self) -> String {
        self.format("%a %Y-%m-%d %H:%M")
    }
}

/// Formats the time for a sentence, as `2026-09-06 23:00 JST`. Seconds are shown only if they are not zero.
impl Display for Zoned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on_the_minute = self.0.timestamp() % 60 == 0;
        f.write_str(&self.format(if on_the_minute {
            "%F %H:%M %Z"
        } else {
            "%F %T %Z"
        }))
    }
}

impl Serialize for Zoned {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.rfc3339())
    }
}

impl From<Instant> for DateTime<Utc> {
    fn from(instant: Instant) -> Self {
        instant.0
    }
}
