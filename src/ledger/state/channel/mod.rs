//! One channel's receipts, folded: its successes, its failures, and the runs still open.

mod runs;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

pub use self::runs::OpenRun;
use super::live::{Deployed, RECENT_RELEASES};
use super::sends::{Offers, Sends};
use super::streak::{Armed, Tries};
use super::successes::LatestSuccesses;
use super::{Opening, Order, Outages, Outcome, PerTarget, Results, SKEW, WholeFailure};
use crate::config::MOST_PER_DAY;
use crate::ledger::journal::Place;
use crate::model::{
    ClaimId, Receipt, Record, Retry, RetryEvent, Rollback, RunId, SeenAttempts, Status, WorkSubject,
};
use crate::time::{Instant, Span};

const MOST_CLAIMS: usize = 8;
const DAY: Span = Span::days(1);
const WEEK: i64 = 7 * 86_400;

/// The state computed by folding one channel's records.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelState {
    pub successes: LatestSuccesses,
    /// The total number of successes that were no rollbacks, including voided ones.
    pub success_count: u64,
    pub deployments: PerTarget<Deployed>,
    order: Order,
    pub outages: Outages,
    /// The earlier commit that the latest checks have observed, and how many in a row have.
    pub observed: Option<(String, u32)>,
    /// The latest results, whichever targets they were for.
    pub results: Results,
    pub target_results: PerTarget<Results>,
    pub whole_failure: WholeFailure,
    /// The URL that each target was last given by a success or, failing that, first given by a failure.
    pub target_urls: BTreeMap<String, String>,
    /// The date of the earliest receipt that is dated in the future.
    pub earliest_future: Option<Instant>,
    /// The earliest start time that is claimed by a success dated in the future.
    pub future_success: Option<Instant>,
    pub(super) sighting: FutureRecords,
    pub open_runs: BTreeMap<RunId, OpenRun>,
    /// The most recently started run, for as long as its result is unknown.
    pub unfinished: Option<RunId>,
    /// The run id of the most recently started attempt.
    last_attempt: Option<RunId>,
    /// The retry state of each subject. The empty key is for attempts without a subject.
    tries: BTreeMap<WorkSubject, Tries>,
    pub first_receipt_at: Option<Instant>,
    /// Whether any receipt is for something other than a post.
    pub has_deploys: bool,
    /// The start times of the last 24 hours' attempts, in Unix seconds and in record order.
    starts: VecDeque<i64>,
    /// How many attempts have ever started.
    pub all_starts: u64,
    /// How many times the channel's retries have ever been stopped.
    all_stops: u64,
    /// The claims of the last few attempts.
    claims: VecDeque<ClaimId>,
    /// The unsettled attempts of the queue that has this channel's name.
    pub sends: Sends,
    pub offers: Offers,
    /// The paths of the queue files that the channel's posts came from. `None` stands for posts that name no file.
    pub post_files: BTreeSet<Option<String>>,
    /// For each week, the file offset of the first receipt that is dated or labelled in that week.
    weeks: BTreeMap<i64, u64>,
}

/// Whether, and when, a channel's future-dated records were first seen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum FutureRecords {
    #[default]
    None,
    NotNoted,
    FirstSeen(Instant),
}

impl ChannelState {
    pub(super) fn index(&mut self, record: &Record, receipt: &Receipt, place: Place) {
        let label = receipt.work.post.as_ref().and_then(|post| post.label);
        let date = label.map_or(record.at, |label| label.max(record.at));
        let first = self.weeks.entry(date.unix() / WEEK).or_insert(place.offset);
        *first = place.offset.min(*first);
    }

    /// Notes what any receipt that has not been voided says about the channel.
    pub(super) fn note_receipt(&mut self, record: &Record, receipt: &Receipt, future: bool) {
        self.count_start(record, receipt, future);
        let earliest = if future {
            &mut self.earliest_future
        } else {
            &mut self.first_receipt_at
        };
        *earliest = Some(earliest.map_or(record.at, |earliest| earliest.min(record.at)));
        self.has_deploys |= receipt.work.post.is_none();
        self.post_files
            .extend(receipt.work.post.iter().map(|post| post.file.clone()));
    }

    /// Folds in a run's result.
    pub(super) fn finish(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        place: Place,
        future: bool,
        is_sealed: bool,
    ) {
        let opened = self.close(receipt);
        let opening = opened.as_ref().map(|run| Opening {
            targets: &run.targets,
            is_attempt: run.attempt.is_some(),
        });
        let mut outcome = Outcome::of(record, receipt, opening, future);
        if let Some(run) = &opened
            && run.attempt.is_some()
            && !run.deployment.is_rollback
        {
            self.deployments
                .update(&run.target_names(), |deployed| deployed.unsettled = None);
        }
        if self.order.place(&mut outcome) {
            self.deployments.add(&outcome, RECENT_RELEASES);
            if outcome.is_success() {
                self.outages.end(outcome.placed_at());
                self.observed = None;
            }
        }
        self.note_urls(receipt);
        // The watchdog must still see the failure that an automatic rollback answered.
        if receipt.work.rollback == Some(Rollback::Auto) {
            return;
        }
        if !future {
            self.count_outcome(record, receipt, &outcome, opened.as_ref(), place);
        }
        if receipt.work.rollback.is_some() {
            return;
        }
        if future && outcome.is_success() {
            let began = outcome.began;
            self.future_success = Some(self.future_success.map_or(began, |known| known.min(began)));
        }
        if receipt.notes.original.is_some() {
            return;
        }
        match &opened {
            Some(run) if run.attempt.is_some() => self
                .tries_mut(run.subject.as_ref())
                .update(&run.target_names(), |streak| {
                    streak.finish(record, receipt, run, is_sealed)
                }),
            _ if receipt.is_success() => self.succeed_by_hand(record, receipt),
            _ => {}
        }
    }

