//! The one parser of instants.

use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveTime, TimeZone};

use super::{Date, Instant, UTC, Zone};
use crate::sys::text::excerpt;

const DATES: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%Y%m%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
    "%A %d %B %Y",
    "%A %B %d %Y",
    "%A %B %d, %Y",
    "%A %Y-%m-%d",
    "%d/%B/%Y",
];
const TIMES: &[&str] = &[
    "%I:%M:%S %p",
    "%I:%M %p",
    "%H:%M:%S%.f",
    "%H:%M",
    "%H%M%S%.f",
    "%H%M",
];
/// The formats that `date -u` and `git log` print, in which the year follows the time.
const YEAR_LAST: &[&str] = &["%a %b %e %T UTC %Y", "%a %b %e %I:%M:%S %p UTC %Y"];
const GIT_LOG: &str = "%a %b %e %T %Y %z";

/// The form in which a time was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    DateTime,
    /// A bare date, read as its first instant.
    Date,
    Epoch,
}

/// An instant, and the form that it was written in.
#[derive(Debug, Clone, Copy)]
pub struct WrittenTime {
    pub instant: Instant,
    pub form: Form,
}

/// Whether the month or the day comes first in a date that ends with its year.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DateOrder {
    Mdy,
    Dmy,
}

impl DateOrder {
    /// The `strftime` patterns for dates in this order, without and with leading zeros.
    pub fn patterns(self) -> impl Iterator<Item = String> {
        let [first, second] = if self == Self::Mdy {
            ['m', 'd']
        } else {
            ['d', 'm']
        };
        let spelled = move |(year, mark)| {
            ["-", ""].map(|pad| format!("%{pad}{first}{mark}%{pad}{second}{mark}%{year}"))
        };
        ['Y', 'y']
            .into_iter()
            .flat_map(|year| ['/', '-', '.'].map(|mark| (year, mark)))
            .flat_map(spelled)
    }
}

/// As [`parse`], but `order`, if given, says how to read a date like `06/09/2026`. The year may then have two digits.
pub fn parse_ordered(
    text: &str,
    zone: Zone,
    order: Option<DateOrder>,
) -> Result<WrittenTime, String> {
    let starts_with_year = text.trim().bytes().take_while(u8::is_ascii_digit).count() > 2;
    let order = match order {
        Some(order) if !starts_with_year => order,
        _ => return parse(text, zone),
    };
    let patterns = Vec::from_iter(order.patterns());
    let patterns = Vec::from_iter(patterns.iter().map(String::as_str));
    let read = dates(text.trim(), &patterns).find_map(|(date, rest)| on(date, rest, zone));
    if let Some(written) = read
        && written.instant >= Instant::default()
    {
        return Ok(written);
    }
    // A date that can be read only in the other order is a mistake, and must not pass as that reading.
    if day_or_month_first(text.trim(), zone).is_empty()
        && let Ok(written) = parse(text, zone)
    {
        return Ok(written);
    }
    let example = if order == DateOrder::Mdy {
        "8/30/2026"
    } else {
        "30/8/2026"
    };
    Err(format!(
        "\"{}\" is not a date in the order {order}; write it as {example} 11:30",
        excerpt(text, 40)
    ))
}

