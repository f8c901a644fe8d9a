//! Tests candidate selection rules against git history, and keeps the simplest rule that agrees with it best.

use std::collections::VecDeque;

use foldhash::HashMap;
use toml::Value;

use super::sample::Sample;
use super::{flags, times};
use crate::config::Queue;
use crate::config::draft::Settings;
use crate::config::words::plain;
use crate::queue::past::replay::{Agreement, SendingCommit};
use crate::queue::{Content, Document};
use crate::time::{self, Instant, Span, UTC};

/// The candidates for `expire_after`. The longest comes first, because among equal fits it expires the fewest rows.
const EXPIRIES: [&str; 11] = [
    "7d", "3d", "2d", "1d", "day", "12h", "6h", "3h", "2h", "1h", "30m",
];
const RANKS: &[&str] = &[
    "prio",
    "order",
    "rank",
    "position",
    "seq",
    "score",
    "weight",
    "importance",
    "urgency",
];
/// The largest median delay after the label that is expected of a job which runs at its rows' own times.
const LONGEST_USUAL_DELAY: Span = Span::minutes(50);
/// The most rows that one commit is assumed to send. A larger change is a manual edit, which no setting should explain.
const LARGEST_SEND: usize = 12;
/// How far ahead of UTC a zone can be. Until the zone is known, a row whose label is this far off may have been due.
const LARGEST_OFFSET: Span = Span::hours(14);
/// The longest time after a slot at which a commit still counts as that slot's. Hosted runners start late.
const LATEST_IN_SLOT: Span = Span::minutes(90);
/// The fewest commits that can confirm the slots.
const LEAST_IN_SLOTS: usize = 3;
const WHY: &str = "the history agrees with it";

/// The latest commits that sent rows. Each distinct row is kept once, since every candidate rule must
/// read them all again.
#[derive(Default)]
pub(super) struct Past {
    /// The commits, each with the indices in `sources` of the rows that were pending before it.
    departures: VecDeque<(SendingCommit, Vec<usize>)>,
    sources: Vec<String>,
    known: HashMap<String, usize>,
    rows: usize,
}

/// How well a candidate's settings agree with the history.
#[derive(Clone, Copy)]
struct Score {
    sends: usize,
    agreed: usize,
    /// The median time between a row's label and the commit that sent the row.
    delay: Span,
}

