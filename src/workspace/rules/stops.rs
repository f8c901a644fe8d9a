//! The time that counts towards `max_age` and `max_behind`. Their clock stops during a freeze, a pause, a maintenance
//! window or a skipped date.

use std::cmp::Reverse;
use std::ops::Range;

use super::calendar::{Calendar, MOST_EXCUSES};
use crate::model::Subject;
use crate::time::{Instant, Span};

/// A period in which the clock is stopped. Stops may overlap.
type Stop = Range<Instant>;

impl Calendar<'_> {
    /// The instant from which the clock has run for `span` by `end`.
    pub fn count_back(self, end: Instant, span: Span) -> Instant {
        let mut start = end - span;
        let mut reached = end;
        for _ in 0..MOST_EXCUSES {
            let Some(stop) = self
                .last_stop_before(reached)
                .filter(|stop| stop.end > start)
            else {
                return start;
            };
            start = start - (stop.end.min(reached) - stop.start);
            reached = stop.start;
        }
        // Windows that never close are a mistake, and excuse nothing.
        end - span
    }

    /// The instant by which the clock will have run for `span` since `start`.
    pub fn count_on(self, start: Instant, span: Span) -> Instant {
        let mut end = start + span;
        let mut reached = start;
        for _ in 0..MOST_EXCUSES {
            let Some(stop) = self
                .first_stop_after(reached)
                .filter(|stop| stop.start < end)
            else {
                return end;
            };
            end = end + (stop.end - stop.start.max(reached));
            reached = stop.end;
        }
        start + span
    }

    /// The start of the stop that is going on at `instant`.
    pub fn stopped_since(self, instant: Instant) -> Option<Instant> {
        let stops = self.stops_around(instant).into_iter();
        stops
            .filter(|stop| stop.contains(&instant))
            .map(|stop| stop.start)
            .min()
    }

    fn last_stop_before(self, instant: Instant) -> Option<Stop> {
        let begun = self
            .stops_around(instant)
            .into_iter()
            .filter(|stop| stop.start < instant);
        begun.max_by_key(|stop| (stop.end.min(instant), Reverse(stop.start)))
    }

    fn first_stop_after(self, instant: Instant) -> Option<Stop> {
        let unended = self
            .stops_around(instant)
            .into_iter()
            .filter(|stop| stop.end > instant);
        unended.min_by_key(|stop| (stop.start.max(instant), Reverse(stop.end)))
    }

    /// Every freeze, pause and skipped date, and each window's nearest openings on either side of `instant`.
    fn stops_around(self, instant: Instant) -> Vec<Stop> {
        let channel = self.channel;
        let mut stops = Vec::new();
        for window in &channel.maintenance {
            let starts = [
                window.start.before(instant),
                window.start.at_or_after(instant),
            ];
            stops.extend(
                starts
                    .into_iter()
                    .flatten()
                    .map(|start| start..start + window.duration),
            );
        }
        for date in &channel.skip_dates {
            stops
                .push(Instant::start_of(*date, channel.zone)..Instant::end_of(*date, channel.zone));
        }
        if let Some((name, state)) = self.records {
            let subject = Subject::Channel(name.clone());
            let pauses = state.pauses_after(&subject, Instant::default());
            stops.extend(pauses.map(|pause| pause.from..pause.until));
            stops.extend(state.freezes.excused_periods(name, channel.kind));
        }
        stops.retain(|stop| !stop.is_empty());
        stops
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::rules::examples::{at, channel};

    #[test]
    fn counting_agrees_with_a_walk_by_minutes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..30 {
            let mut window = || {
                format!(
                    "{{ start = '{} {},12 * * *', duration = '{}m' }}",
                    rng.u8(..60),
                    rng.u8(..12),
                    rng.u32(1..300)
                )
            };
            let config = format!(
                "max_age = '1h'\nskip_dates = ['2026-08-31']\nmaintenance = [{}, {}]",
                window(),
                window()
            );
            let channel = channel(&config);
            let calendar = Calendar::configured(&channel);
            let start = at("00:00") + Span::minutes(rng.u32(..1440));
            let minutes = (0..).map(|minute| start + Span::minutes(minute));
            let mut running = minutes.filter(|minute| calendar.stopped_since(*minute).is_none());
            let first = running.next().unwrap();
            let count = rng.u32(2..200);
            let end = running.nth(count as usize - 2).unwrap() + Span::minutes(1);
            assert_eq!(
                calendar.count_on(start, Span::minutes(count)),
                end,
                "{config}"
            );
            assert_eq!(
                calendar.count_back(end, Span::minutes(count)),
                first,
                "{config}"
            );
        }
    }

    #[test]
    fn a_window_that_never_closes_stops_no_clock() {
        let channel = channel("maintenance = [{ start = '0 * * * *', duration = '2h' }]");
        let calendar = Calendar::configured(&channel);
        assert_eq!(
            calendar.count_back(at("12:00"), Span::hours(1)),
            at("11:00")
        );
        assert_eq!(calendar.count_on(at("12:00"), Span::hours(1)), at("13:00"));
    }
}
