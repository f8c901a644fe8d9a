//! The state computed by folding the journal's records. Only channel renames come from the config, so one checkpoint
//! serves every config.

mod channel;
mod deployment;
mod freezes;
mod incident;
mod live;
mod outages;
mod outbox;
mod outcome;

mod results;
mod sends;
mod streak;
mod successes;
mod targets;
mod timetables;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::channel::FutureRecords;
pub use self::channel::{ChannelState, OpenRun};
pub use self::deployment::{Deployment, LivePosition};
pub use self::freezes::{Freezes, Frozen};
pub use self::incident::{Incident, Incidents, Phase};
pub use self::live::{Deployed, RECENT_RELEASES, Return};
pub use self::outages::{Outage, Outages};
pub use self::outbox::{AnnouncedDeploy, Notice, NoticeKind, Outboxes, Topic};
pub(super) use self::outcome::{Opening, Order};
pub use self::outcome::{Outcome, Reading};
pub use self::results::{LastResult, Results, WholeFailure};
pub use self::sends::{SendAttempt, SendStage};
pub use self::streak::{Armed, Streak, Tries, Unprobed};
pub use self::successes::{LatestSuccesses, Success};
pub use self::targets::PerTarget;
pub use self::timetables::Timetables;
use crate::ledger::journal::Place;
use crate::ledger::policy::{self, Rejection, Seals};
use crate::model::{
    Body, ChannelName, Freeze, IncidentChange, Receipt, Record, RecordId, SealChange, SendEvent,
    Subject,
};
use crate::time::{Instant, Span};

/// The clock skew that is tolerated. A record dated further ahead than `SKEW` counts as being in the future.
pub const SKEW: Span = Span::minutes(5);

/// The state computed by folding all the journal's records.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub channels: BTreeMap<ChannelName, ChannelState>,
    pub incidents: Incidents,
    pub outboxes: Outboxes,
    pub freezes: Freezes,
    pub seals: Seals,
    pub timetables: Timetables,
    /// The channels that the default rule has judged, and that no config has taken from it since.
    pub watched_by_default: BTreeSet<ChannelName>,
    /// The current name of each renamed channel, keyed by its former name. Renames are the fold's only input from the
    /// config.
    pub(crate) renames: BTreeMap<ChannelName, ChannelName>,
    /// Each subject's pauses, oldest first.
    pauses: BTreeMap<Subject, Vec<Paused>>,
    pub(crate) voided: BTreeSet<RecordId>,
    /// The ids of the claims that were withdrawn because their writers gave up before they could act.
    pub(crate) withdrawn: BTreeSet<RecordId>,
    /// The ids of the consumptions that stand even if they are withdrawn, because their consumers have repeated them.
    pub(crate) confirmed: BTreeSet<RecordId>,
    /// The latest date of a channel's record that was not in the future when the record was folded. `earliest_future`
    /// is the earliest date that was in the future.
    latest_present: Instant,
    earliest_future: Option<Instant>,
}

/// A period during which the watchdog does not judge a subject.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Paused {
    /// The id of the record that began the pause.
    pub id: RecordId,
    pub from: Instant,
    pub until: Instant,
}

impl State {
    /// The fold of `records` at `now`, for unit tests.
    #[cfg(test)]
    pub(crate) fn of(records: &[Record], now: Instant) -> Self {
        let mut state = Self::default();
        records
            .iter()
            .for_each(|record| state.apply(record, Place::default(), now));
        state
    }

    /// Ends the attempt that the receipt of a post belongs to, and its network's run of failures.
    fn settle_sends(&mut self, receipt: &Receipt) {
        // Search every channel, because the send attempt may have been made under a former name of the queue.
        if let Some(claim) = &receipt.origin.claim {
            for channel in self.channels.values_mut() {
                channel.sends.remove(claim);
            }
        }
        let name = self.name_now(&receipt.channel).clone();
        if let Some(channel) = self.channels.get_mut(&name) {
            let target = receipt.work.targets.first();
            channel
                .sends
                .note_post(target.map(|target| target.name.as_str()));
        }
    }