/// Reads a time as people and programs write it. Without an offset it is in `zone`.
pub fn parse(text: &str, zone: Zone) -> Result<WrittenTime, String> {
    let text = text.trim();
    let shown = || format!("\"{}\"", excerpt(text, 40));
    // chrono would drop a tenth fractional digit, and two different times would then compare as equal.
    if text
        .rsplit_once('.')
        .is_some_and(|(_, digits)| digits.bytes().take_while(u8::is_ascii_digit).count() > 9)
    {
        return Err(format!("{} has more than nine fractional digits", shown()));
    }
    let read = (DateTime::parse_from_rfc3339(text).ok())
        .map(|time| WrittenTime {
            instant: time.into(),
            form: Form::DateTime,
        })
        .or_else(|| epoch(text))
        .or_else(|| dates(text, DATES).find_map(|(date, rest)| on(date, rest, zone)))
        .or_else(|| year_last(text))
        .or_else(|| rfc_2822(text));
    let written = match read {
        Some(written) => written,
        None => match day_or_month_first(text, zone)[..] {
            [only] => only,
            [] => {
                return Err(format!(
                    "{} is not a time; write it as 2026-08-30T11:30:00Z",
                    shown()
                ));
            }
            _ => {
                return Err(format!(
                    "{} is ambiguous: it may be day/month or month/day; write the year first, as YYYY-MM-DD",
                    shown()
                ));
            }
        },
    };
    if !(Instant::default()..=Instant::MAX).contains(&written.instant) {
        return Err(format!("{} is outside the years 1970 to 9999", shown()));
    }
    Ok(written)
}

/// Reads a time by a strftime `format`. A time with no offset is in `zone`, and a date with no time means midnight.
pub fn parse_as(text: &str, format: &str, zone: Zone) -> Result<Instant, String> {
    // UTC is detected here, since chrono ignores a zone's name and treats a bare `Z` as an ordinary letter.
    let zone = if format.contains("%Z") {
        if !text.contains("UTC") && !text.contains("GMT") {
            return Err("%Z reads only UTC and GMT; write another zone's name in the format, and pass --timezone".into());
        }
        UTC
    } else if ["Z", "UTC", "GMT"]
        .iter()
        .any(|name| format.ends_with(name))
    {
        UTC
    } else {
        zone
    };
    let mut parsed = Parsed::new();
    let read = chrono::format::parse(&mut parsed, text.trim(), StrftimeItems::new(format))
        .ok()
        .and_then(|()| {
            if parsed.offset().is_some() || parsed.timestamp().is_some() {
                parsed.offset().is_none().then(|| parsed.set_offset(0));
                return parsed.to_datetime().ok().map(Instant::from);
            }
            let time = if parsed.hour_mod_12().is_some() {
                parsed.to_naive_time().ok()?
            } else {
                NaiveTime::MIN
            };
            Some(Instant::from_local(
                parsed.to_naive_date().ok()?.and_time(time),
                zone,
            ))
        });
    read.filter(|at| (Instant::default()..=Instant::MAX).contains(at))
        .ok_or_else(|| {
            format!(
                "\"{}\" is not a whole date in the format {format}",
                excerpt(text, 40)
            )
        })
}

/// Reads an email date (RFC 2822), whose zone may be a US zone's name, or be followed by a comment.
fn rfc_2822(text: &str) -> Option<WrittenTime> {
    let instant = DateTime::parse_from_rfc2822(text).ok()?.into();
    Some(WrittenTime {
        instant,
        form: Form::DateTime,
    })
}

/// Reads a Unix timestamp. The number of digits tells seconds (from 1973 on) from milliseconds (from 2001 on).
fn epoch(text: &str) -> Option<WrittenTime> {
    let whole = text.split('.').next()?;
    let number: u64 = whole.parse().ok()?;
    let time = match whole.len() {
        9 | 10 => DateTime::parse_from_str(text, "%s%.f").ok()?.to_utc(),
        // Twelve digits could also be a date like 202608301130, so milliseconds must have thirteen digits.
        13 if whole == text => DateTime::from_timestamp_millis(number.try_into().ok()?)?,
        _ => return None,
    };
    Some(WrittenTime {
        instant: time.into(),
        form: Form::Epoch,
    })
}

