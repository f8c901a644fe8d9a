//! Guesses a queue's time zone and slots.

use std::collections::BTreeMap;

use chrono::DateTime;

use super::sample::Sample;
use super::workflow::Workflow;
use crate::config::draft::Settings;
use crate::queue::only_polls;
use crate::time::{self, Instant, Schedule, UTC, Zone};

/// The candidate zones. A short list is used, because offsets and send times cannot tell a zone from its neighbours.
const ZONES: &[&str] = &[
    "UTC",
    "Asia/Tokyo",
    "Asia/Shanghai",
    "Asia/Kolkata",
    "Europe/Berlin",
    "Europe/London",
    "America/New_York",
    "America/Chicago",
    "America/Los_Angeles",
    "America/Sao_Paulo",
    "Australia/Sydney",
    "America/Denver",
    "America/Phoenix",
    "America/Mexico_City",
    "America/Bogota",
    "America/Halifax",
    "America/Santiago",
    "America/Anchorage",
    "Pacific/Honolulu",
    "Pacific/Auckland",
    "Europe/Athens",
    "Europe/Istanbul",
    "Africa/Lagos",
    "Africa/Johannesburg",
    "Asia/Dubai",
    "Asia/Tehran",
    "Asia/Karachi",
    "Asia/Kathmandu",
    "Asia/Dhaka",
    "Asia/Bangkok",
    "Australia/Brisbane",
    "Australia/Adelaide",
    "America/Caracas",
    "America/St_Johns",
];
const MOST_SLOTS: usize = 24;

/// The zones to try, commonest first.
pub(super) fn zones() -> impl Iterator<Item = Zone> {
    ZONES.iter().filter_map(|name| name.parse::<Zone>().ok())
}

/// Sets the zone and the slots.
pub(super) fn guess(
    sample: &Sample,
    workflow: Option<&Workflow>,
    now: Instant,
    settings: &mut Settings,
) {
    let labels = sample.labels();
    let words = workflow.iter().flat_map(|workflow| {
        workflow
            .text
            .split(|c: char| !c.is_ascii_alphabetic() && !"/_".contains(c))
    });
    let named = words
        .filter(|word| word.contains('/'))
        .find_map(|word| word.parse::<Zone>().ok());
    let zone = zone_of(&labels, named);
    match (zone, named) {
        (Some(zone), _) => settings.guess("timezone", zone.name(), "it fits the labels' offsets"),
        (None, Some(zone)) => settings.guess("timezone", zone.name(), "the bot names it"),
        (None, None) if labels.is_empty() => {}
        (None, None) => settings.suppose("timezone", "UTC", "the labels do not say"),
    }
    match sample.date_orders()[..] {
        [order] => settings.guess(
            "date_order",
            order.to_string(),
            "the other order cannot read every label",
        ),
        _ if sample.is_ambiguous() => settings.leave(
            "date_order",
            "\"mdy\"",
            "is the month first (\"mdy\"), or the day (\"dmy\")? Until this is set, such rows are not sent",
        ),
        _ => {}
    }
    let instants = labels
        .iter()
        .filter_map(|label| Some(time::parse(label, UTC).ok()?.instant));
    let polls = workflow.is_some_and(|it| {
        Schedule::any_of(&it.crons).is_ok_and(|cron| only_polls(&cron, instants.collect(), now))
    });
    if polls {
        settings.suppose(
            "delay",
            "1h",
            "the workflow only polls, so its schedule is not a list of slots",
        );
    }
    if let Some(workflow) = workflow
        && !polls
    {
        slots_of_workflow(workflow, settings);
    } else if let Some(times) = slots_of(&labels, zone.or(named).unwrap_or(UTC))
        && !sample.has_only_dates()
    {
        settings.guess("slots", times, "the labels' times of day");
    } else {
        settings.leave(
            "slots",
            "[\"09:00\", \"18:00\"]",
            "neither a workflow nor the labels say when the job posts",
        );
    }
    if sample.has_only_dates() {
        settings.guess(
            "warn_lag",
            "44h",
            "a label is a whole day, and lag counts from its start",
        );
        settings.guess("alert_lag", "72h", "the same");
    }
}

fn slots_of_workflow(workflow: &Workflow, settings: &mut Settings) {
    let Workflow { path, crons, .. } = workflow;
    if workflow.is_sure {
        settings.guess("slots", crons.clone(), format_args!("from {path}"));
    } else {
        settings.suppose(
            "slots",
            crons.clone(),
            format_args!("from {path}, which may not be the job that posts"),
        );
    }
    let zone = workflow
        .zone
        .as_deref()
        .and_then(|name| name.parse::<Zone>().ok())
        .unwrap_or(UTC);
    settings.guess("slots_timezone", zone.name(), "the workflow's");
}

/// The zone whose offsets agree with the most labels. `None` if the labels have no offsets.
pub(super) fn zone_of(labels: &[String], likeliest: Option<Zone>) -> Option<Zone> {
    let offset = |label: &String| {
        let formats = ["%FT%T%.f%#z", "%FT%R%#z", "%F %T%.f%#z", "%F %R%#z"];
        let spelled = formats
            .iter()
            .find_map(|format| DateTime::parse_from_str(label, format).ok())?;
        Some((Instant::from(spelled), spelled.format("%z").to_string()))
    };
    let offsets: Vec<_> = labels.iter().rev().take(200).filter_map(offset).collect();
    if offsets.is_empty() {
        return None;
    }
    let misfits = |zone: &Zone| {
        offsets
            .iter()
            .filter(|(instant, offset)| instant.in_zone(*zone).format("%z") != *offset)
            .count()
    };
    likeliest.into_iter().chain(zones()).min_by_key(misfits)
}

/// The times of day that recur, if they account for most labels.
fn slots_of(labels: &[String], zone: Zone) -> Option<Vec<String>> {
    let mut counts = BTreeMap::<String, usize>::new();
    for written in labels
        .iter()
        .filter_map(|label| time::parse(label, zone).ok())
    {
        *counts
            .entry(written.instant.in_zone(zone).format("%H:%M"))
            .or_default() += 1;
    }
    // In a short queue no time need recur, so round times count by themselves.
    let few = labels.len() < 2 * counts.len()
        && counts
            .keys()
            .all(|time| time.ends_with(":00") || time.ends_with(":30"));
    counts.retain(|_, count| *count > 1 || few);
    let fits = (1..=MOST_SLOTS).contains(&counts.len())
        && counts.values().sum::<usize>() * 5 >= labels.len() * 4;
    fits.then(|| counts.into_keys().collect())
}