    fn note_urls(&mut self, receipt: &Receipt) {
        for target in &receipt.work.targets {
            if let Some(url) = &target.url
                && (receipt.is_success() || !self.target_urls.contains_key(&target.name))
            {
                self.target_urls.insert(target.name.clone(), url.clone());
            }
        }
    }

    /// Folds in a check's observation of an earlier commit, or of its absence.
    pub(super) fn observe(&mut self, commit: Option<&str>) {
        self.observed = match (self.observed.take(), commit) {
            (Some((seen, times)), Some(commit)) if seen == commit => Some((seen, times + 1)),
            (_, commit) => commit.map(|commit| (commit.into(), 1)),
        };
    }

    /// Folds in a voided receipt. It is no evidence of success or failure, but a voided result still closes its run,
    /// because whoever voided it knows that the run is over.
    pub(super) fn apply_voided(&mut self, record: &Record, receipt: &Receipt, future: bool) {
        self.count_start(record, receipt, future);
        self.success_count += u64::from(Outcome::of(record, receipt, None, false).covers_slot());
        if receipt.status.is_terminal() {
            self.close(receipt);
        }
    }

    /// Counts an attempt's start toward the daily budget. A void does not refund it, since the work may have run.
    fn count_start(&mut self, record: &Record, receipt: &Receipt, future: bool) {
        let is_new = receipt
            .origin
            .claim
            .as_ref()
            .is_none_or(|claim| !self.claims.contains(claim));
        if receipt.status == Status::Started && receipt.attempt.is_some() && is_new {
            let oldest = if future {
                0
            } else {
                (record.at - DAY - SKEW).unix()
            };
            self.starts.push_back(record.at.unix());
            self.all_starts += 1;
            self.claims.extend(receipt.origin.claim.clone());
            while self.starts.len() > MOST_PER_DAY || self.starts[0] < oldest {
                self.starts.pop_front();
            }
            self.claims
                .drain(..self.claims.len().saturating_sub(MOST_CLAIMS));
        }
    }

    /// Whether `receipt` carries the claim of an attempt that `run` started, and so was written by `run` itself.
    pub(super) fn has_started(&self, receipt: &Receipt) -> bool {
        let is_open = || {
            self.open_runs
                .get(&receipt.run)
                .is_some_and(|run| run.claim == receipt.origin.claim)
        };
        receipt
            .origin
            .claim
            .as_ref()
            .is_some_and(|claim| self.claims.contains(claim) || is_open())
    }

    /// The time when the last 24 hours will hold fewer than `most` attempts again; `None` if they hold fewer now.
    pub fn over_budget_until(&self, most: u32, now: Instant) -> Option<Instant> {
        let mut ends: Vec<_> = self
            .starts
            .iter()
            .map(|at| self.believe(Instant::from_unix(*at), now) + DAY)
            .collect();
        ends.sort_unstable();
        ends.into_iter()
            .rev()
            .nth(most.checked_sub(1)? as usize)
            .filter(|end| *end > now)
    }

    fn count_outcome(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        outcome: &Outcome,
        opened: Option<&OpenRun>,
        place: Place,
    ) {
        if outcome.covers_slot() {
            self.successes.add(record, receipt, place);
            self.success_count += 1;
        }
        let started = opened.map_or(
            record.at - Span::millis(receipt.timing.duration_ms.unwrap_or(0)),
            |run| run.at,
        );
        let successes = self.success_count;
        let add = |results: &mut Results| {
            results.add(record, receipt, outcome, started, successes, place)
        };
        add(&mut self.results);
        self.whole_failure
            .note(outcome, !outcome.is_success(), &self.target_results);
        self.target_results.apply(outcome, add);
    }

    fn update_results(&mut self, targets: &BTreeSet<&str>, mut change: impl FnMut(&mut Results)) {
        change(&mut self.results);
        self.target_results.update(targets, change);
    }

    pub(super) fn forget_sealed_attempts(&mut self) {
        self.update_results(&BTreeSet::new(), |results| results.sealed_attempts = 0);
    }

