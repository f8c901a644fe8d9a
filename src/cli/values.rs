//! Parsers for flags' values.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::model::record::Target;
use crate::sys::http;
use crate::time::{self, Form, Instant, Span, UTC, Zone};

const LONGEST_NAME: usize = 1024;

/// An empty one is nearly always a shell variable that was not set.
pub fn name(text: &str) -> Result<String, String> {
    match text.trim().len() {
        0 => Err("it is empty".into()),
        1..=LONGEST_NAME => Ok(text.into()),
        _ => Err(format!("it is longer than {LONGEST_NAME} bytes")),
    }
}

pub fn instant(text: &str) -> Result<Instant, String> {
    time::parse(text, UTC).map(|written| written.instant)
}

pub fn target(text: &str) -> Result<Target, String> {
    let (before, url) = text.split_once('=').unwrap_or((text, ""));
    Ok(Target {
        name: name(&http::without_credentials(before))?,
        url: (!url.is_empty()).then(|| http::without_credentials(url)),
    })
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((name(key)?, value.into()))
}

/// A time, or a duration that means so long ago.
pub fn since(flag: &str, text: &str, zone: Zone, now: Instant) -> Result<time::Written> {
    let ago = |span: Span| time::Written {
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