    /// Folds in the next record, which lies at `place` in the file.
    pub(crate) fn apply(&mut self, record: &Record, place: Place, now: Instant) {
        let future = record.at > now + SKEW;
        if let Some(why) = self.rejection(record) {
            self.seals.rejected.insert(record.id, why);
            return;
        }
        let is_sealed = self.seals.over(record).is_some();
        let objection = self.seals.objection(record);
        self.seals.apply(record);
        if let Body::Receipt(receipt) = &record.body
            && receipt.work.post.is_some()
        {
            self.settle_sends(receipt);
        }
        match &record.body {
            Body::Receipt(receipt) => self.apply_receipt(record, receipt, place, future, is_sealed),
            Body::Retry(retry) => self
                .dated(&retry.channel, record.at, future)
                .apply_retry(record, retry),
            Body::Send(change) if matches!(change.event, SendEvent::Released) => self
                .channels
                .values_mut()
                .for_each(|channel| channel.sends.release(&change.claim)),
            Body::Send(change) => self
                .dated(&change.queue.channel(), record.at, future)
                .sends
                .apply(record, change),
            Body::Offer(offer) => self
                .channel_mut(&offer.queue.channel())
                .offers
                .apply(record, offer),
            Body::Withdrawn(withdrawal) => {
                self.withdrawn.extend(&withdrawal.claims);
                self.channels
                    .values_mut()
                    .for_each(|channel| channel.withdraw(&withdrawal.claims));
            }
            Body::Confirmed(confirmation) => {
                self.confirmed.insert(confirmation.consumption);
            }
            Body::Sighting(sighting) => {
                let channel = self.dated(&sighting.channel, record.at, future);
                if !future && channel.needs_sighting() {
                    channel.sighting = FutureRecords::FirstSeen(record.at);
                }
            }
            Body::Observation(observation) => self
                .channel_mut(&observation.channel)
                .observe(observation.commit.as_deref()),
            Body::Timetable(seen) => {
                for it in &seen.channels {
                    let name = self.name_now(&it.channel).clone();
                    self.timetables.apply(&name, it, seen, record.at);
                }
            }
            Body::Incident(change) => {
                let change = &IncidentChange {
                    subject: self.subject_now(&change.subject),
                    ..change.clone()
                };
                if let Subject::Channel(name) = &change.subject
                    && let Some(channel) = self.channels.get_mut(name)
                {
                    channel.outages.apply_incident(record.at, change);
                }
                if let Some((event, incident)) = self.incidents.apply(record, change) {
                    self.outboxes
                        .announce(record, event, &incident, &change.notifiers);
                }
            }
            Body::Watch(watch) => {
                let name = self.name_now(&watch.channel).clone();
                if watch.by_default {
                    self.watched_by_default.insert(name);
                } else {
                    self.watched_by_default.remove(&name);
                }
            }
            Body::Probed(probed) => self
                .channel_mut(&probed.channel)
                .outages
                .apply_finding(record.at, probed.finding),
            Body::Batch(batch) => self.outboxes.apply_batch(record, batch),
            Body::Notice(change) => self.outboxes.apply(record, change, &self.incidents),
            Body::Pause(pause) => {
                let pauses = self
                    .pauses
                    .entry(self.subject_now(&pause.subject))
                    .or_default();
                for earlier in pauses.iter_mut().filter(|earlier| {
                    pause
                        .ends
                        .as_ref()
                        .is_none_or(|ends| ends.contains(&earlier.id))
                }) {
                    earlier.until = earlier.until.min(record.at);
                }
                pauses.extend(pause.until.map(|until| Paused {
                    id: record.id,
                    from: record.at,
                    until,
                }));
            }
            Body::Freeze(freeze) => {
                let channel = freeze
                    .channel
                    .as_ref()
                    .map(|name| self.name_now(name).clone());
                self.freezes.apply(
                    record,
                    &Freeze {
                        channel,
                        ..freeze.clone()
                    },
                    objection.is_none(),
                );
            }
            Body::Seal(SealChange::Unsealed) => self
                .channels
                .values_mut()
                .for_each(ChannelState::forget_sealed_attempts),
            Body::Step(step) => {
                let channel = self
                    .channels
                    .get_mut(self.renames.get(&step.channel).unwrap_or(&step.channel));
                channel
                    .and_then(|channel| channel.open_runs.get_mut(&step.run))
                    .into_iter()
                    .for_each(|run| run.has_steps = true);
            }
            Body::Seal(SealChange::Sealed { .. })
            | Body::Consumed(_)
            | Body::Voided(_)
            | Body::Repair(_)
            | Body::Unknown
            | Body::Newer(_) => {}
        }
    }