    /// Folds in a success that did not come from `run`. Such a success still ends the need to retry its targets.
    fn succeed_by_hand(&mut self, record: &Record, receipt: &Receipt) {
        let subject = receipt.work.subject.as_ref();
        let targets = receipt.target_names();
        let follows = |at: Instant| record.recorded_at.is_none() || at <= record.at;
        // A run that names no target cannot be matched with one, so any success settles it.
        let settles = |run: &OpenRun| {
            run.subject.as_ref() == subject
                && follows(run.at)
                && (targets.is_empty() || run.target_names().is_subset(&targets))
        };
        let open_runs = &self.open_runs;
        self.unfinished
            .take_if(|run| open_runs.get(run).is_none_or(settles));
        let names = Vec::from_iter(targets.iter().map(|name| name.to_string()));
        if let Some(tries) = self.tries.get_mut(key_of(subject))
            && tries
                .streaks
                .among(&names)
                .iter()
                .all(|(_, streak)| follows(streak.last_at))
        {
            tries.update(&targets, |streak| streak.succeed(subject.is_some()));
        }
    }

    pub(super) fn apply_retry(&mut self, record: &Record, retry: &Retry) {
        let subject = retry.subject.as_ref();
        let targets = retry.targets.iter().map(String::as_str).collect();
        let concerns = |other: Option<&WorkSubject>| subject.is_none() || subject == other;
        match retry.event {
            RetryEvent::Armed => {
                let armed = retry.available_at.map(|due| Armed {
                    by: record.id,
                    due,
                    targets: retry.targets.clone(),
                });
                let tries = self.tries_mut(subject);
                tries.update(&targets, |_| ());
                tries.armed.extend(armed);
            }
            RetryEvent::Blocked => {}
            RetryEvent::Refused => self
                .tries_mut(subject)
                .streaks
                .update(&targets, |streak| streak.is_settled = false),
            RetryEvent::Stopped => {
                self.all_stops += 1;
                self.tries_mut(subject);
                for (_, tries) in self.tries.iter_mut().filter(|(key, _)| concerns(Some(key))) {
                    tries.update(&BTreeSet::new(), |streak| streak.stop(record.at));
                }
            }
            RetryEvent::Reset => {
                let unseen = retry
                    .seen
                    .as_ref()
                    .map_or(0, |seen| self.all_starts.saturating_sub(seen.starts))
                    as u32;
                let was_seen = |run: &OpenRun| {
                    retry
                        .seen
                        .as_ref()
                        .is_none_or(|seen| seen.open.contains(&run.id))
                };
                let keeps_stop = retry
                    .seen
                    .as_ref()
                    .is_some_and(|seen| seen.stops < self.all_stops);
                self.tries
                    .retain(|key, tries| !concerns(Some(key)) || tries.reset(unseen, keeps_stop));
                self.update_results(&BTreeSet::new(), |results| {
                    results.sealed_attempts = results.sealed_attempts.min(unseen);
                    results.rollbacks = results.rollbacks.min(unseen);
                });
                for (id, run) in self
                    .open_runs
                    .iter_mut()
                    .filter(|(_, run)| concerns(run.subject.as_ref()) && was_seen(run))
                {
                    run.dismissed = true;
                    self.unfinished.take_if(|unfinished| unfinished == id);
                }
            }
        }
    }

    /// The starts, stops and open runs known now, which a reset records as the ones that its writer has seen.
    pub fn seen(&self) -> SeenAttempts {
        SeenAttempts {
            starts: self.all_starts,
            stops: self.all_stops,
            open: self.open_runs.values().map(|run| run.id).collect(),
        }
    }

    fn tries_mut(&mut self, subject: Option<&WorkSubject>) -> &mut Tries {
        self.tries.entry(key_of(subject).into()).or_default()
    }

    /// The retry state of one subject or, for `None`, of the attempts without a subject.
    pub fn tries(&self, subject: Option<&WorkSubject>) -> &Tries {
        static NONE: std::sync::LazyLock<Tries> = std::sync::LazyLock::new(Tries::default);
        self.tries.get(key_of(subject)).unwrap_or(&NONE)
    }

    /// The retry state of every subject.
    pub fn all_tries(&self) -> impl Iterator<Item = (Option<&WorkSubject>, &Tries)> {
        self.tries
            .iter()
            .map(|(subject, tries)| (Some(subject).filter(|s| !s.is_empty()), tries))
    }

    /// The effective time of a record of this channel that is dated `at`. A future-dated record is taken to have
    /// happened when it was first seen, which is all that this clock can tell. So a wrong clock neither ends a wait
    /// early nor makes the wait longer than its rule says.
    pub fn believe(&self, at: Instant, now: Instant) -> Instant {
        match self.sighting {
            _ if at <= now + SKEW => at,
            FutureRecords::FirstSeen(seen) => seen,
            FutureRecords::None | FutureRecords::NotNoted => now,
        }
    }

    /// Whether the channel has a future-dated record, and no sighting yet records when it was first seen.
    pub fn needs_sighting(&self) -> bool {
        self.sighting == FutureRecords::NotNoted
    }

    /// The file offset from which a scan finds every receipt that is dated or labelled `since` or later.
    pub(crate) fn offset_since(&self, since: Instant) -> Option<u64> {
        self.weeks
            .range(since.unix() / WEEK..)
            .map(|(_, offset)| *offset)
            .min()
    }
}

fn key_of(subject: Option<&WorkSubject>) -> &str {
    subject.map_or("", |subject| subject)
}
