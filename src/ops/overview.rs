//! Everything that the views show, gathered once.

use serde::Serialize;

use crate::config::{Cadence, Channel, Queue};
use crate::error::Result;
use crate::journal::{Journal, Snapshot};
use crate::ops::{self as watchdog, Health, Pulse, Verdict, Watchlist};
use crate::queue::{Document, Figures, Sent, Situation};
use crate::receipt::post;
use crate::rules::advice;
use crate::rules::{self as channel, Outcome, Slot, Successes};
use crate::run::retry::{self, Standing};
use crate::state::{Incident, SKEW};
use crate::time::{Hours, Instant};

const RECENT_SLOTS: usize = 14;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview<'a> {
    pub status: Health,
    pub checked_at: Instant,
    pub checks: Vec<Verdict>,
    pub channels: Vec<ChannelView>,
    pub retries: Vec<Standing>,
    pub queues: Vec<QueueView<'a>>,
    pub incidents: Vec<Incident>,
    pub last_watchdog_at: Option<Instant>,
    pub watchdog_stopped: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelView {
    pub name: String,
    pub status: Health,
    pub last_success_at: Option<Instant>,
    pub next_deadline: Option<Instant>,
    pub failures_in_a_row: u32,
    /// Oldest first.
    pub recent_slots: Vec<Outcome>,
    /// Whether to redeploy.
    pub advice: Option<String>,
    #[serde(skip)]
    pub config: Channel,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueView<'a> {
    pub name: &'a str,
    pub status: Health,
    /// `None` if it cannot be read.
    #[serde(flatten)]
    pub figures: Option<Figures>,
    /// Until the last row goes out.
    pub runway_hours: Option<Hours>,
    pub advice: Option<String>,
    #[serde(skip)]
    pub config: &'a Queue,
    #[serde(skip)]
    pub contents: Option<(&'a Document, Vec<Sent>)>,
}

impl<'a> Overview<'a> {
    pub fn gather(
        journal: &Journal,
        snapshot: &Snapshot,
        watchlist: &'a Watchlist<'_>,
    ) -> Result<Self> {
        let (state, now) = (snapshot.state()?, snapshot.now);
        let checks = watchlist.judge(snapshot)?;
        let health = |subject: String| {
            checks
                .iter()
                .find(|check| check.subject == subject)
                .map_or(Health::Ok, |check| check.status)
        };
        let (mut channels, mut retries, mut queues) = (Vec::new(), Vec::new(), Vec::new());
        for (name, config) in watchlist.channels(state) {
            let folded = state.channel(&name);
            let status = health(watchdog::channel_subject(&name));
            let standings = retry::standings(journal, &name, &config, folded, now);
            let since = match &config.cadence {
                Some(Cadence::Slots { schedule, .. }) => {
                    std::iter::successors(schedule.at_or_before(now), |slot| schedule.before(*slot))
                        .take(RECENT_SLOTS)
                        .last()
                }
                _ => None,
            };
            let slots = slots_of(snapshot, &name, &config, since.unwrap_or(now), true)?;
            channels.push(ChannelView {
                status,
                last_success_at: folded.last_success(),
                next_deadline: channel::next_deadline(&config, folded, now),
                failures_in_a_row: folded.failures_in_a_row,
                recent_slots: slots.iter().map(|slot| slot.outcome).collect(),
                advice: status
                    .level()
                    .map(|_| advice::for_channel(&name, &config, folded, &standings, now)),
                name,
                config,
            });
            retries.extend(standings);
        }
        for (name, (queue, document)) in &watchlist.queues {
            let contents = document.as_ref().ok().map(|document| {
                post::sent(snapshot, name, queue, document).map(|sent| (document, sent))
            });
            let contents = contents.transpose()?;
            let lag = contents.as_ref().map(|(document, sent)| {
                Situation {
                    queue,
                    document,
                    sent,
                    now,
                }
                .lag()
            });
            let status = health(watchdog::queue_subject(name));
            queues.push(QueueView {
                name,
                status,
                figures: lag.as_ref().map(|lag| lag.figures),
                runway_hours: lag
                    .as_ref()
                    .filter(|_| queue.slots.is_some())
                    .map(|lag| (lag.last_post.unwrap_or(now) - now).in_hours()),
                advice: lag
                    .filter(|_| status.level().is_some())
                    .and_then(|lag| lag.advice(queue))
                    .map(String::from),
                config: queue,
                contents,
            });
        }
        let pulse = Pulse::read(journal);
        Ok(Self {
            status: Health::worst(&checks),
            checked_at: now,
            checks,
            channels,
            retries,
            queues,
            incidents: state.incidents.open().cloned().collect(),
            last_watchdog_at: pulse.map(|pulse| pulse.last),
            watchdog_stopped: pulse.is_some_and(|pulse| pulse.has_stopped(now)),
        })
    }

    /// Each verdict that is not ok, worst first, with what to do about it.
    pub fn troubles(&self) -> Vec<(&Verdict, Option<&str>)> {
        let of_channels = self.channels.iter().map(|view| {
            (
                watchdog::channel_subject(&view.name),
                view.advice.as_deref(),
            )
        });
        let of_queues = self
            .queues
            .iter()
            .map(|view| (watchdog::queue_subject(view.name), view.advice.as_deref()));
        let advice: std::collections::BTreeMap<_, _> = of_channels.chain(of_queues).collect();
        let mut troubles: Vec<_> = self
            .checks
            .iter()
            .filter(|check| check.status != Health::Ok)
            .collect();
        troubles.sort_by_key(|check| std::cmp::Reverse(check.status));
        troubles
            .into_iter()
            .map(|check| (check, advice.get(&check.subject).copied().flatten()))
            .collect()
    }

    pub fn watchdog_line(&self) -> String {
        match self.last_watchdog_at {
            None => "The watchdog has never run here.".into(),
            Some(at) if self.watchdog_stopped => {
                format!(
                    "The watchdog seems to have stopped: it last ran {} ago.",
                    self.checked_at - at
                )
            }
            Some(at) => format!("The watchdog last ran {} ago.", self.checked_at - at),
        }
    }
}

/// A channel's slots since `since`, oldest first. `from_birth` leaves out those before the slot of
/// its first receipt.
pub fn slots_of(
    snapshot: &Snapshot,
    name: &str,
    channel: &Channel,
    since: Instant,
    from_birth: bool,
) -> Result<Vec<Slot>> {
    let (state, now) = (snapshot.state()?, snapshot.now);
    let Some(Cadence::Slots {
        schedule, early, ..
    }) = &channel.cadence
    else {
        return Ok(Vec::new());
    };
    let birth = schedule
        .at_or_before(state.channel(name).first_receipt_at.unwrap_or(now) + *early)
        .filter(|_| from_birth);
    let since = since.max(birth.unwrap_or_default());
    let mut successes = Successes::default();
    snapshot.receipts(Some(name), since - *early, |record, receipt, _| {
        if receipt.is_success() && !snapshot.is_voided(record.id) && record.at <= now + SKEW {
            successes.add(record.at, receipt);
        }
    })?;
    let subject = watchdog::channel_subject(name);
    let mut slots: Vec<_> = channel::history(channel, &successes, since, now, |at| {
        state.pause_at(&subject, at).is_some()
    })
    .collect();
    slots.reverse();
    Ok(slots)
}
