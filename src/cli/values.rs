//! Parsers for flags' values.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::model::Target;
use crate::sys::secrets;
use crate::time::{self, Form, Instant, Span, UTC, Zone};

const LONGEST_NAME: usize = 1024;

/// A name or an id. An empty one is nearly always a shell variable that was not set.
pub fn name<T: for<'a> From<&'a str>>(text: &str) -> Result<T, String> {
    match text.trim().len() {
        0 => Err("it is empty".into()),
        1..=LONGEST_NAME => Ok(text.into()),
        _ => Err(format!("it is longer than {LONGEST_NAME} bytes")),
    }
}

/// A name that is stored and compared, such as a subject or a version. It loses its password, since records are shared.
pub fn identifier<T: for<'a> From<&'a str>>(text: &str) -> Result<T, String> {
    name::<String>(text).map(|text| T::from(&secrets::mask_certain_passwords(&text)))
}

pub fn instant(text: &str) -> Result<Instant, String> {
    time::parse(text, UTC).map(|written| written.instant)
}

pub fn target(text: &str) -> Result<Target, String> {
    // The `=` may be in the query or the password of a URL that was given without a name.
    let is_name = |(before, after): &(&str, &str)| {
        let is_in_query = before.contains('?') && before.contains('/');
        let is_in_password =
            before.contains("://") && after.contains('@') && !after.contains("://");
        !is_in_query && !is_in_password
    };
    let (before, url) = text.split_once('=').filter(is_name).unwrap_or((text, ""));
    Ok(Target {
        name: identifier(&secrets::mask_url(before))?,
        url: (!url.is_empty()).then(|| secrets::mask_url(url)),
    })
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((identifier(key)?, value.into()))
}

/// A time, or a duration that means so long ago.
pub fn since(flag: &str, text: &str, zone: Zone, now: Instant) -> Result<time::WrittenTime> {
    let ago = |span: Span| time::WrittenTime {
        instant: now - span,
        form: Form::DateTime,
    };
    time::parse(text, zone).or_else(|cause| {
        text.parse()
            .map(ago)
            .map_err(|_| Error::new(cause).within(flag))
    })
}

/// `--since` and `--until`, both inclusive: a bare date takes in its whole day.
pub fn period(
    from: Option<&str>,
    to: Option<&str>,
    zone: Zone,
    now: Instant,
) -> Result<RangeInclusive<Instant>> {
    let start = from
        .map(|text| since("--since", text, zone, now))
        .transpose()?
        .map_or(Instant::default(), |from| from.instant);
    let end = to
        .map(|text| since("--until", text, zone, now))
        .transpose()?
        .map_or(Instant::MAX, |to| match to.form {
            Form::Date => Instant::end_of(to.instant.in_zone(zone).date(), zone) - Span::millis(1),
            Form::DateTime | Form::Epoch => to.instant,
        });
    if start > end {
        Err(Error::new("--since is after --until"))
    } else {
        Ok(start..=end)
    }
}