    fn apply_receipt(
        &mut self,
        record: &Record,
        receipt: &Receipt,
        place: Place,
        future: bool,
        is_sealed: bool,
    ) {
        let reading = self.reading(record, receipt);
        if reading == Reading::Void {
            let channel = self.channel_mut(&receipt.channel);
            channel.index(record, receipt, place);
            channel.apply_voided(record, receipt, future);
            return;
        }
        let channel = self.dated(&receipt.channel, record.at, future);
        channel.index(record, receipt, place);
        channel.note_receipt(record, receipt, future);
        match reading {
            Reading::Start => channel.start(record, receipt, is_sealed),
            Reading::Result => channel.finish(record, receipt, place, future, is_sealed),
            Reading::Void | Reading::Withdrawn | Reading::Nested => {}
        }
        let name = self
            .renames
            .get(&receipt.channel)
            .unwrap_or(&receipt.channel);
        self.outboxes.announce_deploy(record, receipt, name);
    }

    /// The reason why `record` would be ignored if it were folded next. The fold ignores exactly the records that a
    /// transaction refuses.
    pub fn rejection(&self, record: &Record) -> Option<Rejection> {
        let seal = self.seals.over(record)?;
        let objection = self.seals.objection(record)?;
        policy::needs_key(&record.body, &seal.rules, self).then_some(objection)
    }

    /// Notes the date of one of a channel's records, and returns the channel's state.
    fn dated(&mut self, name: &ChannelName, at: Instant, future: bool) -> &mut ChannelState {
        if future {
            self.earliest_future =
                Some(self.earliest_future.map_or(at, |earliest| earliest.min(at)));
            self.channel_mut(name).sighting = FutureRecords::NotNoted;
        } else {
            self.latest_present = self.latest_present.max(at);
        }
        self.channel_mut(name)
    }

    /// The current name of the channel that a record calls `name`.
    pub fn name_now<'a>(&'a self, name: &'a ChannelName) -> &'a ChannelName {
        self.renames.get(name).unwrap_or(name)
    }

    /// The subject under its current name, if it is a renamed channel. See [`Self::name_now`].
    pub fn subject_now(&self, subject: &Subject) -> Subject {
        match subject {
            Subject::Channel(name) => Subject::Channel(self.name_now(name).clone()),
            other => other.clone(),
        }
    }

    fn channel_mut(&mut self, name: &ChannelName) -> &mut ChannelState {
        let name = self.renames.get(name).unwrap_or(name);
        if !self.channels.contains_key(name) {
            self.channels.insert(name.clone(), ChannelState::default());
        }
        self.channels.get_mut(name).expect("it was just inserted")
    }

    /// Whether the state is still valid at `now`: a new fold would treat the same receipts as dated in the future.
    pub(crate) fn holds_at(&self, now: Instant) -> bool {
        let horizon = now + SKEW;
        self.latest_present <= horizon && self.earliest_future.is_none_or(|at| at > horizon)
    }

    /// The latest successes of every channel, which are the ones that a verdict could depend on.
    pub(crate) fn latest_successes(&self) -> impl Iterator<Item = &Success> {
        self.channels
            .values()
            .flat_map(|channel| channel.successes.all())
    }

    /// The channel's state, which is empty if it has no records.
    pub fn channel(&self, name: &ChannelName) -> &ChannelState {
        static UNSEEN: std::sync::LazyLock<ChannelState> =
            std::sync::LazyLock::new(ChannelState::default);
        self.channels.get(self.name_now(name)).unwrap_or(&UNSEEN)
    }

    /// The subject's pauses that have not ended by `instant`.
    pub fn pauses_after(
        &self,
        subject: &Subject,
        instant: Instant,
    ) -> impl Iterator<Item = &Paused> {
        self.pauses
            .get(subject)
            .into_iter()
            .flatten()
            .filter(move |pause| instant < pause.until)
    }

    /// The subject's pause that is in effect at `instant`, if any.
    pub fn pause_at(&self, subject: &Subject, instant: Instant) -> Option<Paused> {
        self.pauses
            .get(subject)?
            .iter()
            .find(|pause| (pause.from..pause.until).contains(&instant))
            .copied()
    }
}

impl policy::Attempts for State {
    fn is_same_channel(&self, one: &ChannelName, other: &ChannelName) -> bool {
        self.name_now(one) == self.name_now(other)
    }

    fn is_claimed(&self, receipt: &Receipt) -> bool {
        let channel = self.channel(&receipt.channel);
        let is_sending = |attempt: &SendAttempt| {
            attempt.stage == SendStage::Claimed
                && Some(&attempt.claim) == receipt.origin.claim.as_ref()
        };
        channel.has_started(receipt)
            || receipt.work.post.is_some() && channel.sends.iter().any(is_sending)
    }

    fn is_open(&self, receipt: &Receipt) -> bool {
        let run = self.channel(&receipt.channel).open_runs.get(&receipt.run);
        run.is_some_and(|run| run.attempt.is_some())
    }
}