/// Each way to parse the start of `text` as a date with a four-digit year, with the text that remains.
fn dates<'a>(text: &'a str, formats: &'a [&str]) -> impl Iterator<Item = (Date, &'a str)> {
    let readings = formats.iter().filter_map(move |format| {
        let (date, rest) = Date::parse_and_remainder(text, format).ok()?;
        // A date without separators needs all eight digits, since `2026111` could be in November or January.
        (*format != "%Y%m%d" || text.len() - rest.len() == 8).then_some((date, rest))
    });
    readings.filter(|(date, _)| (1000..=9999).contains(&date.year()))
}

/// The distinct times that a date like `06/09/2026` can mean, read with the day first or the month first.
fn day_or_month_first(text: &str, zone: Zone) -> Vec<WrittenTime> {
    let formats = [
        "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%m.%d.%Y",
    ];
    let mut readings: Vec<_> = dates(text, &formats)
        .filter_map(|(date, rest)| on(date, rest, zone))
        .collect();
    readings.dedup_by_key(|written| written.instant);
    readings
}

fn year_last(text: &str) -> Option<WrittenTime> {
    let in_utc = |format: &&str| chrono::NaiveDateTime::parse_from_str(text, format).ok();
    let instant = (YEAR_LAST
        .iter()
        .find_map(in_utc)
        .map(|local| Instant::from_local(local, UTC)))
    .or_else(|| {
        DateTime::parse_from_str(text, GIT_LOG)
            .ok()
            .map(Instant::from)
    })?;
    Some(WrittenTime {
        instant,
        form: Form::DateTime,
    })
}

/// Reads what follows a date: nothing, or a time of day and perhaps an offset.
fn on(date: Date, rest: &str, zone: Zone) -> Option<WrittenTime> {
    if rest.is_empty() {
        return Some(WrittenTime {
            instant: Instant::start_of(date, zone),
            form: Form::Date,
        });
    }
    // Capistrano's `20260830113034` has no separator between the date and the time.
    let is_joined = rest.len() == 6 && rest.bytes().all(|digit| digit.is_ascii_digit());
    let rest = rest
        .strip_prefix(['T', 't', ' ', ',', '_', ':'])
        .or(is_joined.then_some(rest))?
        .trim_start();
    // Python's logging writes `14:00:01,123`.
    let rest = &rest.replacen(',', ".", 1);
    let instant = TIMES.iter().find_map(|format| {
        let (time, offset) = NaiveTime::parse_and_remainder(rest, format).ok()?;
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        if !format.contains(':') && digits != if format.contains("%S") { 6 } else { 4 } {
            return None;
        }
        at_offset(date.and_time(time), offset.trim(), zone)
    })?;
    Some(WrittenTime {
        instant,
        form: Form::DateTime,
    })
}