/// Some settings to try together.
type Variation = Vec<(&'static str, Value)>;

impl Past {
    /// Adds a later commit, and forgets the oldest while there are more than `most_rows` rows.
    pub(super) fn add(&mut self, departure: (SendingCommit, Document), most_rows: usize) {
        let (mut departure, document) = departure;
        departure.ignore_undue_removals(&document, LARGEST_OFFSET);
        if !(1..=LARGEST_SEND).contains(&departure.size()) {
            return;
        }
        let unsent: Vec<_> = document.posts().map(|(index, _)| index).collect();
        departure.renumber(|index| unsent.partition_point(|other| *other < index));
        let mut intern = |index: &usize| {
            let source = document.source(*index);
            self.known.get(source).copied().unwrap_or_else(|| {
                self.known.insert(source.into(), self.sources.len());
                self.sources.push(source.into());
                self.sources.len() - 1
            })
        };
        let rows = unsent.iter().map(&mut intern).collect();
        self.departures.push_back((departure, rows));
        self.rows += unsent.len();
        while let Some((_, rows)) = self
            .departures
            .pop_front_if(|(_, rows)| self.rows > most_rows.max(rows.len()))
        {
            self.rows -= rows.len();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.departures.is_empty()
    }

    /// The number of commits that flagged a row as sent, or that left fewer pending. A log that keeps its last few
    /// entries loses rows too, but does not shrink.
    pub(super) fn draining_commits(&self) -> usize {
        let commits = self.departures.iter().map(|(departure, _)| departure);
        commits
            .filter(|commit| commit.shrinks || !commit.flagged.is_empty())
            .count()
    }

    /// Whether most commits came soon after one of the queue's slots, and each slot of the day has had one.
    fn confirms_slots(&self, queue: &Queue) -> bool {
        let Some(slots) = &queue.slots else {
            return false;
        };
        let used = Vec::from_iter(self.departures.iter().filter_map(|(commit, _)| {
            slots
                .at_or_before(commit.time)
                .filter(|slot| commit.time - *slot <= LATEST_IN_SLOT)
        }));
        if used.len() < LEAST_IN_SLOTS || used.len() * 5 < self.departures.len() * 4 {
            return false;
        }
        let time_of_day = |slot: Instant| slot.in_zone(UTC).format("%R");
        let times = Vec::from_iter(used.iter().copied().map(time_of_day));
        let day_end = used[0] + Span::days(1);
        let mut first_day = slots.coming(used[0]).take_while(|slot| *slot < day_end);
        first_day.all(|slot| times.contains(&time_of_day(slot)))
    }

    /// Whether the bot takes its sent rows out of the file.
    pub(super) fn only_removes(&self) -> bool {
        !self.is_empty()
            && self
                .departures
                .iter()
                .all(|(departure, _)| departure.flagged.is_empty())
    }

    /// Guesses `per_slot`: the most rows that one commit sent, if over a third of the commits sent that many. Otherwise
    /// the guess is "all" for a dated queue, and 1 for an undated queue.
    fn per_slot(&self, is_dated: bool) -> Value {
        let sizes = self
            .departures
            .iter()
            .map(|(departure, _)| departure.size());
        let most = sizes.clone().max().unwrap_or(1);
        let is_habit = sizes.filter(|size| *size == most).count() * 3 > self.departures.len();
        if is_habit {
            (most as i64).into()
        } else if is_dated {
            "all".into()
        } else {
            1.into()
        }
    }

    fn score(&self, queue: &Queue) -> Score {
        let mut contents = vec![None; self.sources.len()];
        let mut agreement = Agreement::default();
        let mut delays = Vec::new();
        for (departure, rows) in &self.departures {
            let read = |row: &usize| {
                contents[*row]
                    .get_or_insert_with(|| Content::parse(&self.sources[*row], queue))
                    .clone()
            };
            let document = Document::of(rows.iter().map(read));
            agreement.add(departure, &document, queue);
            let labels = departure
                .flagged
                .iter()
                .chain(&departure.removed)
                .filter_map(|index| document.rows[*index].post()?.labelled_at());
            delays.extend(labels.map(|label| (departure.time - label).max(label - departure.time)));
        }
        delays.sort_unstable();
        Score {
            sends: agreement.sends,
            agreed: agreement.agreed,
            delay: delays.get(delays.len() / 2).copied().unwrap_or_default(),
        }
    }

    /// The settings and score of the candidate with the highest `rank`. The earliest candidate wins a tie.
    fn best<K: Ord>(
        &self,
        settings: &Settings,
        candidates: Vec<Variation>,
        rank: impl Fn(Score) -> K,
    ) -> Option<(Settings, Score)> {
        let tried = candidates.into_iter().rev().filter_map(|candidate| {
            let mut settings = settings.clone();
            for (key, value) in candidate {
                settings.guess(key, value, WHY);
            }
            let score = self.score(&settings.queue()?);
            Some((settings, score))
        });
        tried.max_by_key(|(_, score)| rank(*score))
    }
}

impl Score {
    /// Whether this score improves enough on `simpler` to justify more settings. Explaining a few
    /// manual sends is not enough.
    fn beats(self, simpler: Self) -> bool {
        let gain = self.agreed.saturating_sub(simpler.agreed);
        gain > 0
            && (self.agreed == self.sends
                || gain * 20 >= self.sends && (gain > 1 || self.sends <= 4))
    }
}

/// Adds the settings that make the selection rule agree with more of the sends in `past`.
pub(super) fn fit(sample: &Sample, past: &Past, settings: &mut Settings) {
    if past.is_empty() {
        return;
    }
    let Some(queue) = settings.queue() else {
        return;
    };
    let mut score = past.score(&queue);
    let each = |key, values: Vec<Value>| {
        Vec::from_iter(values.into_iter().map(|value| vec![(key, value)]))
    };
    let is_dated = !sample.label.is_empty();

    // A zone is chosen by how soon after its label a row goes out, which no other setting changes.
    let has_own_zone = !is_dated || times::zone_of(&sample.labels(), None).is_some();
    let zones = || {
        if has_own_zone {
            return Vec::new();
        }
        each(
            "timezone",
            times::zones().map(|zone| zone.name().into()).collect(),
        )
    };
    if let Some((zoned, zoned_score)) =
        past.best(settings, zones(), |score| std::cmp::Reverse(score.delay))
        && !sample.has_only_dates()
        && zoned_score.delay <= LONGEST_USUAL_DELAY
        && score.delay > LONGEST_USUAL_DELAY
    {
        *settings = zoned;
        score = zoned_score;
    }

    let undated = || each("undated", vec!["last".into(), "now".into()]);
    let mut improve = |settings: &mut Settings, base: &Settings, candidates| {
        if score.agreed < score.sends
            && let Some((better, better_score)) = past.best(base, candidates, |score| score.agreed)
            && better_score.beats(score)
        {
            *settings = better;
            score = better_score;
        }
    };
    for candidates in [undated(), zones()] {
        improve(settings, &settings.clone(), candidates);
    }

    let per_slot = each("per_slot", vec![past.per_slot(is_dated)]);
    let orders = each("order", orders(sample));
    let expiries = if is_dated {
        each("expire_after", EXPIRIES.map(Value::from).into())
    } else {
        Vec::new()
    };
    // Expiry is tried before reversed order. A bot that drops missed rows looks much like a bot that sends the newest
    // first, and is far more common.
    let reversed = each("order", vec![vec!["-label"].into(), vec!["-file"].into()]);
    let single = [&orders[..], &expiries].concat();
    let both = product(&[&orders[..], &reversed].concat(), &expiries);
    let [with_single, with_reversed, with_both] =
        [&single, &reversed, &both].map(|others| product(&per_slot, others));
    let base = settings.clone();
    for simplest_first in [
        per_slot,
        single,
        reversed,
        with_single,
        with_reversed,
        both,
        with_both,
    ] {
        improve(settings, &base, simplest_first);
    }
    improve(settings, &settings.clone(), undated());
}

/// Marks as unsure each setting of slots or expiry that the history leaves open.
pub(super) fn doubt_unproven(past: &Past, settings: &mut Settings) {
    let Some(queue) = settings.queue() else {
        return;
    };
    if !past.confirms_slots(&queue) {
        settings.doubt("slots", "the times of the commits do not confirm it");
    }
    if past.is_empty() {
        return;
    }
    let agreed = past.score(&queue).agreed;
    let sizes = (1..=LARGEST_SEND as i64)
        .map(Value::from)
        .chain(["all".into()]);
    let expiries = EXPIRIES.map(Value::from);
    for (key, values) in [
        ("per_slot", Vec::from_iter(sizes)),
        ("expire_after", expiries.into()),
    ] {
        let Some(chosen) = settings.get(key) else {
            continue;
        };
        let fits_as_well = |value: &Value| {
            let mut other = settings.clone();
            other.guess(key, value.clone(), WHY);
            other
                .queue()
                .is_some_and(|queue| past.score(&queue).agreed >= agreed)
        };
        let rival = values
            .into_iter()
            .find(|value| value != chosen && fits_as_well(value));
        if let Some(rival) = rival {
            settings.doubt(key, format_args!("{rival} fits as well"));
        }
    }
}

fn product(some: &[Variation], others: &[Variation]) -> Vec<Variation> {
    some.iter()
        .flat_map(|one| others.iter().map(move |other| [&one[..], other].concat()))
        .collect()
}

/// The fields that are named like a rank. Any other number, such as a count of attempts, would fit
/// some history by chance.
fn ranks(sample: &Sample) -> Vec<String> {
    let rows = sample.rows();
    let names = rows
        .names()
        .into_iter()
        .filter(|name| RANKS.iter().any(|word| plain(name).contains(word)));
    names.take(3).map(String::from).collect()
}

fn orders(sample: &Sample) -> Vec<Value> {
    let by_field = |name: String| {
        [format!("-{name}"), name]
            .map(|key| vec![key, "label".into()])
            .into_iter()
            .rev()
    };
    let plain = ["file", "id"].map(|key| vec![key.to_owned()]);
    plain
        .into_iter()
        .chain(ranks(sample).into_iter().flat_map(by_field))
        .map(Value::from)
        .collect()
}

/// Guesses settings for a queue whose history shows no send. `last_change` is the time of its latest restock.
pub(super) fn without_evidence(
    sample: &Sample,
    last_change: Option<Instant>,
    settings: &mut Settings,
    unsure: &mut Vec<String>,
) {
    if let Some(name) = ranks(sample).first() {
        unsure.push(format!(
            "`{name}` may decide the order; if so, set `order = [\"{name}\", \"label\"]`"
        ));
    }
    if flags::has_any(sample) || settings.has("sent") {
        return;
    }
    let is_long_past = |label: &&String| {
        time::parse(label, UTC).is_ok_and(|label| Some(label.instant + Span::days(2)) < last_change)
    };
    if sample.labels().iter().filter(is_long_past).count() >= 3 {
        settings.suppose(
            "expire_after",
            "day",
            "past rows stay in the file unmarked, so the bot seems to post only today's",
        );
        settings.guess("warn_expired", false, "it marks nothing");
    } else if !sample.sources().is_empty() {
        unsure.push("nothing shows how the bot marks a sent row; if it keeps its place elsewhere, rows that it has sent count as pending".into());
    }
}
