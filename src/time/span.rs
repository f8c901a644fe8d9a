//! Lengths of time. A day is 24 hours.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use chrono::TimeDelta;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A length of time, which is never negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub(super) TimeDelta);

impl Span {
    /// The span of zero length.
    pub const ZERO: Self = Self(TimeDelta::zero());

    /// A span of `n` nanoseconds.
    pub const fn nanos(n: i64) -> Self {
        Self(TimeDelta::nanoseconds(n))
    }

    /// The length in nanoseconds; `None` if that overflows, which takes centuries.
    pub fn as_nanos(self) -> Option<i64> {
        self.0.num_nanoseconds()
    }

    /// A span of `n` seconds.
    pub const fn seconds(n: u32) -> Self {
        Self(TimeDelta::seconds(n as i64))
    }

    /// A span of `n` minutes.
    pub const fn minutes(n: u32) -> Self {
        Self(TimeDelta::minutes(n as i64))
    }

    /// A span of `n` hours.
    pub const fn hours(n: u32) -> Self {
        Self(TimeDelta::hours(n as i64))
    }

    /// A span of `n` days of 24 hours.
    pub const fn days(n: u32) -> Self {
        Self(TimeDelta::days(n as i64))
    }

    /// A span of `n` milliseconds.
    pub fn millis(n: u64) -> Self {
        Duration::from_millis(n).into()
    }

    /// The length in seconds, with fractions.
    pub fn as_seconds(self) -> f64 {
        self.0.as_seconds_f64()
    }

    /// The length in hours, for display.
    pub fn in_hours(self) -> Hours {
        Hours(self.as_seconds() / 3600.0)
    }

    /// The wait after the nth failure in a row: `self` × 2^(n−1), at most `cap`.
    pub fn backoff(self, failures: u32, cap: Self) -> Self {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        Self::from(Duration::from(self).saturating_mul(factor)).min(cap)
    }
}

impl std::ops::Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        (Duration::from(self) + Duration::from(other)).into()
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(TimeDelta::from_std(duration.min(LONGEST)).expect("a century is in range"))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0.to_std().unwrap_or_default()
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The text is lowercased, since humantime would read `15M` as fifteen months.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(duration) if duration <= LONGEST => Ok(duration.into()),
            Ok(_) => Err(format!("{text:?} is longer than 100 years")),
            Err(_) => Err(format!(
                "{text:?} is not a duration; write it as 90s, 15m, 26h, 3d or \"1h 30m\""
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)
            .map_err(|_| de::Error::custom("expected a duration in quotes, such as \"90s\""))?;
        text.parse().map_err(de::Error::custom)
    }
}

/// Formats the span in its two largest units: `3d 4h`, `1m 30s`.
impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let s = self.0.num_seconds();
        let units = [
            (s / 86_400, "d"),
            (s / 3600 % 24, "h"),
            (s / 60 % 60, "m"),
            (s % 60, "s"),
        ];
        let mut units = units.into_iter().skip_while(|(n, _)| *n == 0);
        match (units.next(), units.next(), self.0.num_milliseconds()) {
            (Some((n, unit)), Some((m @ 1.., minor)), _) => write!(f, "{n}{unit} {m}{minor}"),
            (Some((n, unit)), ..) => write!(f, "{n}{unit}"),
            (None, _, 0) => f.write_str("0s"),
            (None, _, millis) => write!(f, "{millis}ms"),
        }
    }
}

/// A number of hours, shown with one decimal in text and three in JSON.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Hours(pub f64);

impl Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} h", self.0)
    }
}

impl Serialize for Hours {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Rounding goes through text, so that a tie rounds as it does in `printf`.
        serializer.serialize_f64(format!("{:.3}", self.0).parse().unwrap_or(self.0))
    }
}