fn at_offset(local: chrono::NaiveDateTime, offset: &str, zone: Zone) -> Option<Instant> {
    // JavaScript adds the name of the zone in brackets.
    let upper = offset
        .split(" (")
        .next()
        .unwrap_or_default()
        .to_ascii_uppercase();
    match upper.as_str() {
        "" => return Some(Instant::from_local(local, zone)),
        "Z" | "UTC" | "GMT" => return Some(Instant::from_local(local, UTC)),
        _ => {}
    }
    // Go prints `+0000 UTC`, and JavaScript `GMT+0900`.
    let digits = upper
        .trim_start_matches("UTC")
        .trim_start_matches("GMT")
        .trim_end_matches(" UTC");
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, digits, StrftimeItems::new("%#z")).ok()?;
    parsed
        .to_fixed_offset()
        .ok()?
        .from_local_datetime(&local)
        .single()
        .map(Instant::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, zone: Zone) -> String {
        parse(text, zone).map_or_else(|cause| cause, |written| written.instant.to_string())
    }

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        for text in [
            "2026-08-30T11:30:00Z",
            " 2026-08-30t11:30z ",
            "2026-08-30 11:30",
            "2026-08-30 11:30:00.000000000",
            "2026-08-30T20:30+0900",
            "2026-08-30 20:30:00 +09:00",
            "2026-08-30 20:30:00+09",
            "2026-08-30 11:30:00 UTC",
            "2026-08-30 11:30:00 +0000 UTC",
            "20260830T113000Z",
            "2026/08/30 11:30",
            "2026/8/30 11:30 AM",
            "30/08/2026 11:30",
            "8/30/2026 11:30:00 am",
            "30 Aug 2026 11:30",
            "August 30, 2026 11:30",
            "Sun, 30 Aug 2026 11:30:00 GMT",
            "Sun 30 Aug 2026 11:30:00 GMT",
            "Sun 2026-08-30 11:30:00 UTC",
            "30/Aug/2026:13:30:00 +0200",
            "Sun Aug 30 2026 11:30:00 GMT+0000 (Coordinated Universal Time)",
            "Sun 30 Aug 2026 11:30:00 AM UTC",
            "Sun Aug 30 2026 20:30:00 GMT+0900",
            "Sun, 30 Aug 2026 07:30:00 EDT",
            "30 Aug 2026 13:30:00 +0200 (CEST)",
            "2026-08-30 11:30:00,000",
            "Sun Aug 30 11:30:00 UTC 2026",
            "Sun Aug 30 20:30:00 2026 +0900",
            "1788089400",
            "1788089400.000",
            "1788089400000",
        ] {
            assert_eq!(read(text, UTC), "2026-08-30T11:30:00.000Z", "{text}");
        }
    }

    #[test]
    fn without_an_offset_a_time_is_in_the_given_zone() {
        assert_eq!(
            read("2026-08-30", "Asia/Tokyo".parse().unwrap()),
            "2026-08-29T15:00:00.000Z"
        );
        assert_eq!(
            read("2026-03-29 02:30", "Europe/Paris".parse().unwrap()),
            "2026-03-29T01:00:00.000Z"
        );
        assert_eq!(
            read("2026-10-25 02:30", "Europe/Paris".parse().unwrap()),
            "2026-10-25T00:30:00.000Z"
        );
    }

    #[test]
    fn doubtful_times_are_refused_with_their_cause() {
        for (text, cause) in [
            ("06/09/2026", "ambiguous"),
            ("06.09.2026 10:00", "ambiguous"),
            ("06/09/26", "not a time"),
            ("2026-02-30", "not a time"),
            ("2026-08-30 11:30 CST", "not a time"),
            ("2026-08-30 113", "not a time"),
            ("202608301130", "not a time"),
            ("2026111", "not a time"),
            ("17", "not a time"),
            ("", "not a time"),
            ("0001-01-01T00:00:00Z", "outside the years"),
            ("2026-08-30T11:30:00.1234567891Z", "nine fractional digits"),
        ] {
            assert!(
                read(text, UTC).contains(cause),
                "{text}: {}",
                read(text, UTC)
            );
        }
    }

    #[test]
    fn arbitrary_text_never_panics_and_what_parses_round_trips() {
        let mut rng = fastrand::Rng::with_seed(1);
        let seeds = [
            "9999-12-31T23:59:60.999-23:59",
            "1970/01/01 00:00",
            "1788089400000",
            "30 Aug 2026 1:30 pm",
        ];
        let alphabet: Vec<char> = "0123456789-+:./ TZ年\0é".chars().collect();
        for _ in 0..20_000 {
            let mut text: Vec<char> = seeds[rng.usize(..seeds.len())].chars().collect();
            for _ in 0..rng.usize(..4) {
                let at = rng.usize(..text.len());
                let replaced = at..at + rng.usize(..2);
                let letter = alphabet[rng.usize(..alphabet.len())];
                text.splice(replaced, rng.bool().then_some(letter));
            }
            if let Ok(written) = parse(
                &String::from_iter(text),
                "Pacific/Kiritimati".parse().unwrap(),
            ) {
                assert_eq!(
                    read(&written.instant.to_string(), UTC),
                    written.instant.to_string()
                );
            }
        }
    }
}
